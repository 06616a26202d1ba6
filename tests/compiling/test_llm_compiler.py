"""The compiler, with a scripted model."""

import pytest
from compiling.small_model import SmallModel

from kvist import Agent, KvistError, LLMCompiler, OracleError, Reply, Runtime, Session, StubCompiler
from kvist.testing import ScriptedOracle

MAX_ATTEMPTS, MAX_REQUEST_CHARACTERS = 4, 10_000
parse = StubCompiler().compile


def tool(description, *names):
    properties = {name: {"type": "string"} for name in names}
    parameters = {"properties": properties, "required": list(names)}
    return {"description": description, "parameters": parameters, "returns": None}


CONTEXT = {
    "tools": {
        "read_file": tool("Read a file.", "path"),
        "write_file": tool("Write a file.", "path", "text"),
        "tides.look-up": tool("High tide in a\n  port.", "port"),
        "notify": tool("Message a person.", "who", "text"),
        "lamp": tool("Control a lamp.", "state"),
    },
    "agents": {"poet": "Writes verse.", "clerk": "Handles refunds."},
    "scope": ["home"],
}


def compiled(request, *replies):
    oracle = SmallModel(replies)
    program = LLMCompiler(oracle).compile(request, CONTEXT)
    assert not oracle.replies
    return program


def test_line_syntax_needs_no_model():
    assert compiled("? Name? -> name") == parse("ask Name? -> name")


@pytest.mark.parametrize(
    ("source", "message"),
    [("", "empty"), ("\ufeff \r\n", "empty"), ("x" * (MAX_REQUEST_CHARACTERS + 1), "too long")],
    ids=["empty", "blank", "huge"],
)
def test_refuses_without_asking(source, message):
    with pytest.raises(KvistError, match=message):
        compiled(source)


def test_a_model_is_a_name_or_an_oracle():
    with pytest.raises(KvistError, match="not int"):
        LLMCompiler(3)


def test_needs_no_context():
    assert str(LLMCompiler(SmallModel(["print('hi')"])).compile("say hi")) == "say hi"


def test_only_the_last_message_varies():
    oracle = SmallModel(["print('hi')"] * 2)
    LLMCompiler(oracle).compile("Say hi", CONTEXT)
    LLMCompiler(oracle).compile("Greet me")
    first, second = oracle.requests
    assert (first.instructions, first.messages[:-1]) == (second.instructions, second.messages[:-1])
    last = first.messages[-1].text
    assert "tides_look_up(port: str)  # High tide in a port.\n" in last
    assert last.endswith("already set: home\n\nRequest: Say hi")


@pytest.mark.parametrize(
    "reply",
    [
        "```python\nprint('hi')\n```",
        "Sure! Here it is:\r\n\r\n```\r\nprint('hi')\r\n```\r\nIt prints:\r\n```\r\nhi\r\n```",
        "Like this:\n  ```py\n  print('hi')\n  ```",
        "```python\nprint('hi')",
        "Here's the script:\n\nprint('hi')\n\nThis prints a greeting (once).",
        "`print('hi')`",
        "<think>```python\nx\n```</think>\nprint('hi')",
    ],
)
def test_finds_the_code_in_a_reply(reply):
    assert str(compiled("Say hi", reply)) == "say hi"


def test_findings_go_back_to_the_model():
    oracle = ScriptedOracle(["print(hme)", "print(1 +", "print(home)"])
    assert str(LLMCompiler(oracle).compile("where do I live", CONTEXT)) == "say {home}"
    first, repair, fresh = oracle.requests
    assert repair.messages[-2].text == "print(hme)"
    assert "did you mean 'home'" in repair.messages[-1].text
    assert fresh.messages == first.messages
    assert fresh.temperature > first.temperature


def test_the_prompt_spells_out_what_the_wording_implies():
    oracle = SmallModel(["if input('Go on?') == 'yes':\n  lamp('on')"])
    LLMCompiler(oracle).compile("Lamp on, but check with me first", CONTEXT)
    assert oracle.requests[0].messages[-1].text.endswith("\nLikely needs: input, if")


def test_a_cut_off_reply_is_not_a_program():
    oracle = SmallModel([Reply("print('a')", stop="cut_off"), "print('a b')"])
    assert str(LLMCompiler(oracle).compile("say a b")) == "say a b"
    assert oracle.requests[1].max_tokens > oracle.requests[0].max_tokens


@pytest.mark.parametrize(
    ("reply", "reason"),
    [("impossible('no \\x1b oven')", r"no \\x1b oven"), (Reply(stop="refused"), "declined")],
)
def test_a_refusal_says_what_there_is(reply, reason):
    with pytest.raises(
        KvistError, match=f"(?s)cannot be done.*{reason}.*lamp\nAgents: poet, clerk"
    ):
        compiled("Bake a cake", reply)


