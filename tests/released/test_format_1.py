"""What users stored in format 1 opens, whole, in every later release.

If one of these fails, mend the code or add a migration. Never change the files.
"""

import hashlib
import json
import shutil
from pathlib import Path

import psycopg
import pytest
from command_line import kvist_here, started, wait_until
from released import app
from released.records import FORMAT_1, facts_of, facts_of_session, plain, without_new_fields

from kvist.testing import assert_replays

STATUSES = {
    "tour": "waiting",
    "orphan": "paused",
    "fork": "done",
    "ask": "waiting",
    "choice/å": "waiting",
    "timer": "waiting",
    "doubt": "waiting",
    "in-flight": "paused",
    "halted": "failed",
}


@pytest.fixture(autouse=True)
def effects():
    app.effects.clear()
    return app.effects


@pytest.fixture
def restored(postgres_url):
    with psycopg.connect(postgres_url) as db:
        db.execute((FORMAT_1 / "postgres.sql").read_bytes())
    return postgres_url


@pytest.fixture(params=["store", "postgres"], ids=["sqlite", "postgres"])
def name(request):
    return request.param


@pytest.fixture
def store(name, request, tmp_path):
    if name == "postgres":
        return request.getfixturevalue("restored")
    return shutil.copyfile(FORMAT_1 / "store.db", tmp_path / "store.db")


@pytest.fixture
def env(store):
    with app.shop(store) as env:
        yield env


def record_of(name):
    lines = (FORMAT_1 / f"{name}.record.jsonl").read_bytes().splitlines()
    return list(map(json.loads, lines))


def assert_as_recorded(facts, record):
    for fact, recorded in zip(facts, record, strict=True):
        assert without_new_fields(fact, recorded) == recorded


def test_the_files_are_those_that_were_released():
    sums = dict(line.split()[::-1] for line in (FORMAT_1 / "SHA256SUMS").read_text().splitlines())
    files = [file for file in FORMAT_1.glob("[!.]*") if file.name != "SHA256SUMS"]
    assert {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files} == sums


def test_everything_reads_back(env, name):
    assert_as_recorded(facts_of(env), record_of(name))


def test_sessions_are_listed(store, name):
    listed = {row["id"]: row["status"] for row in kvist_here("ls", "--json", "--store", store).json}
    assert listed == STATUSES | ({"detached": "queued"} if name == "postgres" else {})


def test_sessions_replay(env, effects):
    assert {id: env.session(id).replay() for id in STATUSES} == dict.fromkeys(STATUSES)
    assert effects == []


def test_searches_find(env):
    memory = env.memory("customer-7")
    for query, content in {
        "refund tromso": "Refunds take three days in Tromsø.",
        "harbours": "The harbour closes at dusk.",
        "knots": "def knots(): return 7",
        "csv": "rope,3\r\ntar,0\r\n",
        "delivery": "Promise delivery by Friday.",
    }.items():
        assert [found.content for found in memory.search(query)] == [content]
    assert memory.learnings() == "- Promise delivery by Friday."


def test_memory_can_be_changed(env):
    memory = env.memory("customer-7")
    [latest] = memory.search("delivery")
    assert memory.rate(latest.id, 4).rating.average == 3
    memory.remove(latest.id)
    assert memory.learnings() == "- Promise delivery by Monday."
    added = memory.save("Delivery is by boat.")
    assert memory.search("delivery by boat")[0] == added


@pytest.mark.parametrize(
    ("id", "kind", "answer", "output", "done"),
    [
        ("tour", "approve", "yes", "Heard: refunded 12", ["refund"]),
        ("ask", "ask", "Kvist", "Hello Kvist", []),
        ("choice/å", "ask", "blue", "painted blue", ["paint"]),
        ("doubt", "doubt", "retry", "shipped 7", ["ship"]),
        ("in-flight", "doubt", 'result: "it had left"', "it had left", []),
    ],
)
def test_a_question_is_answered(env, effects, id, kind, answer, output, done):
    session = env.session(id)
    [question] = session.resume().questions
    assert (question.kind, effects) == (kind, [])
    session.answer(question.id, answer)
    result = session.resume()
    assert (result.status, result.output, effects) == ("done", output, done)
    assert session.replay() is None


@pytest.mark.parametrize(
    ("id", "output", "done"),
    [("timer", "shipped 9", ["ship"]), ("halted", "Heard: Go on", []), ("orphan", "Heard: 40", [])],
)
def test_a_session_is_resumed(env, effects, id, output, done):
    result = env.session(id).resume()
    assert (result.status, result.output, effects) == ("done", output, done)


def test_the_command_line_carries_on_in_the_remembered_app(store):
    answered = kvist_here("answer", "ask", "Kvist", "--store", store)
    assert (answered.status, answered.out) == (0, "Hello Kvist\n")


def test_a_worker_takes_up_the_detached_session(restored, temporal):
    options = "--store", restored, "--temporal", temporal, "--queue", "shop"
    with app.shop(restored) as env, started("worker", "--app", Path(app.__file__), *options):
        session = env.session("detached")
        wait_until(lambda: session.history[-1].result.status != "paused")
        assert session.result().output == "shipped 7"


def test_the_export_imports_replays_and_goes_on(effects):
    env = app.shop()
    assert_replays(FORMAT_1 / "export.jsonl", env)
    session = env.import_session(FORMAT_1 / "export.jsonl")
    record = [row for row in record_of("store") if row[0] == "tour" and row[1] != "session"]
    facts = [[session.id, kind, plain(fact)] for kind, fact in facts_of_session(session)]
    assert_as_recorded(facts, record)
    session.answer(session.questions[0].id, "yes")
    assert (session.resume().output, effects) == ("Heard: refunded 12", ["refund"])
