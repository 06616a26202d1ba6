"""What every oracle does with each thing that a provider can say."""

import asyncio
import json
from typing import get_args

import pytest
from anthropic.types import StopReason
from openai.types.chat.chat_completion import Choice
from openai.types.responses import ResponseStatus
from openai.types.responses.response import IncompleteDetails
from routes import MODELS, point_at
from strict_provider.script import Call, Failure, Page, Turn
from strict_provider.server import KEY, UNKNOWN_MODEL

from kvist import Message, Model, OracleError, Request, ToolUse
from kvist.core.messages import ToolSpec

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = ToolSpec("weather", "The weather in a city.", CITY)
HELLO = Message("user", "Hello")
OSLO = Call("weather", {"city": "Oslo"})
KEYED = [route for route in MODELS if route != "ollama"]


@pytest.fixture
def ask(provider, route, streamed, pieces):
    def ask(*messages, instructions="", model=None, **options):
        on_text = pieces.append if streamed else None
        request = Request(instructions, messages or [HELLO], on_text=on_text, **options)
        return asyncio.run(Model(model or MODELS[route]).reply(request))

    return ask


@pytest.fixture
def failure(ask):
    def failure(**options):
        with pytest.raises(OracleError) as raised:
            ask(tools=[WEATHER], **options)
        assert len(str(raised.value).splitlines()) == 1
        return raised.value

    return failure


def named_arguments(reply):
    return [
        (use.name, json.loads(use.arguments) if isinstance(use.arguments, str) else use.arguments)
        for use in reply.calls
    ]


def exchange(name, result="Rain", **fields):
    return [
        Message("assistant", calls=(ToolUse(name, {"city": "Oslo"}, "a"),)),
        Message("tool", result, call_id="a", tool=name, **fields),
    ]


def test_text(provider, ask, streamed, pieces):
    provider.script(text := 'Hej, 世界 🌍\n\ndata: [DONE]\u2028"quoted" ')
    earlier = [HELLO, Message("assistant", "Hi"), Message("user", "{{ again }} 世界")]
    reply = ask(*earlier, instructions="Be brief.", max_tokens=64)
    assert (reply.text, reply.calls, reply.stop) == (text, (), "complete")
    assert ("".join(pieces), len(pieces) > 1) == (text if streamed else "", streamed)
    (heard,) = provider.heard
    assert [(m.role, m.text) for m in heard.messages] == [(m.role, m.text) for m in earlier]
    assert (heard.instructions, heard.max_tokens, heard.tools) == ("Be brief.", 64, {})


def test_a_temperature_goes_only_where_it_is_taken(provider, ask, route):
    provider.script("ok")
    ask(temperature=0.0)
    assert provider.heard[0].body.get("temperature") == (None if route == "anthropic" else 0)


@pytest.mark.parametrize("blank", ["", " \n"])
def test_blank_messages_and_results_do_not_spoil_a_request(provider, ask, blank):
    provider.script("ok")
    opening = [Message("user", blank), Message("assistant", blank), HELLO]
    reply = ask(*opening, *exchange("weather", blank, is_error=True), instructions=blank)
    assert reply.text == "ok"


def test_an_empty_reply_is_empty_text(provider, ask):
    provider.script("")
    reply = ask()
    assert (reply.text, reply.stop) == ("", "complete")


def test_calls_come_back_and_their_results_go_out(provider, ask):
    provider.script(Turn("Checking.", [Call("weather", {"city": c}, c) for c in ("Ume", "Rom")]))
    reply = ask(tools=[WEATHER])
    assert named_arguments(reply) == [("weather", {"city": "Ume"}), ("weather", {"city": "Rom"})]
    assert (reply.text, reply.stop) == ("Checking.", "complete")
    assert [use.id for use in reply.calls] == ["Ume", "Rom"]
    assert provider.heard[0].tools["weather"]["properties"] == CITY["properties"]

    provider.script("Rain.")
    uses = tuple(ToolUse("weather", {"city": city}, city) for city in ("Ume", "Rom"))
    ask(
        HELLO,
        Message("assistant", reply.text, uses, extras=reply.extras),
        Message("tool", "Rain", call_id="Ume", tool="weather"),
        Message("tool", "No such city", call_id="Rom", tool="weather", is_error=True),
        Message("user", "And so?"),
        tools=[WEATHER],
    )
    _, asked, rain, error, last = provider.heard[1].messages
    assert asked.calls == [Call(use.name, use.arguments, use.id) for use in uses]
    assert (asked.text, rain.text, last.text) == ("Checking.", "Rain", "And so?")
    assert (error.call_id, "No such city" in error.text) == ("Rom", True)


