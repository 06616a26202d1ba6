"""What is on the disk: its format, its size, and damage to it."""

import shutil
import sqlite3
import time
from contextlib import closing
from unittest import mock

import pytest

from kvist import KvistError, SessionRecord, StoreError
from kvist.engine.group_commit import _news_of
from kvist.stores import migrations
from kvist.stores.protocol import Append
from kvist.stores.sqlite import SqliteStore

FIRST = 2**32  # plus a number, the key of an entry of the first session


@pytest.fixture
def path(tmp_path):
    return tmp_path / "k.db"


def entries(name, count, size=400):
    return [f'"<{name}{n}>'.encode().ljust(size - 1) + b'"' for n in range(1, count + 1)]


def fill(path, **logs):
    with closing(SqliteStore(path)) as store:
        for name, log in logs.items():
            store.create(SessionRecord(name), log)


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


def files(path):
    return {p.name: p.read_bytes() for p in path.parent.iterdir() if not p.name.endswith("-shm")}


def assert_refused_untouched(path, cause):
    before = files(path)
    with pytest.raises(StoreError, match=cause) as caught:
        SqliteStore(path)
    assert str(path) in str(caught.value)
    assert files(path) == before


def test_an_empty_file_becomes_a_durable_readable_store(path):
    path.touch()
    store = SqliteStore(path)
    store.create(SessionRecord("s"), ['"é"'.encode()])
    assert store._file.db.execute("PRAGMA synchronous").fetchall() == [(2,)]
    assert sql(path, "PRAGMA journal_mode") == [("wal",)]
    assert sql(path, "SELECT key, body FROM entries") == [(FIRST + 1, '"é"')]


@pytest.mark.parametrize("content", [b"\n", b"hi", b"notes\n" * 999, bytes(8192)], ids=len)
def test_a_file_that_is_no_database(path, content):
    path.write_bytes(content)
    assert_refused_untouched(path, "not a Kvist store")


def test_a_folder(tmp_path):
    with pytest.raises(StoreError, match="a folder"):
        SqliteStore(tmp_path)


@pytest.mark.parametrize("crashed", [False, True])
@pytest.mark.parametrize("journal", ["DELETE", "WAL"])
def test_a_database_of_another_program(path, tmp_path_factory, journal, crashed):
    folder = tmp_path_factory.mktemp("live") if crashed else path.parent
    with closing(sqlite3.connect(folder / path.name)) as db:
        db.executescript(
            f"PRAGMA journal_mode = {journal}; PRAGMA cache_size = 1; CREATE TABLE sessions (x);"
            "BEGIN; INSERT INTO sessions VALUES (zeroblob(200000))"
        )
        if crashed:
            shutil.copytree(folder, path.parent, dirs_exist_ok=True)
    assert_refused_untouched(path, "another program's")


def test_a_newer_format_is_refused_also_by_a_store_that_is_open(path):
    store = SqliteStore(path)
    sql(path, "PRAGMA user_version = 99")
    for use in store.sessions, lambda: store.create(SessionRecord("s")):
        with pytest.raises(StoreError, match="format 99"):
            use()
    store.close()
    assert_refused_untouched(path, "format 99.*upgrade")


def test_a_migration_is_applied_whole_or_not_at_all(path, monkeypatch):
    fill(path, s=[b"1"])
    version = len(migrations.MIGRATIONS) + 1
    monkeypatch.setitem(migrations.MIGRATIONS, version, ("CREATE TABLE more (x)", "nonsense"))
    assert_refused_untouched(path, "nonsense")
    monkeypatch.setitem(migrations.MIGRATIONS, version, ("CREATE TABLE more (x)",))
    assert SqliteStore(path).read("s") == [b"1"]
    assert sql(path, "PRAGMA user_version") == [(version,)]


def test_an_id_that_is_not_text(path):
    with pytest.raises(KvistError, match="not valid text"):
        SqliteStore(path).find("\udcff")


