"""Artifacts in Postgres: the same hits as in SQLite, and writers that meet."""

import multiprocessing
import random
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest
from command_line import wait_until

from kvist import Environment, KvistError
from kvist.stores.artifacts import full_text
from kvist.stores.artifacts.protocol import Artifact, Rating
from kvist.stores.postgres.store import PostgresStore

WORDS = (
    "the refund refunds generously general skies dying news café 北京开会 retryCount 🚀 ties tied"
)
WRITERS, ROUNDS = 3, 15


@pytest.fixture
def memory(postgres_url):
    with closing(PostgresStore(postgres_url)) as store:
        yield store.artifacts()


def note(id, scope="a", content="apples", **rest):
    return Artifact(id=id, scope=scope, kind="learning", content=content, **rest)


def test_hits_and_scores_are_those_of_sqlite(memory, monkeypatch):
    monkeypatch.setattr(full_text, "MOST_READ", 8)
    chance, both = random.Random(1), (memory, Environment().store.artifacts())

    def text(most):
        rare = [f"w{chance.randrange(30)}"] * chance.randrange(2)
        return " ".join(chance.choices(WORDS.split(), k=chance.randint(1, most)) + rare)

    for id in map(str, range(150)):
        scope, kind = chance.choice("aab"), chance.choice(["insight", "code"])
        artifact = Artifact(id=id, scope=scope, kind=kind, title=text(1), content=text(12))
        stars = chance.randint(1, 5)
        for each in both:
            each.save(artifact)
            each.rate(scope, id, "me", stars)
    for _ in range(40):
        asked = chance.choice(["a", "b", None]), text(4), 10, chance.choice([None, "code"])
        ours, theirs = ([(h.artifact.id, h.score) for h in each.search(*asked)] for each in both)
        assert ours == theirs != []


def contend(url, me, start):
    """The ids that this process got for its own scope, and those that it removed."""
    won, removed = [], []
    with closing(PostgresStore(url)) as store:
        memory = store.artifacts()
        for n in range(ROUNDS):
            start.wait(30)
            won += unless("is taken", memory.save, note(f"wanted{n}", me))
            memory.save(note(f"shared{n}"))
            memory.rate("a", f"shared{n}", me, 4)
            memory.save(note(f"{me}{n}", supersedes=("old",)))
            memory.remove("a", f"{me}{n}")
            unless("unknown artifact", memory.rate, "b", f"doomed{n}", me, 1)
            removed += unless("unknown artifact", memory.remove, None, f"doomed{n}")
    return len(won), len(removed)


def unless(refusal, call, *arguments):
    try:
        return [call(*arguments)]
    except KvistError as error:
        if refusal not in str(error):
            raise
        return []


def test_processes_that_write_at_once(memory, postgres, postgres_url, monkeypatch, pytestconfig):
    monkeypatch.syspath_prepend(pytestconfig.rootpath)  # for the processes to import this module
    memory.save(note("old"))
    for n in range(ROUNDS):
        memory.save(note(f"doomed{n}", "b"))
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(WRITERS, context) as pool:
        start = manager.Barrier(WRITERS)
        work = {
            f"p{n}-": pool.submit(contend, postgres_url, f"p{n}-", start) for n in range(WRITERS)
        }
        done = {me: future.result() for me, future in work.items()}
    assert [sum(column) for column in zip(*done.values(), strict=True)] == [ROUNDS, ROUNDS]
    assert memory.scopes() == {"a": ROUNDS + 1} | {me: won for me, (won, _) in done.items() if won}
    assert {memory.get("a", f"shared{n}").rating for n in range(ROUNDS)} == {Rating(4, WRITERS)}
    assert not memory.get("a", "old").superseded
    for artifact in memory.list(None):
        memory.remove(None, artifact.id)
    for table in "scopes", "ratings", "successions", "words", "terms":
        assert postgres.run(postgres_url, f"SELECT * FROM kvist.artifact_{table}") == []


def test_a_writer_holds_up_only_the_writers_of_its_scope(memory, postgres, postgres_url):
    memory.save(note("x"))
    with ThreadPoolExecutor(1) as pool, psycopg.connect(postgres_url) as writer:
        writer.execute("SELECT FROM kvist.artifact_scopes FOR UPDATE")
        rating = pool.submit(memory.rate, "a", "x", "me", 5)
        wait_until(lambda: postgres.run(postgres_url, "SELECT 1 FROM pg_locks WHERE NOT granted"))
        memory.save(note("y", "b"))
        assert [hit.artifact.rating for hit in memory.search("a", "apples")] == [Rating()]
    assert rating.result().rating == Rating(5, 1)
