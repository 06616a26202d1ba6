import asyncio
import json
import time

import pytest

from kvist import Agent, Environment, KvistError, SharedState, Task, Template, ToolUse, tool
from kvist.testing import FunctionOracle, ScriptedOracle
from kvist.tools.team import send_message


def scripted(name, *replies, **keywords):
    return Agent(name, model=ScriptedOracle(replies), **keywords)


def heard(agent):
    return [message.text for message in agent.model.requests[-1].messages if message.text]


def launch(*names):
    return [ToolUse("launch_agent", {"agent": name, "prompt": "go"}) for name in names]


def lead(*replies, tools=()):
    return scripted("lead", *replies, tools=["launch_agent", *tools])


def test_no_update_is_lost():
    def bump(state: SharedState) -> int:
        count = state["common"].get("count", 0)
        time.sleep(0.0005)
        state["common"]["count"] = count + 1
        return count

    def worker(name):
        mark = ToolUse("write_state", {"key": name, "value": True})
        return scripted(
            name, mark, *[[ToolUse("bump")] * 2] * 25, "ok", tools=[bump, "write_state"]
        )

    s = Environment([lead(launch("a", "b"), "ok"), worker("a"), worker("b")]).session()
    assert s.call("lead", "go").status == "done"
    assert s.state == {"common": {"a": True, "b": True, "count": 100}}
    writers = [e.stack[0] for e in s.log if e.kind == "ToolResult" and e.changes]
    assert (writers.count("a"), writers.count("b")) == (51, 51)
    assert writers != sorted(writers)


def raise_after_writing(state):
    state["notes"]["k"] = 1
    raise ValueError("too late")


@pytest.mark.parametrize(
    ("act", "complaint"),
    [
        (lambda state: state["secret"].get("k"), "'secret' is denied"),
        (lambda state: state.get("secret"), "'secret' is denied"),
        (lambda state: state["orders"].update(k=1), "read-only"),
        (lambda state: state["orders"].pop("open"), "read-only"),
        (lambda state: state["orders"]["open"].append(2), "read-only"),
        (lambda state: state["notes"].update(good=1, bad=object()), "field bad"),
        (raise_after_writing, "too late"),
    ],
)
def test_a_denial_or_a_failure_is_a_tool_error_and_writes_nothing(act, complaint):
    def attempt(state: SharedState):
        return act(state)

    rights = {"orders": "r", "notes": "rw"}
    agent = scripted("a", ToolUse("attempt"), "ok", tools=[attempt], namespaces=rights)
    s = Environment([agent], ["write_state"], namespaces={"orders": "rw"}).session()
    s.turn("! write_state key=open value=[1] namespace=orders")
    s.call("a", "go")
    assert complaint in heard(agent)[-1]
    assert s.state == {"orders": {"open": [1]}}


def test_changes_in_place_and_removals_are_logged():
    def tidy(state: SharedState):
        state["common"]["items"].append(2)
        del state["common"]["old"]
        return list(state["common"]), state["common"]["kept"]

    s = Environment(tools=["write_state", tidy]).session()
    s.turn('each k in ["items", "old", "kept"]\n! write_state key={k} value=[1]\nend\n! tidy -> x')
    (write,) = s.log[-2].changes
    assert (write.values, write.removed) == ({"items": [1, 2]}, ("old",))
    assert s.scope["x"] == [["items", "kept"], [1]]
    s.state["common"]["items"].clear()
    assert s.state == {"common": {"items": [1, 2], "kept": [1]}}


def test_templates_and_programs_read_state_under_their_rights():
    prompt = Template("{{ state.plans.next }}")
    agents = [Agent("in", runtime=str, namespaces={"plans": "r"}), Agent("out")]
    env = Environment(agents, ["write_state"], [Task("t", prompt)], namespaces={"plans": "rw"})
    s = env.session("s")
    result = s.turn("! write_state key=next value=north namespace=plans\n: {state.plans.next}")
    assert result.output == s.task("t", agent="in").output == "north"
    with pytest.raises(KvistError, match="plans"):
        s.task("t", agent="out")
    denied = Environment(store=env.store).session("s").turn(": {state.plans.next}")
    assert (denied.status, denied.output) == ("failed", None)


def test_rights_are_checked_when_they_are_given():
    with pytest.raises(KvistError, match='"r" or "rw"'):
        Agent("a", namespaces={"notes": "write"})


def waiter(name, key):
    return scripted(name, ToolUse("wait_for_state", {"key": key}), "ok", tools=["wait_for_state"])


def test_an_agent_waits_for_a_key_across_a_childs_question_and_a_restart():
    ask, write = (
        ToolUse("ask_user", {"question": "Go?"}),
        ToolUse("write_state", {"key": "k", "value": None}),
    )
    writer = scripted("writer", ask, write, "ok", tools=["ask_user", "write_state"])
    env = Environment(
        [lead(launch("reader", "writer"), "ok"), reader := waiter("reader", "k"), writer]
    )
    (question,) = env.session("s").call("lead", "go").questions
    assert question.agent == "writer"
    env.session("s").answer(question.id, "yes")
    assert (env.session("s").resume().status, heard(reader)) == ("done", ["go", "null"])