def test_an_outage_is_not_taken_for_a_refusal():
    down = OracleError("down", "outage", retry_after=0.001)
    assert compiled("Say hi", down, down, 'print("hi")') == parse("say hi")
    with pytest.raises(OracleError, match="down"):
        compiled("Say hi", *[down] * 4)
    with pytest.raises(OracleError, match="wrong key"):
        compiled("Say hi", OracleError("wrong key"))


@pytest.mark.parametrize(
    ("asked", "reply", "finding"),
    [
        ("Bake a cake", "bake('cake')", "unknown function 'bake'"),
        ("A poem, please", "write_verse()", "unknown function 'write_verse'"),
        ("What is in a.txt?", "read_file('a.txt')\nprint(home)", "result of read_file"),
        ("Bake a cake", "I am sorry, but I cannot.", "no script"),
        ("Bake a cake", "print('The cake is ready')", "only prints"),
        ("Bake a cake", "print('Bake a cake')", "only prints"),
        ("Reboot the router", "print(poet('Reboot the router'))", "can 'Reboot the router'"),
        ("Please delete a.txt", "write_file('a.txt', '')", "can 'delete a.txt'"),
        ("Copy a.txt to b.txt", "write_file('a.txt', read_file('a.txt'))", "b.txt must be passed"),
        ("Sum up a.txt", "print(poet('Sum up a.txt'))", "a.txt must be passed"),
        ("Ask my name for a poem", "name = input()\nprint(poet('A poem'))", "name must be used"),
        ("Let bo@example.com know", "print(poet('Hi'), 'bo@example.com')", "bo@example.com must"),
        ("Ask me for a port", "print(tides_look_up('Brest'))", "must ask"),
        ("Dim the lamp if I agree", "lamp('dim')", "ask for a yes"),
        ("What is the tide in Brest?", "print(tides_look_up(input()))", "Brest"),
        ("Renew my passport", "print(poet('Renew my passport'))", "can 'Renew my passport'"),
        (
            "Notify Bo if I agree",
            "notify('Bo', 'Hi')\nif input() == 'yes':\n  print(1)",
            "first ask",
        ),
        ("Add to a.txt", "import shutil\nshutil.copy('b.txt', 'a.txt')", "shutil is not available"),
        ("Dim the lamp if I agree", "lamp('DIM'.lower())", "ask for a yes"),
        (
            "Copy a.txt to b.txt",
            "open('a.txt', 'w').write(read_file('a.txt') * 2)",
            "b.txt must be",
        ),
    ],
)
def test_a_wrong_program_is_refused(asked, reply, finding):
    with pytest.raises(KvistError, match=f"(?s)no sound program.*{finding}.*Tools: read_file"):
        compiled(asked, *[reply] * MAX_ATTEMPTS)


@pytest.mark.parametrize(
    ("asked", "reply"),
    [
        ("Sag guten Morgen", "print('Guten Morgen!')"),
        ("Turn the lamp off", "lamp('off')"),
        ("Email bo@example.com that I'm late", "notify('bo@example.com', 'I am late')"),
        ("Before the long meeting starts, show a.txt", "print(read_file('a.txt'))"),
        ("Refund my kettle", "print(clerk('Refund my kettle'))"),
        ("Say 'Sorry. Pay the bill'", "print('Sorry. Pay the bill')"),
        ("What is good to read now?", "print(poet('What is good to read now?'))"),
        ("A poem for each of my homes", "print([poet('A poem', place) for place in home])"),
    ],
)
def test_a_right_program_is_taken_at_once(asked, reply):
    assert compiled(asked, reply).instructions


def test_a_doubtful_program_is_used_if_none_is_better():
    doubtful = "print(tides_look_up('NYC'))"
    program = compiled("High tide in New York?", "oops(", doubtful, "oops(", "oops(")
    assert program.instructions[0].arguments == {"port": "NYC"}


def test_a_made_up_function_goes_to_the_agent_with_that_skill():
    program = compiled("a poem on my home", "poem = write_verse(home)\nprint(poem)")
    assert str(program) == 'call poet "Write verse:\\n{home}" -> poem\nsay {poem}'


def test_the_last_result_is_shown():
    program = compiled("when is high tide here", "tides.look_up(home)")
    assert str(program) == "tool tides.look-up port={home} -> result\nsay {result}"


def test_an_agent_is_told_its_task_and_files_go_through_tools():
    program = compiled(
        "Have the poet rhyme it, from a.txt to b.txt",
        "with open('a.txt') as f:\n  text = f.read()\n"
        "with open('b.txt', 'w', encoding='utf-8') as f:\n  f.write(poet(text))\nprint('Saved')",
    )
    assert str(program).splitlines() == [
        "tool read_file path=a.txt -> text",
        'call poet "Rhyme it:\\n{text}" -> poet_reply',
        "tool write_file path=b.txt text={poet_reply}",
        "say Saved",
    ]


