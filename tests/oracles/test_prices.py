import pytest

from kvist import KvistError, Model, Usage
from kvist.oracles.hosted.prices import custom_cost, listed_cost
from kvist.oracles.hosted.providers import ANTHROPIC, OPENAI_CHAT, Endpoint

MILLIONS = Usage(input_tokens=7_000_000, output_tokens=1_000_000, cached_tokens=2_000_000)
PROXY = "http://127.0.0.1:8080"


def test_own_prices_cover_the_cache():
    price = {"input": 1, "output": 10}
    assert custom_cost(price, MILLIONS, 1_000_000) == 17
    assert custom_cost(price | {"cache_read": 0.25, "cache_write": 2}, MILLIONS, 1_000_000) == 16.5


@pytest.mark.parametrize(
    ("provider", "model", "dollars"),
    [(OPENAI_CHAT, "gpt-4o", 25), (ANTHROPIC, "claude-haiku-4-5", 10.2), (ANTHROPIC, "new", None)],
)
def test_listed_prices_hold_behind_a_proxy(provider, model, dollars):
    assert listed_cost(Endpoint(provider, PROXY, ""), model, MILLIONS, 0) == pytest.approx(dollars)


def test_a_compatible_provider_has_its_own_list():
    deepseek = Endpoint(OPENAI_CHAT, "https://api.deepseek.com/v1", "")
    assert listed_cost(deepseek, "deepseek-chat", MILLIONS, 0) > 0


def test_counts_that_contradict_each_other_have_no_price():
    usage = Usage(input_tokens=1, cached_tokens=5)
    assert listed_cost(Endpoint(OPENAI_CHAT, PROXY, ""), "gpt-4o", usage, 0) is None


@pytest.mark.parametrize(
    ("price", "message"),
    [
        ((3, 15), "as in"),
        ({"input": 3}, "as in"),
        ({"input": 3, "ouput": 15}, "did you mean 'output'"),
        ({"input": -1, "output": 1}, "from 0 up"),
        ({"input": "3", "output": 1}, "from 0 up"),
    ],
)
def test_a_bad_price_is_refused(price, message):
    with pytest.raises(KvistError, match=message):
        Model("ollama:m", price=price)
