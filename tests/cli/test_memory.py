import re
import shlex
from pathlib import Path

import pytest
from command_line import kvist, kvist_here

from kvist import Environment, OracleError, ToolUse, consolidation
from kvist.testing import FunctionOracle, ScriptedOracle

DYING = """
import os
from kvist import Environment

Memory = type(Environment().memory())
save = Memory.save


def save_and_die(*arguments, **keywords):
    artifact = save(*arguments, **keywords)
    return os._exit(9) if "DIE" in os.environ else artifact


Memory.save = save_and_die
env = Environment(tools=["save_insight"])
"""


@pytest.fixture(autouse=True)
def no_embedded_model(monkeypatch):
    monkeypatch.setattr(consolidation.env.agents["consolidator"], "model", ScriptedOracle([]))


@pytest.fixture
def memory():
    with Environment(store=".kvist/kvist.db") as env:
        yield env.memory


@pytest.fixture
def consolidate(monkeypatch):
    def consolidate(model, *options):
        monkeypatch.setattr(consolidation.env.agents["consolidator"], "model", model)
        return kvist_here("memory", "consolidate", *options)

    return consolidate


def run(line):
    return kvist_here("memory", *shlex.split(line))


def listed(request):
    """The ids of the current learnings, and of the insights."""
    parts = request.messages[0].text.split("\n\nInsights")
    return [re.findall(r"^(\w{16}): ", part, re.MULTILINE) for part in parts]


def condense(request):
    if request.messages[-1].tool:
        return "Done."
    current, insights = listed(request)
    content = f"Learned from {insights[0]}"
    return ToolUse(
        "save_learning", {"content": content, "sources": insights, "supersedes": current}
    )


def test_listing_and_searching(memory):
    tide = memory("a").save("Neap tides are weak.").id
    fee = memory("b").save("The fee is 5.", "text", title="Prices").id

    def ids(line):
        return [artifact["id"] for artifact in run(f"{line} --json").json]

    assert ids("") == ids("list") == [fee, tide]
    assert ids("--scope a") == ids("list --kind INSIGHT") == ids("search weak tides") == [tide]
    assert ids("list --limit 1") == ids("search '\"prices AND'") == [fee]
    assert ids("search tides --scope b") == ids("search tides --kind code") == []
    assert [line.split() for line in run("").out.splitlines()[1:]] == [
        [fee, "text", "b", "-", "Prices", "-", "The", "fee", "is", "5."],
        [tide, "insight", "a", "-", "Neap", "tides", "are", "weak."],
    ]


def test_rating_showing_and_removing(memory):
    id = memory("a").save("one\ntwo").id
    run(f"rate {id} 2")
    assert run(f"rate {id} 4 --comment Useful --json").json["rating"] == {"average": 4, "count": 1}
    assert run(f"show {id}").out.endswith("4 by user: Useful\n\none\ntwo\n")
    assert run(f"show {id} --json").json["reviews"][0]["stars"] == 4

    for wrong in f"rm {id} nope", f"rm {id} --scope b", f"show {id} --scope b", f"rate {id} 6":
        assert run(wrong).status == 2
    assert run(f"rm {id} {id} --json").json == {"removed": [id]}
    assert not memory("a").list()


def test_no_text_reaches_the_terminal_as_a_command(memory):
    text = "red\x1b[31m\u202e"
    id = memory().save(text, title=text, metadata={text: text}).id
    memory().rate(id, 3, text)
    for line in "list", "search red", f"show {id}":
        assert "red\\x1b[31m\\u202e" in (shown := run(line).out)
        assert not {"\x1b", "\u202e"} & set(shown)


@pytest.mark.parametrize(
    ("line", "status"),
    [
        *[(line, 0) for line in ("", "search x", "search \udcff", "consolidate")],
        *[(line, 2) for line in ("show x", "show \udcff", "rate x 3", "rm x", "list --limit 0")],
    ],
    ids=ascii,
)
def test_no_command_creates_a_store(line, status):
    assert run(line).status == status
    assert not Path(".kvist").exists()


def test_an_apps_own_store_is_used():
    Path("own.py").write_text("import kvist\nenv = kvist.Environment(store='own.db')")
    with Environment(store="own.db") as env:
        id = env.memory().save("x").id
    assert id in run("--app own.py").out


def test_a_crash_between_saving_and_logging_saves_once(memory):
    Path("dying.py").write_text(DYING)
    program = "! save_insight insight=once -> id\n: {id}"
    died = kvist("run", program, "--app", "dying.py", "--id", "s", env={"DIE": "1"})
    [saved] = memory().list()
    assert (died.status, kvist("resume", "s").out) == (9, f"{saved.id}\n")
    assert list(memory().list()) == [saved]


