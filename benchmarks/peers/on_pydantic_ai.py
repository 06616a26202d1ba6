"""Pydantic AI, with no store: it saves nothing."""

import script
from pydantic_ai import Agent
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import AgentInfo, FunctionModel
from pydantic_ai.usage import RequestUsage, UsageLimits


async def model(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
    page = script.next_page(messages[0].parts[0].content, len(messages))
    if page is None:
        part = TextPart(script.ANSWER)
    else:
        part = ToolCallPart("fetch", {"page": page}, f"call_{page}")
    # Given no usage, FunctionModel would estimate it from the whole conversation on every call.
    return ModelResponse([part], usage=RequestUsage(input_tokens=1, output_tokens=1))


def loop(_store: str, rounds: int) -> script.Figures:
    figures: script.Figures = {}
    reader = Agent(FunctionModel(model), name="reader", tools=[script.fetch])
    limits = UsageLimits(request_limit=rounds + 1)
    with script.timed(figures, "round_ms", per=rounds):
        result = reader.run_sync(script.prompt(rounds), usage_limits=limits)

    assert result.output == script.ANSWER
    parts = [part for message in result.all_messages() for part in message.parts]
    script.check((part.content for part in parts if part.part_kind == "tool-return"), rounds)
    return figures


if __name__ == "__main__":
    script.main(loop)
