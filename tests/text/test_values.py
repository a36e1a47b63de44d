import pytest
from rich.cells import cell_len

from opscope._text.values import duration, shorten, shorten_apart
from opscope._words import printable


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("/a b/卷积 [red] \\", "/a b/卷积 [red] \\"),
        ("a\n\r\t\0", r"a\n\r\t\x00"),
        ("\x1b[2J\x9b\x7f", r"\x1b[2J\x9b\x7f"),
        ("\u202e\u2066\u2028\u200b", r"\u202e\u2066\u2028\u200b"),
        ("\udcff", r"\udcff"),
    ],
    ids=range(5),
)
def test_printable(text, shown):
    assert printable(text) == shown
    assert printable(shown) == shown


@pytest.mark.parametrize(
    ("ns", "shown"),
    [
        (None, "-"),
        (0, "0 ns"),
        (-0.2, "0 ns"),
        (999, "999 ns"),
        (999.6, "1.00 us"),
        (9_996, "10.0 us"),
        (99_960, "100 us"),
        (-1_234_567, "-1.23 ms"),
        (999_999_999, "1.00 s"),
        (3_600 * 10**9, "3,600 s"),
    ],
)
def test_duration(ns, shown):
    assert duration(ns) == shown


def test_shorten_leaves_out_the_middle():
    assert shorten("abcdefghij", 10) == "abcdefghij"
    assert shorten("abcdefghijk", 10) == "abc...hijk"
    assert shorten("一二三四五六七八", 10) == "一...七八"


def test_names_are_cut_where_they_stay_apart():
    names = [f"/model/block.{n}/attention/output/MatMul" for n in (1, 2, 1)]
    assert shorten_apart(names, 27) == [f"/model/block.{n}...put/MatMul" for n in (1, 2, 1)]


def test_names_that_no_cut_keeps_apart_are_numbered():
    labels = shorten_apart([f"{'卷' * 50}{n}{'b' * 50}" for n in range(200)], 20)
    assert len(set(labels)) == 200
    assert max(map(cell_len, labels)) == 20
    assert labels[1].endswith("b~2")
