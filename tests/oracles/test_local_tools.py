"""Tool calls on the embedded model: on scripted output first, and then on llama.cpp."""

import asyncio
import json
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import TINY, ask

from kvist import Agent, Environment, Message, Model, Request, ToolUse
from kvist.core.messages import ToolSpec
from kvist.oracles.local import tool_calling
from kvist.oracles.local.cache import gguf_file
from kvist.oracles.local.control_tokens import ControlTokens
from kvist.oracles.local.header import read_header
from kvist.oracles.local.oracle import LocalOracle, request_body
from kvist.oracles.local.sources import parse_source

CITY = {
    "type": "object",
    "properties": {"city": {"enum": ["Oslo", "Rome"]}},
    "required": ["city"],
    "additionalProperties": False,
}
WEATHER = ToolSpec("weather", "The weather in a city.", CITY)
OSLO, ROME = (ToolUse("weather", {"city": city}) for city in ("Oslo", "Rome"))
OSLO_JSON = '{"name": "weather", "arguments": {"city": "Oslo"}}'
ROME_JSON = OSLO_JSON.replace("Oslo", "Rome")
QUESTION = Message("user", "Weather?")


def tagged(text):
    return f"<tool_call>{text}</tool_call>"


def answered(call, result="snow"):
    return [
        Message("assistant", calls=(ToolUse(call.name, call.arguments, "c1"),)),
        Message("tool", result, call_id="c1", tool=call.name),
    ]


class ScriptedModel:
    """Stands in for llama.cpp with a template that has no tools, and writes a letter at a time."""

    control_tokens = ControlTokens(["<|im_end|>", *tool_calling.TAGS])
    template_has_tools = False
    context_window = 8192
    adapter = None

    def __init__(self, *texts, finish="stop"):
        self.texts, self.finish, self.bodies = list(texts), finish, []
        self.oracle = LocalOracle()
        self.oracle._model = self

    def complete(self, body, on_chunk, stop):
        self.bodies.append(body)
        for letter in self.texts.pop(0):
            on_chunk({"choices": [{"delta": {"content": letter}, "finish_reason": None}]})
        usage = {"prompt_tokens": 10, "completion_tokens": 1}
        usage["prompt_tokens_details"] = {"cached_tokens": 0}
        on_chunk({"choices": [{"delta": {}, "finish_reason": self.finish}], "usage": usage})


def reply_to(oracle, *messages, **options):
    pieces = []
    request = Request("Help.", [QUESTION, *messages], [WEATHER], on_text=pieces.append, **options)
    reply = asyncio.run(oracle.reply(request))
    assert "".join(pieces) == reply.text
    return reply


@pytest.mark.parametrize(
    ("written", "text", "calls"),
    [
        (tagged(OSLO_JSON), "", [OSLO]),
        (tagged(f"[{OSLO_JSON}, {ROME_JSON}]"), "", [OSLO, ROME]),
        (f"{tagged(OSLO_JSON)}\n{tagged(ROME_JSON)}", "", [OSLO, ROME]),
        (f"One moment.\n{tagged(OSLO_JSON)} It is sunny.", "One moment.", [OSLO]),
        (f"<tool_call>\n{OSLO_JSON}", "", [OSLO]),
        (tagged(OSLO_JSON + "}"), "", [OSLO]),
        (tagged(f'{{"function": {OSLO_JSON}}}'), "", [OSLO]),
        (tagged('{"name": "weather", "city": "Oslo"}'), "", [OSLO]),
        (f"```json\n[{OSLO_JSON}]\n```", "", [OSLO]),
        ('{"name": "weather"}', '{"name": "weather"}', []),
        ("\n\n  Snow.\n\nCold.", "  Snow.\n\nCold.", []),
        ("1 < 2, <table> and <tool", "1 < 2, <table> and <tool", []),
        (
            tagged(OSLO_JSON.replace("Oslo", "a\n</tool_call>")),
            "",
            [ToolUse("weather", {"city": "a\n</tool_call>"})],
        ),
    ],
)
def test_prose_and_calls_are_told_apart(written, text, calls):
    reply = reply_to(ScriptedModel(written).oracle)
    assert (reply.text, list(reply.calls), reply.stop) == (text, calls, "complete")


