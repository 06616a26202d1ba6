"""The OpenAI Agents SDK, with a `SQLiteSession`."""

import asyncio
import json
from contextlib import closing
from typing import Any, NoReturn

import script
from agents import (
    Agent,
    Model,
    ModelResponse,
    RunConfig,
    Runner,
    SQLiteSession,
    Usage,
    function_tool,
)
from openai.types.responses import (
    ResponseFunctionToolCall,
    ResponseOutputMessage,
    ResponseOutputText,
)


class ScriptedModel(Model):
    async def get_response(
        self, system_instructions: str | None, input: Any, *_: object, **__: object
    ) -> ModelResponse:
        page = script.next_page(input[0]["content"], len(input))
        if page is None:
            text = ResponseOutputText(type="output_text", text=script.ANSWER, annotations=[])
            item = ResponseOutputMessage(
                type="message", id="answer", role="assistant", status="completed", content=[text]
            )
        else:
            arguments = json.dumps({"page": page})
            item = ResponseFunctionToolCall(
                type="function_call", call_id=f"call_{page}", name="fetch", arguments=arguments
            )
        return ModelResponse(output=[item], usage=Usage(), response_id=None)

    def stream_response(self, *_: object, **__: object) -> NoReturn:
        raise NotImplementedError("nothing here streams")


def loop(store: str, rounds: int) -> script.Figures:
    figures: script.Figures = {}
    reader = Agent(name="reader", model=ScriptedModel(), tools=[function_tool(script.fetch)])
    settings = {"max_turns": rounds + 1, "run_config": RunConfig(tracing_disabled=True)}
    with closing(SQLiteSession("0", store)) as session:
        with script.timed(figures, "round_ms", per=rounds):
            run = Runner.run(reader, script.prompt(rounds), session=session, **settings)
            result = asyncio.run(run)
        assert result.final_output == script.ANSWER
    figures["disk_mb"] = script.disk_mb(store)

    with closing(SQLiteSession("0", store)) as session:
        saved = asyncio.run(session.get_items())
    script.check((item["output"] for item in saved if "output" in item), rounds)
    return figures


if __name__ == "__main__":
    script.main(loop)