def test_any_tool_name_is_made_acceptable_and_comes_back_as_it_was(provider, ask):
    names = ["files.read", "files_read", "files-read", "väder", "x" * 100 + "a", "x" * 100 + "b"]
    provider.script([Call(position) for position in range(len(names))])
    tools = [ToolSpec(name, "", CITY) for name in names]
    reply = ask(HELLO, *exchange("files.read"), tools=tools)
    assert [use.name for use in reply.calls] == names
    assert provider.heard[0].calls[0].name == next(iter(provider.heard[0].tools))


def test_a_call_of_a_tool_that_is_no_longer_offered_is_accepted(provider, ask):
    provider.script("ok")
    assert ask(HELLO, *exchange("gone.tool")).text == "ok"


def test_structured_output(provider, ask):
    place = {"type": "object", "properties": {"name": {"type": "string"}}}
    schema = CITY | {"properties": CITY["properties"] | {"near": place}}
    provider.script('{"city": "Oslo"}')
    assert json.loads(ask(output=schema).text) == {"city": "Oslo"}
    assert list(provider.heard[0].schema["properties"]) == ["city", "near"]


def test_usage_includes_cached_tokens_and_is_priced(provider, ask, route):
    provider.script(Turn("ok", input_tokens=1000, cached_tokens=600, output_tokens=50))
    usage = ask().usage
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (1000, 600, 50)
    # Dollars for a million fresh, cached and output tokens.
    prices = {"anthropic": (1, 0.1, 5), "ollama": (0, 0, 0)}
    fresh, cached, output = prices.get(route, (0.75, 0.075, 4.5))
    assert (usage.dollars or 0) == pytest.approx((400 * fresh + 600 * cached + 50 * output) / 1e6)


@pytest.mark.parametrize("route", KEYED)
def test_an_unknown_price_is_not_zero(provider, ask, route):
    provider.script("ok")
    usage = ask(model=f"{route}:house-model").usage
    assert (usage.tokens, usage.dollars) == (110, None)


@pytest.mark.parametrize("stop", ["cut_off", "refused"])
def test_an_unfinished_reply_says_why_and_is_still_counted(provider, ask, stop):
    provider.script(Turn("I will", [Call("weather", '{"city": "Os')], stop))
    reply = ask(tools=[WEATHER])
    assert (reply.stop, reply.usage.tokens) == (stop, 110)


def words(annotation):
    parts = get_args(annotation)
    return [annotation] if isinstance(annotation, str) else [w for p in parts for w in words(p)]


CHAT_STOPS = words(Choice.model_fields["finish_reason"].annotation)
STOPS = {
    "anthropic": words(StopReason),
    "openai": words(ResponseStatus) + words(IncompleteDetails.model_fields["reason"].annotation),
    "openai-chat": CHAT_STOPS,
    "ollama": CHAT_STOPS,
}
MEANINGS = {
    "complete": ["stop", "tool_calls", "completed", "end_turn", "stop_sequence", "tool_use"],
    "cut_off": ["length", "max_output_tokens", "max_tokens"],
    "refused": ["content_filter", "refusal"],
    "paused": ["pause_turn"],
}


@pytest.mark.parametrize(
    ("route", "word"),
    [
        (route, word)
        for route, known in STOPS.items()
        for word in [*known, "a_new_reason"]
        if word != "function_call"  # only the deprecated `functions` parameter leads to it
    ],
)
def test_every_stop_reason_that_the_sdks_know(provider, ask, word):
    provider.script(Turn("Some text", [OSLO] if "tool" in word else [], word))
    try:
        stop = ask(tools=[WEATHER]).stop
    except OracleError:
        stop = "an error"
    meant = [meaning for meaning, known in MEANINGS.items() if word in known]
    assert stop in (meant or ["cut_off", "refused", "an error"])


