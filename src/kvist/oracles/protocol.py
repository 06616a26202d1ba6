"""What the engine needs of a model."""

from typing import Protocol, runtime_checkable

from kvist.core.messages import Reply, Request


@runtime_checkable
class Oracle(Protocol):
    """A model.

    It may also have a `name`, for the log, and a `context_window` in tokens, which lets the engine
    trim a conversation before the model refuses it. Reading either must be instant.
    """

    async def reply(self, request: Request) -> Reply:
        """Make one attempt, or raise `OracleError`. Retrying is the engine's job."""
        ...
