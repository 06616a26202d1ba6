import asyncio
import io
import threading

import pytest

from kvist import (
    Agent,
    Budget,
    KvistError,
    Runtime,
    ScriptedIO,
    Session,
    StubCompiler,
    tool,
)


def session(*answers, **runtime):
    return Session(runtime=Runtime(io=ScriptedIO(answers), **runtime))


def said(s):
    return [entry.text for entry in s.log if entry.kind == "Say"]


def test_the_terminal_is_the_default_io(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("Oslo\n"))
    s = Session()
    s.turn("? city -> city")
    result = s.turn(": You picked {city}")
    out, err = capsys.readouterr()
    assert (result.status, result.output) == ("done", "You picked Oslo")
    assert (out, err.strip()) == ("You picked Oslo\n", "city")
    assert [turn.source for turn in s.history] == ["? city -> city", ": You picked {city}"]


def test_the_end_of_input_pauses(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    s = Session()
    assert s.turn("? city -> city").status == "waiting"
    s.answer(s.questions[0].id, "Lima")
    assert s.resume().status == "done"
    assert s.scope == {"city": "Lima"}


def test_a_value_is_never_read_as_syntax_or_as_an_escape_code(capsys):
    s = Session(runtime=Runtime(scope={"a": "{b} \x1b[2J", "b": "secret"}))
    assert s.turn(": {a}").output == "{b} \x1b[2J"
    assert "\x1b" not in capsys.readouterr().out


def test_tools_and_agents_pass_values_on():
    def add(a: int, b: int) -> dict:
        return {"sum": a + b}

    def shout(prompt, instructions):
        return f"{instructions}: {prompt.upper()}"

    s = session("4", tools=[add], agents=[Agent("loud", "Note", shout), Agent("echo")])
    result = s.turn("? a -> a\n! add a={a} b=3 -> r\n@ loud n{r.sum} -> x\n@ echo {x} -> y\n: {y}")
    assert result.output == "Note: N7"
    assert result.usage.calls == 0


def test_a_runtime_runs_a_program_alone_and_keeps_its_scope():
    scope = {"n": 1}
    runtime = Runtime(io=None, scope=scope)
    assert runtime.run(StubCompiler().compile("set m = {n}")).status == "done"
    assert scope == {"n": 1, "m": 1}


def test_changes_to_the_scope_are_logged_before_the_next_run():
    s = session(scope={"gone": 1, "flag": 1})
    s.turn("set items = [1]")
    s.scope["items"].append(2)
    s.scope["flag"] = True
    del s.scope["gone"]
    assert s.turn(": {items} {flag}").output == "[1, 2] true"
    change = [entry for entry in s.log if entry.kind == "ScopeChange"][-1]
    assert (change.values, change.removed) == ({"items": [1, 2], "flag": True}, ("gone",))
    s.scope["file"] = io.StringIO()
    with pytest.raises(KvistError, match="'file'"):
        s.turn(": hi")


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        (": a\n! wether", "line 2.*weather"),
        (": {nmae}", "name"),
        ("if 1 is 1", "end"),
        (" ", "empty"),
    ],
)
def test_a_bad_program_raises_before_anything_runs(source, complaint):
    s = session(tools={"weather": lambda: "rain"}, scope={"name": "x"})
    with pytest.raises(KvistError, match=complaint):
        s.turn(source)
    assert s.log == []


def broken(*_):
    raise ValueError("no luck")


@pytest.mark.parametrize("step", ["! broken", "@ broken hello"])
def test_a_failure_ends_the_turn_unless_it_is_bound(step):
    s = session(tools=[broken], agents=[Agent("broken", runtime=broken)])
    result = s.turn(f": first\n{step} -> x\n: second")
    assert (result.status, result.output) == ("failed", "first")
    assert "line 2" in result.error
    assert "ValueError: no luck" in result.error
    assert s.turn(f"{step} -> x, error\n: {{error}}").output == "ValueError: no luck"


def test_a_missing_field_fails_the_turn_and_names_the_line():
    result = session(scope={"order": {"total": 1}}).turn(": ok\n: {order.totl}")
    assert result.status == "failed"
    assert "line 2" in result.error


def test_blocks():
    s = session("bad", "good")
    s.turn("""
        each n in [1, 2, 3]
          if {n} > 1
            set big = n{n}
          else
            say small
          end
        end -> found
        repeat 5
          ask How is it? -> verdict
        until {verdict} is good
        repeat 2
          say again
        end
        each n in [1, 2]
          say {found}
          done
        end
        say never
    """)
    assert said(s) == ["small", "again", "again", '["n2", "n3"]']
    assert s.scope == {"found": ["n2", "n3"], "verdict": "good"}


