"""Kvist on a web server's event loop: it never blocks it, and one run's trouble stays its own."""

import asyncio
import gc
import sqlite3
import sys
import threading
from contextlib import closing, suppress

import pytest

from kvist import (
    Agent,
    Environment,
    KvistError,
    OutcomeUnknownError,
    SessionBusyError,
    StoreError,
    Template,
    ToolUse,
    Wait,
    tool,
)
from kvist.testing import FunctionOracle, ScriptedOracle

PATIENCE = 20


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not condition():
            await asyncio.sleep(0.002)


def kinds(session):
    return [entry.kind for entry in session.log]


class Spy:
    """A store that notes which of its methods ran on an event loop, and can hold one up."""

    def __init__(self, store):
        self.on_loop, self.held, self.go = [], threading.Event(), threading.Event()
        self.holds = lambda name, *arguments: False
        for name in dir(store):
            if name[0] != "_" and callable(method := getattr(store, name)):
                setattr(self, name, self._watched(name, method))

    def _watched(self, name, method):
        def watched(*arguments):
            with suppress(RuntimeError):
                self.on_loop.append((name, asyncio.get_running_loop()))
            if self.holds(name, *arguments):
                self.held.set()
                assert self.go.wait(PATIENCE)
            return method(*arguments)

        return watched


def test_no_async_method_uses_the_store_on_the_loop(tmp_path):
    store, model = Spy(Environment().store), FunctionOracle(lambda request: "Hello")
    agent = Agent("a", Template("You know: {{ learnings }}"), model=model)

    async def main():
        async with Environment([agent], store=store) as env:
            s = env.session("s")
            [question] = (await s.aturn("ask Who? -> who\nsay {who}")).questions
            assert await s.aquestions() == [question]
            await s.aanswer(question.id, "Kim")
            assert (await s.astep()).output == "Kim"
            await s.aresume()
            await s.aconfigure("a", model=model)
            await s.acall("a", "Hi")
            await s.asend("a", "More")
            await s.aresume()
            at = len(log := await s.alog())
            await s.abranch(at - 1, ["One", "Two"])
            await s.acall("a", "Again", after=at - 1, paused=True)
            await s.acancel()
            assert (await s.aresult()).status == "cancelled"
            assert (await s.ascope(), await s.astate()) == ({"who": "Kim"}, {})
            assert (len(await s.ahistory()), await s.areplay()) == (5, None)
            assert "a" in await s.astacks()
            fork = await s.afork(at)
            assert await fork.alog() == log
            assert "s" in str(await s.adiff(fork))
            assert str(await s.acompile("say {who}")) == "say {who}"
            await s.aexport(tmp_path / "s.jsonl")
            assert (await env.aimport_session(tmp_path / "s.jsonl", "copy")).id == "copy"
            await env.asession("new", memory="kim")
            with pytest.raises(KvistError, match="Postgres"):
                await s.adetach()

    asyncio.run(main())
    assert store.on_loop == []


def test_a_session_opened_on_a_loop_reads_its_log_when_it_is_used(tmp_path):
    async def main():
        unopenable = Environment(store=tmp_path)
        session = unopenable.session()
        for use in session.alog, unopenable.asession:
            with pytest.raises(StoreError, match="folder"):
                await use()
        assert env.session("s").runtime.scope == {"a": 1}

    (env := Environment()).session("s").turn("set a = 1")
    asyncio.run(main())


def test_wait_for_fires_while_sqlite_is_locked_and_the_session_then_runs(tmp_path):
    async def main():
        async with Environment([Agent("echo")], store=tmp_path / "s.db") as env:
            await (s := env.session("s")).acall("echo", "one", paused=True)
            with closing(sqlite3.connect(tmp_path / "s.db")) as other:
                other.execute("BEGIN IMMEDIATE")
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(s.aresume(), 0.1)
                again = asyncio.create_task(s.aresume())
                await asyncio.sleep(0.05)
            return (await again).output

    assert asyncio.run(main()) == "one"


def test_drivers_that_only_wait_keep_their_leases_and_timers_and_hear_of_closing(tmp_path):
    async def main():
        async def hold():
            await asyncio.sleep(PATIENCE)

        def nap():
            return Wait(0.3)

        env = Environment(tools=[hold, nap], store=tmp_path / "k.db", grace=0)
        sessions = [env.session(id) for id in "abc"]
        sessions[0]._handle.options = sessions[0]._handle.options._replace(lease=0.6)
        holds = [asyncio.create_task(session.aturn("tool hold")) for session in sessions[:2]]
        napped = await asyncio.wait_for(sessions[2].aturn("tool nap"), 5)
        renewals = set()
        await until(lambda: renewals.add(env.store.find("a").updated) or len(renewals) > 3)
        await env.aclose()
        errors = await asyncio.wait_for(asyncio.gather(*holds, return_exceptions=True), 5)
        return napped.status, ["was closed" in str(error) for error in errors]

    assert asyncio.run(main()) == ("done", [True, True])


