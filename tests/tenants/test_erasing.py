"""All that is one user's is removed, and nothing of another's."""

import itertools
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from kvist import Agent, Context, Environment, KvistError, StoreError, ToolUse, consolidation
from kvist.stores import sqlite_file
from kvist.stores.search.sessions import SessionSearch
from kvist.testing import ScriptedOracle

ANN, BOB = {"tenant": "acme", "user": "annika"}, {"tenant": "acme", "user": "bob"}
SECRET = "xyzzyplugh"


def note(text: str, context: Context) -> str:
    return context.memory.save(text).id


def rate(id: str, comment: str, context: Context) -> None:
    context.memory.rate(id, 1, comment)


def remaining(env):
    return sorted(record.id for record in env.store.sessions())


def populated(store):
    """Gives the app, and the artifact of Bob's that Annika has rated."""
    env = Environment(tools=[note, rate], store=store)
    bobs = env.session("bob", metadata=BOB).turn('tool note text="Likes tea" -> a\nsay {a}').output
    first = env.session("annika/1")
    hers = first.turn(f"tool note text={SECRET}1 -> a\nsay {{a}}").output
    first.turn(f'tool rate id="{bobs}" comment={SECRET}2')
    first.fork(3, id="annika-early")
    env.session("annika/1", metadata=ANN)  # as when she logs in
    first.fork(2, id="middle").fork(1, id="annika-deep")
    drawn = env.memory().save(f"{SECRET}3", "learning", sources=[hers, bobs])
    env.memory().save(f"{SECRET}4", "learning", supersedes=[drawn.id])

    old = env.session("old", metadata=ANN)
    old.turn(f'tool note text={SECRET}5\ntool rate id="{bobs}" comment={SECRET}6')
    if hasattr(store, "programs"):
        old.save("hers"), env.session("bob").save("his")
    old.fork(3, id="annika-orphan")
    store.remove("old")
    env.session("old", metadata=BOB).turn("tool note text=Coffee")
    return env, bobs


def assert_only_bob_is_left(env, bobs):
    assert remaining(env) == ["bob", "old"]
    assert [artifact.content for artifact in env.memory().list()] == ["Coffee", "Likes tea"]
    assert env.memory().get(bobs).rating.count == 0 and "hers" not in env.saved
    assert env.session("bob").replay() is None


def test_forks_memories_ratings_and_programs_go_with_their_user(store):
    env, bobs = populated(store)
    removed = env.remove_sessions(ANN)
    forks = ["annika-deep", "annika-early", "annika-orphan", "annika/1", "middle"]
    assert (sorted(removed.sessions), len(removed.artifacts)) == (forks, 4)
    assert (removed.programs, list(env.saved)) in [(["hers"], ["his"]), ([], [])]
    assert_only_bob_is_left(env, bobs)
    assert not any(vars(env.remove_sessions(ANN)).values())


@pytest.mark.parametrize("store", ["memory", "sqlite", "postgres"], indirect=True)
def test_a_fork_from_before_the_metadata_is_found_without_its_parents(store, caplog):
    env = Environment(store=store)
    (first := env.session("first")).turn("say hi")
    first.fork(3, id="middle").fork(2, id="early"), first.fork(1, id="bobs")
    store.remove("middle")
    env.session("bobs", metadata=BOB), env.session("first", metadata=ANN).fork(1, id="late")
    store.remove("first")
    assert env.remove_sessions(ANN).sessions == ["late", "early"]
    assert remaining(env) == ["bobs"] and "'bobs' is a fork" in caplog.text


def test_the_bytes_are_gone_from_a_large_file_after_a_crash_at_any_step(tmp_path, monkeypatch):
    def crash_at(count, usual):
        def step(*arguments):
            if next(steps) == count:
                raise SystemExit
            return usual(*arguments)

        return step

    def on_disk():
        return b"".join(
            file.read_bytes() for file in path.parent.iterdir() if "-shm" not in file.name
        )

    monkeypatch.setattr(sqlite_file, "_REBUILD_AT_ONCE", 0)
    monkeypatch.setattr(sqlite_file, "_REBUILD_ON_CLOSING", 0)
    for count in 0, 3, 5:  # before the first session, among them, and before the rebuild
        path, steps = tmp_path / str(count) / "store.db", itertools.count()
        with Environment(store=path) as owner, pytest.raises(SystemExit):
            env, bobs = populated(store := owner.store)
            assert SessionSearch(store).prepare(f"{SECRET}1").find({"annika/1": []})
            store.remove = crash_at(count, store.remove)
            store._file.words.merge_all = crash_at(count, store._file.words.merge_all)
            env.remove_sessions(ANN)
        with Environment(tools=[note], store=path) as env:
            statements = []
            env.store._file.db.set_trace_callback(statements.append)
            env.remove_sessions(ANN)
            # The search index keeps only the end of a word that starts as the one before it does.
            assert not any(trace in on_disk() for trace in (SECRET[3:].encode(), b"annika"))
            assert statements.count("VACUUM") == 1 and b"Likes tea" in on_disk()
            assert_only_bob_is_left(env, bobs)


