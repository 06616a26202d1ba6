"""The LoRA adapter that trains one small model for the compiler's task. training/ makes it."""

import contextlib
import math
from pathlib import Path
from typing import Any

ADAPTER = Path(__file__).with_name("compiler-adapter.gguf")
TRAINED_MODEL = "local:HuggingFaceTB/SmolLM3-3B"

# The model's own template would add the date and a long preamble. The adapter is on from REQUEST.
REQUEST, END = "<|im_start|>user", "<|im_end|>"

_LEAST_ODDS = 0.02


def has_adapter(model: str) -> bool:
    return model.casefold() == TRAINED_MODEL.casefold()  # as the hub compares names


def fixed_part(instructions: str) -> str:
    return f"<|im_start|>system\n{instructions}{END}\n"


def varying_part(message: str) -> str:
    return f"{REQUEST}\n{message}{END}\n<|im_start|>assistant\n```python\n"


def forks_in(tokens: list[dict[str, Any]], start: str) -> list[tuple[str, float]]:
    """Where the model nearly wrote something else, the likeliest first.

    Each is the reply up to and with that other token, and its odds against the written one.
    `tokens` are llama.cpp's log probabilities.
    """
    forks, written = [], start.encode()
    for token in tokens:
        for other in token["top_logprobs"]:
            odds = math.exp(other["logprob"] - token["logprob"])
            if other["id"] != token["id"] and odds >= _LEAST_ODDS:
                text = written + (bytes(other["bytes"]) or END.encode())
                with contextlib.suppress(UnicodeDecodeError):  # it ends inside a character
                    forks.append((text.decode(), odds))
        written += bytes(token["bytes"])
    return sorted(forks, key=lambda fork: -fork[1])