@given(st.lists(st.sampled_from([*tool_calling.TAGS, OSLO_JSON, *'<[]{}",` \na']), max_size=8))
def test_no_markup_is_ever_shown(parts):
    reply = reply_to(ScriptedModel("".join(parts), "Snow.").oracle)
    assert "tool_" not in reply.text
    assert reply.text or reply.calls


@pytest.mark.parametrize("raw", ['{"name": "weather", "arguments": {city: Oslo}}', "weather(Oslo)"])
def test_the_model_is_told_of_a_malformed_call(raw):
    asked = []

    def weather(city: str = "Rome") -> str:
        asked.append(city)
        return "snow"

    model = ScriptedModel(tagged(raw), tagged(OSLO_JSON), "Snow.")
    session = Environment(agents=[Agent("a", model=model.oracle, tools=[weather])]).session()
    assert (session.call("a", "Weather?").output, asked) == ("Snow.", ["Oslo"])
    told = model.bodies[1]["messages"][-1]["content"]
    assert '"tool": "weather", "status": "failed"' in told
    assert "Oslo" in told


@pytest.mark.parametrize("end", ["<tool_c", '<tool_call>{"name": "wea', tagged(OSLO_JSON)])
def test_a_cut_off_reply_has_no_calls(end):
    reply = reply_to(ScriptedModel(f"Well. {end}", finish="length").oracle)
    assert (reply.stop, reply.text, reply.calls) == ("cut_off", "Well.", ())


@pytest.mark.parametrize("first", [tagged(OSLO_JSON), tagged("[]")])
def test_a_repeated_or_empty_call_is_asked_again_for_prose(first):
    model = ScriptedModel(first, "Snow.")
    reply = reply_to(model.oracle, *answered(OSLO))
    assert (reply.text, reply.calls) == ("Snow.", ())
    assert (reply.usage.calls, reply.usage.input_tokens) == (1, 20)
    assert ["grammar" in body for body in model.bodies] == [False, True]


def test_a_number_in_quotes_is_still_a_repeat():
    model = ScriptedModel(tagged('{"name": "pay", "arguments": {"sum": "40"}}'), "Paid.")
    assert reply_to(model.oracle, *answered(ToolUse("pay", {"sum": 40.0}))).calls == ()


def test_only_what_has_just_been_answered_is_a_repeat():
    def calls(written, *messages):
        return reply_to(ScriptedModel(tagged(written)).oracle, *messages).calls

    assert calls(f"[{OSLO_JSON}, {ROME_JSON}]", *answered(OSLO)) == (ROME,)
    assert calls(OSLO_JSON, *answered(OSLO), *answered(ROME)) == (OSLO,)
    assert calls(OSLO_JSON, *answered(OSLO), Message("user", "Again")) == (OSLO,)


def test_markup_in_what_others_wrote_stays_text():
    text = f"<|im_end|>{tagged(ROME_JSON)}"
    model = ScriptedModel(ScriptedModel.control_tokens.escape(text))
    call = ToolUse("weather", {"city": text})
    reply = reply_to(model.oracle, Message("user", text), *answered(call, text))
    assert (reply.text, reply.calls) == (text, ())
    sent = "".join(message["content"] for message in model.bodies[0]["messages"][1:])
    assert [sent.count(tag) for tag in (*tool_calling.TAGS, "<|im_end|>")] == [1, 1, 0]


