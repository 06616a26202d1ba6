import subprocess
import sys
from pathlib import Path

import pytest

from kvist import SessionRecord, StoreError
from kvist.stores.memory import MemoryStore
from kvist.stores.opening import open_store


@pytest.mark.parametrize("where", [None, ":memory:", Path(":memory:")])
def test_memory(folder, where):
    store = open_store(where)
    assert isinstance(store, MemoryStore)
    assert open_store(store) is store


@pytest.mark.parametrize(
    "name", ["new/folders/k.db", "a b?mode=ro#%41 é.db", "file:k.db", "./a:b@c", "~/k"]
)
def test_a_fresh_path_needs_no_setting_up(folder, monkeypatch, name):
    monkeypatch.setenv("HOME", str(folder))
    store = open_store(name)
    assert store.sessions() == []
    store.create(SessionRecord("s"), [b"1"])
    assert store.path == folder / name.removeprefix("~/")
    assert [path.stat().st_mode & 0o077 for path in store.path.parent.iterdir()] == [0, 0, 0]
    store.close()
    assert open_store(name).read("s") == [b"1"]


@pytest.mark.parametrize("kind", [str, Path])
@pytest.mark.parametrize("scheme", ["postgressql", "PSQL", "mysql+driver", "redis"])
def test_a_url_is_refused_without_its_password(folder, scheme, kind):
    with pytest.raises(StoreError, match="not supported") as caught:
        open_store(kind(f"{scheme}://me:hunter2@127.0.0.1:1/db"))
    assert "hunter2" not in str(caught.value)
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize("kind", [str, Path])
@pytest.mark.parametrize(
    "start",
    [
        "postgresql//",
        "postgresql:",
        "",
        "://",
        "'postgresql://",
        "URL=postgres://",
        "/a/postgres://",
    ],
)
def test_a_mistyped_url_does_not_become_a_file(folder, start, kind):
    with pytest.raises(StoreError, match="neither a plain path nor a URL") as caught:
        open_store(kind(f"{start}me:hunter2@127.0.0.1:1/db".replace("/a/", f"{folder}/")))
    assert "hunter2" not in str(caught.value)
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize(
    ("where", "cause"),
    [("", "empty"), (7, "not int"), ("a\0b", "null"), ("x" * 999, "too long"), ("f/k", "Not a d")],
)
def test_bad_places(folder, where, cause):
    (folder / "f").touch()
    with pytest.raises(StoreError, match=cause):
        open_store(where)


def test_memory_does_not_import_sqlite():
    code = "import sys, kvist.stores.opening as o; o.open_store(None); print(*sys.modules)"
    assert b"sqlite3" not in subprocess.check_output([sys.executable, "-c", code])
