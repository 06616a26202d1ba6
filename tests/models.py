"""The real models that tests run. Their first use downloads them, and so does running this file."""

import asyncio

from kvist import Message, Request

# For tests of the compiler. It has the adapter, and is what `local` falls back on.
TRAINED = "local:HuggingFaceTB/SmolLM3-3B"

# For other tests that judge what the model says. It is twice as quick.
CAPABLE = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"

# For tests of the plumbing.
TINY = "local:HuggingFaceTB/SmolLM2-135M-Instruct"


def ask(oracle, text, instructions="", **options):
    """One reply to one message."""
    request = Request(instructions, [Message("user", text)], **options)
    return asyncio.run(oracle.reply(request))


if __name__ == "__main__":
    from kvist.oracles.local.cache import gguf_file
    from kvist.oracles.local.sources import parse_source

    for model in TRAINED, CAPABLE, TINY:
        gguf_file(parse_source(model.removeprefix("local:")))
