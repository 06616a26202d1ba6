"""Artifacts in a SQLite file, and the embedding model as a fresh process meets it."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from kvist import KvistError, StoreError
from kvist.stores.artifacts.protocol import Artifact
from kvist.stores.sqlite import SqliteStore

NOTE = Artifact(id="x", scope="a", kind="insight", content="Refunds take five days in zanzibar")
SEARCH_TWICE = """
import sys
from kvist.stores.artifacts.protocol import Artifact
from kvist.stores.memory import MemoryStore

memory = MemoryStore().artifacts()
memory.save(Artifact(id="x", scope="a", kind="insight", content="The car would not start"))
assert "fastembed" not in sys.modules
print(*(len(memory.search("a", query)) for query in ("car", "broken vehicle")))
"""


@pytest.fixture
def store(tmp_path):
    with closing(SqliteStore(tmp_path / "k.db")) as store:
        yield store


def search_twice(first="", **variables):
    environment = os.environ | {"KVIST_EMBEDDINGS": "on"} | variables
    command = [sys.executable, "-c", first + SEARCH_TWICE]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    return done.stdout.split(), done.stderr.splitlines()


def test_removal_leaves_no_trace_in_the_file(store):
    def traces():
        return any(b"zanzibar" in file.read_bytes() for file in store.path.parent.iterdir())

    memory = store.artifacts()
    memory.save(NOTE)
    memory.save(Artifact(id="y", scope="a", kind="text", content="stays"))
    memory.rate("a", "x", "me", 4, "true of zanzibar")
    assert traces()
    memory.remove("a", "x")
    assert not traces()


def test_a_damaged_artifact_is_named_and_can_be_removed(store):
    store.artifacts().save(NOTE)
    with closing(sqlite3.connect(store.path)) as db, db:
        db.execute("UPDATE artifacts SET details = '{'")
    with pytest.raises(StoreError, match="artifact 'x' is damaged"):
        store.artifacts().get("a", "x")
    store.artifacts().remove("a", "x")
    assert store.artifacts().list(None) == []


def test_a_misspelt_setting_is_refused(store, monkeypatch):
    store.artifacts().save(NOTE)
    monkeypatch.setenv("KVIST_EMBEDDINGS", "of")
    with pytest.raises(KvistError, match="on or off, not 'of'"):
        store.artifacts().search("a", "refund")


def test_without_the_extra_search_is_by_words_and_silent():
    hide = "import importlib.util; importlib.util.find_spec = lambda name: None"
    assert search_twice(hide) == (["1", "0"], [])


def test_without_the_model_search_is_by_words_with_one_warning(tmp_path):
    hits, [warning] = search_twice(KVIST_CACHE=str(tmp_path), HF_HUB_OFFLINE="1")
    assert hits == ["1", "0"]
    assert "by words alone" in warning


@pytest.mark.model
def test_the_model_loads_in_silence_and_then_needs_no_network():
    assert search_twice() == search_twice(HF_HUB_OFFLINE="1") == (["1", "1"], [])
