"""The strict provider writes what the SDKs' types describe, and refuses what it should."""

import json
from http.client import HTTPConnection

import anthropic
import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import BaseModel, TypeAdapter
from strict_provider import chat, messages, responses
from strict_provider.script import Call, Failure, Turn
from strict_provider.server import APIS, KEY

TYPES = {
    chat: (ChatCompletion, TypeAdapter(ChatCompletionChunk)),
    responses: (Response, TypeAdapter(ResponseStreamEvent)),
    messages: (anthropic.types.Message, TypeAdapter(anthropic.types.RawMessageStreamEvent)),
}
CALLS = [Call("f", {"city": "Oslo"}, "a"), Call("g", {"city": "Rome"}, "b")]
FULL = Turn("Checking now.", CALLS, reasoning=True)
HELLO = {"role": "user", "content": "Hello"}

each_api = pytest.mark.parametrize("api", TYPES, ids=lambda api: api.__name__.split(".")[-1])


def untyped_fields(value):
    if isinstance(value, BaseModel):
        inner = [getattr(value, name) for name in type(value).model_fields]
        return set(value.model_extra) | untyped_fields(inner)
    return set().union(*map(untyped_fields, value)) if isinstance(value, list) else set()


@each_api
@pytest.mark.parametrize("stop", ["complete", "cut_off", "refused"])
def test_replies_and_events_fit_the_sdks_types(api, stop):
    turn = Turn(FULL.text, CALLS, stop, reasoning=True)
    body = {"model": "m", "stream_options": {"include_usage": True}}
    whole_type, event_type = TYPES[api]
    content, end = api.stream(turn, body, "s")
    events = [event for event in content + end if event not in ("[DONE]", {"type": "ping"})]
    if api is responses:
        events.append(api.error_event(Failure(500)))
    parsed = [whole_type.model_validate(api.whole(turn, body, "s"), strict=True)]
    parsed += [event_type.validate_python(event, strict=True) for event in events]
    additions = {"reasoning_content", "extra_content"} if api is chat else set()
    assert untyped_fields(parsed) == additions


@pytest.mark.parametrize("status", [*messages.ERROR_TYPES, 500])
def test_errors_fit_the_sdks_types(status):
    ours = anthropic.types.ErrorResponse.model_validate(messages.error_body(Failure(status)))
    theirs = openai.types.ErrorObject.model_validate(chat.error_body(Failure(status))["error"])
    assert ours.error.message == theirs.message == Failure(status).message


def test_the_sdks_own_helpers_put_the_streams_together(provider):
    provider.script(Turn(FULL.text, CALLS, fragments="interleaved"), FULL, FULL)
    with openai.OpenAI(api_key=KEY, base_url=f"{provider.url}/v1") as client:
        with client.chat.completions.stream(model="m", messages=[HELLO]) as stream:
            message = stream.get_final_completion().choices[0].message
        with client.responses.stream(model="m", input=[HELLO]) as stream:
            snapshots = [e.snapshot for e in stream if hasattr(e, "snapshot")]
    client = anthropic.Anthropic(api_key=KEY, base_url=provider.url)
    with client, client.messages.stream(model="m", messages=[HELLO], max_tokens=9) as stream:
        thinking, redacted, text, *uses = stream.get_final_message().content

    assert (message.content, text.text) == (FULL.text, FULL.text)
    assert [call.function.arguments for call in message.tool_calls] == [c.text for c in CALLS]
    assert {FULL.text, *(call.text for call in CALLS)} <= set(snapshots)
    assert [Call(use.name, use.input, use.id) for use in uses] == CALLS
    assert thinking.signature and redacted.data


def call(api, id="a", name="f", arguments='{"x": 1}'):
    function = {"name": name, "arguments": arguments}
    if api is responses:
        return {"type": "function_call", "call_id": id, **function}
    if api is chat:
        use = {"id": id, "type": "function", "function": function}
        return {"role": "assistant", "tool_calls": [use]}
    value = json.loads(arguments) if arguments.endswith("}") else arguments
    use = {"type": "tool_use", "id": id, "name": name, "input": value}
    return {"role": "assistant", "content": [use]}


