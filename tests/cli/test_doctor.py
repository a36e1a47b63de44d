import json

from opscope._capture import self_check
from opscope._cli.main import main
from tests.backends_under_test import BACKENDS, ONNX, check_key, installed
from tests.support import run_python


def report(capsys):
    assert main(["doctor", "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def finding(capsys, backend):
    return next(entry for entry in report(capsys)["runtimes"] if entry["backend"] == backend.name)


def test_agrees_with_a_session(backend, capsys):
    found, profile = finding(capsys, backend), backend.session().profile()
    assert (found["capture"], found["reason"]) == ("native", profile.capture_reason)
    assert found["version"] == profile.environment["runtime_version"]
    assert report(capsys)["clock"] == profile.environment["clock"]
    assert main(["doctor"]) == 0
    text = capsys.readouterr().out
    assert f"{found['runtime']:<16}{found['version']}, " in text and "ns a reading" in text


def test_says_why_a_level_is_not_reached(capsys, monkeypatch):
    monkeypatch.setitem(self_check._outcomes, check_key(ONNX), (None, "it is broken"))
    found = finding(capsys, installed(ONNX))
    assert (found["capture"], found["reason"]) == ("runs", "native cannot be had: it is broken")


def test_warns_of_more_threads_than_cpus(capsys, monkeypatch):
    installed(ONNX)
    monkeypatch.setattr("opscope._backends.onnxruntime.survey.physical_cores", lambda: 64)
    monkeypatch.setattr("opscope._cli.doctor.cpus_allowed", lambda: 2)
    (warning,) = report(capsys)["warnings"]
    assert "onnxruntime" in warning and "64 threads but the process is allowed 2 CPUs" in warning


def test_with_no_runtime_and_with_a_broken_one(tmp_path):
    program = """
        import sys
        sys.path.insert(0, sys.argv[1])
        sys.modules.update(dict.fromkeys(sys.argv[2:]))
        from opscope._cli.main import main
        sys.exit(main(["doctor"]))
    """
    packages = [name for backend in BACKENDS.values() for name in backend.packages]
    packages += ["tensorrt", "tensorrt_rtx"]
    assert "No runtime is installed" in run_python(program, tmp_path, *packages).stdout
    (tmp_path / "onnxruntime.py").write_text("raise OSError('libcudnn.so.9 is missing')")
    output = run_python(program, tmp_path, *packages[1:]).stdout
    assert "it cannot be imported: libcudnn.so.9 is missing" in output
