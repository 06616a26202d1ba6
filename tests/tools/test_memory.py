import json

import pytest

from kvist import Agent, Context, Environment, KvistError, Template, ToolUse, tool
from kvist.testing import FunctionOracle, ScriptedOracle
from kvist.tools.memory import Memory

NAMES = [f"save_{kind}" for kind in ("insight", "text", "code", "file", "learning")]
NAMES += ["query_artifacts", "get_artifact_content", "rate_artifact"]


@pytest.fixture(params=["in memory", "in a file"])
def env(request, tmp_path):
    store = tmp_path / "kvist.db" if request.param == "in a file" else None
    with Environment(tools=NAMES, store=store) as env:
        yield env


def call(session, name, /, **arguments):
    """The `ToolResult` of one call, made by a program."""
    session.scope.update(arguments)
    session.turn(" ".join(["!", name, *(f"{key}={{{key}}}" for key in arguments)]))
    return [entry for entry in session.log if entry.kind == "ToolResult"][-1]


def test_a_later_session_finds_reads_and_rates(env):
    first = env.session("first")
    id = call(first, "save_insight", insight="Neap tides follow the quarter moons.").value
    saved = env.memory().get(id)
    assert (saved.session, first.log[saved.entry - 1].kind) == ("first", "ToolCall")

    later = env.session()
    assert call(later, "get_artifact_content", artifact_id=id).value == saved.content
    for session, rating in [(later, 1), (later, 5), (first, 4)]:
        assert call(session, "rate_artifact", artifact_id=id, rating=rating).error is None
    assert call(later, "query_artifacts", query='"when" AND (neap').value == [
        {"artifact_id": id, "type": "insight", "preview": saved.content, "rating": 4.5}
    ]


@pytest.mark.parametrize(
    ("name", "arguments", "kind"),
    [
        ("save_text", {"title": "Almanac"}, "text"),
        ("save_code", {"language": "python", "description": "the almanac"}, "code"),
        ("save_file", {"filename": "almanac.csv"}, "file"),
    ],
)
def test_each_kind_is_kept_exactly_and_found_by_its_label(env, folder, name, arguments, kind):
    content, session = "  {{ x }}\r\n\t{y}\n", env.session()
    id = call(session, name, content=content, **arguments).value
    call(session, "save_insight", insight="The almanac is out of date.")
    [found] = call(session, "query_artifacts", query="almanac", artifact_type=kind).value
    assert (found["artifact_id"], found["type"]) == (id, kind)
    assert call(session, "get_artifact_content", artifact_id=id).value == content
    assert not (folder / "almanac.csv").exists()


@pytest.mark.parametrize(
    ("query", "wanted"),
    [("the creme brulee", "Crème Brûlée"), ("潮汐表在哪里", "潮汐表"), ("refunding", "refunds")],
)
def test_a_preview_shows_the_match(env, query, wanted):
    filler = "And the day went by.\n" * 100
    env.memory().save(f"{filler}Here: {wanted}. {filler}")
    [found] = call(env.session(), "query_artifacts", query=query).value
    assert wanted in found["preview"]
    assert len(found["preview"]) <= 202


@pytest.mark.parametrize(
    ("name", "arguments", "cause"),
    [
        ("save_insight", {"insight": " \n"}, "empty"),
        ("save_insight", {"insight": "x" * 1_000_001}, "1,000,000"),
        ("query_artifacts", {"query": "x", "limit": 0}, "from 1 to 100"),
        ("save_learning", {"content": "x", "confidence": 7}, "from 0 to 1"),
        ("save_learning", {"content": "x", "source_artifact_ids": ["nope"]}, "nope"),
        ("save_learning", {"content": "x", "supersedes": ["nope"]}, "nope"),
    ],
    ids=["empty", "huge", "limit", "confidence", "source", "supersedes"],
)
def test_a_bad_call_says_why_and_saves_nothing(env, name, arguments, cause):
    assert cause in call(env.session(), name, **arguments).error
    assert not env.memory().list()


@pytest.mark.parametrize(
    "misuse",
    [
        lambda memory, id: memory.save(7),
        lambda memory, id: memory.save("x", "note"),
        lambda memory, id: memory.save("x", metadata={"f": print}),
        lambda memory, id: memory.save("x", "learning", sources=id),
        lambda memory, id: memory.search(None),
        lambda memory, id: memory.search("x", limit="3"),
        lambda memory, id: memory.list(limit=-1),
        lambda memory, id: memory.get(None),
        lambda memory, id: memory.rate(id, 6),
        lambda memory, id: memory.rate(id, "5"),
    ],
)
def test_wrong_use_from_python_is_refused(env, misuse):
    saved = env.memory().save("x")
    with pytest.raises(KvistError):
        misuse(env.memory(), saved.id)
    assert list(env.memory().list()) == [saved]


