"""Models that speak Anthropic's Messages API: `anthropic:`."""

from typing import Any

from kvist.core.messages import Message, Reply, Request
from kvist.oracles.hosted.anthropic_reply import MessagesReader
from kvist.oracles.hosted.anthropic_request import encode_blocks, messages_body
from kvist.oracles.hosted.clients import connect
from kvist.oracles.hosted.oracle import HostedOracle
from kvist.oracles.hosted.providers import ANTHROPIC, locate


class AnthropicOracle(HostedOracle):
    provider = ANTHROPIC
    path = "/v1/messages"

    async def reply(self, request: Request) -> Reply:
        if request.output:  # the SDK adapts the schema, and this imports it off the event loop
            await connect(locate(self.provider, self.settings))
        return await super().reply(request)

    def encode(self, message: Message) -> bytes:
        return encode_blocks(message)

    def body(self, request: Request, encoded: list[bytes]) -> dict[str, Any]:
        return messages_body(self.model, request, encoded)

    def reader(self) -> MessagesReader:
        return MessagesReader()
