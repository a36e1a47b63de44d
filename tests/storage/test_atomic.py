import errno
import os
import stat

import pytest

from opscope import OpscopeError
from opscope._storage.atomic import write_atomically


@pytest.fixture
def old_file(tmp_path):
    path = tmp_path / "profile.json"
    path.write_bytes(b"old")
    return path


def test_a_new_file_follows_the_umask(tmp_path):
    path = tmp_path / ("n" * 255)
    previous = os.umask(0o027)
    try:
        write_atomically(path, [b"new"])
    finally:
        os.umask(previous)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    assert list(tmp_path.iterdir()) == [path]


def test_a_replaced_file_keeps_its_permissions_and_its_readers(old_file):
    old_file.chmod(0o604)
    with old_file.open("rb") as reader:
        write_atomically(old_file, [b"new"])
        assert reader.read() == b"old"
    assert (old_file.read_bytes(), stat.S_IMODE(old_file.stat().st_mode)) == (b"new", 0o604)


@pytest.mark.parametrize("target", ["profile.json", "not-yet.json"])
def test_a_symlink_is_written_through(old_file, target):
    link = old_file.with_name("latest.json")
    link.symlink_to(target)
    write_atomically(link, [b"new"])
    assert link.is_symlink()
    assert old_file.with_name(target).read_bytes() == b"new"


def test_a_pipe_is_written_to_and_stays_a_pipe(tmp_path):
    path = tmp_path / "pipe"
    os.mkfifo(path)
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(path, [b"new"])
        assert reader.read() == b"new"
    assert path.is_fifo()


@pytest.mark.parametrize(
    ("failure", "raised", "message"),
    [
        (OSError(errno.ENOSPC, "No space left"), OpscopeError, "profile.json: No space left"),
        (KeyboardInterrupt(), KeyboardInterrupt, None),
    ],
)
def test_a_failure_leaves_the_old_file_and_nothing_else(
    old_file, monkeypatch, failure, raised, message
):
    def fail(descriptor):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised, match=message):
        write_atomically(old_file, [b"new"])
    assert old_file.read_bytes() == b"old"
    assert list(old_file.parent.iterdir()) == [old_file]


@pytest.mark.parametrize(
    ("name", "cause"), [("no/a.json", "No such file"), (".", "Is a directory"), ("a\0", "null")]
)
def test_a_bad_path_is_refused_with_its_cause(tmp_path, name, cause):
    with pytest.raises(OpscopeError, match=f"cannot write .*{cause}"):
        write_atomically(tmp_path / name, [b"new"])
    assert list(tmp_path.iterdir()) == []
