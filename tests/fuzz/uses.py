"""What is done with each input. Anything that is raised from here is a finding."""

import contextlib
import io
import shutil
import zlib

import opscope
from opscope._api.profile import Profile
from opscope._cli.main import main
from opscope._cli.metrics import FolderReader
from opscope._export.formats import FORMATS
from opscope._metrics.collector import ReadingCollector
from opscope._storage import json_reader
from tests.fuzz import blocks, saves, seeds
from tests.fuzz.places import SEED_BLOCK

_ON_ANY = [
    "summary IN",
    "explain IN",
    "summary IN --since 2026-01-01T00:01 --until 2026-01-01T00:06",
    "report IN --since 2026-01-01T00:03 -o OUT",
    "explain IN --run 2",
    "save IN -o OUT",
    "diff IN SOUND",
    "diff SOUND IN --format json",
    "diff IN IN --format markdown",
    "report IN -o OUT",
    "report SOUND IN -o OUT",
    *(f"export IN --format {name} -o OUT" for name in FORMATS),
    "export IN --format csv --table events -o OUT",
    "export IN --format parquet --table events -o OUT",
]
_ON_FOLDERS = ["top IN --once"]


class Trial:
    def __init__(self, kind, work):
        self._kind, self._work = kind, work
        self._block = SEED_BLOCK.read_bytes()
        self._commands = _ON_ANY + _ON_FOLDERS * (kind in ("block", "archive", "save"))
        sound = b"" if kind == "block" else seeds.KINDS[kind]()[0]
        path, options = self._write(sound)
        opscope.load(path, **options).save(work / "sound.json")

    def _write(self, data):
        """Gives the arguments with which to load it."""
        folder = self._work / "in"
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        if self._kind == "block":
            (folder / "a.opscope").write_bytes(blocks.edited(self._block, data))
        elif self._kind == "archive":
            (folder / "a.opscope-archive").write_bytes(data)
        elif self._kind == "save":
            (folder / "a.opscope-save").write_bytes(saves.closed(data))
        elif self._kind == "layer-info":
            (folder / "a").write_bytes(seeds.TRTEXEC_PROFILE)
            (folder / "b").write_bytes(data)
            return folder / "a", {"layer_info": folder / "b"}
        else:
            (folder / "a").write_bytes(data)
            return folder / "a", {}
        return folder, {}

    def __call__(self, data, every_command=False):
        path, options = self._write(data)
        try:
            profiles = opscope.load_all(path, **options)
        except opscope.OpscopeError:
            return
        if not profiles:
            return
        for profile in profiles:
            _look_at(profile)
            if profile.time_unit == "ticks":
                with contextlib.suppress(opscope.OpscopeError):
                    _look_at(opscope.load(path, tick_rate=3e6))
        if options:
            profiles[0].save(path)
        # All of them would take most of a second, so each input has its own two.
        chosen = divmod(zlib.crc32(data), len(self._commands))
        for at in range(len(self._commands)) if every_command else chosen:
            self._command(self._commands[at % len(self._commands)], path)
        if path.is_dir() and (every_command or chosen[0] % 4 == 0):
            list(ReadingCollector(FolderReader(path), operators=10).collect())
            (path / "b.opscope").write_bytes(self._block)
            for profile in opscope.load_all(path):
                _look_at(profile)

    def _command(self, line, path):
        files = {"IN": path, "SOUND": self._work / "sound.json", "OUT": self._work / "out"}
        with (
            contextlib.redirect_stdout(io.StringIO()),
            contextlib.redirect_stderr(io.StringIO()) as errors,
        ):
            main([str(files.get(word, word)) for word in line.split()])
        assert "--help" not in errors.getvalue(), errors.getvalue()


def _look_at(profile):
    assert repr(profile) and profile.summary()
    assert len({each.name for each in profile.operators}) == len(profile.operators)
    for run in (*profile.runs[:20], *profile.slow_runs):
        hash((run, *run.events[:20]))
    list(profile.history)
    saved = profile.to_json()
    assert Profile(json_reader.decode(saved.encode(), "what was saved")).to_json() == saved
    with contextlib.suppress(opscope.OpscopeError):
        twice = opscope.merge([profile, profile])
        # It counts once if it says which snapshot it is.
        assert twice.latency.count in (profile.latency.count, 2 * profile.latency.count)
        assert twice.summary()
