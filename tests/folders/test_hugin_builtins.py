from pathlib import Path

import pytest

from kvist import Agent, Environment, Task, Template, ToolUse
from kvist.folders.contents import ConfigFile, Folder, ToolName
from kvist.folders.hugin.builtins import HELPERS, INTERACTIVE, NAMES, builtin
from kvist.testing import ScriptedOracle

FINISH = ToolName("builtins.finish", "finish")
FOLDER = Folder(
    Path("app"),
    configs={
        "lead": ConfigFile("lead"),
        "critic": ConfigFile("critic", "Finds faults", "Be harsh.", tools=(FINISH,)),
    },
    templates={"harsh": "Be harsh."},
)


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def use(name, **arguments):
    return ToolUse(name, arguments)


def agent(name, *replies, **options):
    config = ConfigFile(name, **options)
    tools = [builtin(each, each.partition(".")[2], FOLDER, config) for each in sorted(NAMES)]
    return Agent(name, model=ScriptedOracle(replies), tools=[*tools, *HELPERS])


def results(session):
    """Each tool's value or error, once the session is known to replay."""
    assert not session.replay()
    return [e.error or e.value for e in session.log if e.kind == "ToolResult"]


def called(*calls, env=None, **options):
    session = (env or Environment([agent("lead", *calls, "ok", **options)])).session()
    result = session.call("lead", "go")
    while result.questions:
        session.answer(result.questions[0].id, "yes")
        result = session.resume()
    assert result.status == "done"
    return results(session)


def test_only_bash_needs_approval_or_is_unsafe_to_repeat():
    tools = {name: builtin(name, "shown", FOLDER, ConfigFile("lead")) for name in NAMES}
    assert {name for name, tool in tools.items() if tool.approve} == {"builtins.bash"}
    assert {name for name, tool in tools.items() if not tool.idempotent} == {"builtins.bash"}
    assert all(tool.name == "shown" and tool.description for tool in tools.values())
    assert not any({"folder", "longest"} & set(t.parameters["properties"]) for t in tools.values())
    assert INTERACTIVE <= NAMES


@pytest.mark.parametrize("sent", [{}, {"result": "42", "reason": "done"}, {"result": {"a": [1]}}])
def test_finish_ends_the_task_with_a_dict(sent):
    session = Environment([agent("lead", use("finish", finish_type="success", **sent))]).session()
    result = session.call("lead", "go")
    assert result.output == {"finish_type": "success", "result": sent.get("result")}
    assert not session.replay()


def test_a_failure_fails_the_last_task_but_does_not_stop_a_chain():
    fail = use("finish", finish_type="failure", result="no data")
    result = Environment([agent("lead", fail)]).session().call("lead", "go")
    assert result.status == "failed"
    assert "no data" in result.error

    lead = agent("lead", fail, "ok")
    second = Task("second", Template("After {{ earlier.finish_type }}"), agent="lead")
    first = Task("first", "go", agent="lead", then="second", pass_as="earlier")
    assert Environment([lead], tasks=[first, second]).session().task("first").status == "done"
    assert lead.model.requests[-1].messages[-1].text == "After failure"


def test_ask_user_gives_the_answer_with_its_question():
    lead = agent("lead", use("ask_user", question="Ship?", context="Tests pass."), "ok")
    session = Environment([lead]).session()
    [question] = session.call("lead", "go").questions
    assert question.text == "Tests pass.\n\nShip?"
    session.answer(question.id, "Not yet")
    assert session.resume().status == "done"
    assert results(session)[-1] == {"response": "Not yet", "question": "Ship?"}
    assert HELPERS[0].name not in [tool.name for tool in lead.model.requests[0].tools]


def test_launch_agent_gives_the_childs_result():
    launch = use(
        "launch_agent",
        config_name="critic",
        task_name="review",
        task_description="Judge {{ this }}",
        task_parameters={"draft": "Æ", "marks": [1]},
    )
    lead = agent("lead", launch, use("list_running_agents"), "ok")
    critic = agent("critic", use("save_insight", insight="Thin"), use("finish", result="weak"))
    running = called(env=Environment([lead, critic]))[-1]
    assert critic.model.requests[0].messages[0].text == "Judge {{ this }}\n\ndraft: Æ\nmarks: [1]"
    assert "weak" in str(lead.model.requests[1].messages[-1])
    rows = running["agents"]
    seen = [(row["config_name"], row["is_current_agent"], row["artifacts_created"]) for row in rows]
    assert seen == [("lead", True, 0), ("critic", False, 1)]
    assert running["current_agent_id"] == rows[0]["agent_id"]


def test_the_folders_configs_are_listed():
    launch = use("launch_agent", config_name="poet", task_description="go")
    listed, error = called(use("list_agents"), launch)
    assert listed["total_agents"] == 2
    assert listed["agents"][1] == {
        "name": "critic",
        "description": "Finds faults",
        "llm_model": "local",
        "system_template": "harsh",
        "tools": ["finish"],
        "tool_count": 1,
        "is_builtin": False,
    }
    assert "unknown config 'poet'; available_agents: lead, critic" in error


