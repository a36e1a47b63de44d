"""What holds for every imported profile."""

import pytest

import opscope
from opscope._api.profile import data_of
from tests.profiles import contents
from tests.schema import check_file

AWKWARD_NAMES = ["<img src=x onerror=a()>", "=SUM(A1)", "\x1b[31mred\x1b[0m!", 'a"b', "[bold]c"]


def load_text(tmp_path, text, name="file", **options):
    path = tmp_path / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return opscope.load(path, **options)


def refusal(tmp_path, text, **options):
    with pytest.raises(opscope.OpscopeError) as caught:
        load_text(tmp_path, text, **options)
    return str(caught.value)


def totals(profile):
    return {op.name: (op.time.count, op.time.total_ns) for op in profile.operators}


def assert_behaves(profile, tmp_path):
    """It adds up, is saved and merged without loss, and prints as plain text."""
    assert profile.model.fingerprint is None
    assert len(totals(profile)) == len(profile.operators)
    own_ns = sum(op.self_ns for op in profile.operators)
    assert own_ns + (profile.remainder_ns or 0) == data_of(profile).timed_ns

    profile.save(tmp_path / "saved.json")
    check_file(tmp_path / "saved.json")
    assert contents(opscope.load(tmp_path / "saved.json")) == contents(profile)

    twice = opscope.merge([profile, profile])
    assert totals(twice) == {name: (2 * n, 2 * ns) for name, (n, ns) in totals(profile).items()}
    assert len(twice.runs) == 2 * len(profile.runs)

    texts = [profile.summary(), twice.summary(), *map(str, map(profile.explain, profile.runs[:3]))]
    for text in texts:
        assert text.replace("\n", "").isprintable()
        assert "None" not in text
    assert max(map(len, texts[0].splitlines())) <= 100
