from typing import Literal

import pytest

from kvist import Agent, Ask, Context, Environment, KvistError, Task, Template, Tool, ToolUse
from kvist.testing import ScriptedOracle


def session(*tasks, agents=None, **app):
    return Environment(agents or [Agent("echo")], tasks=tasks, **app).session()


PARAMETERS = {
    "topic": str,
    "lines": (int, 4),
    "mood": {"enum": ["calm", "wild"], "default": "calm"},
}


def test_a_plain_prompt_takes_its_parameters_and_is_never_a_template():
    s = session(Task("poem", "{lines} lines on {topic}; {{ 1 + 1 }} {other}", PARAMETERS))
    output = s.task("poem", {"topic": "{lines}", "lines": "2"}).output
    assert output == "2 lines on {lines}; {{ 1 + 1 }} {other}\n\nmood: calm"


def test_a_template_sees_parameters_scope_and_other_templates_and_renders_once():
    prompt = Template("{% include 'rule' %} {{ topic }} x{{ lines }} {{ order.items }}")
    s = session(Task("poem", prompt, PARAMETERS), templates=[Template("{{ mood }}:", name="rule")])
    s.scope["order"] = {"items": ["a"]}
    assert s.task("poem", {"topic": "{{ 7 * 7 }}"}).output == 'calm: {{ 7 * 7 }} x4 ["a"]'


@pytest.mark.parametrize(
    ("task", "parameters", "complaint"),
    [
        (Task("t", "", PARAMETERS), {}, "needs the parameter 'topic'"),
        (Task("t", "", PARAMETERS), {"topic": "a", "line": 1}, "did you mean 'lines'"),
        (Task("t", "", PARAMETERS), {"topic": "a", "lines": "many"}, "lines"),
        (Task("t", "", {"size": Literal["s", "m"]}), {"size": "xl"}, "size"),
        (Task("t", "", {"size": 3}), {}, "must be a type"),
        (Task("t", "", then="missing"), {}, "unknown task 'missing'"),
        (Task("t", "", then=Task("u", "", {"more": int})), {}, "'u' needs the parameter 'more'"),
        (Task("t", "", agent="ecco"), {}, "did you mean 'echo'"),
        (Task("t", Template("{{ nothing }}")), {}, "'nothing' is undefined"),
        (Task("t", Template("{{ ''.__class__ }}")), {}, "unsafe"),
        (Task("t", Template("{{ [1].append(2) }}")), {}, "unsafe"),
        (Task("t", Template("{{ 'a' * 30000000 }}")), {}, "too large"),
        (Task("t", Template("{{ 9 ** 99999999 }}")), {}, "too large"),
    ],
)
def test_a_task_that_cannot_run_raises_first(task, parameters, complaint):
    s = session(task)
    with pytest.raises(KvistError, match=complaint):
        s.task("t", parameters)
    assert s.log == []


def test_a_templates_syntax_is_checked_when_it_is_made():
    with pytest.raises(KvistError, match="'rule', line 2"):
        Template("fine\n{% if %}", name="rule")


def test_a_chain_passes_results_on_across_agents_and_restarts():
    critic = ScriptedOracle([ToolUse("ask_user", {"question": "Harsh?"}), "Too short."])
    env = Environment(
        [
            Agent("echo"),
            Agent("critic", Template("Judge {{ topic }}."), model=critic, tools=["ask_user"]),
        ],
        tasks=[
            Task("write", "On {topic}", {"topic": str}, "echo", then="judge", pass_as="draft"),
            Task("judge", "Judge: {draft}", agent="critic", then="file"),
            Task("file", "{draft} / {result}", agent="echo"),
        ],
    )
    question = env.session("s").task("write", {"topic": "owls"}).questions[0]
    env.session("s").answer(question.id, "yes")
    assert env.session("s").resume().output == "On owls / Too short."
    request = critic.requests[0]
    assert (request.instructions, request.messages[-1].text) == ("Judge owls.", "Judge: On owls")


