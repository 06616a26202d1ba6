"""The contract of `Store`. The fixture `store` gives each store that it holds for."""

import asyncio
import contextlib
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from command_line import PATIENCE, wait_until
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kvist import Environment, KvistError, SessionBusyError, SessionRecord, Store, StoreError
from kvist.stores.protocol import Append

A, B, C, D = (b'{"n":%d}' % n for n in range(4))


@pytest.fixture
def epoch(store):
    """The lease on session "s", whose log is A."""
    store.create(SessionRecord("s"), [A])
    return store.acquire("s", 60)


@pytest.fixture
def skip_ahead(monkeypatch):
    real = time.time
    return lambda seconds: monkeypatch.setattr(time, "time", lambda: real() + seconds)


def fork(store, parent, at, name, entries=()):
    assert store.create(SessionRecord(name, parent=parent, inherited=at), entries)


def steer_in(store, session, *entries):
    store.steer(session, store.find(session).length, lambda _: (entries, {}))


def test_a_new_store_is_empty(store):
    assert isinstance(store, Store)
    assert (store.sessions(), store.find("s"), store.read("s")) == ([], None, [])


def test_a_record_is_kept_and_the_store_sets_length_and_times(store):
    kept = {"summary": {"é": [1, None]}, "origin": {"app": "caf\udce9.py"}, "inherited": 7}
    before = time.time()
    assert store.create(SessionRecord("s", length=99, driven=True, **kept), [A, B])
    found = store.find("s")
    assert found == SessionRecord("s", 2, found.created, found.created, **kept)
    assert found.created >= before
    assert store.read("s") == [A, B]
    found.summary.clear()
    store.remember("s", {"model": "m"})
    assert (store.find("s").summary, store.find("s").origin) == (kept["summary"], {"model": "m"})


def test_a_taken_id_changes_nothing(store):
    store.create(SessionRecord("s"), [A])
    assert not store.create(SessionRecord("s"), [B])
    assert store.read("s") == [A]


def test_ids_and_entries_come_back_exactly(store):
    ids = ["s", "S", "1", "01", "s ", "o'; --", "%", "日本語", "a\0b"]
    for name in ids:
        assert store.create(SessionRecord(name), [name.encode(), b"1.0"])
    assert [store.read(name) for name in ids] == [[name.encode(), b"1.0"] for name in ids]
    assert {record.id for record in store.sessions()} == set(ids)


@pytest.mark.parametrize(
    ("after", "until", "expected"),
    [(1, None, [B, C]), (0, 2, [A, B]), (0, 0, []), (2, 1, []), (3, None, []), (2, 10**30, [C])],
)
def test_ranges(store, after, until, expected):
    store.create(SessionRecord("s"), [A, B, C])
    assert store.read("s", after, until) == expected


def test_the_latest_updated_is_listed_first(store, skip_ahead):
    for seconds, name in enumerate("abc"):
        skip_ahead(seconds)
        store.create(SessionRecord(name))
    skip_ahead(9)
    steer_in(store, "a", A)
    assert [record.id for record in store.sessions()] == ["a", "c", "b"]


@pytest.mark.parametrize(
    "write",
    [
        lambda store: store.acquire("tickte", 1),
        lambda store: store.steer("tickte", 0, lambda _: ([], {})),
        lambda store: store.remember("tickte", {}),
        lambda store: store.remove("tickte"),
        lambda store: fork(store, "tickte", 0, "f"),
    ],
)
def test_writing_to_an_unknown_session(store, write):
    store.create(SessionRecord("ticket"))
    with pytest.raises(KvistError, match="unknown session 'tickte'; did you mean 'ticket'"):
        write(store)


def test_length_is_true_after_a_bare_commit(store, epoch):
    assert store.commit([Append("s", epoch, 1, [B], {"status": "running"})]) == ["committed"]
    assert store.commit([Append("s", epoch, 2, [C, D])]) == ["committed"]
    [record] = store.sessions()
    assert (record.length, record.summary, record.driven) == (4, {"status": "running"}, True)
    assert store.read("s") == [A, B, C, D]


def test_a_driver_that_is_behind_changes_nothing(store, epoch):
    steer_in(store, "s", B)
    assert store.commit([Append("s", epoch, 1, [], {"status": "done"}, 0)]) == ["behind"]
    assert (store.find("s").driven, store.find("s").summary) == (True, {})
    assert store.commit([Append("s", epoch, 2, [C])]) == ["committed"]


