import asyncio

import pytest
from msgspec.structs import replace

from kvist import Agent, Environment, KvistError, Reply, Session, ToolUse, Usage
from kvist.entries import Assign, ToolResult
from kvist.history.diff import compare
from kvist.testing import FunctionOracle, ScriptedOracle


def looked_up(value, keys=("x",), call_id="", id=None):
    def look(key: str):
        return value if key == "x" else key

    calls = [ToolUse("look", {"key": key}, call_id and call_id + key) for key in keys]
    model = ScriptedOracle([*calls, Reply("fine", usage=Usage(calls=1, input_tokens=7))])
    session = Environment(agents=[Agent("clerk", model=model, tools=[look])]).session(id)
    assert session.call("clerk", "Go").status == "done"
    return session


def raced(order):
    """Two calls of one reply, and two passes that each call an agent, end in the given order."""
    ended = []

    async def wait(name: str) -> str:
        while order[len(ended) % 2] != name:
            await asyncio.sleep(0.02)
        ended.append(name)
        return name

    def model(request):
        if len(request.messages) == 1:
            return [ToolUse("wait", {"name": name}) for name in "xy"]
        return "both"

    agents = [Agent("echo"), Agent("both", model=FunctionOracle(model), tools=[wait])]
    session = Environment(agents=agents, tools=[wait]).session()
    program = """
        call both Go
        set names = ["x", "y"]
        each name in {names} in parallel
            tool wait name={name}
            call echo {name} -> said
        end -> all
        say {all}
    """
    assert session.turn(program).status == "done"
    return session


def test_times_keys_and_call_ids_are_no_difference():
    comparison = looked_up(1, call_id="a").diff(looked_up(1, call_id="b"))
    assert (comparison.parts_at, comparison.changes) == (None, ())
    assert "do not differ" in str(comparison)


def test_the_order_of_parallel_results_is_no_difference():
    a, b = raced("xy"), raced("yx")
    assert [e.value for e in a.log if isinstance(e, ToolResult)] == list("xyxy")
    assert [e.value for e in b.log if isinstance(e, ToolResult)] == list("yxyx")
    assert a.diff(b).changes == ()


@pytest.mark.parametrize(("old", "new"), [(1, 2), (1, True), (None, ""), ([], {})])
def test_a_result_that_differs_is_where_they_part(old, new):
    a = looked_up(old)
    comparison = a.diff(looked_up(new))
    assert comparison.parts_at == next(e.seq for e in a.log if isinstance(e, ToolResult))
    assert [(change.kind, change.name) for change in comparison.changes] == [("ToolResult", "look")]


def test_the_text_ends_with_status_output_and_usage():
    text = str(looked_up("old").diff(looked_up("new\x1b[2J", id="b")))
    assert '-    7  value="old"\n+    7  value="new\\u001b[2J"' in text
    assert text.endswith('+ b: done\n    output  "fine"\n    usage   2 model calls, 7 tokens')


def test_the_order_of_keys_is_no_difference():
    assert looked_up({"a": 1, "b": 2}).diff(looked_up({"b": 2, "a": 1})).parts_at is None


def test_an_extra_round_is_shown_alone():
    changes = looked_up(1, "xz").diff(looked_up(1, "xyz")).changes
    assert [change.kind for change in changes] == ["OracleResponse", "ToolCall", "ToolResult"]
    assert not any(change.a for change in changes)


@pytest.mark.parametrize("length", range(10))
def test_a_log_parts_from_its_own_start_where_that_ends(length):
    whole = looked_up(1)
    assert whole.diff(whole.fork(length) if length else Session()).parts_at == length + 1


def test_a_huge_value_is_cut_around_the_change():
    padding = "å" * 1_000_000
    text = str(looked_up(f"{padding}old{padding}").diff(looked_up(f"{padding}new{padding}")))
    assert "åoldå" in text
    assert "ånewå" in text
    assert len(text) < 1000


def test_a_long_list_of_changes_is_cut():
    session = Session()
    session.turn("\n".join(f"set n = {n}" for n in range(600)))
    other = [replace(e, value=-1) if isinstance(e, Assign) else e for e in session.log]
    comparison = compare("a", session.log, "b", other)
    assert len(comparison.changes) == 600
    assert "and 560 more" in str(comparison)


def test_a_damaged_log_is_refused():
    log = looked_up(1).log
    with pytest.raises(KvistError, match="entry 3 of session 'b'"):
        compare("a", log, "b", log[:2] + log[3:])
