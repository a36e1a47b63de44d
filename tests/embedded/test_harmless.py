"""In a program with no runtime, the preloaded library does nothing that can be seen."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

OBSERVER = Path(__file__).with_name("observer.c")
COMMANDS = {
    "bash": "bash -c 'trap -p; ls /proc/self/fd; (sleep 0 & wait); echo a | tr a b; exit 3'",
    "git": "git init -q && echo a > a && git add a && git write-tree && git status -s; git log",
    "gcc": "echo 'int main() { return 7; }' > a.c && gcc a.c && cksum a.out && ./a.out",
    "node": "node -e \"console.log(require('child_process').execSync('echo a') + '', "
    "require('crypto').createHash('sha1').digest('hex')); process.exitCode = 4\"",
    "python": f"{sys.executable} -c 'import os, ssl, sqlite3, numpy; "
    'print(os.listdir("/proc/self/fd"), numpy.eye(2) @ numpy.eye(2)); exit(5)\'',
}
OWN_START = '#include <unistd.h>\nvoid __gmon_start__(void) { write(1, "start\\n", 6); }\n'
LOADS = "#include <dlfcn.h>\nint main(int n, char** a) { return n > 1 && !dlopen(a[1], RTLD_NOW); }"


@pytest.fixture
def the_same(preload_environment, tmp_path):
    """Run a command with and without the library. Both must end alike, and write the same files."""

    def run_in(name, command, environment):
        (here := tmp_path / name).mkdir()
        done = subprocess.run(command, env=environment, cwd=here, capture_output=True, text=True)
        return done.returncode, done.stdout, done.stderr, sorted(p.name for p in here.iterdir())

    def run(*command):
        plain = run_in("plain", command, preload_environment | {"LD_PRELOAD": ""})
        assert run_in("other", command, preload_environment) == plain
        assert not Path(preload_environment["OPSCOPE_DIRECTORY"]).exists()
        return plain

    return run


@pytest.mark.parametrize("name", COMMANDS)
def test_a_program_behaves_the_same(name, the_same):
    if name != "python" and not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    status, output, _, _ = the_same("sh", "-c", COMMANDS[name])
    assert status == {"bash": 3, "git": 128, "gcc": 7, "node": 4, "python": 5}[name] and output


@pytest.mark.parametrize("hash_style", ["gnu", "sysv"])
def test_the_state_of_the_process_is_the_same(hash_style, the_same, compiled):
    plugin = compiled("plugin.so", "int one = 1;", f"-Wl,--hash-style={hash_style}")
    status, output, _, _ = the_same(compiled("observer", OBSERVER), plugin)
    assert status == 0 and output.startswith("heap 0\nerrno 0, dlerror none\nthreads 1\n")


def test_only_the_small_library_is_loaded(preloaded):
    maps = preloaded("cat", "/proc/self/maps").stdout
    assert set(re.findall(r"lib(?:opscope|stdc)\S*", maps)) == {"libopscope_preload.so"}


def test_a_program_built_for_gprof_still_writes_its_profile(the_same, compiled):
    plugin = compiled("plugin.so", "int one = 1;")
    program = compiled("program", LOADS, "-pg", "-Wl,--no-as-needed", plugin)
    assert the_same(program) == (0, "", "", ["gmon.out"])


@pytest.mark.parametrize("hash_style", ["gnu", "sysv"])
@pytest.mark.parametrize("where", ["program", "linked", "loaded"])
def test_another_gmon_start_is_called_as_often(where, hash_style, the_same, compiled):
    plugin = compiled("plugin.so", OWN_START, f"-Wl,--hash-style={hash_style}")
    # A manylinux wheel's library needs libdl, which makes a call as any library does.
    libdl = "-Wl,--no-as-needed", "-l:libdl.so.2"
    if where == "program":
        command = [compiled("program", OWN_START + LOADS, "-rdynamic", *libdl), plugin]
    elif where == "linked":
        command = [compiled("program", LOADS, *libdl, plugin)]
    else:
        command = [compiled("program", LOADS), plugin]
    status, output, _, _ = the_same(*command)
    assert status == 0 and "start" in output
