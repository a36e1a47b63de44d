import asyncio
import contextvars
import threading

import pytest

import opscope
from tests.backends_under_test import X


def tags(session):
    return [run.tag for run in session.profile().runs]


def test_the_innermost_tag_wins_and_the_outer_returns(backend):
    session = backend.session()
    with opscope.tag("outer"):
        with pytest.raises(KeyError), opscope.tag("inner"):
            session.run(X)
            raise KeyError
        session.run(X)
    session.run(X)
    assert tags(session) == ["inner", "outer", None]


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("a" * 65, "a" * 64),
        ("a" + "é" * 40, "a" + "é" * 31),
        ("ab" + "😀" * 20, "ab" + "😀" * 15),
        ("nul\0inside", "nul\0inside"),
        ("lone \udcff", "lone \\udcff"),
        (81, "81"),
    ],
)
def test_up_to_64_bytes_are_kept_cut_at_a_character(backend, text, kept):
    session = backend.session()
    with opscope.tag(text):
        session.run(X)
    assert tags(session) == [kept]


def test_a_tag_stays_in_its_thread(backend):
    session = backend.session()
    tagged, ran = threading.Event(), threading.Event()

    def other():
        with opscope.tag("other"):
            tagged.set()
            ran.wait()
            session.run(X)

    thread = threading.Thread(target=other)
    thread.start()
    tagged.wait()
    session.run(X)
    ran.set()
    thread.join()
    assert tags(session) == [None, "other"]


@pytest.mark.needs("resizing")
def test_tags_follow_tasks_and_into_their_threads(backend):
    session = backend.session()

    async def request(rows):
        with opscope.tag(str(rows)):
            await asyncio.sleep(0)
            session.run(X.repeat(rows, 0))
            await asyncio.to_thread(session.run, X.repeat(rows, 0))

    async def serve():
        await asyncio.gather(*map(request, range(1, 6)))

    asyncio.run(serve())
    runs = session.profile().runs
    assert [run.tag for run in runs] == [str(run.input_shapes["x"][0]) for run in runs]
    assert len(runs) == 10


def test_a_tag_may_be_left_in_another_context_than_it_was_entered(backend):
    session = backend.session()
    label = opscope.tag("dependency")
    contextvars.copy_context().run(label.__enter__)
    label.__exit__(None, None, None)
    session.run(X)
    assert tags(session) == [None]


def test_one_tag_may_be_entered_twice(backend):
    session, label = backend.session(), opscope.tag("twice")
    with label:
        with opscope.tag("between"), label:
            session.run(X)
        session.run(X)
    session.run(X)
    assert tags(session) == ["twice", "twice", None]


def test_one_tag_may_be_shared_by_overlapping_tasks(backend):
    session, shared = backend.session(), opscope.tag("shared")

    async def request(name):
        with opscope.tag(name):
            with shared:
                await asyncio.sleep(0)
            session.run(X)

    async def serve():
        await asyncio.gather(request("a"), request("b"))

    asyncio.run(serve())
    assert tags(session) == ["a", "b"]


def test_tags_may_be_left_in_any_order(backend):
    session, first, second = backend.session(), opscope.tag("first"), opscope.tag("second")
    first.__enter__()
    second.__enter__()
    for label in (first, second):
        label.__exit__(None, None, None)
        session.run(X)
    assert tags(session) == ["second", None]
