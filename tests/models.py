"""The real models that tests run. The first run downloads them into the user's cache."""

import asyncio

from kvist import Message, Request

# For tests that judge what the model says. All published figures are for it.
CAPABLE = "local:HuggingFaceTB/SmolLM2-1.7B-Instruct"

# For tests of the plumbing.
TINY = "local:HuggingFaceTB/SmolLM2-135M-Instruct"


def ask(oracle, text, instructions="", **options):
    """One reply to one message."""
    request = Request(instructions, [Message("user", text)], **options)
    return asyncio.run(oracle.reply(request))
