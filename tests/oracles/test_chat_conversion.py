import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kvist import Message, OracleError, ToolUse
from kvist.core.messages import ToolSpec
from kvist.oracles.hosted.chat import ChatReader, encode_message
from kvist.oracles.hosted.encoding import (
    Array,
    EncodingCache,
    encode_body,
    wire_name,
    with_real_names,
)
from kvist.oracles.hosted.failures import failure, retry_after


def streamed(*deltas, finish="stop"):
    reader = ChatReader()
    for delta in deltas:
        reader.event({"choices": [{"delta": delta}]})
    reader.event({"choices": [{"finish_reason": finish}]})
    return reader.reply()


def fragment(name=None, arguments=None, **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


@pytest.mark.parametrize(
    "fragments",
    [
        [fragment("a", '{"x": 1}'), fragment("b", "{}")],
        [fragment("a", '{"x": 1}', index=0, id=""), fragment("b", "{}", index=0, id="")],
        [fragment("b", "{}", index=1), fragment("a", {"x": 1}, index=0)],
        [fragment("a", '{"x"', id="1"), fragment("a", ": 1}", id="1"), fragment("b", "{}", id="2")],
        [fragment("a", '{"x"', id="1"), fragment("", ": 1}", id="2"), fragment("b", "{}", id="3")],
    ],
)
def test_calls_are_told_apart_however_a_server_numbers_them(fragments):
    calls = streamed(*fragments).calls
    assert [(call.name, call.arguments) for call in calls] == [("a", '{"x": 1}'), ("b", "{}")]


def test_unknown_fields_go_back_by_position():
    signed = {"extra_content": {"google": {"thought_signature": "sig"}}}
    reply = streamed(
        {"role": "assistant", "reasoning_content": "ha", "details": [1]},
        {"role": "assistant", "reasoning_content": "ha", "details": [2]},
        fragment("a", "{}", index=0),
        fragment("b", "{", index=1, **signed),
        fragment(None, "}", index=1, **signed),
    )
    calls = ToolUse("a", {}, "new1"), ToolUse("b", {}, "new2")
    sent = json.loads(encode_message(Message("assistant", calls=calls, extras=reply.extras)))
    assert (sent["reasoning_content"], sent["details"]) == ("haha", [1, 2])
    assert [call.get("extra_content") for call in sent["tool_calls"]] == [None, *signed.values()]


def test_a_character_cut_in_two_is_joined():
    assert streamed({"content": "\ud83d"}, {"content": "\ude00"}).text == "😀"


def test_an_unknown_finish_reason_is_not_taken_for_complete():
    assert streamed({"content": "Hi"}, finish="novel").stop == "cut_off"
    with pytest.raises(OracleError) as raised:
        streamed({"content": "Hi"}, finish="error")
    assert raised.value.kind == "outage"


@given(st.lists(st.text(max_size=80) | st.text("a._", max_size=70), max_size=6))
def test_tool_names_fit_and_come_back(names):
    names = list({*names, *map(wire_name, names)})
    sent = [wire_name(name) for name in names]
    assert all(name.isascii() and 0 < len(name) <= 64 and "." not in name for name in sent)
    calls = with_real_names([ToolUse(name) for name in sent], [ToolSpec(n, "", {}) for n in names])
    assert [call.name for call in calls] == names


@given(st.dictionaries(st.text(), st.lists(st.lists(st.text())) | st.text()))
def test_a_body_is_the_json_of_its_fields_and_of_the_parts_of_its_arrays(fields):
    body, expected = dict(fields), dict(fields)
    for name, value in fields.items():
        if isinstance(value, list):
            body[name] = Array([msgspec.json.encode(part)[1:-1] for part in value])
            expected[name] = [item for part in value for item in part]
    assert json.loads(encode_body(body)) == expected


def test_a_message_is_encoded_once_until_the_cache_is_full():
    encoded = []
    cache = EncodingCache(
        lambda m: encoded.append(m) or msgspec.json.encode(m.text), max_bytes=5000
    )
    small, large = Message("user", "a"), Message("user", "b" * 5000)
    assert cache.of([small, small]) == cache.of([small]) * 2 == [b'"a"'] * 2
    cache.of([large, small])
    assert encoded == [small, large, small]


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (400, {"type": "exceed_context_size_error", "message": "too much"}, "overflow"),
        (400, [{"error": {"message": "exceeds the maximum number of tokens allowed"}}], "overflow"),
        (429, {"message": "Request too large for gpt-4o on tokens per min"}, "overflow"),
        (429, {"code": "insufficient_quota"}, "rejected"),
        (200, {"error": {"type": "overloaded_error"}}, "outage"),
        (200, {"error": {"code": 401}}, "rejected"),
        (502, "<html>", "outage"),
    ],
)
def test_failures_are_sorted(status, body, kind):
    assert failure(body, status).kind == kind


@pytest.mark.parametrize("value", ["soon", "nan", "inf", ""])
def test_an_unreadable_retry_after_is_ignored(value):
    assert retry_after({"retry-after": value}) is None
