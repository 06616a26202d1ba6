"""Models that speak Chat Completions: `openai-chat:` and `ollama:`."""

from typing import Any

from kvist.core.messages import Message, Request
from kvist.oracles.hosted.chat_reply import ChatReader
from kvist.oracles.hosted.chat_request import chat_body, encode_message
from kvist.oracles.hosted.oracle import HostedOracle
from kvist.oracles.hosted.providers import OLLAMA, OPENAI_CHAT


class ChatOracle(HostedOracle):
    provider = OPENAI_CHAT
    path = "/chat/completions"
    _limit_field = "max_completion_tokens"

    def encode(self, message: Message) -> bytes:
        return encode_message(message)

    def body(self, request: Request, encoded: list[bytes]) -> dict[str, Any]:
        return chat_body(self.model, request, encoded, self._limit_field)

    def reader(self) -> ChatReader:
        return ChatReader()


class OllamaOracle(ChatOracle):
    provider = OLLAMA
    _limit_field = "max_tokens"