@pytest.mark.skipif(gc.get_threshold()[2] != 10, reason="this Python has no full collections")
@pytest.mark.parametrize(("before", "during"), [(10, 12), (7, 7)])
def test_many_drivers_space_out_full_collections_unless_the_app_has_chosen(before, during):
    async def main():
        everyone = asyncio.Barrier(120)

        async def threshold():
            await everyone.wait()
            seen = gc.get_threshold()[2]
            await everyone.wait()
            seen_by_tools.add(seen)

        env = Environment(tools=[threshold])
        await asyncio.gather(*(env.session().aturn("tool threshold") for _ in range(120)))

    usual, seen_by_tools = gc.get_threshold(), set()
    gc.set_threshold(*usual[:2], before)
    try:
        asyncio.run(main())
        assert (seen_by_tools, gc.get_threshold()) == ({during}, (*usual[:2], before))
    finally:
        gc.set_threshold(*usual)


def test_a_stuck_store_takes_few_threads():
    store = Spy(Environment().store)
    store.holds = lambda *_: True

    async def main():
        env, before = Environment([Agent("echo")], store=store), threading.active_count()
        runs = asyncio.gather(*(env.session().acall("echo", "hi") for _ in range(100)))
        await until(store.held.is_set)
        await asyncio.sleep(0.05)
        added = threading.active_count() - before
        store.go.set()
        return added, {result.status for result in await runs}

    added, statuses = asyncio.run(main())
    assert (added <= 16, statuses) == (True, {"done"})


def test_a_call_that_was_committed_as_its_caller_left_is_not_in_doubt():
    store, paid = Spy(inner := Environment().store), []
    commit = store.commit

    def commit_and_linger(appends):
        outcomes = commit(appends)
        if b'"ToolCall"' in b"".join(appends[0].entries) and not store.held.is_set():
            store.held.set()
            store.go.wait(PATIENCE)
        return outcomes

    store.commit = commit_and_linger

    async def main():
        s = Environment(tools={"pay": lambda: paid.append(1)}, store=store).session("s")
        run = asyncio.create_task(s.aturn("! pay"))
        await until(store.held.is_set)
        run.cancel()
        await until(lambda: not inner.find("s").driven)
        store.go.set()
        assert paid == []
        return (await s.aresume()).status, await s.areplay()

    assert (asyncio.run(main()), paid) == (("done", None), [1])


# What a tool raises


class Panic(BaseException):
    pass


class UnspeakableError(Exception):
    def __str__(self):
        raise RuntimeError


async def failing_group():
    async def fetch():
        raise LookupError("no order 12")

    async with asyncio.TaskGroup() as group:
        group.create_task(fetch())


async def cancelling_itself():
    asyncio.current_task().cancel()
    await asyncio.sleep(PATIENCE)


def raising(error):
    def function():
        raise error

    return function


@pytest.mark.parametrize(
    ("function", "told"),
    [
        (failing_group, "ExceptionGroup: LookupError: no order 12"),
        (lambda: failing_group(), "ExceptionGroup: LookupError: no order 12"),
        (cancelling_itself, "CancelledError"),
        (raising(asyncio.CancelledError()), "CancelledError"),
        (raising(StopIteration("dry")), "StopIteration: dry"),
        (raising(GeneratorExit()), "GeneratorExit"),
        (raising(Panic("in Rust")), "Panic: in Rust"),
        (raising(TimeoutError("its own")), "TimeoutError: its own"),
        (raising(UnspeakableError()), "UnspeakableError"),
        (
            raising(BaseExceptionGroup("", [Panic("a"), ExceptionGroup("", [OSError("b")])])),
            "BaseExceptionGroup: Panic: a; OSError: b",
        ),
    ],
)
@pytest.mark.parametrize("timeout", [None, PATIENCE])
def test_the_model_hears_the_real_cause_of_whatever_a_tool_raises(function, told, timeout):
    model = ScriptedOracle([ToolUse("act"), "Sorry"])
    agent = Agent("a", model=model, tools=[tool(function, name="act", timeout=timeout)])
    assert asyncio.run(Environment([agent]).session().acall("a", "Go")).output == "Sorry"
    assert model.requests[-1].messages[-1].text == told


def test_a_model_whose_task_group_fails_ends_its_run():
    async def model(request):
        await failing_group()

    result = Environment([Agent("a", model=FunctionOracle(model))]).session().call("a", "Go")
    assert (result.status, "no order 12" in result.error) == ("failed", True)