def test_nested_loops_start_afresh():
    s = session()
    s.turn("repeat 2\nrepeat 3\nsay x\nend\neach n in []\nsay y\nend -> none\nend")
    assert said(s) == ["x"] * 6
    assert s.scope["none"] == []


def test_parallel_passes_run_at_once_and_keep_their_order():
    together = threading.Barrier(40, timeout=20)

    def meet(n: int) -> int:
        together.wait()
        return n * 2

    s = session(tools=[meet], scope={"items": list(range(40))})
    s.turn("each n in {items} in parallel\n! meet n={n} -> x\nend -> all")
    assert s.scope["all"] == list(range(0, 80, 2))


def test_a_failed_pass_waits_for_the_tools_that_are_running():
    async def work(n: int) -> int:
        await asyncio.sleep(0.05 * n)
        return 1 // n

    s = session(tools=[work])
    result = s.turn("each n in [0, 1] in parallel\n! work n={n}\nsay after\nend")
    assert result.status == "failed"
    assert [entry.kind for entry in s.log][-3:] == ["ToolResult", "ToolResult", "TurnEnd"]
    assert said(s) == []


def test_an_endless_loop_stops_at_a_limit_that_can_be_raised():
    s = session()
    assert s.turn("repeat\nsay x\nuntil 1 is 2").status == "limit"
    length = len(s.log)
    assert (s.resume().status, len(said(s)), len(s.log)) == ("limit", 100, length)
    assert (s.resume(Budget(calls=150)).status, len(said(s))) == ("limit", 150)


@pytest.mark.parametrize(
    ("answer", "status", "runs"), [("Yes", "done", 1), ("no: why", "failed", 0)]
)
def test_a_tool_runs_only_once_approved(answer, status, runs):
    paid = []

    @tool(approve=True)
    def pay(amount: float):
        paid.append(amount)

    s = session("perhaps", answer, tools=[pay])
    result = s.turn("! pay amount=40")
    assert (result.status, len(paid)) == (status, runs)
    assert "'perhaps' does not answer" in s.runtime.io.transcript[2]
    assert runs or "why" in result.error


def test_resuming_never_compiles_again():
    class Once:
        compiled = 0

        def compile(self, source, context=None):
            self.compiled += 1
            self.context = context
            return StubCompiler().compile("? name -> name\n: hi {name}")

    s = Session(Once(), Runtime([Agent("poet", "Writes.")], [broken], None, {"x": 1}))
    s.answer(s.turn("greet me").questions[0].id, "you")
    assert (s.resume().output, s.compiler.compiled) == ("hi you", 1)
    context = s.compiler.context
    assert (list(context["tools"]), context["agents"], context["scope"]) == (
        ["broken"],
        {"poet": "Writes."},
        ["x"],
    )


def test_the_blocking_api_works_from_anywhere():
    async def double(n: int) -> int:
        await asyncio.sleep(0)
        return n * 2

    def run() -> list:
        s = session(tools=[double])
        return [s.turn("! double n=2 -> x\n: {x}").output for _ in range(2)]

    async def from_coroutine() -> list:
        return run()

    outputs = [run(), asyncio.run(from_coroutine())]
    thread = threading.Thread(target=lambda: outputs.append(run()))
    thread.start()
    thread.join()
    outer = session(tools=[run, from_coroutine])
    outer.turn("! run -> a\n! from_coroutine -> b")
    assert [*outputs, outer.scope["a"], outer.scope["b"]] == [["4", "4"]] * 5


def test_the_async_api_leaves_the_loop_free():
    async def main():
        release = asyncio.Event()

        async def wait() -> str:
            await release.wait()
            return "freed"

        sessions = [session(tools=[wait]) for _ in range(20)]
        turns = asyncio.gather(*(s.aturn("! wait -> x\n: {x}") for s in sessions))
        await asyncio.sleep(0.01)
        release.set()
        return [result.output for result in await turns]

    assert asyncio.run(main()) == ["freed"] * 20


def test_a_program_may_set_a_name_back_to_what_it_was():
    s = session()
    s.turn("= n 0")
    s.scope["n"] = 5
    s.turn("= n 0")
    assert s.scope == {"n": 0}
    s.scope.clear()
    s.turn("= n 0")
    assert s.scope == {"n": 0}


def test_a_count_that_is_out_of_all_proportion_stops_at_a_limit():
    assert "after 10000 passes" in session().turn("repeat 1000000000\nset x = 1\nend").error
