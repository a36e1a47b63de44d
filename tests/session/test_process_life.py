"""Each of these runs in a process of its own, where a crash or a hang is only a failure."""

import pytest

from tests.support import run_python

PRELUDE = """
    import gc, os, sys, threading
    import numpy as np
    import opscope
    from tests.backends_under_test import *
    backend = SESSION_BACKENDS[sys.argv[1]]
"""


@pytest.mark.needs("fork")
def test_a_child_starts_empty_and_shares_nothing_though_a_thread_was_in_a_run(backend):
    program = """
    import signal, weakref
    options = {}
    if backend is ONNX:  # With stock too, a child waits for good on a lock of these that was held.
        options["session_options"] = unlocked = opscope.onnxruntime.SessionOptions()
        unlocked.enable_cpu_mem_arena = unlocked.enable_mem_pattern = False
    session = backend.open(backend.models.loop(), threads=1, options=options)
    session.run(loop_inputs(1))
    stop, runs = threading.Event(), []
    # To free TFLite's interpreter, a child would need a lock that the thread may have held.
    loaded = [weakref.ref(each) for each in gc.get_objects() if type(each).__name__ == "Loaded"]
    assert loaded or backend is not TFLITE

    def work():
        while not stop.is_set():
            runs.append(session.run(loop_inputs(20_000))["y"][0])

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    for _ in range(12):
        pid = os.fork()
        if pid == 0:
            signal.alarm(60)
            assert session.profile().latency.count == 0 and not session.profile().operators
            assert session.run(loop_inputs(2))["y"][0] == 1.5
            assert all(each() for each in loaded)
            profile = session.profile()
            (run,) = profile.runs
            assert (run.pid, run.thread) == (os.getpid(), threading.get_native_id())
            assert (run.concurrency, run.idle_ns) == (1, None)
            assert operator_named(profile, "halved").time.count == 2
            session.recorder.pause()
            assert backend.session().run(X)["y"].tolist() == Y.tolist()
            os._exit(0)
        assert os.waitpid(pid, 0)[1] == 0
    stop.set()
    thread.join()
    profile = session.profile()
    assert set(runs) == {2} and profile.latency.count == len(runs) + 1
    assert operator_named(profile, "halved").time.count == 20_000 * len(runs) + 1
    """
    run_python(PRELUDE + program, backend.key)


def test_sessions_and_their_parts_may_be_collected_in_any_order(backend):
    program = """
    import itertools
    for order in itertools.permutations(range(4)):
        session = backend.session()
        parts = [session, session.recorder, session.run(X), session.profile()]
        parts[0].cycle = parts[0]
        del session
        for gone in order:
            parts[gone] = None
            gc.collect(0)
            session, recorder, outputs, profile = parts
            assert session is None or session.run(X)["y"].tolist() == Y.tolist()
            assert recorder is None or recorder.clear() is None
            assert outputs is None or outputs["y"].tolist() == Y.tolist()
            assert profile is None or model_nodes(profile.runs[0].events) == CHAIN
            del session, recorder, outputs, profile
    gc.collect()
    assert opscope.profiles() == []
    """
    run_python(PRELUDE + program, backend.key)


def test_sessions_that_are_alive_at_exit_are_quiet(backend):
    program = """
    import atexit
    sessions = [backend.session(), backend.session("loop")]
    sessions.append(sessions)
    sessions[0].run(X)
    atexit.register(lambda: print(sessions[0].run(X)["y"].tolist() == Y.tolist()))
    """
    done = run_python(PRELUDE + program, backend.key)
    assert done.stdout == "True\n"
    assert "Traceback" not in done.stderr and "Exception" not in done.stderr


def test_recording_leaves_no_thread_open_file_or_signal_handler(backend):
    program = """
    def traces():
        status = [line for line in open("/proc/self/status") if line.startswith("SigCgt")]
        return len(os.listdir("/proc/self/task")), sorted(os.listdir("/proc/self/fd")), status

    unhooked = backend.session(capture="runs")
    unhooked.run(X)
    before = traces()
    session = backend.session()
    session.run(X)
    assert session.profile().capture == backend.level
    assert traces() == before
    """
    run_python(PRELUDE + program, backend.key)


GROWTH = """
    import importlib
    def resident_kib():
        gc.collect()
        return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE") // 1024

    model = backend.models.loop()
    if backend is ONNX:
        import onnxruntime
        module = opscope.onnxruntime if sys.argv[2] == "recorded" else onnxruntime
        options = module.SessionOptions()
        options.intra_op_num_threads = 1
        cycle = lambda: module.InferenceSession(model, options).run(None, loop_inputs(3))
    else:
        from opscope._backends.tflite.runtime import preferred_module
        module = opscope.tflite if sys.argv[2] == "recorded" else preferred_module()

        def cycle():
            interpreter = module.Interpreter(model_content=model)
            interpreter.allocate_tensors()
            for entry in interpreter.get_input_details():
                interpreter.set_tensor(entry["index"], loop_inputs(3)[entry["name"]])
            interpreter.invoke()

    for _ in range(50):
        cycle()
    before = resident_kib()
    for _ in range(2000):
        cycle()
    print(resident_kib() - before)
"""


@pytest.mark.needs("drop_in")
def test_two_thousand_sessions_grow_memory_no_more_than_stock(backend):
    stock, recorded = (
        int(run_python(PRELUDE + GROWTH, backend.key, arm).stdout) for arm in ("stock", "recorded")
    )
    print(f"{backend.name}: stock grew {stock} KiB, recorded {recorded} KiB")
    assert recorded <= max(stock, 0) + 2048
