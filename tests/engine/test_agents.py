import asyncio
import dataclasses
import threading
import time

import pytest

from kvist import (
    Agent,
    Ask,
    Budget,
    Context,
    Environment,
    KvistError,
    OracleError,
    Reply,
    Tool,
    ToolUse,
    Usage,
    Wait,
    tool,
)
from kvist.testing import FunctionOracle, ScriptedOracle


def session(replies, tools=(), **keywords):
    oracle = FunctionOracle(replies) if callable(replies) else ScriptedOracle(replies)
    agent = Agent("a", "Be brief.", model=oracle, tools=tools, **keywords)
    return Environment([agent]).session(), oracle


def results(request):
    return [(m.text, m.is_error) for m in request.messages if m.role == "tool"]


def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


def test_the_main_conversation_goes_on_and_a_call_instruction_starts_afresh():
    s, oracle = session([ToolUse("add", {"a": 1, "b": 2}), "three", "still three", "who?"], [add])
    first = s.call("a", "1+2?")
    assert (first.status, first.output, first.usage.calls) == ("done", "three", 2)
    assert s.call("a", "Sure?").usage.calls == 1
    assert [m.text for m in oracle.requests[2].messages] == ["1+2?", "", "3", "three", "Sure?"]
    assert len(oracle.requests[0].messages) == 1
    s.turn("@ a hello")
    assert [m.text for m in oracle.requests[3].messages] == ["hello"]
    assert [entry.kind for entry in s.log].count("Config") == 1


def test_calls_run_at_once_commit_as_they_arrive_and_return_in_call_order():
    def slow() -> str:
        assert fast_committed.wait(20)
        return "slow"

    fast_committed = threading.Event()
    s, oracle = session([[ToolUse("slow"), ToolUse("add", {"a": 1, "b": 1})], "ok"], [slow, add])
    with s.watch(on_entry=lambda entry: entry.kind == "ToolResult" and fast_committed.set()):
        s.call("a", "go")
    assert [entry.tool for entry in s.log if entry.kind == "ToolResult"] == ["add", "slow"]
    assert results(oracle.requests[1]) == [("slow", False), ("2", False)]


def test_the_model_is_told_of_each_fault_and_the_good_call_still_runs():
    def boom():
        raise KeyError("x")

    async def leaky():
        raise asyncio.CancelledError

    uses = [
        ToolUse("ad", {"a": 1, "b": 2}),
        ToolUse("add", {"a": "one", "b": 2}),
        ToolUse("add", '{"a": "1'),
        ToolUse("add", "[1, 2]"),
        ToolUse("boom"),
        ToolUse("leaky"),
        ToolUse("add", '{"a": 1, "b": 2}'),
    ]
    s, oracle = session([uses, "ok"], [add, boom, leaky])
    assert s.call("a", "go").status == "done"
    *faults, good = results(oracle.requests[1])
    expected = ["add, boom", "a", "not valid JSON", "JSON object", "KeyError: 'x'", "Cancelled"]
    assert all(part in text and bad for part, (text, bad) in zip(expected, faults, strict=True))
    assert good == ("3", False)
    assert all(isinstance(use.arguments, dict) for use in oracle.requests[1].messages[1].calls)


@pytest.mark.parametrize("arguments", ["", None, "null", "{}", {}])
def test_empty_arguments_are_an_empty_object(arguments):
    s, oracle = session([ToolUse("now", arguments), "ok"], ["now"])
    s.call("a", "go")
    _, asked, answered = oracle.requests[1].messages
    assert (asked.calls[0].arguments, answered.is_error) == ({}, False)


def test_call_ids_are_unique_whatever_the_model_sends():
    uses = [ToolUse("now", id=id) for id in ["", "", "x", "x", "no spaces"]]
    s, oracle = session([uses, uses, "ok"], ["now"])
    s.call("a", "go")
    ids = [use.id for m in oracle.requests[2].messages for use in m.calls]
    assert (len(set(ids) - {""}), ids[2]) == (10, "x")
    assert [m.call_id for m in oracle.requests[2].messages if m.role == "tool"] == ids


def test_an_agent_has_only_its_own_tools():
    oracle = ScriptedOracle([ToolUse("add", {"a": 1, "b": 2}), "ok"])
    Environment([Agent("a", model=oracle)], [add]).session().call("a", "go")
    assert results(oracle.requests[1])[0][1]


def test_a_tool_from_a_schema():
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    double = Tool("math.double", "Double it.", schema, lambda n: n * 2)
    s, oracle = session(
        [[ToolUse("math.double", {"n": 4}), ToolUse("math.double")], "ok"], [double]
    )
    s.call("a", "go")
    assert [bad or text for text, bad in results(oracle.requests[1])] == ["8", True]


