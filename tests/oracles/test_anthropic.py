"""What is particular to the Messages API. test_conformance.py has what all oracles share."""

import json
from typing import Any

import msgspec
import pytest
from pydantic import BaseModel, Field

from kvist import Message, OracleError, Request, ToolUse, Usage
from kvist.oracles.hosted.anthropic import MessagesReader, encode_blocks, messages_body

HELLO = Message("user", "Hello")
THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "signed"}
REDACTED = {"type": "redacted_thinking", "data": "sealed"}


def text(words):
    return {"type": "text", "text": words}


def use(id, arguments):
    return {"type": "tool_use", "id": id, "name": "look", "input": arguments}


def read(*blocks, reason="end_turn", **fields):
    reader = MessagesReader()
    reader.whole({"content": list(blocks), "stop_reason": reason, **fields})
    return reader.reply()


def read_streamed(*blocks, reason="end_turn"):
    reader = MessagesReader()
    for index, block in enumerate(blocks):
        deltas = []
        if block["type"] == "tool_use":
            spelt = (
                block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])
            )
            deltas = [{"type": "input_json_delta", "partial_json": letter} for letter in spelt]
            block = block | {"input": {}}
        for field in {"text", "thinking", "signature"} & block.keys():
            deltas += [{"type": f"{field}_delta", field: letter} for letter in block[field][1:]]
            block = block | {field: block[field][:1]}
        reader.event({"type": "content_block_start", "index": index, "content_block": block})
        for delta in deltas:
            reader.event({"type": "content_block_delta", "index": index, "delta": delta})
    reader.event({"type": "message_delta", "delta": {"stop_reason": reason}})
    return reader.reply()


def sent(*messages, instructions="", **options):
    request = Request(instructions, messages or [HELLO], **options)
    body = messages_body("claude", request, list(map(encode_blocks, request.messages)))
    return json.loads(msgspec.json.encode(body))


def test_thinking_goes_back_in_its_place_under_the_engines_ids():
    blocks = [THINKING, text("One."), use("", {"n": 1}), REDACTED, text("Två."), use("", {"n": 2})]
    reply = read(*blocks, reason="tool_use")
    assert reply == read_streamed(*blocks, reason="tool_use")
    assert reply.text == "One.Två."
    assert reply.extras == {"layout": [THINKING, 4, None, REDACTED, 4, None]}

    calls = (ToolUse("look", {"n": 1}, "a"), ToolUse("look", {"n": 2}, "b"))
    blocks[2]["id"], blocks[5]["id"] = "a", "b"
    said = Message("assistant", reply.text, calls, extras=reply.extras)
    assert sent(HELLO, said)["messages"][1]["content"] == blocks


def test_a_plain_reply_keeps_no_extras():
    assert read(text("One."), use("a", {}), reason="tool_use").extras is None


def test_a_reply_that_was_edited_is_sent_as_it_now_is():
    said = Message("assistant", "Longer.", extras=read(THINKING, text("Hi"), use("a", {})).extras)
    assert sent(HELLO, said)["messages"][1]["content"] == [THINKING, text("Longer.")]


def test_thinking_that_led_to_nothing_is_left_out():
    said = Message("assistant", extras=read(THINKING).extras)
    assert sent(HELLO, said, HELLO)["messages"] == [
        {"role": "user", "content": [text("Hello")] * 2}
    ]


@pytest.mark.parametrize("arguments", ['{"city": "Os', '"{}"', [1]])
def test_odd_arguments_are_not_mended(arguments):
    assert read_streamed(use("a", arguments), reason="tool_use").calls[0].arguments == arguments


def test_a_paused_reply_runs_nothing_and_goes_back_without_white_space_at_its_end():
    reply = read(THINKING, text("So far \n"), use("a", {}), reason="pause_turn")
    assert (reply.stop, reply.calls) == ("paused", ())
    said = Message("assistant", reply.text, extras=reply.extras)
    assert sent(HELLO, said)["messages"][1]["content"] == [THINKING, text("So far")]


def test_a_refusal_gives_its_explanation():
    reply = read(text("First"), reason="refusal", stop_details={"explanation": "Not allowed."})
    assert (reply.stop, reply.text) == ("refused", "Not allowed.")


@pytest.mark.parametrize(
    ("reason", "kind"),
    [("model_context_window_exceeded", "overflow"), ("schema_enforcement_failed", "outage")],
)
def test_stops_that_another_attempt_can_mend(reason, kind):
    with pytest.raises(OracleError) as raised:
        read(use("a", {}), reason=reason)
    assert raised.value.kind == kind


def test_a_negative_count_cannot_lower_what_a_run_has_spent():
    usage = {"input_tokens": 7, "cache_read_input_tokens": -5, "output_tokens": -1}
    assert read(text("Hi"), usage=usage).usage == Usage(0, 7, 0, 0)


def test_cache_writes_count_as_input_and_later_counts_win():
    reader = MessagesReader()
    first = {"input_tokens": 5, "cache_creation_input_tokens": 20, "cache_read_input_tokens": 300}
    last = {"input_tokens": 6, "cache_read_input_tokens": None, "output_tokens": 9}
    reader.event({"type": "message_start", "message": {"usage": first}})
    reader.event({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": last})
    assert (reader.reply().usage, reader.cache_writes) == (Usage(0, 326, 9, 300), 20)


def test_results_share_one_message_and_old_calls_offer_no_tool():
    body = sent(
        HELLO,
        Message("assistant", calls=(ToolUse("look", {}, "a"), ToolUse("look", {}, "b"))),
        Message("tool", "Rain", call_id="a"),
        Message("tool", "No", call_id="b", is_error=True),
        HELLO,
    )
    assert body["messages"][2]["content"] == [
        {"type": "tool_result", "tool_use_id": "a", "content": "Rain"},
        {"type": "tool_result", "tool_use_id": "b", "content": "No", "is_error": True},
        text("Hello"),
    ]
    assert (body["tools"][0]["name"], body["tool_choice"]) == ("look", {"type": "none"})


def test_it_streams_unasked_only_for_a_long_reply():
    assert "stream" not in sent()
    assert sent(max_tokens=64_000)["stream"] is True


class Line(BaseModel):
    count: int = Field(ge=1)


class Order(BaseModel):
    lines: list[Line]
    spare: Line | None = None


class Tree(BaseModel):
    children: list["Tree"]


def test_an_output_schema_is_closed_and_its_bounds_become_words():
    schema = sent(output=Order.model_json_schema())["output_config"]["format"]["schema"]
    line = schema["$defs"]["Line"]
    assert schema["additionalProperties"] is line["additionalProperties"] is False
    assert "minimum" not in line["properties"]["count"]
    assert "minimum: 1" in line["properties"]["count"]["description"]


@pytest.mark.parametrize("annotation", [dict[str, int], dict, Any, tuple[int, str], list, Tree])
def test_an_output_that_the_api_cannot_enforce_is_asked_for_in_words(annotation):
    class Answer(BaseModel):
        value: annotation

    body = sent(instructions="Be brief.", output=(schema := Answer.model_json_schema()))
    asked, _, shown = body["system"][0]["text"].partition("schema: ")
    assert ("output_config" in body, json.loads(shown)) == (False, schema)
    assert asked.startswith("Be brief.")