@pytest.mark.parametrize("seq", [1, 3, 5])
@pytest.mark.parametrize(
    "harm",
    [
        "DELETE FROM entries",
        "UPDATE entries SET body = replace(body, 's', 't')",
        "UPDATE entries SET body = CAST(x'fffe' AS TEXT)",
        f"UPDATE entries SET (crc, body) = (SELECT crc, body FROM entries WHERE key = {FIRST + 2})",
    ],
)
def test_a_damaged_entry_is_reported_by_number(path, harm, seq):
    fill(path, s=entries("s", 5), other=[b"1"])
    store = SqliteStore(path)
    store.create(SessionRecord("f", parent="s", inherited=5), [b"6"])
    sql(path, f"{harm} WHERE key = {FIRST + seq}")
    for name in "s", "f":
        with pytest.raises(StoreError, match=f"entry {seq} of session '{name}' is damaged"):
            store.read(name)
    assert store.read("s", until=seq - 1) == entries("s", seq - 1)
    assert store.read("other") == [b"1"]
    assert {r.id: r.length for r in store.sessions()} == {"s": 5, "f": 6, "other": 1}


def test_a_driver_notices_its_lost_tail(path):
    fill(path, s=[b"1"])
    store = SqliteStore(path)
    epoch = store.acquire("s", 60)
    store.commit([Append("s", epoch, 1, [b"2"])])
    sql(path, f"DELETE FROM entries WHERE key = {FIRST + 2}")
    with pytest.raises(StoreError, match="entry 2 of session 's'"):
        store.commit([Append("s", epoch, 2, [b"3"])])


@pytest.mark.parametrize("driven", [False, True])
@pytest.mark.parametrize("seq", [1, 4, 9])
def test_a_corrupt_page_harms_only_its_entries(path, seq, driven):
    logs = {name: entries(name, 9, size=3000) for name in "asz"}  # a page each
    with closing(SqliteStore(path)) as store:
        for name, log in logs.items():
            store.create(SessionRecord(name))
            hold = None if driven and name == "s" else 0
            store.commit([Append(name, store.acquire(name, 60), 0, log, hold=hold)])
    data = bytearray(path.read_bytes())
    page = data.index(b"<s%d>" % seq) // 4096 * 4096
    data[page : page + 4096] = b"\xff" * 4096
    path.write_bytes(data)
    store = SqliteStore(path)
    with pytest.raises(StoreError, match=f"entry {seq} of session 's'"):
        store.read("s")
    assert store.read("s", until=seq - 1) == logs["s"][: seq - 1]
    assert (store.read("a"), store.read("z")) == (logs["a"], logs["z"])
    assert {r.id: r.length for r in store.sessions()} == dict.fromkeys("asz", 9)
    assert store.create(SessionRecord("new"), [b"1"])


def test_a_damaged_summary_does_not_spoil_the_listing(path):
    fill(path, s=[b"1"])
    sql(path, "UPDATE sessions SET summary = CAST(x'ff' AS TEXT)")
    assert [(r.id, r.summary) for r in SqliteStore(path).sessions()] == [("s", {})]


def test_a_file_cut_short(path):
    fill(path, s=entries("s", 99))
    path.write_bytes(path.read_bytes()[:10000])
    assert_refused_untouched(path, "damaged")


def test_storage_grows_only_by_what_is_new(path):
    big, turn = entries("big", 1, 10**6), entries("turn", 2, 500)
    fill(path, s=big)
    sizes = [path.stat().st_size]
    for start in 1, 401:
        with closing(SqliteStore(path)) as store:
            epoch = store.acquire("s", 60)
            for after in range(start, start + 400, 2):
                store.commit([Append("s", epoch, after, turn)])
            store.commit([Append("s", epoch, start + 400, [], hold=0)])
        sizes.append(path.stat().st_size)
    assert 200_000 < sizes[1] - sizes[0] < 250_000
    assert 200_000 < sizes[2] - sizes[1] < 250_000


def test_forks_copy_nothing(path):
    fill(path, s=entries("s", 2000))
    before = path.stat().st_size
    with closing(SqliteStore(path)) as store:
        for n in range(100):
            store.create(SessionRecord(f"fork-{n}", parent="s", inherited=2000))
    assert path.stat().st_size - before < 100 * 300