def test_no_write_leaves_a_gap(store, epoch):
    with pytest.raises(StoreError, match="entry 3 of session 's'"):
        store.commit([Append("s", epoch, 1, [B]), Append("s", epoch, 3, [D])])
    with pytest.raises(StoreError, match="entry 2 of session 's'"):
        store.steer("s", 2, lambda _: ([C], {}))
    assert store.read("s") == [A]


def test_each_append_of_a_batch_has_its_own_outcome(store, epoch):
    batch = [
        Append("s", epoch, 1, [B]),
        Append("s", epoch, 1, [D]),
        Append("other", epoch, 0, [D]),
        Append("s", epoch, 2, [C], hold=0),
        Append("s", epoch, 3, [D]),
    ]
    assert store.commit(batch) == ["committed", "behind", "replaced", "committed", "replaced"]
    assert store.read("s") == [A, B, C]


def test_a_held_session_is_neither_taken_nor_removed(store, epoch):
    with pytest.raises(SessionBusyError, match="'s' is being run by another driver in this proc"):
        store.acquire("s", 60)
    with pytest.raises(SessionBusyError):
        store.remove("s")


def test_an_ended_lease_is_free_and_its_epoch_is_spent(store, epoch):
    store.commit([Append("s", epoch, 1, [], hold=0)])
    assert not store.find("s").driven
    assert store.commit([Append("s", epoch, 1, [B])]) == ["replaced"]
    assert store.acquire("s", 60) != epoch


def test_an_expired_lease_works_until_it_is_taken(store, epoch, skip_ahead):
    skip_ahead(61)
    assert not store.find("s").driven
    assert store.commit([Append("s", epoch, 1, [B])]) == ["committed"]
    successor = store.acquire("s", 60)
    store.remember("s", {})  # SQLite takes its fast path only after a write that is synced
    assert store.commit([Append("s", epoch, 2, [D])]) == ["replaced"]
    both = [Append("s", epoch, 2, [D], hold=60), Append("s", successor, 2, [C])]
    assert store.commit(both) == ["replaced", "committed"]
    assert store.read("s") == [A, B, C]


def test_renewing(store, epoch, skip_ahead):
    store.commit([Append("s", epoch, 1, [], hold=600)])
    skip_ahead(61)
    assert store.find("s").driven


def test_a_stale_epoch_cannot_write_to_a_namesake(store, epoch, skip_ahead):
    skip_ahead(61)
    store.remove("s")
    assert store.commit([Append("s", epoch, 1, [B])]) == ["replaced"]
    store.create(SessionRecord("s"), [A])
    store.acquire("s", 60)
    assert store.commit([Append("s", epoch, 1, [B])]) == ["replaced"]


def test_steering_sees_what_is_new(store, epoch):
    store.commit([Append("s", epoch, 1, [B])])
    store.steer("s", 1, lambda news: ([C, *news], {"seen": len(news)}))
    assert (store.read("s"), store.find("s").summary) == ([A, B, C, B], {"seen": 1})


@pytest.mark.parametrize("error", [ValueError, OSError, KeyboardInterrupt])
def test_steering_that_raises_changes_nothing(store, epoch, error):
    def refuse(_):
        raise error

    before = store.find("s")
    with pytest.raises(error):
        store.steer("s", 0, refuse)
    assert store.find("s") == before


def test_using_the_store_while_steering_is_an_error_and_no_deadlock(store, epoch):
    with pytest.raises(KvistError, match="inside its own transaction"):
        store.steer("s", 0, lambda _: (store.read("s"), {}))
    assert store.read("s") == [A]


@pytest.mark.parametrize("at", [-1, 2])
def test_a_fork_starts_inside_its_parent(store, epoch, at):
    with pytest.raises(KvistError, match=f"at entry {at}: it has 1"):
        fork(store, "s", at, "f")
    assert store.find("f") is None


def test_a_fork_outlives_its_parent_and_does_not_adopt_a_namesake(store):
    store.create(SessionRecord("s"), [A, B, C])
    fork(store, "s", 2, "f", [D])
    assert (store.find("f").parent, store.find("f").length) == ("s", 3)
    store.remove("s")
    assert store.create(SessionRecord("s"), [C])
    assert (store.find("f").parent, store.find("f").inherited) == (None, 2)
    assert (store.read("f"), store.read("s")) == ([A, B, D], [C])


def test_a_long_chain_of_removed_forks(store):
    depth = 120
    store.create(SessionRecord("0"), [b"0"])
    for n in range(1, depth):
        fork(store, str(n - 1), n, str(n), [b"%d" % n])
        store.remove(str(n - 1))
    assert store.read(str(depth - 1)) == [b"%d" % n for n in range(depth)]
    store.remove(str(depth - 1))
    assert store.sessions() == []