def test_an_unknown_outcome_inside_a_group_is_a_doubt():
    pay = raising(ExceptionGroup("", [OSError(), OutcomeUnknownError("the reply was lost")]))
    [question] = Environment(tools={"pay": pay}).session().turn("! pay").questions
    assert "the reply was lost" in question.text


def test_a_time_out_ends_a_tool_that_will_not_be_cancelled():
    @tool(timeout=0.01)
    async def stubborn():
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(PATIENCE)
        await asyncio.sleep(PATIENCE)

    [question] = asyncio.run(Environment(tools=[stubborn]).session().aturn("! stubborn")).questions
    assert "timed out" in question.text


async def leave():
    sys.exit(2)


@pytest.mark.parametrize(
    "function",
    [
        leave,
        raising(SystemExit(2)),
        raising(KeyboardInterrupt()),
        raising(BaseExceptionGroup("", [SystemExit(2)])),
    ],
)
def test_a_tool_that_exits_stops_only_its_own_run(function):
    async def main():
        env = Environment([Agent("echo")], {"leave": function})
        runs = env.session("s").aturn("! leave"), env.session().acall("echo", "alive")
        stopped, other = await asyncio.gather(*runs, return_exceptions=True)
        assert isinstance(stopped, KvistError)
        assert "counts as a crash" in str(stopped)
        return other.output, [q.kind for q in (await env.session("s").aresume()).questions]

    assert asyncio.run(main()) == ("alive", ["doubt"])


# A caller that leaves


class Till:
    """Tools that run until the test lets them go."""

    def __init__(self):
        self.started, self.go, self.paid = threading.Event(), threading.Event(), 0

    def on_thread(self):
        self.started.set()
        assert self.go.wait(PATIENCE)
        self.paid += 1
        return "receipt"

    async def on_loop(self):
        self.started.set()
        await until(self.go.is_set)
        self.paid += 1
        return "receipt"

    def env(self, kind="on_thread", **options):
        return Environment(tools={"pay": getattr(self, kind)}, **options)

    async def abandon(self, session):
        run = asyncio.create_task(session.aturn("! pay -> r\n: {r}"))
        await until(self.started.is_set)
        run.cancel()
        await asyncio.sleep(0.01)
        run.cancel()  # as anyio does, again and again
        with pytest.raises(asyncio.CancelledError):
            await run


@pytest.fixture
def till():
    yield (till := Till())
    till.go.set()


@pytest.mark.parametrize("kind", ["on_thread", "on_loop"])
def test_a_result_is_kept_after_the_caller_has_gone(till, kind):
    async def main():
        await till.abandon(s := (env := till.env(kind)).session("s"))
        with pytest.raises(SessionBusyError):  # so no other process takes it for dead
            env.store.acquire("s", 1)
        till.go.set()
        await until(lambda: not env.store.find("s").driven)
        assert kinds(s) == ["TurnStart", "ToolCall", "ToolResult"]
        return (await s.aresume()).output

    assert (asyncio.run(main()), till.paid) == ("receipt", 1)


@pytest.mark.parametrize("kind", ["on_thread", "on_loop"])
def test_a_resume_waits_for_the_tool_that_the_last_caller_left(till, kind):
    async def main():
        await till.abandon((env := till.env(kind)).session("s"))
        asyncio.get_running_loop().call_later(0.05, till.go.set)
        return (await env.session("s").aresume()).output

    assert (asyncio.run(main()), till.paid) == ("receipt", 1)


def test_a_result_is_kept_after_the_loop_has_closed(till):
    asyncio.run(till.abandon(s := till.env().session()))
    till.go.set()
    assert (s.resume().output, till.paid) == ("receipt", 1)


def test_an_async_tool_that_its_closing_loop_cancels_is_in_doubt(till):
    asyncio.run(till.abandon(s := till.env("on_loop").session()))
    assert [question.kind for question in s.resume().questions] == ["doubt"]


@pytest.mark.parametrize("answer", [None, 'result: "said"'])
def test_a_late_result_settles_the_doubt_unless_a_person_has(till, answer):
    asyncio.run(till.abandon(s := till.env(grace=0).session()))
    [question] = s.resume().questions
    assert "may still be running" in question.text
    if answer:
        s.answer(question.id, answer)
    till.go.set()
    asyncio.run(until(lambda: till.paid and not s.questions))
    assert (s.resume().output, till.paid) == ("said" if answer else "receipt", 1)
    with pytest.raises(KvistError, match="already answered"):
        s.answer(question.id, "retry")
    assert s.replay() is None


