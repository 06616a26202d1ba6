"""Kvist's side of benchmarks/savings. Characters stand in for tokens, so nothing is downloaded."""

import sys
from pathlib import Path

import pytest

from kvist import Message, Reply, Request, ToolUse

SAVINGS = Path(__file__).parent.parent / "benchmarks" / "savings"


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(SAVINGS)
    yield
    for name in "books", "tokens", "ways":
        sys.modules.pop(name, None)


@pytest.mark.parametrize(("api", "loop_calls"), [("by id", 4), ("list", 3), ("filter", 3)])
def test_every_way_does_the_job(api, loop_calls):
    from books import Books
    from ways import WAYS

    assert [len(way(Books(20), api)) for way in WAYS.values()] == [loop_calls, 2, 1, 1, 0]


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("> 30", "> 31", r"missed \[103, 113\], and extra \[\]"),
        ("> 30", ">= 30", r"missed \[\], and extra \[102, 112\]"),
        ("in due:", "in due + due[:1]:", r"missed \[\], and extra \[103\]"),
        ("len(due)", "0", "ended with 'Reminders sent: 0'"),
    ],
)
def test_a_wrong_program_fails_the_check(right, wrong, complaint):
    from books import Books
    from ways import SCRIPTS, compiled

    SCRIPTS["list"] = SCRIPTS["list"].replace(right, wrong)
    with pytest.raises(AssertionError, match=complaint):
        compiled(Books(20), "list")


def test_each_call_pays_for_the_whole_conversation():
    from tokens import Tally, tally

    calls = (ToolUse("f", {"a": 1}),)  # 8 characters
    first = [Message("user", "hello")]
    second = [*first, Message("assistant", calls=calls), Message("tool", "[1, 2]")]
    run = [(Request("be", first), Reply(calls=calls)), (Request("be", second), Reply("end"))]
    assert tally(run, len) == Tally(calls=2, input=7 + 21, output=8 + 3, repeated=15)
    assert tally(run, len, compact=True).input == 7 + 20
