"""A repeated request reads only what is new, and gets what a first request would."""

import json
import random
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from generated_runs import World
from monitor_views import Views
from previewed_runs import UnsteadyWorld

from kvist import Agent, Budget, Environment, StoreError, ToolUse
from kvist.monitor import log_cache, moments
from kvist.monitor.diagrams import flow
from kvist.testing import FunctionOracle


@pytest.fixture(autouse=True)
def fresh(monkeypatch):
    monkeypatch.setattr(flow, "clock", lambda: 0.0)
    log_cache._cache.cache_clear()


class Growing:
    """Shows each log up to its length in `shown`, and counts the entries that are read."""

    def __init__(self, store, **shown):
        self.store, self.shown, self.count, self.listen = store, shown, 0, store.listen

    def find(self, id):
        if (record := self.store.find(id)) and id in self.shown:
            return replace(record, length=min(record.length, self.shown[id]))
        return record

    def sessions(self):
        records = [self.find(record.id) for record in self.store.sessions()]
        return [record for record in records if record.length >= record.inherited]

    def read(self, id, after=0, until=None):
        end = min(sys.maxsize if until is None else until, self.shown.get(id, sys.maxsize))
        lines = self.store.read(id, after, end)
        self.count += len(lines)
        return lines


def cold(store, name, *path, **query):
    cache = log_cache._Cache()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log_cache, "_cache", lambda: cache)
        return getattr(Views(store), name)(*path, **query)


def family(seed):
    """A run with branches and a second turn, a fork of it, and an unrelated run."""
    world, dice = (UnsteadyWorld if seed % 2 else World)(seed), random.Random(seed)
    session = world.run()
    session.branch(2, ["say one", "ask two -> x"] if seed % 3 else ["one", "two"])
    world.finish(session)
    session.turn("ask More? -> more")
    world.finish(session)
    world.finish(session.fork(dice.randrange(1, len(session.log)), id="fork"))
    World(seed + 3, world.env.store).run("other")
    return world.env.store


def some_request(dice, lengths):
    id, other = dice.choices(list(lengths), k=2)
    until, other_until = (
        dice.choice([n, n, dice.randint(0, n)]) for n in map(lengths.get, [id, other])
    )
    return dice.choice(
        [
            ("entry", [id, max(until, 1)], {"messages": dice.choice([2, 2, 2, "all"])}),
            ("entries", [id], {"until": until, "brief": 1, "limit": 30}),
            ("flow", [id], {"until": until}),
            ("tree", [id], {}),
            ("compare", [id, other], {"until": until, "other_until": other_until, "limit": 9}),
        ]
    )