def test_each_scope_is_condensed_in_a_session_of_its_own(memory, consolidate):
    insights = {scope: memory(scope).save(f"secret of {scope}").id for scope in ("a", "b/clerk")}
    runs = consolidate(FunctionOracle(condense), "--json").json
    assert [(r["scope"], r["status"], r["left"]) for r in runs] == [
        (s, "done", 0) for s in insights
    ]
    for each in runs:
        scope, session = each["scope"], each["session"]
        [learning] = memory(scope).list(kind="learning")
        assert (learning.sources, learning.session) == ((insights[scope],), session)
        log = kvist_here("log", session, "--json").out
        assert set(re.findall(r"secret of ([\w/]+)", log)) == {scope}
        assert kvist_here("replay", session).status == 0

    again = consolidate(model := ScriptedOracle([]))
    assert (again.status, model.requests, len(kvist_here("ls", "--json").json)) == (0, [], 2)
    assert "No new insights" in again.err


def test_batches_are_bounded_and_see_the_learnings_so_far(memory, consolidate):
    texts = [*map(str, range(12)), "long " * 10_000, "short"]
    ids, requests = [memory().save(text).id for text in texts], []
    memory("other").save("left alone")
    model = FunctionOracle(lambda request: requests.append(request) or condense(request))
    assert consolidate(model, "--scope", "default").status == 0
    assert [listed(r)[1] for r in requests[::2]] == [ids[:10], ids[10:12], ids[12:13], ids[13:]]
    assert max(len(request.messages[0].text) for request in requests) < 7000
    assert memory().learnings() == f"- Learned from {ids[-1]}"
    assert memory("other").learnings() == ""


def test_among_many_learnings_the_related_ones_are_shown(memory, consolidate):
    related = memory().save("Refunds take three days.", "learning").id
    for number in range(30):
        memory().save(f"Rule r{number}", "learning")
    memory().save("Refunds now take a week.")
    consolidate(model := ScriptedOracle(["Done."]))
    current, _ = listed(model.requests[0])
    assert related in current
    assert len(current) <= consolidation.SHOWN_LEARNINGS


def test_a_learning_must_cite_real_insights_and_is_saved_once(memory, consolidate):
    one, two, foreign = (memory(scope).save("x").id for scope in ("a", "a", "b"))
    wrong = [{"sources": sources} for sources in ([], ["made-up"], [one, foreign])]
    wrong.append({"sources": [one], "supersedes": [two]})
    right = [{"sources": [id]} for id in (one, one, two)]
    calls = [ToolUse("save_learning", {"content": "Rule", **given}) for given in wrong + right]
    consolidate(model := ScriptedOracle([*calls, "Done."]), "--scope", "a")
    errors = [m.is_error for m in model.requests[-1].messages if m.role == "tool"]
    assert errors == [True] * 4 + [False] * 3
    assert [each.sources for each in memory("a").list(kind="learning")] == [(one, two), (one,)]
    assert memory("a").learnings() == "- Rule"


def test_a_failure_is_reported_and_a_second_run_does_the_rest(memory, consolidate):
    memory().save("x")
    failed = consolidate(ScriptedOracle([OracleError("wrong key")]))
    assert (failed.status, "wrong key" in failed.err) == (1, True)
    assert consolidate(FunctionOracle(lambda request: ToolUse("save_learning"))).status == 3
    assert "1 learning saved, 0 insights left" in consolidate(FunctionOracle(condense)).err


def test_no_batch_follows_one_that_failed(memory, consolidate):
    for number in range(11):
        memory().save(str(number))
    model = ScriptedOracle([OracleError("wrong key"), "Done."])
    ran = consolidate(model, "--json")
    assert (ran.status, len(model.requests)) == (1, 1)
    assert [(each["status"], each["left"]) for each in ran.json] == [("failed", 11)]


@pytest.mark.parametrize("options", [[], ["--model", "no-such-model"]])
def test_an_unknown_model_is_bad_input(memory, consolidate, monkeypatch, options):
    memory().save("x")
    monkeypatch.setenv("KVIST_MODEL", "no-such-default")
    ran = consolidate(None, *options)
    assert (ran.status, kvist_here("ls", "--json").json) == (2, [])
    assert f"unknown model 'no-such-{'model' if options else 'default'}'" in ran.err