def test_a_result_that_does_not_fit_the_next_task_fails_the_chain():
    s = session(Task("a", "word", then=Task("b", "", {"result": int})))
    assert "cannot be passed on" in s.task("a").error


def test_a_chain_that_goes_round_stops_at_a_limit():
    assert session(Task("a", "again", then="a")).task("a").status == "limit"


def test_configure_changes_the_next_model_call_from_another_session_object():
    first, second = ScriptedOracle([ToolUse("ask_user", {"question": "?"})]), ScriptedOracle(["ok"])
    tasks = [Task("old", "Old {n}", {"n": int}), Task("new", "New {n}", {"n": int})]
    env = Environment([Agent("a", "One.", model=first, tools=["ask_user"])], tasks=tasks)
    question = env.session("s").task("old", {"n": 1}).questions[0]
    env.session("s").configure("a", instructions=Template("Two {{ n }}."), task="new")
    env.session("s").configure("a", tools=["now"], model=second)
    env.session("s").answer(question.id, "yes")
    assert env.session("s").resume().output == "ok"
    (request,) = second.requests
    seen = request.instructions, request.messages[0].text, [tool.name for tool in request.tools]
    assert seen == ("Two 1.", "New 1", ["now"])
    assert first.requests[0].messages[0].text == "Old 1"


def test_a_task_has_its_own_instructions_and_tools_for_as_long_as_it_lasts():
    model = ScriptedOracle(["one", "two"])
    first = Task("first", "go", instructions="Own.", tools=["now"], then=Task("second", "go"))
    s = session(first, agents=[Agent("a", "Usual.", model=model, tools=["finish"])])
    s.task("first")
    seen = [(request.instructions, request.tools[0].name) for request in model.requests]
    assert (seen, s.replay()) == ([("Own.", "now"), ("Usual.", "finish")], None)


def test_a_branch_keeps_the_tools_and_instructions_of_its_task_but_not_its_chain():
    model = ScriptedOracle(["one", "two", "aside"])
    first = Task("first", "go", instructions="Own.", tools=["now"], then=Task("second", "go"))
    s = session(first, agents=[Agent("a", "Usual.", model=model)])
    s.task("first")
    at = next(entry.seq for entry in s.log if entry.kind == "OracleResponse")
    assert s.branch(at, ["and?"])[0].output == "aside"
    request = model.requests[-1]
    assert (request.instructions, request.tools[0].name, s.replay()) == ("Own.", "now", None)


def test_a_handover_waits_for_the_other_calls_of_its_reply():
    def escalate(context: Context):
        context.hand_over("boss")
        return [context.task, context.parameters]

    desk = ScriptedOracle([[ToolUse("escalate"), ToolUse("ask_user", {"question": "?"})]])
    boss = ScriptedOracle(["settled"])
    agents = [
        Agent("desk", model=desk, tools=[escalate, "ask_user"]),
        Agent("boss", Template("Boss of {{ n }}."), model=boss),
    ]
    s = session(Task("t", "go {n}", {"n": int}, "desk"), agents=agents)
    s.answer(s.task("t", {"n": 1}).questions[0].id, "yes")
    assert (s.resume().output, s.replay()) == ("settled", None)
    (request,) = boss.requests
    assert (request.instructions, request.messages[2].text) == ("Boss of 1.", '["t", {"n": 1}]')


def test_a_hidden_tool_gets_an_answer_and_cannot_be_called_outright():
    def ask():
        return Ask("Colour?", then=ToolUse("paint", {"what": "door"}))

    paint = Tool(
        "paint", "", {"type": "object"}, lambda what, answer: f"{answer} {what}", hidden=True
    )
    model = ScriptedOracle([[ToolUse("ask"), ToolUse("paint", {"what": 1, "answer": 2})], "ok"])
    s = session(agents=[Agent("a", model=model, tools=[ask, paint])])
    s.answer(s.call("a", "go").questions[0].id, "red")
    s.resume()
    request = model.requests[1]
    assert [message.text for message in request.messages[2:]] == [
        "red door",
        "there is no tool 'paint'",
    ]
    assert [tool.name for tool in request.tools] == ["ask"]
