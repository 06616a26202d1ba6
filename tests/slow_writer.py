"""An app whose embedded model writes half a script, and waits for a file before the rest."""

APP = """
import asyncio
from pathlib import Path

import kvist.oracles.local.oracle
from kvist import Environment, OracleError, Reply
from kvist.oracles.local.progress import stage


async def gate(name):
    while not Path(name).exists():
        await asyncio.sleep(0.02)


class Writer:
    async def reply(self, request):
        asked, on_text = request.messages[-1].text, request.on_text or len
        name = "mend" if "IndexError" in asked else "fail" if "Stumble" in asked else "greet"
        if "Break" in asked:
            raise OracleError("it broke")
        with stage("Loading the model"):
            await gate("loaded")
        first = f"# <b>{name}</b> \\x1b[2J\\n"
        on_text(first)
        await gate(name)
        rest = "print(sorted([1])[2])" if name == "fail" else "print('Hello')"
        on_text(rest)
        return Reply(rest)


kvist.oracles.local.oracle.LocalOracle = lambda name: Writer()
env = Environment(tools=["read_file"], store="store.db")
"""
