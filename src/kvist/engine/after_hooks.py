"""Puts a reply or a result through the hooks that come after a call, before it is logged."""

import dataclasses
from collections.abc import Awaitable
from functools import partial
from typing import Any, TypeAlias

from msgspec.structs import replace

from kvist.app.redaction import Redactor
from kvist.core.entries import AskOracle, OracleFailure, OracleResponse, ToolCall, ToolResult
from kvist.core.messages import Reply, Request, ToolUse, Usage
from kvist.engine.hook_chain import HookChain, HookError
from kvist.engine.tool_run import withheld
from kvist.files import KEEPER, opened
from kvist.oracles.protocol import Oracle
from kvist.tools.context import Context

Outcome: TypeAlias = OracleResponse | OracleFailure


@dataclasses.dataclass
class _Given:
    """A hook's reply takes the way of any model's, so it is checked and streamed like one."""

    given: Reply

    async def reply(self, request: Request) -> Reply:
        if request.on_text and self.given.text:
            request.on_text(self.given.text)
        return self.given


async def hooked_model_call(
    call: partial[Any], chain: HookChain, context: Context, redactor: Redactor
) -> Outcome:
    """`call` is `effects.call_model` with its arguments."""
    oracle, request, intent, *rest = call.args

    def attempt(oracle: Oracle, request: Request, intent: AskOracle) -> Awaitable[Outcome]:
        outcome: Awaitable[Outcome] = call.func(oracle, request, intent, *rest, **call.keywords)
        return outcome

    at_once, hooks = replace(intent, delay=0), chain.of["after_model"]
    if intent.rewrite and intent.rewrite.reply:
        return await attempt(_Given(replace(intent.rewrite.reply, model="hook")), request, at_once)
    listeners = [one.name for one in dataclasses.fields(request) if one.name.startswith("on_")]
    unheard = dataclasses.replace(request, **dict.fromkeys(listeners))
    streams = all(hook.streams for hook in hooks)
    raw = await attempt(oracle, request if streams else unheard, intent)
    if isinstance(raw, OracleFailure):
        return replace(raw, error=redactor.error(raw.error))
    if not hooks:
        return raw
    reply = Reply(raw.text, raw.calls, raw.usage or Usage(), raw.stop, raw.extras, raw.model)
    reply = replace(reply, files=tuple(opened(one, KEEPER.get()) for one in raw.files))
    spent: dict[str, Any] = {"usage": raw.usage, "seconds": raw.seconds, "model": raw.model}
    try:
        reply = await chain.after_model(context, unheard, reply)
    except HookError as error:
        reason = redactor.error(error.about("the model's reply"))
        spent["usage"] = raw.usage or Usage(calls=1, dollars=0)  # so that the budget counts it
        return OracleFailure(stack=raw.stack, error=reason, cause="hook", **spent)
    return replace(await attempt(_Given(reply), unheard if streams else request, at_once), **spent)


async def hooked_result(
    chain: HookChain, context: Context, redactor: Redactor, call: ToolCall, result: ToolResult
) -> ToolResult:
    try:
        return await chain.after_tool(context, ToolUse(call.tool, call.arguments), result)
    except HookError as error:
        return withheld(result, redactor.error(error.about("its result")))
