"""The compiler, with a scripted model."""

import pytest
from compiling.small_model import SmallModel

from kvist import KvistError, LLMCompiler, OracleError, Reply, Runtime, Session, StubCompiler
from kvist.testing import ScriptedOracle

MAX_ATTEMPTS, MAX_REQUEST_CHARACTERS = 4, 10_000
parse = StubCompiler().compile


def tool(description, *names):
    properties = {name: {"type": "string"} for name in names}
    parameters = {"properties": properties, "required": list(names)}
    return {"description": description, "parameters": parameters, "returns": None}


CONTEXT = {
    "tools": {
        "read_file": tool("Read a file.", "path")
        | {"read_only": True, "returns": {"type": "string"}},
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


@pytest.mark.parametrize(
    "context",
    [{"tools": ["f"]}, {"tools": {"f": None}}, {"agents": {"a": 1}}, {"files": {"a.txt": None}}],
)
def test_a_context_of_the_wrong_shape_is_refused(context):
    with pytest.raises(KvistError, match="context does not fit"):
        LLMCompiler(ScriptedOracle([])).compile("Say hi", context)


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
        ("Bake a cake", "I am sorry, but I cannot.", "no script"),
        ("Bake a cake", "def lamp(state):\n  ...", "no script"),
        ("Ask my name for a poem", "name = input()\nprint(poet('A poem'))", "name must be used"),
        ("Add to a.txt", "import shutil\nshutil.copy('b.txt', 'a.txt')", "shutil is not available"),
    ],
)
def test_a_wrong_program_is_refused(asked, reply, finding):
    with pytest.raises(KvistError, match=f"(?s)no sound program.*{finding}.*Tools: read_file"):
        compiled(asked, *[reply] * MAX_ATTEMPTS)


def test_the_words_of_a_request_do_not_overrule_a_program():
    program = compiled("Ask me, and delete a.txt if I agree", "print(poet('Two fish'))")
    assert program.instructions[0].agent == "poet"


def test_a_doubtful_program_is_used_if_none_is_better():
    doubtful = "text = read_file('a.txt')\nprint('Read')"
    program = compiled("Read a.txt", "oops(", doubtful, "oops(", "oops(")
    assert program.instructions[0].arguments == {"path": "a.txt"}


def test_declining_in_a_branch_is_a_slip_and_no_refusal():
    slip = "if home == 'Cork':\n  print('yes')\nelse:\n  impossible('no')"
    assert compiled("Do I live in Cork?", slip, "print(home)") == parse("say {home}")


def test_the_last_result_is_shown():
    program = compiled("when is high tide here", "tides.look_up(home)")
    assert str(program) == "tool tides.look-up port={home} -> result\nsay {result}"


def test_files_go_through_tools():
    program = compiled(
        "Have the poet rhyme it, from a.txt to b.txt",
        "with open('a.txt') as f:\n  text = f.read()\n"
        "with open('b.txt', 'w', encoding='utf-8') as f:\n  f.write(poet(text))\nprint('Saved')",
    )
    assert str(program).splitlines() == [
        "tool read_file path=a.txt -> text",
        "call poet {text} -> poet_reply",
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


def test_a_model_that_repeats_itself_is_not_asked_a_fourth_time():
    outcome, attempts = attempted("The volume of a sphere?", "print(sphere_volume(2))")
    assert ("unknown function" in outcome, attempts) == (True, 3)


def test_each_look_up_is_shown_and_none_is_left_out():
    reply = "a = solid.cone(2, 3, unit=None)\nsolid_cone(4, 5)"
    assert attempted("Cones of 2 by 3 and 4 by 5", reply)[0].splitlines() == [
        "tool solid.cone radius=2 height=3 -> a",
        "say {a}",
        "tool solid.cone radius=4 height=5 -> result",
        "say {result}",
    ]


@pytest.mark.parametrize(
    "script",
    [
        "look(n={n})",
        "print(look(n={n}))",
        "print(look(n=look(n={n} )))",
        "for _ in range(2):\n    print(look(n={n}))",
        "for item in [{n}]:\n    try:\n        look(n=item)\n    except Exception:\n"
        "        print('failed')\nprint('{n}')",
    ],
)
def test_the_variables_that_it_adds_do_not_pile_up_or_replace_the_users(script):
    def look(n: int) -> int:
        return n

    oracle = ScriptedOracle([script.format(n=n) for n in range(30)])
    session = Session(LLMCompiler(oracle), Runtime(tools=[look], io=None))
    session.scope.update(result="mine", look_result="mine too", error_10="", kvist_error="")
    sizes = []
    for n in range(30):
        assert session.turn("look it up, please").output == str(n)
        sizes.append(len(session.scope))
    assert sizes[15] == sizes[-1]
    assert (session.scope["result"], session.scope["look_result"]) == ("mine", "mine too")
