"""What users stored in a released format opens, whole, in every later release.

If one of these fails, mend the code or add a migration. Never change the files.
"""

import hashlib
import json
import shutil
from pathlib import Path

import psycopg
import pytest
from command_line import kvist_here, started, wait_until
from released import app, looking_app, previewing_app, scripting_app
from released.records import facts_of, facts_of_session, folder_of, plain, without_new_fields

from kvist.stores.migrations import MIGRATIONS
from kvist.testing import assert_replays

FIRST_STATUSES = {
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
SCRIPT_STATUSES = {
    **dict.fromkeys(["scripts", "reading", "confirm", "parallel", "run_python"], "waiting"),
    "script-in-flight": "paused",
}
STATUSES = {1: FIRST_STATUSES, 2: FIRST_STATUSES | SCRIPT_STATUSES}
STATUSES[3] = STATUSES[2] | {"plans": "waiting", "lapsed": "waiting", "chat": "done"}
STATUSES[4] = STATUSES[3] | {"looks": "waiting", "only-looks": "done"}
STATUSES[5] = STATUSES[4] | {"long": "done"}
SHOPS = {1: app.shop, 2: scripting_app.shop, 3: previewing_app.shop}
SHOPS |= dict.fromkeys([4, 5], looking_app.shop)


def since(first):
    """For a test of what the earlier formats lack."""
    versions = [version for version in STATUSES if version >= first]
    return pytest.mark.parametrize("version", versions, ids="format-{}".format)


@pytest.fixture(params=STATUSES, ids="format-{}".format)
def version(request):
    return request.param


@pytest.fixture
def files(version):
    return folder_of(version)


@pytest.fixture(autouse=True)
def effects():
    app.effects.clear()
    return app.effects


@pytest.fixture
def restored(files, postgres_url):
    with psycopg.connect(postgres_url) as db:
        db.execute((files / "postgres.sql").read_bytes())
    return postgres_url


@pytest.fixture(params=["store", "postgres"], ids=["sqlite", "postgres"])
def name(request):
    return request.param


@pytest.fixture
def store(files, name, request, tmp_path):
    if name == "postgres":
        return request.getfixturevalue("restored")
    return shutil.copyfile(files / "store.db", tmp_path / "store.db")


@pytest.fixture
def env(version, store):
    with SHOPS[version](store) as env:
        yield env


def record_of(files, name):
    lines = (files / f"{name}.record.jsonl").read_bytes().splitlines()
    return list(map(json.loads, lines))


def assert_as_recorded(facts, record):
    for fact, recorded in zip(facts, record, strict=True):
        assert without_new_fields(fact, recorded) == recorded


def imported(version, file):
    """The session of an export, once it has replayed and read back as the store recorded it."""
    env, files = SHOPS[version](), folder_of(version)
    assert_replays(files / file, env)
    session = env.import_session(files / file)
    record = [r for r in record_of(files, "store") if r[0] == session.id and r[1] != "session"]
    facts = [[session.id, kind, plain(fact)] for kind, fact in facts_of_session(session)]
    assert_as_recorded(facts, record)
    return session


def assert_goes_on(session, kind, answer, output, done):
    [question] = session.resume().questions
    assert (question.kind, app.effects) == (kind, [])
    session.answer(question.id, answer)
    result = session.resume()
    assert (result.status, result.output, app.effects) == ("done", output, done)
    assert session.replay() is None


def test_every_format_has_its_files():
    assert list(STATUSES) == list(MIGRATIONS)


def test_the_files_are_those_that_were_released(files):
    sums = dict(line.split()[::-1] for line in (files / "SHA256SUMS").read_text().splitlines())
    stored = [file for file in files.glob("[!.]*") if file.name != "SHA256SUMS"]
    assert {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in stored} == sums


def test_everything_reads_back(env, files, name):
    assert_as_recorded(facts_of(env), record_of(files, name))


def test_sessions_are_listed(version, store, name):
    rows = kvist_here("ls", "--json", "--store", store).json
    listed = {row["id"]: row["status"] for row in rows if "eval" not in row}
    assert listed == STATUSES[version] | ({"detached": "queued"} if name == "postgres" else {})


def test_sessions_replay(version, env, effects):
    ids = STATUSES[version]
    assert {id: env.session(id).replay() for id in ids} == dict.fromkeys(ids)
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
def test_a_question_is_answered(env, id, kind, answer, output, done):
    assert_goes_on(env.session(id), kind, answer, output, done)


SETTLED = "approve", "yes", "refunded 20 for 25; refunded 24 for 30", ["refund", "total"]


@since(2)
@pytest.mark.parametrize(
    ("id", "kind", "answer", "output", "done"),
    [
        ("scripts", *SETTLED),
        ("confirm", "ask", "Yes, please", "shipped 5", ["ship"]),
        ("parallel", "approve", "yes", "[3, 'refunded 8', 3]", ["refund"]),
        ("run_python", "approve", "yes", "refunded 31\nrefunded 32", ["refund"]),
        ("script-in-flight", "doubt", "retry", "3 shipped 7", ["ship"]),
    ],
)
def test_a_script_goes_on_from_its_question(env, id, kind, answer, output, done):
    assert_goes_on(env.session(id), kind, answer, output, done)


@since(2)
def test_a_script_keeps_its_time_its_zone_and_its_random_numbers(env):
    session = env.session("reading")
    [reading] = [entry.text for entry in session.log if entry.kind == "Say"]
    assert "+05:45" in reading
    assert_goes_on(session, "ask", "Again", f"Again {reading}", [])


@since(3)
@pytest.mark.parametrize(
    ("id", "output", "orders"), [("plans", "Tidied", [99, 7]), ("lapsed", None, [42, 43])]
)
def test_a_plan_is_applied(env, id, output, orders):
    assert_goes_on(env.session(id), "plan", "yes", output, [f"archive {n}" for n in orders])


@since(3)
def test_a_saved_program_is_as_it_was(env):
    program = env.saved["archive-all"]
    assert (program.source, program.parameters) == ("Archive all", {"width": 3})
    assert "name[:width]" in str(program)


@since(3)
def test_a_user_s_chat_is_listed_has_its_file_and_is_erased(env):
    [row] = env.sessions({"user": "ann", "plan": 7}).sessions
    session = env.session(row.id)
    [reference] = [file for entry in session.log for file in entry.files]
    assert session.file(reference.file).read() == b"%PDF-1.7"
    assert env.remove_sessions({"user": "ann"}).sessions == ["chat"]


@since(4)
def test_sessions_go_on_from_their_looks(env):
    session = env.session("only-looks", compiler=looking_app.Looking())
    session.compile("Do due.csv", preview=True)
    assert session.compiler.seen.shapes["orders"]["items"]["properties"].keys() == {"id", "name"}
    assert [entry.tool for entry in session.log if entry.kind == "Look"].count("orders") == 1
    assert_goes_on(env.session("looks"), "plan", "yes", None, ["archive 41"])


def test_sessions_of_any_format_are_listed_by_status(env):
    assert "halted" in [row.id for row in env.sessions(status="failed").sessions]


def test_a_program_can_be_saved_in_a_store_of_any_format(env):
    env.session("ask").save("asking")
    assert str(env.saved["asking"]).startswith("ask Your name?")


def test_a_script_can_follow_the_turns_of_any_format(env):
    session = env.session("fork")
    assert session.turn("# kvist: script\nprint(stock('rope') + 1)").output == "4"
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


def test_the_export_imports_replays_and_goes_on(version):
    session = imported(version, "export.jsonl")
    assert_goes_on(session, "approve", "yes", "Heard: refunded 12", ["refund"])


@since(2)
def test_the_export_with_scripts_imports_replays_and_goes_on(version):
    assert_goes_on(imported(version, "scripts.export.jsonl"), *SETTLED)


@since(5)
def test_a_session_with_a_snapshot_goes_on(env):
    session = env.session("long")
    assert session.turn("say {n}").output == "39"
    assert len(session.history) == 41
