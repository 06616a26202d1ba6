"""What the flow and the tree are drawn from."""

import sqlite3
import time

import msgspec
import pytest

from kvist import Agent, Context, Environment, ToolUse, Wait
from kvist.monitor.diagrams import flow as flows
from kvist.monitor.diagrams import tree as trees
from kvist.testing import FunctionOracle, ScriptedOracle


def nap(seconds: float) -> str:
    """Sleep."""
    time.sleep(seconds)
    return "rested"


def later() -> Wait:
    """Wait for three days."""
    return Wait(3 * 86400)


def escalate(context: Context) -> str:
    """Hand over."""
    context.hand_over("manager")
    return "escalated"


def scripted(name, *replies, tools=()):
    return Agent(name, model=ScriptedOracle(list(replies)), tools=list(tools))


def poet():
    def repeat(request):
        return " > ".join(message.text for message in request.messages if message.role == "user")

    return Agent("poet", model=FunctionOracle(repeat))


def flow_of(env, id="s", until=10**9):
    return flows.flow_of(env.store, env.store.find(id), until)


def arrows(flow):
    lane = {number: strand.lane.name for number, strand in flow.strands.items()}
    return [(a.kind, lane[a.source], lane[a.target], a.text) for a in flow.arrows]


def nodes_of(env, id="s"):
    return trees.tree_of(env.store, env.store.find(id), lambda record: "listed").nodes


def outline(nodes):
    """A line for each node, indented by its depth, and starred on the current path."""
    depths, lines = [], []
    for node in nodes:
        depths.append(0 if node.parent is None else depths[node.parent] + 1)
        edge = f"[{node.edge.text}] " if node.edge else ""
        name = node.session if node.kind == "session" else node.kind
        lines.append(f"{'  ' * depths[-1]}{edge}{name}: {node.text}{' *' * node.current}")
    return lines


def answer(session, text):
    session.answer(session.questions[0].id, text)
    session.resume()


def fork(session, nth, text, id):
    answers = [entry.seq for entry in session.log if entry.kind == "HumanResponse"]
    forked = session.fork(answers[nth], replace=text, id=id)
    forked.resume()
    return forked


def shopping(env):
    session = env.session("s")
    session.turn("ask Colour? -> c\nask Size? -> z\nsay {c} {z}")
    answer(session, "red")
    answer(session, "S")
    return session


def test_each_return_comes_from_the_stack_that_was_called():
    def scouting(request):
        prompt, *rest = request.messages
        return prompt.text if rest else ToolUse("nap", {"seconds": float(prompt.text)})

    scout = Agent("scout", model=FunctionOracle(scouting), tools=[nap])
    calls = [ToolUse("scout", {"prompt": prompt}) for prompt in ("0.1", "0")]
    env = Environment([scripted("lead", calls, "found", tools=[scout])])
    env.session("s").call("lead", "search")
    flow = flow_of(env)

    called = {a.text: a.target for a in flow.arrows if a.kind == "call"}
    returned = {a.text: a.source for a in flow.arrows if a.kind == "return"}
    assert called["0.1"] == returned["0.1"] != called["0"] == returned["0"]
    assert arrows(flow)[-1] == ("return", "lead", "Person", "found")
    slow = next(bar for bar in flow.bars if bar.detail == "seconds=0.1")
    assert slow.strand == called["0.1"] and slow.seconds >= 0.1
    assert {(total.name, total.calls) for total in flow.totals} >= {("nap", 2), ("scout", 4)}
    assert not any(strand.open for strand in flow.strands.values())


def test_messages_and_a_hand_over_are_arrows():
    note = ToolUse("send_message", {"agent": "scribe", "text": "note it"})
    desk = scripted("desk", note, ToolUse("escalate"), tools=["send_message", escalate])
    env = Environment([desk, scripted("manager", "sorry"), scripted("scribe", "noted")])
    session = env.session("s")
    assert session.call("desk", "a complaint").output == "sorry"
    session.send("scribe", "thanks")

    assert arrows(flow_of(env)) == [
        ("call", "Person", "desk", "a complaint"),
        ("message", "desk", "scribe", "Message from desk: note it"),
        ("handover", "desk", "manager", ""),
        ("return", "manager", "Person", "sorry"),
        ("message", "Person", "scribe", "thanks"),
    ]


@pytest.mark.parametrize(
    ("line", "kind"), [("tool later", "timer"), ("ask Well? -> x", "question")]
)
def test_a_wait_is_open_until_its_turn_is_cancelled(line, kind):
    env = Environment(tools=[later])
    session = env.session("s")
    session.turn(line)
    assert [bar.kind for bar in flow_of(env).bars if bar.end is None] == [kind]

    session.cancel()
    [wait] = [bar for bar in flow_of(env).bars if bar.kind == kind]
    assert wait.end and wait.error == "no result: turn cancelled"


def test_a_call_that_never_ran_is_a_failed_bar():
    env = Environment([scripted("a", ToolUse("nope"), "oh", tools=[nap])])
    env.session("s").call("a", "go")
    [bar] = [bar for bar in flow_of(env).bars if bar.kind == "tool"]
    assert (bar.name, bar.seconds) == ("nope", 0) and "nope" in bar.error