@pytest.mark.parametrize("fault", ["ends_early", "breaks", "error"])
def test_a_spoilt_reply_is_an_outage_however_whole_it_looks(provider, failure, fault):
    provider.script(Turn("Checking.", [OSLO], fault=fault))
    assert (failure().kind, len(provider.sizes)) == ("outage", 1)


@pytest.mark.parametrize(
    ("status", "headers", "kind", "wait"),
    [
        (429, {"retry-after": "7"}, "outage", 7),
        (429, {"retry-after-ms": "1500"}, "outage", 1.5),
        (503, {"retry-after": "soon"}, "outage", None),
        (500, {}, "outage", None),
        (529, {}, "outage", None),
        (400, {}, "rejected", None),
        (403, {}, "rejected", None),
    ],
)
def test_an_error_status_is_sorted_and_not_retried(provider, failure, status, headers, kind, wait):
    provider.script(Failure(status, "The cause,\nin two lines.", headers=headers))
    error = failure()
    assert (error.kind, error.retry_after, len(provider.sizes)) == (kind, wait, 1)
    assert "The cause" in str(error)


def test_retry_after_may_be_a_date(provider, failure):
    provider.script(Failure(429, headers={"retry-after": "Fri, 01 Jan 2100 00:00:00 GMT"}))
    assert failure().retry_after > 60


@pytest.mark.parametrize("route", ["openai", "openai-chat"])
def test_an_empty_account_is_not_waited_for(provider, failure):
    provider.script(Failure(429, "You exceeded your current quota.", "insufficient_quota"))
    assert failure().kind == "rejected"


@pytest.mark.parametrize("route", KEYED)
def test_a_wrong_key_names_its_variable_and_is_not_shown(provider, failure, route, monkeypatch):
    point_at(monkeypatch, provider.url, wrong := "sk-wrong-9876543210")
    error = failure()
    assert (error.kind, provider.keys, wrong in str(error)) == ("rejected", [wrong], False)
    assert f"{route.removesuffix('-chat').upper()}_API_KEY" in str(error)


@pytest.mark.parametrize("route", ["ollama"])
def test_ollama_is_not_given_the_key_of_another_provider(provider, ask):
    provider.script("ok")
    ask()
    assert KEY not in provider.keys


@pytest.mark.parametrize("route", KEYED)
def test_an_unknown_model_is_named(failure, route):
    error = failure(model=f"{route}:{UNKNOWN_MODEL}")
    assert (error.kind, UNKNOWN_MODEL in str(error)) == ("rejected", True)


def test_overflow(provider, failure):
    provider.limit = 10
    assert failure().kind == "overflow"


@pytest.mark.parametrize(
    "page",
    [
        Page("<html>\n<body>Sign in to the network</body>\n</html>" * 500),
        Page('{"hello": "world"}', "application/json"),
        Page("[]", "application/json"),
        Page("", "application/json"),
        Page("data: {not json\n\nevent: message_start\ndata: {not json\n\n", "text/event-stream"),
        Page("<html>\n<h1>Bad gateway</h1>\n</html>" * 500, status=502),
    ],
    ids=["html", "other-json", "list", "nothing", "bad-event", "html-502"],
)
def test_what_is_not_a_reply_gives_one_short_line(provider, failure, page):
    provider.script(page)
    assert len(str(failure())) < 1000


def test_a_server_that_is_gone_is_an_outage(provider, failure):
    provider.close()
    assert failure().kind == "outage"


@pytest.mark.parametrize("route", ["anthropic"])
def test_caching_is_asked_for_where_it_is_opt_in(provider, ask):
    provider.script("ok")
    ask(HELLO, *exchange("weather"), instructions="Be brief.", tools=[WEATHER])
    body = provider.heard[0].body
    assert "cache_control" in body or "cache_control" in body["messages"][-1]["content"][-1]


@pytest.mark.parametrize("route", ["openai"])
def test_the_provider_is_asked_to_keep_nothing(provider, ask):
    provider.script("ok")
    ask()
    assert provider.heard[0].body["store"] is False


def test_one_oracle_serves_one_event_loop_after_another(provider, route):
    provider.script("one", "two")
    oracle = Model(MODELS[route])
    replies = [asyncio.run(oracle.reply(Request("", [HELLO]))).text for _ in range(2)]
    assert (replies, oracle.name) == (["one", "two"], MODELS[route])
