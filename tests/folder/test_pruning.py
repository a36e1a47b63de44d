"""A slot's id, and deleting a slot that has been stored."""

import pytest

import opscope
from opscope._folder.pruning import pruning
from opscope._folder.recordings import read_recording
from tests.backends_under_test import ONNX, X
from tests.folder.test_slots import slots, work
from tests.kept.reading import file_of_0_2_0


def test_a_slot_keeps_its_id_until_it_is_pruned(folder):
    work(ONNX, folder)
    (path,) = slots(folder)
    first = read_recording(path).slot_id
    work(ONNX, folder)
    with pruning(path.rename(folder / "renamed.opscope")) as content:
        assert (content.slot_id, content.profile().latency.count) == (first, 6)
        assert not content.is_alive
    work(ONNX, folder)
    (path,) = slots(folder)
    assert read_recording(path).slot_id != first


def test_a_session_that_starts_meanwhile_gets_another_slot(folder):
    work(ONNX, folder, 3)
    with pruning(*slots(folder)):
        work(ONNX, folder, 5)
        assert len(slots(folder)) == 2
    assert opscope.load(folder).latency.count == 5


def test_a_slot_stays_if_storing_it_fails(folder):
    work(ONNX, folder, 3)
    with pytest.raises(FileNotFoundError), pruning(*slots(folder)):
        raise FileNotFoundError
    work(ONNX, folder, 5)
    assert (len(slots(folder)), opscope.load(folder).latency.count) == (1, 8)


def test_held_slots_and_old_files_stay(folder):
    session = ONNX.session(directory=folder)
    session.run(X)
    (folder / "old.opscope").write_bytes(file_of_0_2_0("killed.opscope"))
    for path in [*slots(folder), folder / "gone.opscope"]:
        with pruning(path) as content:
            assert content is None
    assert len(slots(folder)) == 2