def test_agents_that_all_wait_end_with_a_message():
    boss = lead(launch("a", "b"), "hello")
    s = Environment([boss, waiter("a", "from_b"), waiter("b", "from_a")]).session()
    result = s.call("lead", "go")
    assert result.status == "failed"
    assert "a waits for 'from_b' in 'common'; b waits for 'from_a'" in result.error
    assert (s.call("lead", "hi").output, s.replay()) == ("hello", None)


def test_a_childs_failure_reaches_its_parent():
    quitter = scripted(
        "quitter", ToolUse("finish", {"result": "no", "success": False}), tools=["finish"]
    )
    boss = lead(launch("quitter", "broken", "nobody"), "noted")
    s = Environment([boss, quitter, scripted("broken", RuntimeError("boom"))]).session()
    assert s.call("lead", "go").output == "noted"
    assert heard(boss)[1:3] == ["no", "RuntimeError: boom"]
    assert all(message.is_error for message in boss.model.requests[-1].messages[2:])


def test_cancel_covers_the_whole_tree():
    stopped = []

    async def hang():
        try:
            s.cancel()
            await asyncio.sleep(60)
        finally:
            stopped.append(True)

    child = scripted("child", ToolUse("hang"), tools=[hang])
    s = Environment([lead(launch("child", "other")), child, waiter("other", "k")]).session()
    assert (s.call("lead", "go").status, stopped) == ("cancelled", [True])


def test_a_message_wakes_an_idle_agent_and_its_reply_wakes_the_sender():
    def send(to, text):
        return ToolUse("send_message", {"agent": to, "text": text})

    def pinging(request):
        assert [tool.name for tool in request.tools] == ["send_message"]
        last = request.messages[-1]
        return send("pong", "ping") if last.text == "Serve." else f"heard: {last.text}"

    pong = scripted("pong", send("ping", "pong"), "ok", tools=[tool(approve=True)(send_message)])
    ping = Agent("ping", model=FunctionOracle(pinging))
    serve = Task("serve", "Serve.", agent="ping", tools=["send_message"])
    env = Environment([ping, pong], tasks=[serve])
    (question,) = env.session("s").task("serve").questions
    env.session("s").answer(question.id, "yes")
    assert env.session("s").resume().output == "heard: Message from pong: pong"
    assert heard(pong)[0] == "Message from ping: ping"


def test_agents_can_see_each_other():
    looks = [ToolUse("list_agents"), ToolUse("list_running_agents")]
    child = scripted("child", looks, "ok", tools=[use.name for use in looks], description="Looks.")
    Environment([lead(launch("child"), "ok"), child]).session().call("lead", "begin")
    known, running = map(json.loads, heard(child)[1:])
    assert known[1] == {"name": "child", "description": "Looks."}
    seen = [(row["agent"], row["task"], row["is_you"]) for row in running]
    assert seen == [("lead", "begin", False), ("child", "go", True)]


def tell(to):
    return ToolUse("send_message", {"agent": to, "text": "fyi"})


def test_a_late_message_does_not_replace_a_childs_result():
    async def work(prompt):
        while not any(getattr(entry, "changes", ()) for entry in s.log):
            await asyncio.sleep(0.001)
        return f"did {prompt}"

    boss, teller = (
        lead(launch("w", "b"), "ok"),
        scripted("b", tell("w"), "ok", tools=["send_message"]),
    )
    s = Environment([boss, Agent("w", runtime=work), teller]).session()
    assert (s.call("lead", "go").status, heard(boss)[1]) == ("done", "did go")
    assert "did Message from b: fyi" in [e.value for e in s.log if e.kind == "TaskResult"]


def test_the_failure_of_a_woken_agent_fails_the_turn():
    boss = lead(tell("w"), "sent", tools=["send_message"])
    s = Environment([boss, Agent("w", runtime=lambda prompt: 1 / 0)]).session()
    assert "w, woken by a message: ZeroDivisionError" in s.call("lead", "go").error


def test_a_message_or_a_siblings_failure_ends_a_wait():
    teller = scripted("b", ToolUse("now"), tell("w"), "ok", tools=["now", "send_message"])
    for sibling, news in [(teller, "a message came"), (scripted("b", KeyError("x")), "KeyError")]:
        s = Environment([lead(launch("w", "b"), "ok"), w := waiter("w", "k"), sibling]).session()
        assert (s.call("lead", "go").output, s.replay()) == ("ok", None)
        assert news in heard(w)[1]


def test_each_task_recalls_its_own_learnings():
    a, b = (
        scripted(name, "ok", "ok", instructions=Template("{{ learnings }}"), memory=name)
        for name in "ab"
    )
    env = Environment(
        [a, b], tasks=[Task("one", "go", agent="a", then=Task("two", "go", agent="b"))]
    )
    old = env.memory("default/a").save("secret", "learning")
    (s := env.session()).task("one")
    s.call("b", "go")
    env.memory("default/a").save("newer", "learning", supersedes=[old.id])
    s.send("a", "again")
    s.resume()
    told = [request.instructions for agent in (a, b) for request in agent.model.requests]
    assert told == ["- secret", "- newer", "", ""]
