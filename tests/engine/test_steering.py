import asyncio
import threading

import pytest

from kvist import (
    Agent,
    Context,
    Environment,
    KvistError,
    Model,
    Reply,
    Tool,
    ToolUse,
    Usage,
    Wait,
    tool,
)
from kvist.testing import ScriptedOracle


def test_a_function_agent_gets_every_message_once():
    prompts = []

    def picky(prompt):
        prompts.append(prompt)
        return 1 / (prompt != "bad")

    s = Environment([Agent("f", runtime=picky)]).session()
    assert s.call("f", "bad").status == "failed"
    s.send("f", "one")
    s.send("f", "two")
    s.resume()
    s.send("f", "three")
    s.call("f", "four")
    assert prompts == ["bad", "one\n\ntwo", "three\n\nfour"]


def test_each_message_to_an_idle_agent_is_a_turn_of_its_own():
    s = Environment([Agent("echo")]).session()
    for n in range(110):
        s.send("echo", str(n))
        assert s.resume().output == str(n)


def test_a_message_is_answered_even_if_the_program_is_done():
    s = Environment([Agent("echo")]).session()
    question = s.turn("? go -> a\ndone").questions[0]
    s.send("echo", "hello")
    s.answer(question.id, "go")
    s.resume()
    assert [entry.value for entry in s.log if entry.kind == "TaskResult"] == ["hello"]


def test_a_turn_can_start_straight_after_a_cancel():
    started = threading.Event()

    async def slow():
        started.set()
        await asyncio.sleep(60)

    env = Environment(tools=[slow])
    driver = threading.Thread(target=env.session("s").turn, args=["! slow"])
    driver.start()
    assert started.wait(20)
    (s := env.session("s")).cancel()
    assert s.turn(": next").output == "next"
    driver.join()
    assert "outcome is unknown" in s.log[2].error


def test_agents_keep_their_own_tools_and_models_of_the_same_name():
    guarded, free = tool(name="pay", approve=True)(lambda: 1), tool(name="pay")(lambda: 2)
    env = Environment([Agent("a"), Agent("b")])
    for agent, pay in [("a", guarded), ("b", free)]:
        model = ScriptedOracle([ToolUse("pay"), agent])
        env.session("s").configure(agent, tools=[pay], model=model)
    assert env.session("s").call("b", "go").output == "b"
    assert env.session("s").call("a", "go").status == "waiting"


def test_a_tool_can_change_its_agent_for_the_next_model_call():
    def switch(context: Context):
        context.configure(instructions="Second.", tools=["now"], task="New task")

    oracle = ScriptedOracle([ToolUse("switch"), "ok"])
    Environment([Agent("a", "First.", model=oracle, tools=[switch])]).session().call("a", "Old")
    seen = [(r.instructions, r.tools[0].name, r.messages[0].text) for r in oracle.requests]
    assert seen == [("First.", "switch", "Old"), ("Second.", "now", "New task")]


@pytest.mark.parametrize(
    "change",
    [{}, {"instructions": ["a"]}, {"task": 5}, {"model": 5}, {"tools": 5}, {"tools": ["x"]}],
)
def test_a_change_that_makes_no_sense_is_refused(change):
    s = Environment([Agent("a")]).session()
    with pytest.raises(KvistError):
        s.configure("a", **change)
    assert s.log == []


@pytest.mark.parametrize(
    "reply", [Reply(stop="stop"), Reply(usage=Usage(1, 0.5)), Reply(model=None), ToolUse("odd")]
)
def test_a_mistyped_value_never_makes_a_log_unreadable(reply):
    odd = tool(name="odd")(lambda: Wait(True))
    env = Environment([Agent("a", model=ScriptedOracle([reply]), tools=[odd])])
    assert env.session("s").call("a", "go").status == "failed"
    assert "cannot be stored" in repr(env.session("s").log)


def test_an_approval_survives_wrapping_and_is_never_traded_for_a_namesake():
    guarded, free = tool(name="pay", approve=True)(lambda: 1), tool(name="pay")(lambda: 2)
    assert Tool("pay", "Pay.", {"type": "object"}, guarded).approve
    with pytest.raises(KvistError, match="another tool named 'pay'"):
        Environment([Agent("a", tools=[free])]).session().configure("a", tools=[guarded])


def test_another_process_finds_a_configured_tool_anywhere_in_the_app():
    def extra():
        return "found"

    def app(*agents):
        return Environment([Agent("a", model=oracle), *agents], store=first.store).session("s")

    oracle, first = ScriptedOracle([ToolUse("extra"), "ok"]), Environment([Agent("a")])
    first.session("s").configure("a", tools=[extra])
    with pytest.raises(KvistError, match=r"add it to Environment\(tools=\)"):
        app().call("a", "go")
    app(Agent("b", tools=[extra])).call("a", "go")
    assert oracle.requests[1].messages[-1].text == "found"


def test_a_configured_model_object_is_never_traded_for_its_name():
    private = Model("openai-chat:m", base_url="http://127.0.0.1:9/v1", api_key="dummy")
    first = Environment([Agent("a")])
    first.session("s").configure("a", model=private)
    first.session("s").configure("a", instructions="Be brief.")

    with pytest.raises(KvistError, match="an object for the model 'openai-chat:m'"):
        Environment([Agent("a")], store=first.store).session("s").call("a", "go", paused=True)
    holding = Environment([Agent("a"), Agent("b", model=private)], store=first.store)
    assert holding.session("s").call("a", "go", paused=True).status == "paused"


def test_a_watcher_that_would_never_be_awaited_is_refused():
    async def note(entry):
        pass

    with pytest.raises(KvistError, match="plain"), Environment().session().watch(on_entry=note):
        pass