@pytest.mark.parametrize("seed", range(6))
def test_a_warm_reply_is_the_same_as_a_cold_one(seed, monkeypatch):
    monkeypatch.setattr(flow, "WINDOW", 20)
    if seed > 3:
        monkeypatch.setattr(log_cache, "MOST_FOLDED", 1)
        monkeypatch.setattr(moments, "MOST_BYTES", 20_000)
    dice, whole = random.Random(seed), family(seed)
    store = Growing(whole, s=0, fork=0, other=0)
    views, records, steps = Views(store), whole.sessions(), 12
    for step in range(1, steps + 1):
        store.shown = {r.id: -(-r.length * step // steps) for r in records}
        if min(store.shown["s"], store.shown["fork"]) < whole.find("fork").inherited:
            store.shown["fork"] = 0
        lengths = {id: length for id, length in store.shown.items() if length}
        requests = [("tree", ["s"], {}), *(some_request(dice, lengths) for _ in range(6))]
        back = range(dice.randint(1, lengths["s"]), 0, -1)[:2]
        for name, path, query in [*requests, *(("entry", ["s", seq], {}) for seq in back)]:
            assert getattr(views, name)(*path, **query) == cold(store, name, *path, **query)


def test_threads_get_what_one_would():
    dice, store = random.Random(0), family(1)
    lengths = {record.id: record.length for record in store.sessions()}
    requests = [some_request(dice, lengths) for _ in range(30)]
    requests += [("compare", pair, {}) for pair in [("s", "fork"), ("fork", "s")] * 3]
    wanted = [cold(store, name, *path, **query) for name, path, query in requests]
    views, usual = Views(store), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            got = [
                pool.submit(getattr(views, name), *path, **query) for name, path, query in requests
            ]
    finally:
        sys.setswitchinterval(usual)
    assert [one.result() for one in got] == wanted


@pytest.fixture(scope="module")
def long_store():
    """A previewed turn, branches, and then one long turn. Its fork goes on alike."""

    def working(request):
        return "done" if len(request.messages) > 300 else ToolUse("fetch")

    def fetch() -> str:
        return "page"

    env = Environment([Agent("worker", model=FunctionOracle(working), tools=[fetch])])
    session = env.session("s")
    session.turn("say first", preview=True)
    session.branch(2, ["say one", "say two"])
    for one in session.fork(len(session.log), id="fork"), session:
        one.call("worker", "Go", budget=Budget(calls=None))
    return env.store


@pytest.mark.parametrize(
    "look",
    [
        lambda views, length: views.entry("s", length),
        lambda views, length: views.entries("s", brief=1, limit=4),
        lambda views, length: (views.flow("s"), views.flow("s", until=300)),
        lambda views, length: (views.compare("s", "fork"), views.compare("s", "fork", until=300)),
        lambda views, length: views.tree("s"),
    ],
    ids=["entry", "entries", "flow", "compare", "tree"],
)
def test_a_repeat_reads_only_what_is_new(long_store, look, monkeypatch):
    store = Growing(long_store, s=550, fork=560)
    views = Views(store)
    monkeypatch.setattr(views.backend.index, "row", lambda record: {"status": "running"})
    look(views, 550)
    assert store.count >= 550
    with views.backend.journals.at(store.find("s"), 550):
        pass
    for length in 554, 554, 555:
        store.shown["s"], store.count = length, 0
        with views.backend.journals.at(store.find("s"), length):  # as the page's header does
            assert store.count < 100
        store.count = 0
        look(views, length)
        assert store.count < 100


def test_stepping_reads_the_log_once_and_seldom_folds_it(long_store, monkeypatch):
    store, folded = Growing(long_store), []
    views, take = Views(store), moments.Journal.take
    monkeypatch.setattr(moments.Journal, "take", lambda *a: folded.extend(r := take(*a)) or r)
    views.entry("s", 400, messages=1)
    store.count = 0
    for seq in [*range(400, 350, -1), *range(350, 420)]:
        assert json.loads(views.entry("s", seq, messages=1))["entry"]["seq"] == seq
    assert store.count < 200  # one for each request, to know that the log is the same
    assert len(folded) < 400 * 4


@pytest.mark.parametrize("is_clock_stuck", [False, True])
def test_an_id_that_is_used_again_shows_the_new_session(is_clock_stuck):
    env = Environment()
    store = Growing(env.store)
    if is_clock_stuck:
        store.find = lambda id: replace(env.store.find(id), created=1.0)
    views = Views(store)
    env.session("other").turn("say other")
    for word, more in ("first", ""), ("second", ""), ("third", "\nset n = 1"):
        env.session("s").turn(f"say {word}{more}")
        with views.backend.journals.at(store.find("s"), 3) as journal:
            assert journal.state.turns[-1].said == word
        for reply in (
            views.entry("s", 2),
            views.flow("s"),
            views.tree("s"),
            views.compare("other", "s"),
        ):
            assert word.encode() in reply
        env.store.remove("s")


def test_a_session_that_is_replaced_while_it_is_read_is_refused():
    env = Environment()
    env.session("s").turn("say first")
    log = log_cache.cached_log(env.store, env.store.find("s"))
    env.store.remove("s")
    env.session("s").turn("say second")
    with pytest.raises(StoreError, match="removed or replaced"):
        log.read(0, 2)


def test_a_damaged_entry_is_reported_each_time_and_hides_nothing_before_it():
    env = Environment()
    env.session("s").turn("say one\nsay two\nsay three")
    store = Growing(env.store)
    views, read = Views(store), store.read
    store.read = lambda *span: [b"{" if b'"seq":3' in line else line for line in read(*span)]
    for _ in range(2):
        for look in views.flow, lambda id: views.entry(id, 4), lambda id: views.compare(id, id):
            with pytest.raises(StoreError, match="entry 3 "):
                look("s")
        assert b"one" in views.flow("s", until=2)
    store.read = read
    assert b"three" in views.flow("s")


def test_a_removed_session_is_dropped_unasked(monkeypatch):
    monkeypatch.setattr(log_cache, "_SWEEP_SECONDS", 0.01)
    env, swept = Environment(), threading.Event()
    views = Views(env.store)
    for id in "s", "other":
        env.session(id).turn(f"say {id}")
    views.compare("other", "s"), views.flow("s"), views.entry("s", 1), views.tree("s")
    drop = log_cache._Cache._drop
    monkeypatch.setattr(log_cache._Cache, "_drop", lambda *a: (drop(*a), swept.set()))
    with log_cache.sweeping(env.store):
        env.store.remove("s")
        assert swept.wait(20)
    assert [log.session for log in log_cache._cache()._logs.values()] == ["other"]
    assert [log.session for log in log_cache._cache()._folded] == ["other"]


@pytest.mark.parametrize(
    ("limit", "value", "left"), [("MOST_FOLDED", 3, 3), ("MOST_BYTES", 1, 2), ("MOST_NOTED", 4, 4)]
)
def test_only_the_latest_sessions_are_kept(monkeypatch, limit, value, left):
    monkeypatch.setattr(log_cache, limit, value)
    env, logs = Environment(), []
    for id in "abcdef":
        env.session(id).turn("say hello")
        Views(env.store).flow(id)
        logs.append(log_cache.cached_log(env.store, env.store.find(id)))
    assert [log.session for log in logs if log.size] == list("abcdef"[-left:])