def test_a_reader_that_keeps_the_old_bytes_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("KVIST_STORE_TIMEOUT", "0.1")
    with Environment(store=tmp_path / "s.db") as env:
        env.session(metadata=ANN).turn(f"say {SECRET}")
        with closing(sqlite3.connect(tmp_path / "s.db")) as reader:
            reader.execute("BEGIN").execute("SELECT * FROM entries").fetchall()
            with pytest.raises(StoreError, match="removed, but not yet overwritten"):
                env.remove_sessions(ANN)
        env.remove_sessions(ANN)
        assert SECRET.encode() not in (tmp_path / "s.db-wal").read_bytes()


def test_a_running_session_is_cancelled_and_its_tool_saves_nothing_later(store):
    started, removed, refused = threading.Event(), threading.Event(), threading.Event()

    def slow(context: Context):
        started.set()
        removed.wait(60)
        with pytest.raises(KvistError, match="has been removed"):
            context.memory.save(SECRET)
        refused.set()

    env = Environment(tools=[slow], store=store)
    with ThreadPoolExecutor() as pool:
        run = pool.submit(env.session("s", metadata=ANN).turn, "tool slow")
        assert started.wait(60) and env.remove_sessions(ANN).sessions == ["s"]
        removed.set()
        assert run.result().status == "cancelled" and refused.wait(60)
    assert (remaining(env), env.memory().list()) == ([], [])


def test_a_scope_is_emptied_only_when_it_is_named():
    env = Environment(tools=[note])
    env.session(metadata=ANN, memory="ann").turn("tool note text=Hers")
    scopes = ["ann", "ann/clerk", "anna"]
    saved = [env.memory(scope).save("By the app").id for scope in scopes]
    assert len(env.remove_sessions(ANN).artifacts) == 1
    assert env.remove_sessions(ANN, memory="ann").artifacts == saved[:2]
    assert env.store.artifacts().scopes() == {"anna": 1}


def test_a_consolidation_that_read_her_insight_goes_too():
    def consolidate(id, source):
        learn = ToolUse("save_learning", {"content": f"Learnt in {id}", "sources": [source]})
        app._model = ScriptedOracle([learn, "Done."])
        assert consolidation.consolidate(app.session(id), env.memory()).status == "done"

    env = Environment(tools=[note])
    app = Environment(consolidation.env.agents, tasks=consolidation.env.tasks, store=env.store)
    consolidate("before", env.memory().save("Of no user").id)
    consolidate(
        "after", env.session("s", metadata=ANN).turn("tool note text=Hers -> a\nsay {a}").output
    )
    assert env.remove_sessions(ANN).sessions == ["after", "s"]
    assert (remaining(env), env.memory().learnings()) == (["before"], "- Learnt in before")


def test_the_process_lets_go_of_what_it_kept_for_the_session():
    from kvist.core.code import code_of

    env = Environment([Agent("clerk", model=ScriptedOracle([]))])
    (kept := env.session("s", metadata=ANN)).turn(f"say {SECRET}")
    kept.configure("clerk", model=ScriptedOracle([SECRET]))
    assert env._objects and code_of.cache_info().currsize
    env.remove_sessions(ANN)
    assert not env._objects and not code_of.cache_info().currsize
    with pytest.raises(KvistError, match="was removed"):
        kept.turn("say hi")


@pytest.mark.parametrize("where", [{}, None, "ann"])
def test_a_filter_that_names_no_one_is_refused(where):
    env = Environment()
    env.session("s", metadata=ANN)
    with pytest.raises(KvistError):
        env.remove_sessions(where)
    assert remaining(env) == ["s"]
