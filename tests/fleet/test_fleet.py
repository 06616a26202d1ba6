import asyncio
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fleet_app
import pytest
from command_line import kvist_here, wait_until
from monitoring import monitor_started
from programs import free_port
from services import PASSWORD, postgres_server, temporal_server
from temporalio.client import Client

from kvist import Budget, Environment, KvistError

APP = fleet_app.__file__
TWO_TOOLS = "tool hold name=first\ntool mark name=second"


def runners(name):
    trace = Path(f"{name}.ran")
    return list(map(int, trace.read_text().split())) if trace.exists() else []


def detached(env, program, id="s"):
    session = env.session(id)
    session.turn(program, paused=True)
    session.detach()
    return session


def holder(workers):
    wait_until(lambda: runners("first"))
    return workers[runners("first")[0]]


def kinds(session):
    return [entry.kind for entry in session.log]


async def workflows(address, env, query=""):
    client = await Client.connect(address)
    queue = f"kvist-default-{env.store.schedule.store_id[:8]}"
    found = client.list_workflows(f"TaskQueue = '{queue}' {query}")
    return [await client.get_workflow_handle(each.id).fetch_history() async for each in found]


def test_the_same_calls_run_on_the_fleet_and_only_ids_reach_temporal(env, hire, temporal):
    workers = hire(2)
    (session := env.session("ticket-7")).detach()
    waiting = session.call("clerk", "confidential")
    assert waiting.status == "waiting"
    wait_until(lambda: not asyncio.run(workflows(temporal, env, "AND ExecutionStatus = 'Running'")))
    # It was due twice, so a second worker may take a short look after the first has let go.
    wait_until(lambda: not env.store.find("ticket-7").driven)

    session.answer(waiting.questions[0].id, "yes")
    assert session.resume().output == "Paid confidential"
    [runner] = runners("confidential")
    assert runner in workers
    assert session.replay() is None

    wait_until(lambda: asyncio.run(workflows(temporal, env)))
    histories = asyncio.run(workflows(temporal, env))
    sent = b"".join(event.SerializeToString() for h in histories for event in h.events)
    assert b"ticket-7" in sent
    assert not any(secret.encode() in sent for secret in ["confidential", "clerk", PASSWORD])


def test_from_the_command_line_and_the_monitor(env, hire, postgres_url, temporal):
    store, program = ["--store", postgres_url], "? A? -> a\n? B? -> b\n! mark name={a}{b}"
    detach = ["--detach", "--temporal", temporal, "--id", "s"]
    ran = kvist_here("run", program, "--app", APP, *detach, *store)
    assert (ran.status, ran.out, "has no worker" in ran.err) == (0, "s\n", True)
    assert kvist_here("ls", "--json", *store).json[0]["status"] == "queued"
    with pytest.raises(TimeoutError, match="still queued"):
        env.session("s").result(0.1)

    workers = hire()
    assert kvist_here("answer", "s", "x", *store).status == 0
    [question] = env.session("s").result(60).questions
    with monitor_started(*store) as monitor:
        assert "fork it" in monitor.send("POST", "/api/sessions/s/step").text
        done = monitor.post("sessions/s/answer?wait=60", question=question.id, text="y")
    assert (done["status"], done["queue"], runners("xy")) == ("done", "default", list(workers))

    again = kvist_here("run", "! mark name=again", "--id", "s", "--temporal", temporal, *store)
    assert (again.status, "warning" in again.err) == (0, False)
    assert (env.session("s").result(60).status, runners("again")) == ("done", list(workers))


def test_an_answer_wakes_it_though_the_answerer_dies_at_once(env, hire, postgres_url):
    hire()
    session = detached(env, "tool pay name=late")
    [question] = session.result(60).questions
    dying = (
        "import os, sys; from kvist import Environment\n"
        "from kvist.stores.table_store import TableStore as Rules; steer = Rules.steer\n"
        "Rules.steer = lambda *arguments: (steer(*arguments), os.kill(os.getpid(), 9))\n"
        "Environment(store=sys.argv[1]).session('s').answer(sys.argv[2], 'yes')"
    )
    assert subprocess.run([sys.executable, "-c", dying, postgres_url, question.id]).returncode == -9
    assert (session.result(60).status, len(runners("late"))) == ("done", 1)


