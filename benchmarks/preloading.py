"""How much later a program with no runtime starts when the embedded recorder is preloaded."""

import os
import shutil
import sys
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.figures import Figure
from benchmarks.paired import judged
from opscope._cli.embedded_library import library_path

_COMMANDS = {
    "bash": ["bash", "-c", "true"],
    "git": ["git", "--version"],
    "gcc": ["gcc", "--version"],
    "node": ["node", "-e", "0"],
    "python": [sys.executable, "-S", "-c", "import ssl, sqlite3"],
}
_ROUNDS, _LIMIT_MS = 300, 1


def _ms_to_run(command: list[str], environment: dict[str, str]) -> float:
    silent = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
    start = time.perf_counter()
    _, status = os.waitpid(
        os.posix_spawnp(command[0], command, environment, file_actions=silent), 0
    )
    assert status == 0, command
    return 1000 * (time.perf_counter() - start)


def preloading() -> Iterator[Figure]:
    library, plain = library_path(), dict(os.environ)
    for program, command in _COMMANDS.items():
        name = f"ms that the preloaded library adds to starting and ending `{program}`"
        if library is None or not shutil.which(command[0]):
            yield Figure(name, "not run: the library or the program is missing")
            continue
        arms = [plain | {"LD_PRELOAD": library}, plain, plain]
        ms = np.empty((_ROUNDS, len(arms)))
        for turn in range(_ROUNDS):
            for arm in np.roll(range(len(arms)), turn):
                ms[turn, arm] = _ms_to_run(command, arms[arm])
        preloaded, stock, control = ms.T
        name += f" ({np.median(stock):.1f} without it)"
        yield judged(name, preloaded - stock, control - stock, "+.2f", _LIMIT_MS)