def test_removal_erases_what_no_fork_shares(path):
    def on_disk():
        data = b"".join(files(path).values())
        return [mark for mark in ["s1", "s2", "s3", "f1", "f2"] if f"<{mark}>".encode() in data]

    store = SqliteStore(path)
    store.create(SessionRecord("s", summary={"said": "<s3>"}), entries("s", 3))
    store.create(SessionRecord("f", parent="s", inherited=2), entries("f", 2))
    store.create(SessionRecord("g", parent="f", inherited=3))
    store.create(SessionRecord("h", parent="g", inherited=1))
    for name, left in ("s", "s1 s2 f1 f2"), ("f", "s1 s2 f1"), ("g", "s1"), ("h", ""):
        store.remove(name)
        assert on_disk() == left.split()
    assert sql(path, "SELECT * FROM sessions") == []


def test_a_full_database(path):
    fill(path, s=[b"1"])
    store = SqliteStore(path)
    epoch = store.acquire("s", 60)
    write = [Append("s", epoch, 1, entries("s", 50))]
    store._file.db.execute("PRAGMA max_page_count = 1")
    with pytest.raises(StoreError, match="the disk is full"):
        store.commit(write)
    assert store.read("s") == [b"1"]
    store._file.db.execute("PRAGMA max_page_count = 9999")
    assert store.commit(write) == ["committed"]


def test_a_lease_that_a_full_disk_kept_from_ending_is_free_unless_renewed(path):
    fill(path, s=[b"1"])
    store = SqliteStore(path)
    epoch = store.acquire("s", 60)
    store._file.db.execute("PRAGMA max_page_count = 1")
    with pytest.raises(StoreError, match="the disk is full"):
        store.commit([Append("s", epoch, 1, entries("s", 50), hold=0)])
    assert not store.find("s").driven
    assert store.commit([Append("s", epoch, 1, [], hold=60)]) == ["committed"]
    assert store.find("s").driven


def test_a_migration_stops_the_driver_of_an_older_release(path, monkeypatch):
    store = SqliteStore(path)
    store.create(SessionRecord("old"), [b"{}"])
    epoch = store.acquire("old", 60)
    with monkeypatch.context() as newer:
        newer.setitem(migrations.MIGRATIONS, len(migrations.MIGRATIONS) + 1, ())
        SqliteStore(path).close()
    with pytest.raises(StoreError, match="upgrade Kvist"):
        store.commit([Append("old", epoch, 1, [b"{}"])])


def test_news_of_many_sessions_is_that_of_each(path):
    ids = ["quiet", "steered", "driven", 'a "näme" \\ \U0001f600', "7"]
    with closing(SqliteStore(path)) as store:
        for id in ids:
            store.create(SessionRecord(id), [b"1"])
        store.steer("steered", 1, lambda lines: ([b"2"], {}))
        store.commit([Append("driven", store.acquire("driven", 30), 1, [b"2"])])
        assert store.news_of([(id, 1) for id in ids]) == [False, True, True, False, False]
        assert not any(store.news_of([(id, 2) for id in ids]))


def test_a_users_own_has_news_is_not_passed_over(path):
    class Subclass(SqliteStore):
        def has_news(self, session, after):
            return True

    class Wrapper:
        has_news = Subclass.has_news

        def __getattr__(self, name):
            return getattr(store, name)

    fill(path, a=[b"1"], b=[b"1"])
    looks = [("a", 1), ("b", 1)]
    with closing(SqliteStore(path)) as store, closing(Subclass(path)) as subclassed:
        with mock.patch.object(store._file, "try_query", wraps=store._file.try_query) as query:
            assert _news_of(store, looks) == [False, False] and query.call_count == 1
        assert _news_of(subclassed, looks) == _news_of(Wrapper(), looks) == [True, True]
        store.has_news = subclassed.has_news
        assert _news_of(store, looks) == [True, True]


def test_a_read_only_store_has_a_new_version_only_after_a_write(path):
    def version(later):
        with (
            mock.patch("os.access", return_value=False),  # the superuser may write anything
            mock.patch("time.time", return_value=time.time() + later),
            mock.patch("time.monotonic", return_value=time.monotonic() + later),
            closing(SqliteStore(path)) as reader,
        ):
            return reader._file.version()

    fill(path, a=[b"1"])
    assert (idle := version(10)) == version(20)
    with closing(SqliteStore(path)) as writer:
        writer.create(SessionRecord("b"), [b"1"])
        assert (written := version(10)) != idle
        writer.create(SessionRecord("c"), [b"1"])
        assert written != version(10) == version(20)
        assert version(-10) != version(10)  # the commit may not have shown at first
