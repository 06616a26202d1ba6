from pathlib import Path

from command_line import kvist, kvist_here

from kvist import Environment, SessionRecord
from kvist.stores.search.sqlite import SqliteWords

STORE = ".kvist/kvist.db"


def ids():
    return sorted(row["id"] for row in kvist_here("ls", "--json").json)


def test_a_session_goes_through_a_pipe_whatever_the_locale():
    kvist_here("run", ": {v}", "--set", "v=Åsa 日本 \x1b[2J\x9b\u202e", "--id", "s")
    assert kvist_here("export", "s", "-o", "s.jsonl", "--json").json["file"] == "s.jsonl"
    printed = kvist("export", "s", env={"LC_ALL": "C", "PYTHONIOENCODING": "ascii"}).out
    assert printed.encode() == Path("s.jsonl").read_bytes()
    assert printed == kvist_here("export", "s", "--json").out
    assert "Åsa 日本" in printed and printed.replace("\n", "").isprintable()
    ran = kvist("import", "-", "--id", "t", "--json", input=printed.encode("utf-16"))
    assert (ran.json["session"], ran.json["status"]) == ("t", "done")
    assert kvist_here("log", "t", "--json").out == kvist_here("log", "s", "--json").out


def test_a_refused_import_adds_nothing():
    kvist_here("run", ": hi", "--id", "s")
    lines = kvist_here("export", "s").out.splitlines(keepends=True)
    Path("whole.jsonl").write_text("".join(lines))
    Path("cut.jsonl").write_text("".join(lines[:2]))
    taken, cut = kvist_here("import", "whole.jsonl"), kvist_here("import", "cut.jsonl", "--id", "t")
    assert taken.status == cut.status == 2
    assert "exists already" in taken.err and "cut.jsonl, line 2: the file is cut short" in cut.err
    assert ids() == ["s"]


def test_an_export_never_replaces_the_store():
    kvist_here("run", ": hi", "--id", "s")
    assert "the store itself" in kvist_here("export", "s", "-o", STORE).err
    assert ids() == ["s"]


def test_an_imported_session_runs_only_once_it_is_given_an_app(shop):
    Path("trip.kv").write_text("ask City? -> city\nsay To {city}")
    kvist_here("run", "trip.kv", "--id", "s", *shop)
    kvist_here("export", "s", "-o", "s.jsonl")
    kvist_here("import", "s.jsonl", "--id", "t")
    answered, resumed = kvist_here("answer", "t", "Lund"), kvist_here("resume", "t")
    assert (answered.status, resumed.status, answered.out + resumed.out) == (3, 2, "")
    assert resumed.hint == ["resume", "t", "--app", "APP"]
    assert kvist_here("resume", "t", *shop).out == "To Lund\n"
    assert kvist_here("resume", "t").status == 0


def test_no_app_is_loaded(shop):
    kvist_here("run", ": hi", "--id", "s", *shop)
    Path("shop.py").write_text("open('loaded', 'w')")
    for command in ["export", "s", "-o", "s.jsonl"], ["rm", "s"], ["import", "s.jsonl"]:
        assert kvist_here(*command, *shop).status == 0
    assert not Path("loaded").exists()


def test_rm_keeps_forks_whole():
    kvist_here("run", ": hi", "--id", "s")
    with Environment(store=STORE) as env:
        env.store.create(SessionRecord("fork", parent="s", inherited=2))
    before = kvist_here("export", "fork").out
    assert kvist_here("rm", "s", "s", "--json").json == {"removed": ["s"]}
    assert ids() == ["fork"] and kvist_here("export", "fork").out == before


def test_rm_removes_nothing_if_one_is_unknown_or_running():
    for id in "a", "b":
        kvist_here("run", ": hi", "--id", id)
    assert "unknown session 'zzz'" in kvist_here("rm", "a", "zzz").err
    with Environment(store=STORE) as env:
        env.store.acquire("b", 60)
        assert "'b' is running" in kvist_here("rm", "a", "b").err
    assert ids() == ["a", "b"]


def test_rm_of_several_overwrites_them_all_at_once(monkeypatch):
    for id in "a", "b", "c":
        kvist_here("run", f": secret{id}", "--id", id)
    assert len(kvist_here("ls", "secret", "--json").json) == 3  # so that they are indexed
    merges, merge_all = [], SqliteWords.merge_all
    monkeypatch.setattr(SqliteWords, "merge_all", lambda words: merges.append(merge_all(words)))
    kvist_here("rm", "a", "b")
    data = b"".join(file.read_bytes() for file in Path(".kvist").glob("kvist.db*"))
    assert [id for id in "abc" if f"secret{id}".encode() in data] == ["c"] and len(merges) == 1
