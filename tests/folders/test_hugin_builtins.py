"""Hugin's built-in tools, in a folder whose agents have them all."""

import json
from pathlib import Path

import pytest

from kvist import Environment, ToolUse
from kvist.testing import ScriptedOracle

pytestmark = pytest.mark.filterwarnings("ignore:.*each call of it fails")

NAMES = [
    *("builtins.finish", "builtins.ask_user", "builtins.bash", "builtins.bash_output"),
    *("builtins.launch_agent", "builtins.list_agents", "builtins.list_running_agents"),
    *("builtins.read_file", "builtins.list_files", "builtins.search_files", "builtins.open_file"),
    *("builtins.save_insight", "builtins.save_text", "builtins.save_code", "builtins.save_file"),
    *("builtins.query_artifacts", "builtins.get_artifact_content", "builtins.rate_artifact"),
    "dreaming.save_learning",
]
LEAD = {"tools": NAMES, "interactive": True}
CRITIC = {"description": "Finds faults", "system_template": "harsh", "tools": ["builtins.finish"]}


@pytest.fixture(autouse=True)
def working_folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def use(name, **arguments):
    return ToolUse(name, arguments)


def app(*replies, **files):
    """The agent `lead` follows the script. Each keyword is a file, as in `tasks__first`."""
    usual = {"configs__lead": LEAD, "configs__critic": CRITIC}
    for name, keys in (usual | {"templates__harsh": {"template": "Be harsh."}} | files).items():
        path = Path("../app", *f"{name}.yaml".split("__"))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(keys))
    env = Environment.load("../app")
    env.agents["lead"].model = ScriptedOracle(replies)
    return env


def results(session):
    """Each tool's value or error, once the session is known to replay."""
    assert not session.replay()
    return [e.error or e.value for e in session.log if e.kind == "ToolResult"]


def called(*calls, env=None, **files):
    session = (env or app(*calls, "ok", **files)).session()
    result = session.call("lead", "go")
    while result.questions:
        session.answer(result.questions[0].id, "yes")
        result = session.resume()
    assert result.status == "done"
    return results(session)


def test_only_bash_needs_approval_or_is_unsafe_to_repeat():
    renamed = {"tools": [f"{name}:my_{name.partition('.')[2]}" for name in NAMES]}
    lead = app(configs__lead=LEAD | renamed).agents["lead"]
    tools = [tool for tool in lead.tools if not tool.hidden]
    assert [tool.name for tool in tools if tool.approve] == ["my_bash"]
    assert [tool.name for tool in tools if not tool.idempotent] == ["my_bash"]
    assert len(tools) == len(NAMES)
    assert all(tool.name.startswith("my_") and tool.description for tool in tools)
    assert not any({"folder", "longest"} & set(tool.parameters["properties"]) for tool in tools)


def test_only_an_interactive_config_may_ask_the_user():
    lead = app(configs__lead=LEAD | {"interactive": False}).agents["lead"]
    missing = {name.partition(".")[2] for name in NAMES} - {tool.name for tool in lead.tools}
    assert missing == {"ask_user"}


@pytest.mark.parametrize("sent", [{}, {"result": "42", "reason": "done"}, {"result": {"a": [1]}}])
def test_finish_ends_the_task_with_a_dict(sent):
    session = app(use("finish", finish_type="success", **sent)).session()
    result = session.call("lead", "go")
    assert result.output == {"finish_type": "success", "result": sent.get("result")}
    assert not session.replay()


def test_a_failure_fails_the_last_task_but_does_not_stop_a_chain():
    fail = use("finish", finish_type="failure", result="no data")
    result = app(fail).session().call("lead", "go")
    assert result.status == "failed"
    assert "no data" in result.error

    first = {"prompt": "go", "agent": "lead", "next_task": "second", "pass_result_as": "earlier"}
    second = {"prompt": "After {{ earlier.finish_type }}", "parameters": {"earlier": {}}}
    env = app(fail, "ok", tasks__first=first, tasks__second=second)
    assert env.session().task("first").status == "done"
    assert env.agents["lead"].model.requests[-1].messages[-1].text == "After failure"


def test_ask_user_gives_the_answer_with_its_question():
    env = app(use("ask_user", question="Ship?", context="Tests pass."), "ok")
    session, lead = env.session(), env.agents["lead"]
    [question] = session.call("lead", "go").questions
    assert question.text == "Tests pass.\n\nShip?"
    session.answer(question.id, "Not yet")
    assert session.resume().status == "done"
    assert results(session)[-1] == {"response": "Not yet", "question": "Ship?"}
    assert "user_answered" not in [tool.name for tool in lead.model.requests[0].tools]


def test_launch_agent_gives_the_childs_result():
    launch = use(
        "launch_agent",
        config_name="critic",
        task_name="review",
        task_description="Judge {{ this }}",
        task_parameters={"draft": "Æ", "marks": [1]},
    )
    tools = {"tools": ["builtins.save_insight", "builtins.finish"]}
    env = app(launch, use("list_running_agents"), "ok", configs__critic=tools)
    lead, critic = env.agents["lead"], env.agents["critic"]
    replies = [use("save_insight", insight="Thin"), use("finish", result="weak")]
    critic.model = ScriptedOracle(replies)
    running = called(env=env)[-1]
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
    assert listed["agents"][0] == {
        "name": "critic",
        "description": "Finds faults",
        "llm_model": "local",
        "system_template": "harsh",
        "tools": ["finish"],
        "tool_count": 1,
        "is_builtin": False,
    }
    assert "unknown config 'poet'; available_agents: critic, lead" in error


def test_artifacts_are_saved_rated_and_found():
    env = app(
        use("save_insight", insight="Owls hunt at night"),
        use("save_text", content="Larks sing", title="Birds"),
        use("save_code", content="owls = 2", language="python"),
        use("save_file", filename="a.PY", content="owls = 3"),
        use("save_learning", content="Count twice"),
        "ok",
    )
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
    session = app(call, "ok").session()
    [question] = session.call("lead", "go").questions
    assert not Path("it's here/made").exists()
    session.answer(question.id, "yes")
    session.resume()
    [ran] = results(session)
    assert (ran["exit_code"], ran["stdout"], ran["timed_out"]) == (124, "hi\n", False)
    assert Path("it's here/made").exists()


def test_the_policys_timeout_is_the_default_and_the_limit():
    calls = use("bash", command="sleep 30"), use("bash", command="sleep 30", timeout_s=60)
    options = {"bash": {"policy": {"timeout_s": 0.05}}}
    ran = called(*calls, configs__lead=LEAD | {"options": options})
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
