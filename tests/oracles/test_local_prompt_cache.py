"""The compiler's prompt is read once as far as an app's tools, and then comes from disk."""

import asyncio
import json
import os
import subprocess
import sys

import pytest
from models import TINY

from kvist import Message, Model
from kvist.oracles.local import prompt_cache
from kvist.oracles.local.cache import gguf_file
from kvist.oracles.local.repeatable import RepeatableRequest
from kvist.oracles.local.sources import parse_source

pytestmark = pytest.mark.timeout(600)

COMPILE = """
import dataclasses, json, sys
from kvist import LLMCompiler, Model, Reply

class Counting:
    name = "local"

    async def reply(self, request):
        # The last example shows as much as all of them, and sooner.
        shorter = {"messages": request.messages[-3:], "fixed": request.fixed[-3:], "max_tokens": 4}
        request = dataclasses.replace(request, instructions="", **shorter)
        reply = await Model(sys.argv[1]).reply(request)
        print(json.dumps([reply.usage.input_tokens - reply.usage.cached_tokens, reply.text]))
        return Reply("print('hi')")

tools = {f"tool_{n}": {"description": "Rings the bell of one house in town."} for n in range(20)}
LLMCompiler(Counting()).compile(sys.argv[2], {"tools": tools})
"""


@pytest.fixture
def compiled(tmp_path):
    """Compiles in a new process, and gives the prompt tokens evaluated and the model's words."""
    model = f"local:{gguf_file(parse_source(TINY.removeprefix('local:')))}"

    def run(request="Say hi"):
        command = [sys.executable, "-c", COMPILE, model, request]
        environment = {**os.environ, "KVIST_CACHE": str(tmp_path)}
        return json.loads(subprocess.check_output(command, env=environment))

    return run


@pytest.mark.model
def test_a_second_process_reads_only_the_request_unless_the_state_is_damaged(compiled, tmp_path):
    first, words = compiled()
    second, words_again = compiled()
    assert second < 60 < 400 < first
    assert words_again == words

    [state] = (tmp_path / "prompts").iterdir()
    if os.name == "posix":
        assert (state.stat().st_mode & 0o777, state.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    whole = state.read_bytes()
    state.write_bytes(whole[:-100] + bytes(100))
    assert compiled("Say hi to my secret friend")[0] > first
    # Made anew during another request, it is the same: nothing of a request is in it.
    assert [file.read_bytes() == whole for file in state.parent.iterdir()] == [True]


@pytest.mark.model
def test_a_cache_that_cannot_be_written_only_costs_time(compiled, tmp_path):
    (tmp_path / "prompts").write_text("not a folder")
    assert compiled()[0] > 400


@pytest.mark.model
def test_a_seed_repeats_a_sample():
    def story(seed):
        messages = [Message("user", "Tell a story.")]
        request = RepeatableRequest("", messages, max_tokens=6, temperature=5, seed=seed)
        return asyncio.run(Model(TINY).reply(request)).text

    story(0)  # so that every try reuses the same prefix
    assert story(1) == story(1) != story(2)


def test_the_states_last_used_are_kept_within_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(prompt_cache, "MAX_BYTES", 25)
    for used, (name, size) in enumerate({"old": 10, "recent": 10, "new": 10, "huge": 30}.items()):
        (tmp_path / name).write_bytes(bytes(size))
        os.utime(tmp_path / name, (used, used))
    prompt_cache._trim(tmp_path)
    assert {file.name for file in tmp_path.iterdir()} == {"recent", "new"}