def test_a_window_keeps_what_was_under_way_and_knows_no_later_entry(monkeypatch):
    monkeypatch.setattr(flows, "WINDOW", 3)
    env = Environment()
    session = env.session("s")
    session.turn("each n in [1, 2, 3, 4] in parallel\nask Number {n}? -> x\nend")
    asked = len(session.log)
    answer(session, "one")

    flow = flow_of(env, until=asked)
    assert (flow.first, flow.last) == (asked - 2, asked)
    assert [bar.end for bar in flow.bars] == [None] * 4
    assert all(arrow.seq >= flow.first for arrow in flow.arrows)


def test_every_prefix_of_the_examples_logs_has_a_flow(desk_store):
    with Environment(store=desk_store / "desk.db") as env:
        for record in env.store.sessions():
            for until in range(record.length + 1):
                flow = flow_of(env, record.id, until)
                assert all(bar.end is None or bar.start <= bar.end for bar in flow.bars)
                assert msgspec.json.encode(flow)


def test_a_fork_of_a_fork_parts_where_its_entry_was_written():
    env = Environment()
    large = fork(shopping(env), 1, "L", "large")
    fork(large, 1, "M", "medium")
    fork(large, 0, "blue", "blue")

    assert outline(nodes_of(env, "medium")) == [
        "question: Colour? *",
        "  [red] question: Size? *",
        "    [S] s: red S",
        "    [L] large: red L",
        "    [M] medium: red M *",
        "  [blue] blue: Size?",
    ]


def test_a_family_outlives_its_eldest():
    env = Environment()
    fork(fork(shopping(env), 1, "L", "large"), 0, "blue", "blue")
    env.store.remove("s")

    tree = trees.tree_of(env.store, env.store.find("blue"), lambda record: "listed")
    assert tree.orphaned
    assert outline(tree.nodes)[1:] == ["  [red] large: red L", "  [blue] blue: Size? *"]


def test_a_replaced_result_is_shown_under_its_call():
    env = Environment(tools=[nap])
    session = env.session("s")
    session.turn("tool nap seconds=0 -> x\nsay {x}")
    result = next(entry for entry in session.log if entry.kind == "ToolResult")
    session.fork(result.seq, replace=ValueError("awake"), id="f")

    assert outline(nodes_of(env)) == [
        "tool: nap(seconds=0) *",
        "  [rested] s: rested *",
        "  [error: ValueError: awake] f: ",
    ]


def test_branches_nest_and_a_fork_does_not_repeat_them():
    env = Environment([poet()])
    session = env.session("s")
    session.call("poet", "owls")
    _, glad = session.branch(len(session.log), ["sad", "glad"])
    session.branch(glad.entry, ["short"])
    session.fork(len(session.log), id="f")

    assert [line for line in outline(nodes_of(env)) if "branch" in line] == [
        "  [sad] branch: owls > sad",
        "    [as it was] branch: owls > glad",
        "    [short] branch: owls > glad > short",
    ]


def test_branches_of_a_program_have_their_own_status():
    env = Environment()
    session = env.session("s")
    session.turn("set n = 1\nsay one")
    session.branch(len(session.log), ["say n is {n}", "say {n.x}", "ask More? -> x"])

    branches = [node for node in nodes_of(env) if node.kind == "branch"]
    assert [node.status for node in branches] == ["done", "failed", "listed"]
    assert branches[0].text == "n is 1"


def test_an_agent_that_branches_by_itself():
    split = ToolUse("create_branch", {"prompts": ["left"]})
    env = Environment([scripted("a", split, "went left", "done", tools=["create_branch"])])
    env.session("s").call("a", "go")
    assert outline(nodes_of(env))[-1] == "  [left] branch: went left"


def test_a_family_deeper_than_the_recursion_limit_is_cut_at_its_own(monkeypatch):
    monkeypatch.setattr(trees, "MAX_SESSIONS", 1100)
    env = Environment()
    session = env.session("s")
    session.turn("repeat 1101\nsay hello\nend")
    for number in range(1101):
        session.fork(number + 1, id=f"f{number}")

    tree = trees.tree_of(env.store, env.store.find("f0"), lambda record: "listed")
    assert tree.omitted == 2
    assert sum(node.kind == "session" for node in tree.nodes) == 1100
    assert [node.session for node in tree.nodes if node.current] == ["s", "f0"]


def test_a_damaged_fork_does_not_hide_its_family(folder):
    with Environment(store="store.db") as env:
        fork(shopping(env), 1, "L", "large")
    with sqlite3.connect("store.db") as database:
        database.execute("DELETE FROM entries WHERE rowid = (SELECT max(rowid) FROM entries)")
    database.close()
    with Environment(store="store.db") as env:
        assert outline(nodes_of(env))[-1].endswith("large: ")


def test_a_sessions_output_is_not_that_of_its_last_branch():
    env = Environment([poet()])
    session = env.session("s")
    session.call("poet", "owls")
    session.branch(len(session.log), [f"way {number}" for number in range(12)])
    assert outline(nodes_of(env))[1] == "  [as it was] s: owls *"