@pytest.mark.parametrize(
    ("agent", "complaint"),
    [
        (lambda: Agent("a", tools=["raed_file"]), "read_file"),
        (lambda: Agent("a", tools=[add, add]), "two tools named 'add'"),
        (lambda: Agent("a", model="locl"), "local"),
        (lambda: Agent("a", "", "local"), "model="),
        (lambda: Agent("a", budget=5), "Budget"),
        (lambda: Agent("b"), "unknown agent 'a'"),
    ],
)
def test_wrong_use_raises_before_anything_runs(agent, complaint):
    with pytest.raises(KvistError, match=complaint):
        env = Environment([agent()])
        env.session().call("a", "go")


def test_parallel_questions_each_get_their_own_answer():
    def ask(about: str):
        return Ask(f"{about}?", choices=["Red", "Blue"] if about == "colour" else None)

    uses = [ToolUse("ask", {"about": about}) for about in ["name", "colour", "size"]]
    s, oracle = session([uses, "ok"], [ask])
    ids = {question.text: question.id for question in s.call("a", "go").questions}
    with pytest.raises(KvistError, match=r"Red \| Blue"):
        s.answer(ids["colour?"], "green")
    for text, answer, left in [("size?", "big", 2), ("name?", "Kvist", 1), ("colour?", "red", 0)]:
        s.answer(ids[text], answer)
        assert len(s.resume().questions) == left
    assert [text for text, _ in results(oracle.requests[1])] == ["Kvist", "Red", "big"]
    assert [entry.kind for entry in s.log].count("ToolCall") == 3


def test_a_returned_tool_use_runs_next_and_still_needs_its_approval():
    def first():
        return ToolUse("add", {"a": 2, "b": 2})

    s, oracle = session([ToolUse("first"), "ok"], [first, tool(approve=True)(add)])
    (question,) = s.call("a", "go").questions
    assert (question.agent, question.tool, question.arguments) == ("a", "add", {"a": 2, "b": 2})
    s.answer(question.id, "yes")
    assert (s.resume().usage.calls, results(oracle.requests[1])) == (2, [("4", False)])


def test_an_endless_chain_of_tools_stops_at_a_limit():
    s, _ = session([ToolUse("again")], [tool(name="again")(lambda: ToolUse("again"))])
    assert s.call("a", "go").status == "limit"


def test_a_short_timer_is_waited_for_and_a_long_one_is_left(monkeypatch):
    def nap(seconds: float):
        return Wait(seconds, then=ToolUse("add", {"a": 1, "b": 1}))

    naps = [ToolUse("nap", {"seconds": seconds}) for seconds in (0.01, 3600)]
    s, oracle = session([*naps, "ok"], [nap, add])
    result = s.call("a", "go")
    assert (result.status, s.resume().status, len(oracle.requests)) == ("waiting", "waiting", 2)
    monkeypatch.setattr(time, "time", lambda: result.wake_at + 1)
    assert (s.resume().status, results(oracle.requests[2])) == ("done", [("2", False)] * 2)


def test_an_idempotent_tool_is_retried_with_the_same_key():
    keys = []

    @tool(idempotent=True, retries=2)
    def flaky(context: Context):
        keys.append(context.key)
        raise OSError("down")

    s, oracle = session([ToolUse("flaky"), ToolUse("flaky"), "ok"], [flaky])
    s.call("a", "go")
    assert keys == [keys[0]] * 3 + [keys[3]] * 3 != [keys[0]] * 6
    assert results(oracle.requests[1]) == [("OSError: down", True)]


@pytest.mark.parametrize(
    ("idempotent", "status", "runs"), [(False, "waiting", 1), (True, "done", 2)]
)
def test_a_time_out_leaves_the_call_in_doubt(idempotent, status, runs):
    started = []

    @tool(timeout=0.01, idempotent=idempotent)
    async def hang():
        started.append(1)
        await asyncio.sleep(60)

    s, _ = session([ToolUse("hang"), "ok"], [hang])
    result = s.call("a", "go")
    assert (result.status, len(started)) == (status, runs)
    assert all("timed out" in q.text and q.kind == "doubt" for q in result.questions)


@dataclasses.dataclass
class Verdict:
    score: int