CONE = {
    "description": "Calculate the volume of a cone.",
    "parameters": {
        "properties": {
            "radius": {"type": "number"},
            "height": {"type": "number"},
            "unit": {"type": "string"},
            "tip": {"type": "object", "properties": {"cut": {"type": "boolean"}}},
        },
        "required": ["radius", "height"],
    },
}
TOOLS_ONLY = {"tools": {"solid.cone": CONE, "scores": tool("Results of a football team.", "team")}}


def attempted(request, reply):
    """The listing or the refusal, and how often a model that keeps to one reply was asked."""
    oracle = SmallModel([reply] * MAX_ATTEMPTS)
    try:
        outcome = str(LLMCompiler(oracle).compile(request, TOOLS_ONLY))
    except KvistError as error:
        outcome = str(error)
    return outcome, len(oracle.requests)


@pytest.mark.parametrize(
    ("asked", "reply", "finding"),
    [
        ("Who wrote the first detective novel?", "print(scores('Poe'))", "nothing to do with"),
        ("What is the volume of a sphere of radius 2?", "print(sphere_volume(2))", "unknown"),
        ("How deep is the Baltic?", "print('459 m')", "only prints"),
    ],
)
def test_what_no_tool_is_for_is_refused(asked, reply, finding):
    outcome, attempts = attempted(asked, reply)
    assert (finding in outcome, attempts) == (True, 3)


def test_a_model_that_repeats_itself_is_not_asked_a_fourth_time():
    outcome, attempts = attempted("What is the volume of my cone?", "print(solid_cone(3, 7))")
    assert ("does not give radius=3" in outcome, attempts) == (True, 3)


@pytest.mark.parametrize(
    ("asked", "reply"),
    [
        ("What does a cone hold, 1,500 mm by 25%?", "print(solid_cone(1.5, 0.25))"),
        ("What does a cone hold, three by four?", "print(solid_cone(3, 4))"),
        ("How did Ajax train and play last week in football?", "print(scores('Ajax'))"),
        ("How is Ajax doing?", "print(scores('Ajax'))"),
        ("Wie hat Ajax gestern gespielt?", "print(scores('Ajax'))"),
    ],
)
def test_other_words_for_the_same_thing_are_no_fault(asked, reply):
    outcome, attempts = attempted(asked, reply)
    assert (outcome.startswith("tool "), attempts) == (True, 1)


def test_each_look_up_is_shown_and_none_is_left_out():
    reply = "a = solid.cone(2, 3, unit=None)\nsolid_cone(4, 5)"
    assert attempted("Cones of 2 by 3 and 4 by 5", reply)[0].splitlines() == [
        "tool solid.cone radius=2 height=3 -> a",
        "say {a}",
        "tool solid.cone radius=4 height=5 -> result",
        "say {result}",
    ]


def test_the_model_sees_the_keys_of_a_dict_parameter():
    oracle = SmallModel(["print('hi')"])
    LLMCompiler(oracle).compile("Say hi", TOOLS_ONLY)
    assert "tip: {'cut': bool} = None" in oracle.requests[0].messages[-1].text


def test_an_agent_is_not_given_what_a_tool_is_named_for():
    replies = "print(poet('When is the tide in Brest?'))", "print(tides_look_up('Brest'))"
    assert compiled("When is the tide in Brest?", *replies).instructions[0].tool == "tides.look-up"


def server_status(host: str) -> dict:
    """A server's health."""


def restart_server(host: str) -> str:
    """Restart a server."""


def open_tickets() -> list[str]:
    """Titles of the support tickets."""


def owner_of(machine: str) -> str:
    """Who looks after a machine."""


def compiled_for_operations(request, *replies):
    oracle, tools = SmallModel(replies), [server_status, restart_server, open_tickets, owner_of]
    runtime = Runtime([Agent("helper", "Explains things.")], tools)
    return str(Session(LLMCompiler(oracle), runtime).compile(request)), oracle.requests


@pytest.mark.parametrize(
    "first",
    [
        'print(server_status("db1"))\nrestart_server("db1")\nprint(owner_of("mail"))',
        'print(helper("Show the status of db1 and restart it"))',
    ],
    ids=["a tool that was only listed", "talk in place of a tool"],
)
def test_a_script_with_calls_that_do_not_fit_is_asked_for_again(first):
    right = 'print(server_status("db1"))\nrestart_server("db1")'
    program, requests = compiled_for_operations("Show db1's status, and restart it", first, right)
    assert program == compiled_for_operations("Show db1's status, and restart it", right)[0]
    assert len(requests) == 2


def test_a_tool_in_other_words_is_kept_if_a_step_needs_its_result():
    script = 'restart_server(owner_of("db1"))'
    program, requests = compiled_for_operations("Restart whatever runs db1", script)
    assert ("owner_of" in program, len(requests)) == (True, 1)