def test_a_late_result_is_kept_before_anyone_was_asked_about_it(till):
    store = Spy(Environment().store)
    s = till.env(store=store, grace=0).session()

    async def main():
        await till.abandon(s)
        store.holds = lambda name, *_: name == "acquire" and "Interrupted" in kinds(s)
        resume = asyncio.create_task(s.aresume())
        await until(store.held.is_set)
        resume.cancel()
        till.go.set()
        await until(lambda: "ToolResult" in kinds(s))
        store.go.set()
        return (await s.aresume()).output

    assert (asyncio.run(main()), till.paid) == ("receipt", 1)
    assert s.replay() is None


def test_a_resume_waits_for_tools_of_the_same_file_and_not_of_the_same_id(till, tmp_path):
    async def main():
        await till.abandon(till.env("on_loop", store=tmp_path / "s.db").session("s"))
        other = till.env(store=tmp_path / "other.db")
        await other.session("s").aturn("! pay", paused=True)
        other.store.acquire("s", PATIENCE)
        with pytest.raises(SessionBusyError):
            await other.session("s").aresume()
        asyncio.get_running_loop().call_later(0.05, till.go.set)
        return (await till.env(store=tmp_path / "s.db").session("s").aresume()).output

    assert (asyncio.run(main()), till.paid) == ("receipt", 1)


def test_a_run_that_a_blocking_run_sends_to_a_server_does_not_block_it():
    store, audits = Spy(Environment().store), []

    async def main():
        loop, audited = asyncio.get_running_loop(), Environment().session()

        def audit(entry):
            run = Environment(store=store).session().aturn(f": {entry.kind}")
            audits.append(asyncio.run_coroutine_threadsafe(run, loop))

        with audited.watch(on_entry=audit):
            await asyncio.to_thread(audited.turn, ": hello")
        return (await asyncio.wrap_future(audits[-1])).output

    assert (asyncio.run(main()), store.on_loop) == ("TurnEnd", [])


def test_a_run_that_begins_while_the_environment_closes_starts_no_tool(till):
    noted, store = [], Environment().store
    tools = {"pay": till.on_thread, "note": lambda: noted.append(1)}
    env = Environment(tools=tools, store=store)

    async def main():
        await till.abandon(env.session())
        closed = asyncio.create_task(env.aclose())
        await asyncio.sleep(0)
        with pytest.raises(KvistError, match="closed"):
            await env.session("late").aturn("! note")
        till.go.set()
        await closed

    asyncio.run(main())
    assert noted == []
    assert Environment(tools=tools, store=store).session("late").resume().status == "done"
    assert noted == [1]


def test_cancelling_the_turn_stops_a_tool_that_its_caller_left(till):
    async def main():
        await till.abandon(s := till.env("on_loop").session())
        await s.acancel()
        assert (await s.aturn(": next")).output == "next"
        till.go.set()
        await asyncio.sleep(0.02)

    asyncio.run(main())
    assert till.paid == 0


def test_a_crash_in_one_tool_does_not_lose_the_result_of_another(till):
    def crash():
        till.started.wait(PATIENCE)
        threading.Timer(0.05, till.go.set).start()
        sys.exit()

    model = ScriptedOracle([[ToolUse("on_thread"), ToolUse("crash")]])
    s = Environment([Agent("a", model=model, tools=[till.on_thread, crash])]).session()
    with pytest.raises(SystemExit):
        s.call("a", "Go")
    assert [question.tool for question in s.resume().questions] == ["crash"]


def test_a_result_outlasts_a_store_that_fails_for_a_moment():
    paid, env = [], Environment(tools={"pay": lambda: paid.append(1)})
    commit, failures = env.store.commit, [StoreError("it is away")] * 2

    def fail_or_commit(appends):
        if paid and failures:
            raise failures.pop()
        return commit(appends)

    env.store.commit = fail_or_commit
    with pytest.raises(StoreError):
        env.session("s").turn("! pay")
    assert (env.session("s").resume().status, paid) == ("done", [1])


@pytest.mark.parametrize("kind", ["on_thread", "on_loop"])
def test_closing_lets_running_tools_finish_and_starts_no_more(till, kind, tmp_path):
    async def main():
        async with till.env(kind, store=tmp_path / "s.db") as env:
            run = asyncio.create_task(env.session("s").aturn("! pay\n! pay"))
            await until(till.started.is_set)
            asyncio.get_running_loop().call_later(0.2, till.go.set)
        with pytest.raises(KvistError, match="closed"):
            await run

    asyncio.run(main())
    with till.env(store=tmp_path / "s.db") as env:
        assert kinds(env.session("s")) == ["TurnStart", "ToolCall", "ToolResult"]
        assert (env.session("s").resume().status, till.paid) == ("done", 2)
