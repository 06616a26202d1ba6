"""Generated runs on SQLite, in processes that get `kill -9`, and what must hold afterwards."""

import asyncio
import importlib
import itertools
import json
import multiprocessing.connection
import random
import shutil
import signal
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from generated_runs import BUILT_IN, World, assert_calls_are_answered, essence
from previewed_runs import Previewed, outcome

from kvist import Context, Tool
from kvist.engine import journal
from kvist.tools.definition import as_tool

KILLS_PER_RUN = 4
PATIENCE = 60
forking = multiprocessing.get_context("fork")


@dataclass
class Tally:
    runs: int = 0
    kills: int = 0
    kills_with_a_tool_in_flight: int = 0
    kills_with_a_model_call_in_flight: int = 0
    kills_with_a_snapshot_to_restart_from: int = 0
    doubts_asked: int = 0
    doubts_whose_effect_had_happened: int = 0
    idempotent_repeats_with_the_same_key: int = 0
    entries_seen_committed: int = 0
    faults: list = field(default_factory=list)  # of (kind, seed, detail)


FAULTS = UNSHOWN, REPEATED, NEW_KEY, MISSING, LOST, DIFFERENT, BROKEN = (
    "changes made that no approved plan had",
    "effects repeated unasked",
    "idempotent repeats with another key",
    "effects missing",
    "entries lost or changed",
    "runs that ended differently",
    "processes that failed or hung",
)


class Ledger:
    """A file of records that outlives its writers."""

    def __init__(self, path):
        self._path = path
        path.touch()

    def add(self, *record):
        with self._path.open("a") as file:
            file.write(f"\n{json.dumps(record)}\t")

    def __iter__(self):
        lines = self._path.read_text().split("\n")
        return (tuple(json.loads(line)) for line in lines if line.endswith("\t"))  # not a torn one


class DurableWorld(World):
    """Its tools and its model take a few milliseconds, and each effect is a line in a file."""

    essence = staticmethod(essence)

    def __init__(self, seed, folder):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.done, self.seen = Ledger(folder / "effects"), Ledger(folder / "seen")
        self.unshown = Ledger(folder / "unshown")
        super().__init__(seed, folder / "kvist.db")

    def carry_on(self):
        session = self.env.session("s")
        with session.watch(on_entry=lambda entry: self.seen.add(entry.seq, repr(entry))):
            if not session.log:
                self.start(session)
            self.finish(session)

    def record_effect(self, *effect):
        self.done.add(*effect)

    def _answer(self, session, question):
        """The person looks in the file to see whether a call in doubt took effect."""
        self.keys = {key for _, _, key in self.done}
        return super()._answer(session, question)

    def _tools(self):
        tools = [as_tool(tool) for tool in super()._tools() if tool not in BUILT_IN]
        self.idempotent = {tool.name for tool in tools if tool.idempotent}
        return [*map(self._recorded, tools), *BUILT_IN]

    def _recorded(self, tool):
        if tool.name == "tally" or tool.read_only:  # the ending includes shared state
            return tool

        async def recorded(what: str, context: Context):
            await _a_moment()
            self.record_effect(tool.name, what, context.key)
            await _a_moment()
            return await tool.function(what, **dict.fromkeys(tool._injected, context))

        recorded.__annotations__["return"] = tool._hints.returns
        options = {"approve": tool.approve, "idempotent": tool.idempotent}
        return Tool(tool.name, tool.description, tool.parameters, recorded, **options)

    async def _reply(self, request):
        assert_calls_are_answered(request)
        await _a_moment()
        return await super()._reply(request)


class PreviewedDurableWorld(DurableWorld, Previewed, World):
    essence = staticmethod(outcome)

    def __init__(self, seed, folder):
        super().__init__(seed, folder)
        self.shown = Ledger(folder / "shown")

    def note_shown(self, *change):
        self.shown.add(*change)

    def record_effect(self, *effect):
        if effect[:2] not in set(self.shown):
            self.unshown.add(*effect)
        super().record_effect(*effect)


async def _a_moment():
    await asyncio.sleep(random.uniform(0, 0.004))


