"""The page of a window of time."""

from opscope._api.profile import Profile
from tests.saving.slots import Slot, at, read, save


def test_the_page_names_the_window_and_has_only_its_figures(report, tmp_path):
    slot = Slot("pod", history=4)
    for minute in range(20):
        slot.run(minute)
    cut = read(save(tmp_path / "pod", slot), "--since", at(10), "--until", at(19))
    text = " ".join(report(Profile(cut)).inner_text("body").split())
    assert "only the runs that ended from 2026-01-01 00:10 to 2026-01-01 00:19 UTC" in text
    assert "Up to 16 more runs may have ended then" in text
    assert "runs 3 failed 0" in text.lower()
    assert "Not known for a window: operators' percentiles" in text