def test_a_timer_holds_no_worker_and_outlives_all_of_them(env, hire):
    [worker] = hire().values()
    far = detached(env, "tool nap seconds=600", "far")
    near = detached(env, "tool nap seconds=2\ntool mark name=awake", "near")
    assert far.result(60).wake_at
    wait_until(lambda: "ToolResult" in kinds(near) and not env.store.find("near").queued)
    wait_until(lambda: not any(record.driven for record in env.store.sessions()))
    worker.kill()
    hire()
    assert (near.result(60).status, len(runners("awake"))) == ("done", 1)


def test_a_killed_workers_call_is_in_doubt_and_not_repeated(env, hire):
    workers = hire(2)
    session = detached(env, TWO_TOOLS)
    (killed := holder(workers)).kill()
    wait_until(lambda: session.questions)
    [doubt] = session.questions
    assert (doubt.kind, doubt.tool) == ("doubt", "hold")
    session.answer(doubt.id, 'result: "first"')
    assert session.result(60).status == "done"
    assert (runners("first"), runners("second")) == ([killed.pid], [*workers.keys() - {killed.pid}])


def test_a_frozen_worker_commits_nothing_once_it_is_replaced(env, hire):
    workers = hire(2)
    session = detached(env, TWO_TOOLS)
    (frozen := holder(workers)).send_signal(signal.SIGSTOP)
    wait_until(lambda: session.questions)
    before = session.log
    Path("first.go").touch()  # so that it wakes with a result, and a next call to make
    frozen.send_signal(signal.SIGCONT)
    workers.pop(frozen.pid)
    workers.popitem()[1].kill()
    detached(env, "tool nap seconds=1\ntool mark name=thawed", "next").result(60)
    assert runners("thawed") == [frozen.pid]
    assert (session.log, kinds(session).count("ToolCall"), runners("second")) == (before, 1, [])


def test_sigterm_lets_a_tool_finish_and_hands_over_the_rest(env, hire):
    workers = hire(2)
    session = detached(env, TWO_TOOLS)
    (leaving := holder(workers)).terminate()
    while "Handing" not in (line := leaving.stderr.readline()):
        assert line
    Path("first.go").touch()
    assert (leaving.wait(60), leaving.stderr.read()) == (0, "")
    assert (session.result(60).status, "Interrupted" in kinds(session)) == ("done", False)
    assert runners("second") == [*workers.keys() - {leaving.pid}]


def test_a_tool_that_outlasts_the_grace_is_in_doubt(env, hire):
    workers = hire(2, "--grace", 0)
    session = detached(env, TWO_TOOLS)
    (leaving := holder(workers)).terminate()
    assert leaving.wait(60) == 0
    assert [question.kind for question in session.result(60).questions] == ["doubt"]


def test_a_long_tool_keeps_its_worker_and_can_be_cancelled(env, hire):
    workers = hire(2)
    session = detached(env, TWO_TOOLS)
    holder(workers)
    detached(env, "tool nap seconds=3", "clock").result(60)  # longer than the heartbeat time-out
    assert kinds(session)[-1] == "ToolCall"
    session.cancel()
    assert (session.result(60).status, runners("second")) == ("cancelled", [])


def test_a_worker_takes_no_more_than_its_concurrency(env, hire):
    sessions = [detached(env, "tool hold name=first", f"s{n}") for n in range(5)]
    hire(1, "--concurrency", 2)
    wait_until(lambda: len(runners("first")) == 2)
    assert sum(record.driven for record in env.store.sessions()) == 2
    Path("first.go").touch()
    assert {session.result(60).status for session in sessions} == {"done"}


