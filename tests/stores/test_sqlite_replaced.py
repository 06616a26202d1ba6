"""A store whose files change under it, what is left of removed data, and who may read it."""

import os
import random
import shutil
import sqlite3
from contextlib import closing
from functools import partial

import pytest

from kvist import Environment, SessionRecord, StoreError
from kvist.stores.artifacts.protocol import Artifact
from kvist.stores.opening import open_store
from kvist.stores.protocol import Append

SWAPS = {
    "removed": lambda at: os.remove(at.store),
    "folder removed": lambda at: shutil.rmtree(at.store.parent),
    "folder renamed": lambda at: at.store.parent.rename(at.store.parent.with_name("old")),
    "renamed": lambda at: at.store.rename(at.moved),
    "backup moved in": lambda at: os.replace(at.backup, at.store),
    "backup copied in": lambda at: shutil.copyfile(at.backup, at.store),
    "other copied in": lambda at: shutil.copy2(at.other, at.store),
    "own dump copied in": lambda at: shutil.copyfile(at.dump(), at.store),
    "emptied": lambda at: os.truncate(at.store, 0),
    "cut short": lambda at: os.truncate(at.store, 8192),
    "wal removed": lambda at: os.remove(f"{at.store}-wal"),
    "wal emptied": lambda at: os.truncate(f"{at.store}-wal", 0),
    "shm removed": lambda at: os.remove(f"{at.store}-shm"),
    "link changed": lambda at: at.link.unlink() or at.link.symlink_to(at.other),
}


class Places:
    """A store that is opened through a link, an earlier copy of it, and another store."""

    def __init__(self, folder):
        self.store, self.link = folder / "data" / "k.db", folder / "link.db"
        self.backup, self.other, self.moved = (folder / name for name in ("b", "o", "m"))
        for path, id in (self.store, "earlier"), (self.other, "other"):
            with closing(open_store(path)) as store:
                store.create(SessionRecord(id), [b"{}"])
        shutil.copyfile(self.store, self.backup)
        self.link.symlink_to(self.store)

    def dump(self):
        with closing(sqlite3.connect(self.store)) as db, closing(sqlite3.connect(self.moved)) as to:
            db.backup(to)
        return self.moved


@pytest.fixture
def at(tmp_path):
    return Places(tmp_path)


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        return db.execute(statement).fetchall()


def ids_in(path):
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]
    with closing(open_store(path)) as store:
        return sorted(record.id for record in store.sessions())


@pytest.mark.parametrize("swap", SWAPS)
def test_a_run_stops_before_its_next_effect(at, swap):
    paid = []
    tools = {"swap": lambda: bool(SWAPS[swap](at)), "pay": lambda: paid.append(1)}
    with Environment(tools=tools, store=at.link) as env:
        with pytest.raises(StoreError, match=r"link\.db: the store was removed or replaced"):
            env.session("s").turn("! pay\n! swap\n! pay")
        with pytest.raises(StoreError, match="removed or replaced"):
            env.store.sessions()
    assert paid == [1]


@pytest.mark.parametrize("is_noticed_first", [True, False])
@pytest.mark.parametrize(
    ("swap", "place", "left"),
    [
        ("removed", "store", []),
        ("renamed", "moved", ["earlier", "s"]),
        ("backup moved in", "store", ["earlier"]),
        ("backup copied in", "store", ["earlier"]),
        ("other copied in", "store", ["other"]),
        ("wal removed", "store", ["earlier", "s"]),
        ("shm removed", "store", ["earlier", "s"]),
        ("link changed", "store", ["earlier", "s"]),
    ],
)
def test_the_files_that_are_left_are_whole(at, swap, place, left, is_noticed_first):
    with Environment(store=at.link) as env:
        env.session("s").turn("say hi")
        SWAPS[swap](at)
        if is_noticed_first:
            with pytest.raises(StoreError):
                env.store.sessions()
    assert ids_in(getattr(at, place)) == left


def test_a_new_store_in_the_place_of_one_that_is_still_open(at):
    with Environment(store=at.store) as old:
        old.session("s").turn("say old")
        at.store.unlink()
        with Environment(store=at.store) as new:
            new.session("new").turn("say new")
            with pytest.raises(StoreError, match="removed or replaced"):
                old.session("s").turn("say late")
            assert new.session("new").turn("say more").output == "more"
    assert ids_in(at.store) == ["new"]


def test_upkeep_is_no_replacement(at):
    def tidy(statement: str):
        sql(at.store, statement)
        os.utime(at.store)
        at.store.chmod(0o640)

    upkeep = ["PRAGMA wal_checkpoint", "VACUUM", "ANALYZE", "PRAGMA wal_checkpoint(TRUNCATE)"]
    with Environment(tools=[tidy], store=at.store) as env:
        for statement in upkeep * 2:
            assert env.session("s").turn(f'! tidy statement="{statement}"').status == "done"