def kill_runs(kills, first_seed=0, preview=False):
    """Run seed after seed, until `kills` processes have died in the middle of their work."""
    World(first_seed).run()  # so that the forks have nothing left to import
    importlib.import_module("kvist.engine.snapshots")
    tally, kind = Tally(), PreviewedDurableWorld if preview else DurableWorld
    for seed in itertools.count(first_seed):
        if tally.kills >= kills or any(fault == BROKEN for fault, _, _ in tally.faults):
            break
        with tempfile.TemporaryDirectory() as folder:
            worlds = (kind(seed, Path(folder, name)) for name in ("unbroken", "killed"))
            faults = _trial(*worlds, min(KILLS_PER_RUN, kills - tally.kills), tally)
            tally.faults += [(fault, seed, detail) for fault, detail in faults]
    return tally


def _trial(unbroken, world, kills, tally):
    code, seconds = _live(unbroken, PATIENCE)
    if code:
        yield BROKEN, f"the unbroken run's exit code is {code}"
        return
    tally.runs += 1
    seen, dice = set(), world.dice("kills")
    for _ in range(kills):
        code, _ = _live(world, dice.uniform(0, seconds / 2))
        if code != -signal.SIGKILL:
            break
        log, status, snapshot = _inspect(world, _after_a_kill)
        flying = _in_flight(log[len(seen) :])  # not what an earlier kill left
        seen |= {(entry.seq, repr(entry)) for entry in log}
        if status == ["done"]:  # too late to count
            continue
        tally.kills += 1
        tally.kills_with_a_tool_in_flight += "ToolCall" in flying
        tally.kills_with_a_model_call_in_flight += "AskOracle" in flying
        tally.kills_with_a_snapshot_to_restart_from += bool(snapshot)
    if code not in (0, -signal.SIGKILL) or (code := _live(world, PATIENCE)[0]):
        yield BROKEN, f"exit code {code}"
        return

    log, end = _inspect(world, lambda session: (session.log, world.essence(session)))
    expected = _inspect(unbroken, world.essence)
    if end != expected or end[0] != "done":
        yield DIFFERENT, f"{end} instead of {expected}"
    seen |= set(world.seen)
    tally.entries_seen_committed += len(seen)
    yield from ((LOST, entry) for _, entry in seen - {(e.seq, repr(e)) for e in log})
    tally.doubts_asked += sum(e.kind == "AskHuman" and e.form == "doubt" for e in log)
    answers = [entry.text for entry in log if entry.kind == "HumanResponse"]
    tally.doubts_whose_effect_had_happened += sum(text.startswith("result:") for text in answers)
    yield from _compare_effects(world, unbroken, tally)


def _after_a_kill(session):
    snapshot = session._handle.store.snapshot(session.id)
    return session.log, [turn.result.status for turn in session.history], snapshot


def _compare_effects(world, unbroken, tally):
    """The person says `retry` only if nothing happened, so any surplus effect was unasked."""
    done = list(world.done)
    yield from ((UNSHOWN, f"{tool} {what}") for tool, what, _ in world.unshown)
    safe = [effect for effect in done if effect[0] in world.idempotent]
    tally.idempotent_repeats_with_the_same_key += len(safe) - len(set(safe))
    counted = [*set(safe), *(effect for effect in done if effect[0] not in world.idempotent)]
    got, wanted = (Counter(effect[:2] for effect in some) for some in (counted, unbroken.done))
    for tool, what in (got - wanted).elements():
        yield NEW_KEY if tool in world.idempotent else REPEATED, f"{tool} {what}"
    for tool, what in (wanted - got).elements():
        yield MISSING, f"{tool} {what}"


def _live(world, seconds):
    """Carry on in a new process, for `seconds` at most. Gives its exit code and how long it ran."""
    running, says_so = forking.Pipe(duplex=False)

    def work():
        journal._LEAST_WORK, journal._WITHIN_A_TURN = 5000, 1  # these runs are too short otherwise
        world.env.store  # noqa: B018 (opens it, and recovers it after a kill)
        says_so.send(True)
        world.carry_on()

    process = forking.Process(target=work)
    with running, says_so:
        process.start()
        try:
            multiprocessing.connection.wait([running, process.sentinel], PATIENCE)
            began = time.monotonic()
            process.join(seconds)
        finally:
            process.kill()
            process.join()
    return process.exitcode, time.monotonic() - began


def _inspect(world, read):
    """Reads a copy, so that the next process finds the files just as the kill left them."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(world.folder, folder, dirs_exist_ok=True)
        with World(world.seed, Path(folder, "kvist.db")).env as env:
            return read(env.session("s"))


def _in_flight(log):
    """The kinds of intent that have nothing after them yet."""
    last = {(entry.stack, getattr(entry, "slot", None)): entry.kind for entry in log}
    return set(last.values())
