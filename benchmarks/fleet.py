"""A fleet under load, on loopback: `python benchmarks/fleet.py [rates kills takeover memory cost]`.

Needs Postgres, the Temporal dev server and Linux. docs/figures/fleet.md has method and figures.
"""

import asyncio
import itertools
import os
import random
import re
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).absolute().parent.parent / "tests"))

import fleet_load_app
from command_line import started, wait_until
from services import postgres_server, temporal_server
from temporalio import workflow
from temporalio.client import Client
from temporalio.worker import Worker

from kvist import Agent, Budget, Environment, ToolUse
from kvist.testing import FunctionOracle

SESSIONS, WAITING = 1000, 10_000
KILL_SECONDS, HEARTBEAT, DEADLINE = 3, 3, 600
APP = os.path.abspath(fleet_load_app.__file__)


class Fleet:
    def __init__(self, url, temporal, stack):
        self.env = stack.enter_context(fleet_load_app.app(url))
        self.workers = []
        self._words = "--app", APP, "--store", url, "--temporal", temporal, "--json"
        self._stack = stack

    def hire(self, heartbeat=HEARTBEAT):
        worker = started("worker", *self._words, "--heartbeat", heartbeat, stderr=None)
        self.workers.append(self._stack.enter_context(worker))
        return self.workers[-1]

    def kill(self, worker):
        worker.kill()
        self.workers.remove(worker)

    def submit(self, id):
        session = self.env.session(str(id))
        session.call("clerk", "Pay.", paused=True)
        session.detach()


@contextmanager
def fleet_of(postgres, temporal, workers):
    with tempfile.TemporaryDirectory() as folder, chdir(folder), ExitStack() as stack:
        fleet = Fleet(postgres.new_database(), temporal, stack)
        for worker in [fleet.hire() for _ in range(workers)]:
            assert worker.stdout.readline()
        yield fleet


def work_through(fleet, meanwhile=lambda: None):
    """Start and answer all sessions. Gives the seconds, and each log as it was when answered."""
    store, seen, began = fleet.env.store, [], time.monotonic()
    unstarted = iter(range(SESSIONS))
    while True:
        assert time.monotonic() - began < DEADLINE
        for id in (fresh := list(itertools.islice(unstarted, 50))):
            fleet.submit(id)
        records = store.sessions()
        if not fresh and all(record.summary["status"] == "done" for record in records):
            return time.monotonic() - began, seen
        asking = [record.id for record in records if record.summary["asked"]]
        for id in asking:
            meanwhile()
            seen.append((id, store.read(id)))
            session = fleet.env.session(id)
            for question in session.questions:
                session.answer(question.id, "yes" if question.kind == "approve" else "retry")
        meanwhile()
        time.sleep(0 if fresh or asking else 0.1)


@workflow.defn(sandboxed=False)
class Empty:
    @workflow.run
    async def run(self) -> None:
        pass


async def empty_workflows(temporal, count):
    client, places = await Client.connect(temporal), asyncio.Semaphore(50)

    async def run_one():
        async with places:
            await client.execute_workflow(Empty.run, id=os.urandom(8).hex(), task_queue="empty")

    async with Worker(client, task_queue="empty", workflows=[Empty]):
        await asyncio.gather(*(run_one() for _ in range(50)))
        began = time.monotonic()
        await asyncio.gather(*(run_one() for _ in range(count)))
        return count / (time.monotonic() - began)


def rates(postgres, temporal):
    empty = asyncio.run(empty_workflows(temporal, SESSIONS))
    print(f"Empty workflows: {empty:.1f} a second")
    for workers in 1, 2:
        with fleet_of(postgres, temporal, workers) as fleet:
            rate = SESSIONS / work_through(fleet)[0]
        print(f"Sessions on {workers}: {rate:.1f} a second, {rate / empty:.2f} times that")