def test_another_scope_reads_as_nothing(env):
    id = call(env.session("a", memory="customer-7"), "save_insight", insight="PIN 1234").value
    assert call(env.session("a"), "query_artifacts", query="PIN").value[0]["artifact_id"] == id

    for other in env.session(memory="customer-8"), env.session(memory="customer"), env.session():
        assert call(other, "query_artifacts", query="PIN").value == []
        for name, more in [("get_artifact_content", {}), ("rate_artifact", {"rating": 1})]:
            theirs, absent = (call(other, name, artifact_id=x, **more).error for x in (id, "zz"))
            assert theirs == absent.replace("zz", id)
        assert call(other, "save_learning", content="x", source_artifact_ids=[id]).error
    with pytest.raises(KvistError, match="unknown artifact"):
        env.memory("customer-8").remove(id)
    assert env.memory("customer-7").get(id).rating.count == 0


@pytest.mark.parametrize(
    ("of_session", "of_agent", "scope"),
    [
        (None, None, "default"),
        ("c7", None, "c7"),
        (None, "own", "default/own"),
        ("c7", "own", "c7/own"),
    ],
)
def test_the_session_and_the_agent_make_the_scope(of_session, of_agent, scope):
    model = ScriptedOracle([ToolUse("save_insight", {"insight": "x"}), "Saved."])
    env = Environment([Agent("clerk", model=model, tools=["save_insight"], memory=of_agent)])
    env.session(memory=of_session).call("clerk", "Go")
    assert env.store.artifacts().scopes() == {scope: 1}
    assert env.memory(scope).list()[0].agent == "clerk"


def test_a_key_gives_each_save_one_id_in_each_scope(env):
    def ids(scope, key):
        memory = Memory(env.store, scope, key=key)
        return [memory.save("same").id for _ in range(2)]

    assert ids("a", "k") == ids("a", "k")
    assert len({*ids("a", "k"), *ids("a", "other"), *ids("b", "k"), *ids("a", "")}) == 8


def test_a_retried_tool_saves_once():
    attempts = []

    @tool(idempotent=True, retries=1)
    def note(context: Context) -> None:
        attempts.append([context.memory.save(text).id for text in ("one", "two")])
        if len(attempts) == 1:
            raise ConnectionError

    env = Environment(tools=[note])
    assert env.session().turn("! note").status == "done"
    assert attempts[0] == attempts[1]
    assert [artifact.content for artifact in env.memory().list()] == ["two", "one"]


def test_learnings_are_the_five_best_that_still_hold(env):
    memory = env.memory()
    assert memory.learnings() == ""
    ids = [memory.save(f"Rule\n{number}", "learning").id for number in range(6)]
    memory.rate(ids[0], 5)
    memory.rate(ids[4], 1)
    call(env.session(), "save_learning", content="Rule 6", supersedes=[ids[5]])
    assert memory.learnings().split("\n") == [f"- Rule {number}" for number in (0, 6, 3, 2, 1)]


def recall(request):
    last = request.messages[-1]
    if not last.tool:
        return ToolUse("query_artifacts", {"query": last.text})
    return " ".join([request.instructions, *(found["preview"] for found in json.loads(last.text))])


@pytest.fixture
def changed():
    """A finished session, after which everything that it read has been replaced."""
    instructions, model = Template("{{ learnings }}"), FunctionOracle(recall)
    env = Environment([Agent("clerk", instructions, model=model, tools=["query_artifacts"])])
    memory, session = env.memory("c7"), env.session(memory="c7")
    old = memory.save("Say {{ 1 + 1 }}.", "learning"), memory.save("The fee is 5.")
    assert session.call("clerk", "fee").output == "- Say {{ 1 + 1 }}. The fee is 5."
    for artifact in old:
        memory.remove(artifact.id)
    memory.save("Be brief.", "learning")
    memory.save("The fee is 9.")
    return session


def test_replay_holds_after_memory_has_changed(changed):
    assert changed.replay() is None
    assert changed.call("clerk", "fee").output == "- Be brief. The fee is 9."
    assert changed.replay() is None


def test_a_fork_keeps_what_was_read_and_finds_what_is_there_now(changed):
    def output_from(kind):
        at = next(entry.seq for entry in changed.log if entry.kind == kind)
        return changed.fork(at).resume().output

    assert output_from("OracleResponse") == "- Say {{ 1 + 1 }}. The fee is 9."
    assert output_from("ToolResult") == "- Say {{ 1 + 1 }}. The fee is 5."
