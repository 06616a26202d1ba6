"""The tokens of a run, from what its model was sent and wrote.

Chat markup and the ids of calls differ by provider, and are left out. They grow with the number of
messages, so that favours the tool loop.
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile

from kvist import Message, Reply, Request

TOKENIZER = "HuggingFaceTB/SmolLM3-3B"
REVISION = "fcdab600285a1a9288ed2b08a38e2499bb9cca79"
# Assumed prices, in input tokens.
OUTPUT_PRICE = 5
CACHED_PRICE = 0.1


@dataclass
class Tally:
    calls: int = 0
    input: int = 0
    output: int = 0
    repeated: int = 0  # of the input, what a prompt cache could serve

    @property
    def cost(self) -> float:
        return self.input + OUTPUT_PRICE * self.output

    @property
    def cached_cost(self) -> float:
        return self.cost - (1 - CACHED_PRICE) * self.repeated


def load_counter() -> Callable[[str], int]:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    file = hf_hub_download(TOKENIZER, "tokenizer.json", revision=REVISION, token=False)
    tokenizer = Tokenizer.from_file(file)
    return lambda text: len(tokenizer.encode(text, add_special_tokens=False))


def tally(
    exchanges: Iterable[tuple[Request, Reply]], count: Callable[[str], int], compact: bool = False
) -> Tally:
    """With `compact`, tools' results count as if their JSON had no spaces."""
    total, seen = Tally(), []
    for request, reply in exchanges:
        sent, written = list(_sent(request, compact)), list(_said(reply))
        same = takewhile(lambda pair: pair[0] == pair[1], zip(sent, seen, strict=False))
        total.calls += 1
        total.input += sum(map(count, sent))
        total.output += sum(map(count, written))
        total.repeated += sum(count(text) for text, _ in same)
        seen = sent + written  # the best cache keeps the model's own reply too
    return total


def _sent(request: Request, compact: bool) -> Iterator[str]:
    yield request.instructions
    for tool in request.tools:
        yield _json(
            {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
        )
    for message in request.messages:
        if compact and message.role == "tool" and message.text.startswith(("[", "{")):
            yield _json(json.loads(message.text))
        else:
            yield from _said(message)


def _said(message: Message | Reply) -> Iterator[str]:
    yield message.text
    for call in message.calls:
        yield call.name + _json(call.arguments)


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))