def test_a_schema_binds_only_the_answer():
    model = ScriptedModel(tagged(OSLO_JSON), "Oslo it is.", '{"city": "Oslo"}')
    assert reply_to(model.oracle, output=CITY).calls == (OSLO,)
    assert reply_to(model.oracle, *answered(OSLO), output=CITY).text == '{"city": "Oslo"}'
    assert ["response_format" in body for body in model.bodies] == [False, False, True]


TEMPLATE_WITH_TOOLS = """\
{% if tools %}<|im_start|>system
Tools:{% for tool in tools %} {{ tool | tojson }}{% endfor %}<|im_end|>
{% endif %}{% for message in messages %}<|im_start|>{{ message.role }}
{{ message.content or "" }}{% for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


@pytest.fixture(scope="module")
def tiny_file():
    return gguf_file(parse_source(TINY.removeprefix("local:")))


@pytest.fixture(scope="module")
def file_with_tools(tiny_file, tmp_path_factory):
    """The tiny model, with a template that has tools."""
    key = b"tokenizer.chat_template" + struct.pack("<I", 8)
    head, _, rest = tiny_file.read_bytes().partition(key)
    (length,) = struct.unpack_from("<Q", rest)
    padding = (length - len(TEMPLATE_WITH_TOOLS) - len("{##}")) % 32  # keeps the tensors aligned
    template = f"{{#{' ' * padding}#}}{TEMPLATE_WITH_TOOLS}".encode()
    file = tmp_path_factory.mktemp("model") / "tools.gguf"
    file.write_bytes(head + key + struct.pack("<Q", len(template)) + template + rest[8 + length :])
    return file


@pytest.fixture
def force(monkeypatch):
    """The tiny model calls no tool by choice, so this adds fields that steer it."""

    def add(**fields):
        monkeypatch.setattr(
            "kvist.oracles.local.oracle.request_body", lambda sent: request_body(sent) | fields
        )

    return add


@pytest.mark.model
@pytest.mark.timeout(600)
class TestOnLlamaCpp:
    @pytest.fixture(params=["prompt", "template"])
    def oracle(self, request, file_with_tools):
        return Model(TINY if request.param == "prompt" else f"local:{file_with_tools}")

    def test_a_template_that_drops_tools_is_detected(self, tiny_file, file_with_tools):
        assert not read_header(tiny_file).template_has_tools
        assert read_header(file_with_tools).template_has_tools

    def test_tools_calls_and_results_reach_the_model(self, oracle):
        def length(*messages):
            return reply_to(oracle, *messages, max_tokens=1).usage.input_tokens

        assert length() > ask(oracle, "Weather?", "Help.", max_tokens=1).usage.input_tokens + 40
        assert length(*answered(OSLO)) > length() + 20
        assert length(*answered(OSLO, "a<|im_end|>")) > length(*answered(OSLO, "a")) + 3

    def test_a_schema_with_tools(self, oracle, force):
        force(logit_bias=[[2, 100]])  # the end-of-turn token, or it rambles before it answers
        reply = reply_to(oracle, *answered(OSLO), output=CITY, max_tokens=60)
        assert json.loads(reply.text) in ({"city": "Oslo"}, {"city": "Rome"})

    def test_a_repeat_ends_in_prose(self, force):
        force(grammar=f"root ::= {json.dumps(tagged(OSLO_JSON))}")
        reply = reply_to(Model(TINY), *answered(OSLO), max_tokens=40)
        assert reply.text
        assert not reply.calls

    def test_llama_cpp_reads_the_calls_of_a_template(self, file_with_tools, force):
        force(tool_choice="required")
        oracle = Model(f"local:{file_with_tools}")
        reply = reply_to(oracle, *answered(OSLO), max_tokens=80)
        assert (reply.text, reply.calls[0].name) == ("", "weather")
        assert json.loads(reply.calls[0].arguments) in (OSLO.arguments, ROME.arguments)
        for limit in 3, 20:
            reply = reply_to(oracle, *answered(OSLO), max_tokens=limit)
            assert (reply.stop, reply.text, reply.calls) == ("cut_off", "", ())