def test_a_rebuild_whose_checkpoint_a_reader_halts_is_no_replacement(at):
    connect = partial(sqlite3.connect, at.store, isolation_level=None)
    with closing(open_store(at.store)) as store, closing(connect()) as db:
        store.create(SessionRecord("s"), [b"{}"])
        db.execute("PRAGMA wal_autocheckpoint = 0")
        db.execute("VACUUM")  # moves the stamp's page
        with closing(connect()) as reader:
            reader.execute("BEGIN")
            reader.execute("SELECT * FROM sessions").fetchall()
            db.execute("UPDATE stamp SET count = count + 1")
            [(_, frames, copied)] = db.execute("PRAGMA wal_checkpoint")
            assert 0 < copied < frames
        assert store.read("s") == [b"{}"] and store.create(SessionRecord("t"))


def test_another_programs_database_is_one_even_during_a_rebuild(at):
    sql(at.moved, "CREATE TABLE theirs (x)")
    with closing(open_store(at.store)) as store, closing(sqlite3.connect(at.store)) as db:
        store.create(SessionRecord("s"), [b"{}"])
        db.execute("PRAGMA wal_autocheckpoint = 0")
        db.execute("VACUUM")
        shutil.copyfile(at.moved, at.store)
        with pytest.raises(StoreError, match="removed or replaced"):
            store.find("s")


def marks_on_disk(folder, marks):
    data = b"".join(file.read_bytes() for file in folder.glob("k.db*"))
    return [mark for mark in marks if mark.encode() in data]


@pytest.mark.parametrize("is_large", [False, True])
def test_no_byte_is_left_of_sessions_that_were_written_side_by_side(tmp_path, is_large):
    chance, ids = random.Random(3), [f"secret{n:02}x" for n in range(12)]
    with closing(open_store(tmp_path / "k.db")) as store:
        for id in ids:
            store.create(SessionRecord(id))
        epochs = {id: store.acquire(id, 60) for id in ids}
        for after in range(60):
            store.commit(
                [
                    Append(id, epoch, after, [id.encode() * size], {"said": id * (size % 30)}, 60)
                    for id, epoch in epochs.items()
                    for size in [chance.choice([2, 9, 20, 45, 130, 700])]
                ]
            )
        store.commit([Append(id, epoch, 60, [], hold=0) for id, epoch in epochs.items()])
        store.create(SessionRecord("filler"), [b"x" * 3_000_000] * is_large)
        chance.shuffle(ids)
        for count, id in enumerate(ids[:-1], 1):
            store.remove(id)
            assert is_large or marks_on_disk(tmp_path, ids) == ids[count:]
    assert marks_on_disk(tmp_path, ids) == ids[-1:]


def test_no_word_is_left_of_artifacts_among_many(tmp_path):
    chance = random.Random(1)
    words = ["".join(chance.choices("bcdfghjk", k=16)) for _ in range(60)]
    with closing(open_store(tmp_path / "k.db")) as store:
        memory = store.artifacts()
        for n, word in enumerate(words):
            content = f"{word} " * chance.choice([1, 9, 60])
            memory.save(Artifact(id=str(n), scope="a", kind="text", content=content))
        for n in chance.sample(range(60), 12):
            memory.remove("a", str(n))
            assert marks_on_disk(tmp_path, [words[n][4:]]) == []  # the index cuts off prefixes


def test_what_a_reader_kept_from_being_overwritten_goes_later(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("KVIST_STORE_TIMEOUT", "0.05")
    path = tmp_path / "k.db"
    store = open_store(path)
    store.create(SessionRecord("s"), [b"secret"])
    with closing(sqlite3.connect(path)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM entries").fetchall()
        store.remove("s")
        assert "not yet overwritten" in caplog.text
        reader.rollback()
        store.close()
        assert marks_on_disk(tmp_path, ["secret"]) == []


def test_only_the_owner_can_enter_or_read_what_a_store_creates(tmp_path):
    usual = os.umask(0)
    try:
        with Environment(store=tmp_path / "a" / "b" / "c" / "k.db") as env:
            env.session("s").turn("say private")
            modes = {path.name: path.stat().st_mode & 0o777 for path in tmp_path.rglob("*")}
    finally:
        os.umask(usual)
    files = dict.fromkeys(["k.db", "k.db-wal", "k.db-shm"], 0o600)
    assert modes == dict.fromkeys("abc", 0o700) | files