def test_a_limit_waits_for_a_person_and_a_fork_stays_here(env, hire, postgres_url):
    workers = hire()
    (session := env.session("s")).detach()
    assert session.call("clerk", "x", budget=Budget(calls=0)).status == "limit"
    assert kvist_here("resume", "s", "--max-calls", 5, "--store", postgres_url).status == 0
    [question] = session.result(60).questions
    with pytest.raises(KvistError, match="to step it, fork it"):
        session.step()
    fork = session.fork(len(session.log))
    fork.answer(question.id, "yes")
    assert (fork.resume().status, runners("x")) == ("done", [os.getpid()])
    assert os.getpid() not in workers


def test_a_session_that_cannot_run_holds_no_other_up(env, hire, postgres_url):
    with Environment(tools={"gone": lambda: 1}, store=postgres_url) as newer:
        detached(newer, "tool gone", "newer")
    detached(env, "tool leave", "leaving")
    (other := env.session("other")).turn("tool mark name=other", paused=True)
    other.detach("other-app")
    sound = detached(env, "tool mark name=sound", "sound")
    [worker] = hire().values()
    assert sound.result(60).status == "done"
    said = "".join(worker.stderr.readline() for _ in range(3))
    assert "needs the tool 'gone'" in said
    assert "SystemExit: 3" in said
    assert (worker.poll(), runners("other")) == (None, [])


def test_a_session_that_has_left_the_queue_is_not_run(env, hire):
    sessions = [detached(env, "tool hold name=first", "busy")]
    holder(hire(1, "--concurrency", 1))
    sessions += [detached(env, f"tool mark name={id}", id) for id in ("moved", "cancelled", "kept")]
    wait_until(lambda: env.store.schedule.seconds_to_next("default") > 0)  # Temporal has them
    sessions[1].detach("no-workers")
    sessions[2].cancel()
    assert sessions[2].result(60).status == "cancelled"
    Path("first.go").touch()
    assert sessions[3].result(60).status == "done"
    assert runners("moved") == runners("cancelled") == []


def test_a_tool_that_blocks_the_loop_costs_no_one_a_lease(env, hire):
    workers = hire()
    session = detached(env, TWO_TOOLS)
    holder(workers)
    detached(env, "tool block name=blocking", "blocking")
    wait_until(lambda: runners("blocking"))
    time.sleep(3)  # longer than a lease
    assert env.store.find("s").driven
    for name in "first", "blocking":
        Path(f"{name}.go").touch()
    assert session.result(60).status == "done"


def test_a_session_that_is_detached_in_mid_run_goes_on_where_its_driver_left_off(env, hire):
    workers = hire()
    with ThreadPoolExecutor() as pool:
        program = "tool hold name=first\ntool nap seconds=5.5\ntool mark name=second"
        local = pool.submit(env.session("s").turn, program)
        wait_until(lambda: runners("first"))
        env.session("s").detach()
        time.sleep(1)  # so that a worker finds it taken
        Path("first.go").touch()
        assert local.result().status == "waiting"
    wait_until(lambda: runners("second") == list(workers))


def test_the_fleet_outlives_restarts_of_both_services(hire, folder):
    port = free_port()
    with postgres_server() as postgres, fleet_app.app(url := postgres.new_database()) as env:
        with temporal_server(port) as address:
            workers = hire(1, "--store", url, address=address)
            session = detached(env, TWO_TOOLS + "\nask More? -> more\ntool mark name=third")
            holder(workers)
        postgres.stop(crash=True)
        Path("first.go").touch()
        postgres.start()
        [question] = session.result(60).questions
        session.answer(question.id, "yes")
        with temporal_server(port):
            assert session.result(90).status == "done"
    assert runners("first") == runners("second") == runners("third") == list(workers)


@pytest.mark.parametrize(
    "words",
    [
        ["worker", "--app", APP, "--temporal", "127.0.0.1:1"],
        ["run", ": hi", "--detach"],
        ["run", ": hi", "--temporal", "127.0.0.1:1"],
    ],
)
def test_sqlite_is_refused_with_the_reason(folder, words):
    ran = kvist_here(*words, "--store", "store.db")
    assert (ran.status, "is on one machine" in ran.err) == (2, True)
    assert kvist_here("ls", "--json", "--store", "store.db").json == []
