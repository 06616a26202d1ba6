import pytest
from generated_runs import World, assert_calls_are_answered, essence, seeds

from kvist import Agent, Environment, KvistError, ScriptedIO, Task, Template, ToolUse, tool
from kvist.sessions.stepping import upcoming
from kvist.testing import FunctionOracle, ScriptedOracle

SEEDS = seeds(12)
EFFECTS = ("AskOracle", "ToolCall", "Say", "Wake")


@pytest.mark.parametrize("seed", SEEDS)
def test_every_run_replays_clean_and_runs_nothing(seed):
    store = (first := World(seed)).env.store
    log, again = first.run().log, World(seed, store)
    assert again.env.session("s").replay() is None
    assert (again.effects, again.requests, again.env.session("s").log) == ({}, [], log)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_fork_at_any_entry_ends_as_its_parent_did(seed):
    parent = (world := World(seed)).run()
    log, expected = parent.log, essence(parent)
    for at in range(1, len(log) + 1, len(log) // 60 + 1):
        fork = parent.fork(at)
        assert fork.log == log[:at]
        tallies = [e for e in log[:at] if e.kind == "ToolResult" and e.tool == "tally"]
        assert fork.state["common"].get("count", 0) == len(tallies)
        world.finish(fork)
        assert (essence(fork), fork.replay()) == (expected, None), at
    assert parent.log == log
    for request in world.requests:
        assert_calls_are_answered(request)


@pytest.mark.parametrize("seed", SEEDS)
def test_stepping_does_one_announced_effect_at_a_time_to_the_same_end(seed):
    world = World(seed)
    expected, stepped = essence(parent := world.run()), parent.fork(1)
    while stepped.history[-1].result.status != "done":
        before, coming = len(stepped.log), upcoming(stepped)
        result = stepped.step()
        done = [entry for entry in stepped.log[before:] if entry.kind in EFFECTS]
        assert [e.kind for e in done] == [coming.entry.kind][: coming.entry.kind in EFFECTS]
        if coming.request and coming.request.tools:
            assert coming.request == world.requests[-1]
        if result.status == "waiting":
            stepped.answer(result.questions[0].id, world._answer(stepped, result.questions[0]))
    assert essence(stepped) == expected


@pytest.mark.parametrize("seed", [0, 3, 6, 9])
def test_a_branch_sees_nothing_after_its_entry(seed):
    session = (world := World(seed)).run()
    log = session.log
    for entry in [entry for entry in log if "#" in entry.stack or entry.stack == "lead"][
        :: len(log) // 25 + 1
    ]:
        seen = []
        for asker in (session.fork(len(log)), session.fork(entry.seq)):
            asker.cancel()
            for agent in ("lead", "helper"):
                asker.configure(agent, model=(model := ScriptedOracle(["ok"])))
                seen.append(model.requests)
            assert asker.branch(entry.seq, ["and now?"])[0].status == "done"
        (with_future,), (without,) = seen[0] + seen[1], seen[2] + seen[3]
        assert_calls_are_answered(with_future)
        pairs = zip(with_future.messages, without.messages, strict=True)
        assert all(one == other for one, other in pairs)
    assert world.env.session("s").log == log


def test_going_back_to_a_question_asks_it_again():
    s = Environment().session(io=ScriptedIO(["yes", "no"]))
    s.turn("? Sure? -> a\nif {a} is yes\n: went\nelse\n: stayed\nend")
    log = s.log
    assert s.fork(2).resume().output == s.fork(3, replace="no").resume().output == "stayed"
    assert (s.log, s.scope) == (log, {"a": "yes"})


@pytest.fixture
def paid():
    pay = tool(name="pay", approve=True)(lambda: "receipt")

    def reply(request):
        return request.messages[-1].text if len(request.messages) > 1 else ToolUse("pay")

    s = Environment([Agent("a", model=FunctionOracle(reply), tools=[pay, "now"])]).session()
    s.answer(s.call("a", "go").questions[0].id, "yes")
    s.resume()
    return s, {entry.kind: entry.seq for entry in reversed(s.log)}


def test_a_fork_inherits_no_approval_and_doubts_a_call_in_flight(paid):
    s, at = paid
    assert s.fork(at["HumanResponse"]).resume().questions[0].kind == "approve"
    assert s.fork(at["ToolCall"]).resume().questions[0].kind == "doubt"
    assert s.fork(at["HumanResponse"], replace="yes").resume().output == "receipt"


@pytest.mark.parametrize(
    ("kind", "replacement", "output"),
    [
        ("ToolResult", None, "null"),
        ("ToolResult", ValueError("no funds"), "ValueError: no funds"),
        ("HumanResponse", "No: later", "the person refused the call of pay: later"),
        ("OracleResponse", "at once", "at once"),
        ("OracleResponse", [{"name": "x", "arguments": {}}], "there is no tool 'x'"),
    ],
)
def test_a_fork_can_replace_its_last_entry(paid, kind, replacement, output):
    s, at = paid
    fork = s.fork(at[kind], replace=replacement)
    assert (len(fork.log), fork.log[:-1]) == (at[kind], s.log[: at[kind] - 1])
    assert fork.resume().output.startswith(output)
    assert fork.replay() is None


def test_a_fork_that_cannot_be_made_names_the_nearest_that_can(paid):
    s, at = paid
    for entry, how, complaint in [
        (0, {}, "entries are 1 to 13"),
        (99, {"replace": 1}, r"not among 1 to 13.*11 \(OracleResponse\)"),
        (at["ToolCall"], {"replace": 1}, r"7 \(HumanResponse\) and 9 \(ToolResult\)"),
        (at["HumanResponse"], {"replace": "perhaps"}, "does not answer"),
        (1, {"id": s.id}, "already a session"),
    ]:
        with pytest.raises(KvistError, match=complaint):
            s.fork(entry, **how)
    assert len(s._handle.store.sessions()) == 1


def test_forks_are_small_go_deep_and_outlive_their_parents(tmp_path):
    path = tmp_path / "kvist.db"
    with Environment(store=path) as env:
        env.session("0").turn("repeat 500\nset n = 0\nend")
    before = path.stat().st_size
    with Environment(store=path) as env:
        s = env.session("0")
        for depth in range(1, 101):
            s = s.fork(len(s.log), id=str(depth))
    assert path.stat().st_size - before < 100 * 1000
    with Environment(store=path) as env:
        for depth in range(100):
            env.store.remove(str(depth))
        assert env.session("100").turn(": {n}").output == "0"


def lookup(city: str) -> str:
    """Look a city up."""
    return city


def app(store=None, instructions="Be brief.", prompt="On {city}", tools=(lookup,), **more):
    model = ScriptedOracle([] if store else [ToolUse("lookup", {"city": "Oslo"}), "done"])
    agent = Agent("a", instructions, model=more.pop("model", model), tools=tools, **more)
    return Environment([agent], tasks=[Task("t", prompt, {"city": str})], store=store)


@pytest.mark.parametrize(
    ("change", "kind", "line"),
    [
        ({"instructions": Template("Be {{ city }}.")}, "AskOracle", "+  Be Oslo."),
        ({"prompt": "About {city}"}, "TaskDefinition", "+  About Oslo"),
        ({"tools": []}, "AskOracle", "-tool lookup:"),
        ({"output": int}, "AskOracle", "+output:"),
        ({"tools": [tool(approve=True)(lookup)]}, "ToolCall", "+AskHuman"),
    ],
)
def test_replay_names_the_first_difference(change, kind, line):
    (s := (env := app()).session("s")).task("t", {"city": "Oslo"})
    assert app(env.store, model="anthropic:another").session("s").replay() is None
    difference = app(env.store, **change).session("s").replay()
    assert difference.seq == next(entry.seq for entry in s.log if entry.kind == kind)
    assert line in str(difference).splitlines()


def test_branches_of_a_program_have_the_scope_of_their_entry_and_end_apart():
    s = Environment(tools={"boom": lambda: 1 / 0}).session()
    s.turn("set n = 1\nset n = 2\nset later = 3")
    with pytest.raises(KvistError, match="later"):
        s.branch(2, [": {later}"])
    prompts = [": {n}\nset n = 9", "each i in [1, 2]\n! boom\nend\n: no", "? Which? -> x\n: {x}"]
    good, bad, asking = s.branch(2, prompts)
    assert (good.output, bad.status, bad.output, asking.status) == ("1", "failed", None, "waiting")
    s.answer(asking.questions[0].id, "this")
    assert [branch.output for branch in s.resume().branches] == ["1", None, "this"]
    assert s.scope == {"n": 2, "later": 3}
    assert s.replay() is None


def test_an_agent_branches_by_itself_and_gets_every_result():
    def reply(request):
        last = request.messages[-1]
        if last.text == "go":
            return ToolUse("create_branch", {"prompts": ["left", "right"]})
        return 1 / 0 if last.text == "right" else f"after {last.text}"

    s = Environment([Agent("a", model=FunctionOracle(reply), tools=["create_branch"])]).session()
    failure = "ZeroDivisionError: division by zero"
    assert (
        s.call("a", "go").output == f'after [{{"result": "after left"}}, {{"error": "{failure}"}}]'
    )


def test_a_fork_does_not_get_what_its_parent_was_given_later():
    oracle = FunctionOracle(lambda r: r.messages[-1].text if r.messages[1:] else ToolUse("t"))
    s = Environment([Agent("a", model=oracle)]).session()
    s.configure("a", tools=[tool(name="t")(lambda: "sandbox")])
    s.call("a", "go")
    s.configure("a", tools=[tool(name="t")(lambda: "live")])
    assert s.fork(3).resume().output == "sandbox"


def test_a_branch_starts_from_the_scope_and_the_messages_of_its_entry():
    echo = FunctionOracle(lambda r: " ".join([r.instructions, *(m.text for m in r.messages[2:])]))
    s = Environment([Agent("a", Template("x={{ x }}"), model=echo)]).session()
    s.turn("= x 1\neach i in [7]\n= x {i}\nend")
    assert s.branch(len(s.log), [": {x}"])[0].output == "1"
    s.call("a", "hello")
    s.send("a", "note")
    at = len(s.log)
    s.turn("= x 2")
    assert s.branch(at, ["go"])[0].output == "x=1 note go"
    with pytest.raises(KvistError, match=r"\(TurnStart\) cannot be branched from; the nearest"):
        s.branch(at + 1, ["go"])