def test_artifacts_are_saved_rated_and_found():
    lead = agent(
        "lead",
        use("save_insight", insight="Owls hunt at night"),
        use("save_text", content="Larks sing", title="Birds"),
        use("save_code", content="owls = 2", language="python"),
        use("save_file", filename="a.PY", content="owls = 3"),
        use("save_learning", content="Count twice"),
        "ok",
    )
    env = Environment([lead])
    saved = called(env=env)
    assert [set(each) for each in saved[:3]] == [
        {"artifact"},
        {"artifact", "format", "title"},
        {"artifact", "language"},
    ]
    assert (saved[3]["type"], saved[3]["format"]) == ("code", "python")
    assert (saved[4]["scope_config"], saved[4]["scope_app"]) == ("lead", "app")
    id = saved[0]["artifact"]
    env.agents["lead"].model = ScriptedOracle(
        [
            use("rate_artifact", artifact_id=id, rating="5"),
            use("get_artifact_content", artifact_id=id),
            use("query_artifacts", query="owls", artifact_type="Text"),
            use("query_artifacts", query="owls", artifact_type="code", limit=None),
            use("query_artifacts", query="zebras"),
            use("get_artifact_content", artifact_id="nope"),
            "ok",
        ]
    )
    rated, content, texts, code, nothing, error = called(env=env)
    assert set(rated) == {"feedback_id"}
    assert content == {"artifact_id": id, "content": "Owls hunt at night"}
    [found] = texts["results"]
    assert (found["artifact_id"], found["average_rating"], found["rating_count"]) == (id, 5, 1)
    assert found["relevance_score"] > 0
    assert (code["found"], code["count"]) == (True, 2)
    assert (nothing["found"], nothing["results"]) == (False, [])
    assert "unknown artifact 'nope'" in error


@pytest.fixture
def notes():
    Path("sub/empty").mkdir(parents=True)
    Path("a.txt").write_text("one\r\nTwo (2\r\nthree\r\n", encoding="utf-16")
    Path("sub/b.md").write_text("two\n" + "a" * 60 + "!\n")


def test_files_are_read_and_listed(notes):
    read, top, deep, cut = called(
        use("read_file", path="a.txt", start_line=2, max_lines=1),
        use("list_files", path="."),
        use("list_files", path=".", pattern="*.md", recursive=True),
        use("list_files", recursive=True, max_results=3),
    )
    assert (read["total_lines"], read["lines_read"], read["content"]) == (3, 1, "2: Two (2")
    assert (top["directories"], top["files"], top["truncated"]) == (["sub"], ["a.txt"], False)
    assert (deep["directories"], deep["files"]) == ([], ["sub/b.md"])
    assert (cut["total_directories"], cut["total_files"], cut["truncated"]) == (2, 1, True)


@pytest.mark.parametrize(
    ("sent", "places"),
    [
        ({"pattern": "two"}, [("sub/b.md", 1)]),
        ({"pattern": "^t.o", "ignore_case": True}, [("a.txt", 2), ("sub/b.md", 1)]),
        ({"pattern": "o", "file_pattern": "*.md"}, [("sub/b.md", 1)]),
        ({"pattern": "o", "max_results": 1}, [("a.txt", 1)]),
        ({"pattern": "(2", "path": "a.txt"}, [("a.txt", 2)]),
        ({"pattern": "(a+)+$"}, []),
    ],
)
def test_files_are_searched(notes, sent, places):
    [found] = called(use("search_files", **sent))
    assert [(match["file"], match["line_number"]) for match in found["matches"]] == places
    assert found["truncated"] == ("max_results" in sent)


def test_a_match_has_its_context(notes):
    [found] = called(use("search_files", pattern="Two", context_lines=2))
    [match] = found["matches"]
    assert (match["context_before"], match["context_after"]) == (["one"], ["three"])


def test_file_tools_stay_in_the_working_folder(tmp_path):
    (tmp_path / "beside.txt").write_text("private")
    Path("link").symlink_to(tmp_path)
    *errors, listed, found = called(
        use("read_file", path="../beside.txt"),
        use("list_files", path="link"),
        use("search_files", pattern="private", path=".."),
        use("bash", command="pwd", cwd=".."),
        use("list_files", recursive=True),
        use("search_files", pattern="private"),
    )
    assert ["outside the working folder" in error for error in errors] == [True] * 4
    assert listed["directories"] == listed["files"] == found["matches"] == []


def test_bash_runs_only_once_approved():
    Path("it's here").mkdir()
    call = use("bash", command="touch made; echo hi; exit 124", cwd="it's here")
    session = Environment([agent("lead", call, "ok")]).session()
    [question] = session.call("lead", "go").questions
    assert not Path("it's here/made").exists()
    session.answer(question.id, "yes")
    session.resume()
    [ran] = results(session)
    assert (ran["exit_code"], ran["stdout"], ran["timed_out"]) == (124, "hi\n", False)
    assert Path("it's here/made").exists()


def test_the_policys_timeout_is_the_default_and_the_limit():
    calls = use("bash", command="sleep 30"), use("bash", command="sleep 30", timeout_s=60)
    ran = called(*calls, bash_seconds=0.05)
    assert [each["timed_out"] for each in ran] == [True, True]


def test_what_is_not_supported_tells_the_model_so():
    background, output, viewer = called(
        use("bash", command="touch made", background=True),
        use("bash_output", job_id="1"),
        use("open_file", file_path="a.html"),
    )
    assert "no background jobs" in background
    assert "no background jobs" in output
    assert "no viewer" in viewer
    assert not Path("made").exists()