def result(api, id="a"):
    return {
        chat: {"role": "tool", "tool_call_id": id, "content": "1"},
        responses: {"type": "function_call_output", "call_id": id, "output": "1"},
        messages: {"role": "user", "content": [{"type": "tool_result", "tool_use_id": id}]},
    }[api]


@pytest.fixture
def post(provider):
    """The reason for a refusal, or else the reply."""

    def post(api, *conversation, **fields):
        body = {"model": "m", "input" if api is responses else "messages": [HELLO, *conversation]}
        body |= ({"max_tokens": 9} if api is messages else {}) | fields
        (path,) = (path for path in APIS if APIS[path] is api)
        connection = HTTPConnection(provider.url.removeprefix("http://"))
        headers = {"authorization": f"Bearer {KEY}", "x-api-key": KEY}
        connection.request("POST", path, json.dumps(body), headers)
        with connection.getresponse() as response:
            reply = json.load(response)
        assert (response.status, len(provider.refused)) in [(200, 0), (400, 1)]
        return provider.refused.pop() if provider.refused else reply

    provider.script(lambda heard: Turn(calls=CALLS[:1], reasoning=heard.body["model"] == "thinks"))
    return post


@each_api
def test_calls_and_results_must_pair_up(post, api):
    asked, answered = call(api), result(api)
    assert post(api, asked, answered)["model"] == "m"
    assert "No result" in post(api, asked)
    assert "No result" in post(api, asked, HELLO, answered)
    assert "No open call" in post(api, answered)
    assert "No open call" in post(api, asked, result(api, "other"))
    assert "No open call" in post(api, asked, answered, answered)
    assert "unique" in post(api, asked, answered, asked, answered)
    assert "pattern" in post(api, call(api, ""), result(api, ""))
    assert "Arguments" in post(api, call(api, arguments='{"x": "1'), answered)
    assert "Arguments" in post(api, call(api, arguments=""), answered)


@each_api
@pytest.mark.parametrize("name", ["a.b", "", "x" * 65])
def test_bad_tool_names_are_refused(post, api, name):
    function = {"name": name, "parameters": {"type": "object"}}
    tool = {
        chat: {"type": "function", "function": function},
        responses: {"type": "function", **function},
        messages: {"name": name, "input_schema": {"type": "object"}},
    }[api]
    assert "Tool name" in post(api, tools=[tool])
    assert "Tool name" in post(api, call(api, name=name), result(api))


def test_each_api_has_refusals_of_its_own(post):
    loose = {"type": "json_schema", "name": "n", "strict": True, "schema": {"type": "object"}}
    blank = {"role": "assistant", "content": [{"type": "text", "text": " "}]}
    assert "temperature" in post(messages, temperature=0)
    assert "non-whitespace" in post(messages, blank)
    assert "non-empty" in post(messages, {"role": "assistant", "content": []})
    assert "additionalProperties" in post(messages, output_config={"format": loose})
    assert "additionalProperties" in post(responses, text={"format": loose})
    assert "async_" in post(responses, call(responses) | {"async_": None}, result(responses))
    assert "too short" in post(chat, tools=[])
    assert "got null" in post(chat, {"role": "assistant", "content": None})


@each_api
def test_reasoning_must_come_back_unchanged_and_only_to_its_author(post, api):
    reply = post(api, model="thinks")
    if api is chat:
        said = [reply["choices"][0]["message"]]
    else:
        said = reply.get("output") or [{"role": "assistant", "content": reply["content"]}]
    forged = json.loads(json.dumps(said).replace("-secret", "-forged"))
    assert "missing" in post(api, call(api), result(api), model="thinks")
    assert "changed" in post(api, *forged, result(api), model="thinks")
    assert "another provider's" in post(api, *said, result(api))
    assert post(api, *said, result(api), model="thinks")["model"] == "thinks"
