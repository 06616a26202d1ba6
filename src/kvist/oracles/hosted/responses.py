"""Models that speak OpenAI's Responses API: `openai:`."""

from dataclasses import replace
from typing import Any

from kvist.core.messages import Message, Reply, Request
from kvist.errors import OracleError
from kvist.oracles.hosted.oracle import HostedOracle
from kvist.oracles.hosted.providers import OPENAI
from kvist.oracles.hosted.responses_reply import ResponsesReader
from kvist.oracles.hosted.responses_request import encode_items, responses_body


class ResponsesOracle(HostedOracle):
    provider = OPENAI
    path = "/responses"
    _takes_temperature = True

    async def reply(self, request: Request) -> Reply:
        """Reasoning models refuse a temperature, and only their refusal tells which they are."""
        if request.temperature is not None and self._takes_temperature:
            try:
                return await super().reply(request)
            except OracleError as error:
                if error.kind != "rejected" or "temperature" not in str(error):
                    raise
                self._takes_temperature = False
        return await super().reply(replace(request, temperature=None))

    def encode(self, message: Message) -> bytes:
        return encode_items(message)

    def body(self, request: Request, encoded: list[bytes]) -> dict[str, Any]:
        return responses_body(self.model, request, encoded)

    def reader(self) -> ResponsesReader:
        return ResponsesReader()
