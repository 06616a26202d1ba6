"""What a folder's chains, templates and state machines come to, once it has been read."""

import textwrap

import pytest

from kvist import Environment, KvistError, ToolUse
from kvist.testing import ScriptedOracle


@pytest.fixture
def load(folder):
    def load(replies, **files):
        for name, text in files.items():
            kind, _, stem = name.partition("__")
            path = folder / "app" / kind / f"{stem}.{'py' if kind == 'tools' else 'yaml'}"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text))
        env, model = Environment.load(folder / "app"), ScriptedOracle(replies)
        for agent in env.agents.values():
            agent.model = model
        return env, model.requests

    return load


def finish(result, how="success"):
    return ToolUse("finish", {"finish_type": how, "result": result})


def test_parameters_are_read_in_both_spellings_and_never_rendered_again(load):
    env, requests = load(
        ["ok"],
        configs__a="system_template: rules",
        templates__rules="template: '{{ agent.config.name }}: {{ tone.template }} '",
        templates__tone="template: '{{ mood | upper }}'",
        tasks__t="""
            prompt: >-
              {{ topic.value }} {{ topic }} {{ loud.value }} {% for n in ns %}{{ n }}{% endfor %}
            parameters:
              topic: {type: string, description: '', required: true}
              loud: {type: boolean, description: ''}
              ns: {type: array, description: '', default: [1, 2]}
              mood: {type: categorical, description: '', choices: [calm, wild]}
        """,
    )
    with pytest.raises(KvistError, match="topic"):
        env.session().task("t")
    env.session().task("t", {"topic": "{{ 7 * 7 }}", "loud": "Y", "mood": 2})
    assert requests[0].instructions == "a: WILD"
    assert requests[0].messages[0].text == "{{ 7 * 7 }} {{ 7 * 7 }} true 12"


def test_a_sequence_passes_results_switches_configs_and_outlasts_a_failure(load):
    files = {
        "configs__writer": "{instructions: Write., tools: ['builtins.finish:finish']}",
        "configs__critic": "{instructions: Judge., tools: [ask_user]}",
        "tasks__write": "{prompt: go, task_sequence: [write, judge, file], pass_result_as: draft}",
        "tasks__judge": """
            prompt: '{{ draft.value["finish_type"] }}: {{ draft.value["result"] }}'
            parameters: {draft: {type: string, description: '', required: true}}
            chain_config: critic
            pass_result_as: verdict
            next_task: write
        """,
        "tasks__file": "prompt: '{{ verdict.value.get(\"result\") }}/{{ verdict }}'",
    }
    env, requests = load(
        [finish("meh", "failure"), ToolUse("ask_user", {"question": "?"})], **files
    )
    (question,) = env.session("s").task("write", agent="writer").questions
    assert (requests[1].instructions, requests[1].messages[-1].text) == ("Judge.", "failure: meh")

    restarted, requests = load(["fine", "filed"], **files)
    restarted.store = env.store
    (s := restarted.session("s")).answer(question.id, "yes")
    assert (s.resume().output, s.replay()) == ("filed", None)
    assert (requests[1].instructions, requests[1].messages[-1].text) == ("Judge.", "fine/fine")


def test_tasks_that_follow_each_other_for_ever_stop_at_the_budget(load):
    env, requests = load(
        ["x"] * 9,
        configs__a="budget: {calls: 5}",
        tasks__one="{prompt: one, next_task: two}",
        tasks__two="{prompt: two, next_task: one}",
    )
    assert env.session().task("one").status == "limit"
    assert [request.messages[-1].text for request in requests] == ["one", "two"] * 2 + ["one"]


def test_a_state_machine_moves_on_tools_patterns_and_steps_by_priority(load):
    def write(value):
        return ToolUse("write_state", {"key": "n", "value": value})

    env, requests = load(
        [ToolUse("now"), write(1), write(5), *[ToolUse("now")] * 3, "over", "anew"],
        configs__boss="""
            state_machine:
              initial_state: plan
              transitions:
                - {name: a, from_state: plan, to_state: work,
                   trigger: {type: tool_call, tool_name: now}}
                - {name: b, from_state: work, to_state: plan,
                   trigger: {type: state_pattern, pattern: {n: 5}}}
                - name: c
                  from_state: work
                  to_state: check
                  priority: 1
                  trigger: {type: state_pattern, pattern: {n: {$gte: 2, $lt: 9}}}
                - {name: d, from_state: '*', to_state: rest,
                   trigger: {type: step_count, min_steps: 26}}
        """,
        configs__plan="{instructions: plan, tools: [now]}",
        configs__work="{instructions: work, tools: [write_state]}",
        configs__check="{instructions: check, tools: [now]}",
        configs__rest="instructions: rest",
    )
    s = env.session()
    assert (s.call("boss", "go").output, s.call("boss", "again").output) == ("over", "anew")
    states = " ".join(request.instructions for request in requests)
    assert (states, s.replay()) == ("plan work work check check check rest plan", None)


def test_an_approval_holds_for_tasks_and_programs_too(load):
    env, _ = load(
        [ToolUse("pay")],
        configs__a="{tools: [pay], approve: [pay]}",
        tasks__t="{prompt: go, tools: [pay]}",
        tools__money="def pay() -> str:\n    return 'paid'",
    )
    for result in (env.session().task("t"), env.session().turn("! pay")):
        assert [question.kind for question in result.questions] == ["approve"]