@pytest.mark.parametrize(
    ("output", "replies", "expected"),
    [
        (Verdict, ["Good!", '{"score": "high"}', '```json\n{"score": 3}\n```'], Verdict(3)),
        (Verdict, [ToolUse("finish", {"result": {"score": 4}})], Verdict(4)),
        (list[Verdict], ['{"value": [{"score": 1}]}'], [Verdict(1)]),
        (int, ["7"], 7),
        (Verdict, ["no"] * 4, None),
    ],
)
def test_output_is_validated_and_typed(output, replies, expected):
    s, oracle = session(replies, ["finish"], output=output)
    result = s.call("a", "go")
    assert (result.status, result.output) == ("done" if expected else "failed", expected)
    assert (oracle.requests[0].output["type"], list(oracle.replies)) == ("object", [])
    assert s.history[0].result.output == expected


def test_an_outage_loses_nothing():
    busy = OracleError("busy", "outage", retry_after=0.001)
    s, oracle = session([ToolUse("now"), *[busy] * 4, ConnectionError("gone"), "ok"], ["now"])
    assert (s.call("a", "go").error, s.resume().error) == ("busy", "ConnectionError: gone")
    result = s.resume()
    assert (result.output, result.usage.calls) == ("ok", 2)
    assert oracle.requests[1] == oracle.requests[-1]


def test_nothing_from_an_incomplete_reply_counts():
    s, oracle = session([Reply("The ans", (ToolUse("now"),), stop="cut_off"), "hi"], ["now"])
    result = s.call("a", "go")
    assert (result.status, result.output) == ("failed", None)
    assert s.call("a", "hello").output == "hi"
    assert [m.text for m in oracle.requests[1].messages] == ["go", "hello"]


def test_cancelling_gives_every_open_call_a_result():
    uses = [ToolUse("add", {"a": 1, "b": 1}), ToolUse("now")]
    s, oracle = session([uses, "hi"], [tool(approve=True)(add), "now"])
    s.call("a", "go")
    s.cancel()
    assert s.call("a", "hello").output == "hi"
    (cancelled, bad), (_, also_bad) = results(oracle.requests[1])
    assert ("did not run" in cancelled, bad, also_bad) == (True, True, False)


@pytest.mark.parametrize(
    ("budget", "calls"),
    [(None, 100), (Budget(5), 5), (Budget(tokens=25), 3), (Budget(dollars=1), 4)],
)
def test_a_loop_stops_at_its_budget_and_goes_on_under_a_higher_one(budget, calls):
    reply = Reply(calls=(ToolUse("now"),), usage=Usage(1, 8, 2, dollars=0.25))
    s, _ = session(lambda request: reply, ["now"], budget=budget)
    result = s.call("a", "go")
    assert (result.status, result.usage.calls, s.resume().usage.calls) == ("limit", calls, calls)
    assert s.resume(Budget(calls + 2)).usage == Usage(
        calls + 2, 8 * calls + 16, 2 * calls + 4, 0, calls / 4 + 0.5
    )


def test_seconds_count_work_and_not_waiting(monkeypatch):
    async def work():
        await asyncio.sleep(0.05)

    s, _ = session(lambda request: ToolUse("work"), [work], budget=Budget(None, seconds=0.12))
    assert "0.12 seconds" in s.call("a", "go").error

    s, _ = session(
        [ToolUse("ask_user", {"question": "?"}), "ok"], ["ask_user"], budget=Budget(seconds=60)
    )
    question, tomorrow = s.call("a", "go").questions[0], time.time() + 86400
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    s.answer(question.id, "late")
    assert s.resume().status == "done"


@pytest.mark.parametrize("usage", [Usage(1, 8, 2), Usage(1)], ids=["tokens", "none counted"])
def test_a_budget_in_dollars_is_not_ignored_when_the_price_is_unknown(usage):
    reply = Reply(calls=(ToolUse("now"),), usage=usage)
    s, _ = session(lambda request: reply, ["now"], budget=Budget(dollars=1))
    assert "price is unknown" in s.call("a", "go").error


def test_one_budget_covers_agents_that_delegate_to_each_other():
    asked = []

    def delegate(request):
        asked.append(1)
        return ToolUse(request.tools[0].name, {"prompt": "you do it"})

    model = FunctionOracle(delegate)
    agents = [
        Agent("a", model=model, tools=["b"], budget=Budget(5)),
        Agent("b", model=model, tools=["a"]),
    ]
    assert (Environment(agents).session().call("a", "go").status, len(asked)) == ("limit", 5)


@pytest.mark.parametrize(
    "code", ["```python\nx = 1\nprint(x)\n```\n", "```\nprint(1)```", "  x = 1\n  print(x)\n"]
)
def test_run_python_takes_code_that_is_fenced_or_indented(code):
    model = ScriptedOracle([ToolUse("run_python", {"code": code}), "Done."])
    Environment([Agent("a", model=model, tools=["run_python"])]).session().call("a", "Go")
    assert model.requests[1].messages[-1].text == "1"