NAMES = st.sampled_from("abcd")


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(NAMES, NAMES, st.integers(0, 9)), min_size=10, max_size=25))
def test_any_mix_of_forks_and_removals_reads_like_copies(store, steps):
    logs = {}
    for step, (name, parent, n) in enumerate(steps):
        new = [b"%d.%d" % (step, i) for i in range(n % 4)]
        if name in logs and n % 2:
            steer_in(store, name, *new)
            logs[name] += new
        elif name in logs:
            store.remove(name)
            del logs[name]
        elif parent in logs:
            at = min(n, len(logs[parent]))
            fork(store, parent, at, name, new)
            logs[name] = logs[parent][:at] + new
        else:
            store.create(SessionRecord(name), new)
            logs[name] = new
        assert {r.id: r.length for r in store.sessions()} == {k: len(v) for k, v in logs.items()}
        for session, log in logs.items():
            assert (store.read(session), store.read(session, 1, n)) == (log, log[1:n])
    for name in logs:
        store.remove(name)


def test_one_of_many_threads_gets_the_lease(store):
    store.create(SessionRecord("s"))
    with ThreadPoolExecutor(8) as pool:
        attempts = [pool.submit(store.acquire, "s", 60) for _ in range(8)]
    assert sum(isinstance(a.exception(), SessionBusyError) for a in attempts) == 7


def test_steering_gets_through_a_thread_that_commits_without_rest(store, epoch):
    stop = threading.Event()

    def drive():
        after = 1
        while not stop.is_set():
            committed = store.commit([Append("s", epoch, after, [B])]) == ["committed"]
            after += 1 if committed else len(store.read("s", after))
        return after

    with ThreadPoolExecutor(1) as pool:
        driver = pool.submit(drive)
        try:
            for _ in range(20):
                steer_in(store, "s", C)
        finally:
            stop.set()
    assert driver.result() <= store.find("s").length
    assert store.read("s").count(C) == 20


def test_a_closed_store_says_so(store, epoch):
    store.close()
    store.close()
    for use in store.sessions, lambda: store.commit([Append("s", epoch, 1, [B])]):
        with pytest.raises(StoreError, match="the store is closed"):
            use()


def test_a_listener_hears_of_each_kind_of_write(store):
    heard = queue.SimpleQueue()
    with store.listen(heard.put):
        for write in [
            lambda: store.create(SessionRecord("s")),
            lambda: store.commit([Append("s", store.acquire("s", 30), 0, [b"1"], hold=0)]),
            lambda: store.steer("s", 1, lambda lines: ([b"2"], {})),
            lambda: store.remove("s"),
        ]:
            write()
            assert heard.get(timeout=30) in ("s", None)
            with contextlib.suppress(queue.Empty):
                while True:
                    heard.get(timeout=0.15)


def test_a_store_soon_has_news_of_steering(store, epoch):
    for _ in range(3):  # a store may say True until it has started to listen
        store.has_news("s", 1)
        time.sleep(0.05)
    steer_in(store, "s", B)
    wait_until(lambda: store.has_news("s", 1))
    assert store.read("s", 1) == [B]


def test_one_of_several_waiting_drivers_soon_has_news_of_steering(store):
    async def main():
        holding, done = asyncio.Queue(), asyncio.Event()

        async def hold():
            holding.put_nowait(None)
            await done.wait()

        env = Environment(tools=[hold], store=store)
        runs = [asyncio.create_task(env.session(id).aturn("tool hold")) for id in "abc"]
        for _ in runs:
            await holding.get()
        await asyncio.sleep(0.3)  # past the look that brings their summaries up to date
        await asyncio.to_thread(lambda: Environment(store=store).session("b").cancel())
        cancelled = await asyncio.wait_for(runs[1], 5)  # the lease is renewed only after 10 s
        done.set()
        return [result.status for result in (await runs[0], cancelled, await runs[2])]

    assert asyncio.run(main()) == ["done", "cancelled", "done"]


def test_a_driver_soon_has_news_of_steering(store):
    """`has_news` may always say True, so only a real driver shows that the news gets through."""
    holding, done = threading.Event(), threading.Event()

    def hold():
        holding.set()
        done.wait(PATIENCE)

    with ThreadPoolExecutor(1) as pool, Environment(tools=[hold], store=store) as env:
        running = pool.submit(env.session("s").turn, "tool hold")
        try:
            assert holding.wait(PATIENCE)
            Environment(store=store).session("s").cancel()
            assert running.result(5).status == "cancelled"  # the lease is renewed only after 10 s
        finally:
            done.set()
