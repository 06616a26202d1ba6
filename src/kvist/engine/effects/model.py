"""One model call, and its reply made fit for the log."""

import asyncio
import random
import re
import time
from functools import partial

import msgspec

from kvist.core.conversation import Reply, Request, ToolUse, Usage
from kvist.core.entries import AskOracle, OracleFailure, OracleResponse, readable
from kvist.engine.effects.attempt import raise_if_cancelled, since
from kvist.errors import BadValueError, KvistError, OracleError, describe
from kvist.oracles.protocol import Oracle
from kvist.values import Json, as_json_text, from_json_text, storable_text, to_json

_USABLE_CALL_ID = re.compile(r"[\w-]{1,40}", re.ASCII)


async def consult(
    oracle: Oracle, request: Request, intent: AskOracle, used_ids: set[str]
) -> OracleResponse | OracleFailure:
    if intent.delay:
        await asyncio.sleep(intent.delay * random.uniform(1, 1.2))  # so that retries spread out
    started = time.perf_counter()
    try:
        reply = await oracle.reply(request)
        if not isinstance(reply, Reply):
            raise TypeError(f"an oracle gives a Reply, not {type(reply).__name__}")
        response = OracleResponse(
            stack=intent.stack,
            text=storable_text(reply.text),
            calls=identified(reply.calls, used_ids, intent.seq),
            stop=reply.stop,
            usage=_counted(reply.usage),
            extras=to_json(reply.extras, "the reply's extras"),
            model=reply.model,
            seconds=since(started),
        )
        return readable(response, "the model's reply")
    except (Exception, asyncio.CancelledError) as error:
        raise_if_cancelled()
        return _failure(intent, error, since(started))


def _counted(usage: Usage) -> Usage | None:
    known = usage.calls or usage.tokens or usage.dollars is not None
    return msgspec.structs.replace(usage, calls=1) if known else None


def _failure(intent: AskOracle, error: BaseException, seconds: float) -> OracleFailure:
    failure = partial(OracleFailure, stack=intent.stack, seconds=seconds)
    if isinstance(error, OracleError):
        message = storable_text(str(error))
        return failure(error=message, cause=error.kind, retry_after=error.retry_after)
    unreachable = isinstance(error, ConnectionError | TimeoutError)
    message = storable_text(str(error) if type(error) is KvistError else describe(error))
    return failure(error=message, cause="rejected" if unreachable else "fault")


def identified(calls: tuple[ToolUse, ...], used: set[str], seq: int) -> tuple[ToolUse, ...]:
    """Calls with their arguments read, and with ids that any provider takes and none repeats."""
    uses: dict[str, ToolUse] = {}
    for slot, use in enumerate(calls):
        id = use.id or ""
        if not _USABLE_CALL_ID.fullmatch(id) or id in used or id in uses:
            id = f"call_{seq}_{slot}"
        while id in used or id in uses:
            id += "x"
        uses[id] = ToolUse(storable_text(use.name) or "unnamed", _read_arguments(use.arguments), id)
    return tuple(uses.values())


def _read_arguments(sent: object) -> Json:
    """An object, or else the text that the model sent in place of one."""
    try:
        arguments = to_json(sent)
        if isinstance(arguments, str):
            arguments = from_json_text(arguments, "") if arguments.strip() else None
    except BadValueError:
        return storable_text(str(sent))
    if arguments is None:
        return {}
    return arguments if isinstance(arguments, dict) else as_json_text(arguments)