def kills(postgres, temporal):
    chance, times = random.Random(1), [time.monotonic()]

    def kill_if_due():
        if time.monotonic() - times[-1] > KILL_SECONDS:
            fleet.kill(chance.choice(fleet.workers))
            fleet.hire()
            times.append(time.monotonic())

    with fleet_of(postgres, temporal, 2) as fleet:
        seconds, seen = work_through(fleet, kill_if_due)
        logs = {str(id): fleet.env.session(str(id)).log for id in range(SESSIONS)}
        lost = sum(fleet.env.store.read(id, 0, len(log)) != log for id, log in seen)
        effects = [line.split() for line in Path("effects").read_text().splitlines()]
    calls = {(id, e.seq): e for id, log in logs.items() for e in log if e.kind == "ToolCall"}
    lost += sum(getattr(calls.get((id, int(seq))), "key", "") != key for id, seq, key in effects)
    done = Counter(id for id, _, _ in effects)
    retries = {id: sum(getattr(e, "text", "") == "retry" for e in log) for id, log in logs.items()}
    unasked = sum(max(done[id] - 2 - retries[id], 0) for id in logs)
    left_out = sum(done[id] < 2 for id in logs)
    print(
        f"With {len(times) - 1} kills: all {SESSIONS} done in {seconds:.0f} s; "
        f"{sum(retries.values())} calls in doubt, {lost} entries lost, "
        f"{unasked} effects repeated unasked, {left_out} left out"
    )
    assert not (lost or unasked or left_out)


def takeover(postgres, temporal):
    for heartbeat, tries in (3, 5), (10, 2):
        with fleet_of(postgres, temporal, 0) as fleet:
            fleet.hire(heartbeat)
            times = [taken_over_in(fleet, heartbeat, n / tries) for n in range(tries)]
        print(
            f"Take-over, heartbeat time-out {heartbeat} s: {min(times):.1f} to {max(times):.1f} s"
        )


def taken_over_in(fleet, heartbeat, share):
    assert fleet.hire(heartbeat).stdout.readline()
    session, trace = fleet.env.session(), Path("hanging")
    trace.write_text("")
    session.turn("tool hang", paused=True)
    session.detach()
    wait_until(trace.read_text)
    time.sleep(share * heartbeat / 2)  # at different points between two heartbeats
    fleet.kill(next(worker for worker in fleet.workers if str(worker.pid) == trace.read_text()))
    began = time.monotonic()
    wait_until(lambda: session.questions)
    return time.monotonic() - began


def memory(postgres, temporal):
    with fleet_of(postgres, temporal, 1) as fleet:
        for id in range(1, WAITING + 1):
            fleet.submit(id)
            if id % 50 == 0:  # so that it is measured under the same load throughout
                fleet.env.session(str(id - 49)).result(DEADLINE)
            if id in (WAITING // 10, WAITING // 2, WAITING):
                wait_until(lambda: not any(r.queued for r in fleet.env.store.sessions()))
                status = Path(f"/proc/{fleet.workers[0].pid}/status").read_text()
                size = int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024
                asking = sum(bool(r.summary["asked"]) for r in fleet.env.store.sessions())
                print(f"The worker with {asking:,} sessions waiting: {size:.1f} MB")


def cost(postgres, _):
    """Of a round whose tool gives 1 KB."""
    rounds, url = 1000, postgres.new_database()
    meters = """SELECT pg_current_xact_id()::text::float8, pg_current_wal_lsn() - '0/0',
        pg_total_relation_size('kvist.entries') + pg_total_relation_size('kvist.sessions')"""
    model = FunctionOracle(lambda r: ToolUse("fetch") if len(r.messages) < 2 * rounds else "Done.")
    agent = Agent("a", model=model, tools=[fetch])
    with Environment([agent], store=url) as env:
        session = env.session()
        [before], began = postgres.run(url, meters), time.monotonic()
        session.call("a", "Go.", budget=Budget(calls=None))
        seconds, [after] = time.monotonic() - began, postgres.run(url, meters)
    writes, wal, disk = (float(b - a) / rounds for a, b in zip(before, after, strict=True))
    print(
        f"A round: {writes:.2f} write transactions, {wal:.0f} bytes of WAL, {disk:.0f} on disk, "
        f"{seconds / rounds * 1000:.1f} ms"
    )


def fetch() -> str:
    return os.urandom(512).hex()


def main():
    parts = {part.__name__: part for part in (rates, kills, takeover, memory, cost)}
    if strays := set(sys.argv[1:]) - parts.keys():
        sys.exit(f"Unknown: {', '.join(strays)}. The parts are {', '.join(parts)}.")
    with postgres_server(fsync=True) as postgres, temporal_server() as temporal:
        for name in sys.argv[1:] or parts:
            parts[name](postgres, temporal)


if __name__ == "__main__":
    main()
