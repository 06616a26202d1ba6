"""OpenTelemetry GenAI spans. They carry names, counts and outcomes, and never any content."""

import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from kvist.core.entries import (
    AnyEntry,
    Interrupted,
    OracleFailure,
    OracleResponse,
    ToolResult,
)

if TYPE_CHECKING:
    from opentelemetry.trace import Span

_PROVIDERS = {"openai-chat": "openai"}


def is_set_up() -> bool:
    """Whoever has set up tracing has imported it, so Kvist never does so first."""
    return "opentelemetry.trace" in sys.modules


@contextmanager
def span(operation: str, subject: str, session: str, **more: str) -> Iterator["Span | None"]:
    """`more` is attributes under `gen_ai.`, with `_` for a dot."""
    if not is_set_up():
        yield None
        return
    from opentelemetry import trace

    attributes = {"operation_name": operation, "conversation_id": session, **more}
    with trace.get_tracer("kvist").start_as_current_span(
        f"{operation} {subject}".strip(),
        kind=trace.SpanKind.CLIENT if operation == "chat" else trace.SpanKind.INTERNAL,
        attributes={f"gen_ai.{k.replace('_', '.')}": v for k, v in attributes.items() if v},
        record_exception=False,
    ) as current:
        yield current


def provider_of(model: str) -> str:
    prefix = model.partition(":")[0]
    return _PROVIDERS.get(prefix, prefix)


def mark_failed(current: "Span", kind: str) -> None:
    from opentelemetry.trace import StatusCode

    current.set_status(StatusCode.ERROR)
    current.set_attribute("error.type", kind)


def traced(
    effect: Callable[[], Awaitable[AnyEntry]],
    operation: str,
    subject: str,
    session: str,
    **more: str,
) -> Callable[[], Awaitable[AnyEntry]]:
    async def run() -> AnyEntry:
        with span(operation, subject, session, **more) as current:
            result = await effect()
            if current:
                _record(current, result)
            return result

    return run if is_set_up() else effect


def _record(current: "Span", result: AnyEntry) -> None:
    match result:
        case OracleResponse(usage=usage):
            current.set_attribute("gen_ai.response.finish_reasons", [result.stop])
            if result.model:
                current.set_attribute("gen_ai.response.model", result.model)
            if usage:
                current.set_attribute("gen_ai.usage.input_tokens", usage.input_tokens)
                current.set_attribute("gen_ai.usage.output_tokens", usage.output_tokens)
                current.set_attribute("gen_ai.usage.cache_read.input_tokens", usage.cached_tokens)
        case OracleFailure() | Interrupted():
            mark_failed(current, result.cause)
        case ToolResult(error=str()):
            mark_failed(current, "tool_error")
