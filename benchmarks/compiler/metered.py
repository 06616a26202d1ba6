"""What a case costs in model calls."""

from dataclasses import replace
from typing import Any, Self

from kvist import Model, Oracle, OracleError, Reply, Request, Usage

MAX_REPLY_TOKENS = 512


class Metered:
    """A model that keeps its replies. A `steady` one has temperature 0 and a cap on tokens.

    `failure` is why the last request got no reply, which a session would report as its own failure.
    """

    def __init__(self, model: Oracle, steady: bool = False) -> None:
        self.model, self.steady = model, steady
        self.replies: list[Reply] = []
        self.failure: OracleError | None = None

    @classmethod
    def named(cls, name: str, steady: bool) -> Self:
        return cls(Model(name), steady)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.model, name)

    async def reply(self, request: Request) -> Reply:
        if self.steady:
            request = replace(request, temperature=0, max_tokens=MAX_REPLY_TOKENS)
        try:
            reply = await self.model.reply(request)
        except OracleError as error:
            self.failure = error
            raise
        self.failure = None
        self.replies.append(reply)
        return reply

    def spent(self) -> dict[str, int]:
        usage = sum((reply.usage for reply in self.replies), Usage())
        return {
            "model_calls": len(self.replies),
            "input_tokens": usage.input_tokens,
            "output_tokens": usage.output_tokens,
        }
