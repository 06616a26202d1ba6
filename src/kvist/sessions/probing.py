"""The `Probe` that a session lends its compiler: what is looked at, shown, logged and remembered.

Each look and each trial is a preview of its own, which `scratch` runs.
"""

import asyncio
import contextvars
import hashlib
import time
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import wait
from copy import deepcopy
from functools import partial
from typing import Any, TypeVar, get_args

from msgspec.structs import replace

from kvist.app.toolboxes import Toolbox, described
from kvist.compiler.protocol import GIVEN_UP, ON_DRAFT, PROBE, Outcome, Seen
from kvist.compiler.shapes import files_named, head_of, shape_of
from kvist.core.directives import Directive
from kvist.core.entries import Look, ToolCall, ToolResult, Trial
from kvist.core.messages import ToolUse
from kvist.core.state import Shape, State
from kvist.engine.playback import only_steers
from kvist.engine.watching import Onlookers
from kvist.errors import KvistError, ProgramError
from kvist.language.instructions import ToolStep
from kvist.language.program import Program
from kvist.language.schema import branches, listed, properties, types
from kvist.scripts.functions import file_tools, functions_of
from kvist.sessions.scratch import Report, Scratch
from kvist.threads import is_abandoned, run_blocking
from kvist.tools.definition import Tool
from kvist.tools.shared_state import SharedState
from kvist.values import Json, canonical, storable_text

T = TypeVar("T")

_FILES, _TOOLS = 4, 8
_LOOK_SECONDS, _TRIAL_SECONDS = 5.0, 30.0  # for all the looks of a compile, and for each trial
_POLL_SECONDS = 0.1
_IN_PLACE_OF_A_TYPE = {"enum", "const", "$ref", "allOf", "anyOf", "oneOf"}


class SessionProbe:
    """Implements `Probe`, for one compile. `is_untrusted` tells what the compiler has seen so far.

    An async tool may be bound to the `loop` of its turn, so the work is sent there.
    """

    def __init__(
        self,
        scratch: Scratch,
        toolbox: Toolbox,
        check: Callable[[Program], object],
        is_untrusted: bool,
        loop: asyncio.AbstractEventLoop | None,
    ) -> None:
        self.is_untrusted = is_untrusted
        self._scratch, self._check, self._loop = scratch, check, loop
        self._described = described(toolbox)
        self._tools = {n: one for n in self._described if isinstance(one := toolbox[n], Tool)}
        self._seconds_left, self._is_closed = _LOOK_SECONDS, False
        self._given_up = GIVEN_UP.get()
        self._context = contextvars.copy_context()  # a tool may compile something of its own
        self._context.run(PROBE.set, None)
        self._context.run(ON_DRAFT.set, None)

    def look(self, request: str) -> Seen:
        return self._blocking(partial(self._look, storable_text(request)))

    def trial(self, program: Program) -> Outcome:
        try:
            self._check(program)
        except ProgramError as error:
            return self._blocking(partial(self._trial, program, storable_text(str(error))))
        return self._blocking(partial(self._trial, program, None))

    def close(self) -> None:
        self._is_closed = True

    def _blocking(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        self._require_wanted()
        if not self._loop:
            return self._context.copy().run(run_blocking, work())
        future = self._context.copy().run(asyncio.run_coroutine_threadsafe, work(), self._loop)
        try:
            while not future.done():
                wait([future], _POLL_SECONDS)
                self._require_wanted()
            return future.result()
        finally:
            future.cancel()

    def _require_wanted(self) -> None:
        if self._is_closed or is_abandoned() or (self._given_up and self._given_up.done()):
            raise KvistError("no one waits for this compile any more")

    # Looks

    async def _look(self, request: str) -> Seen:
        functions = functions_of({"tools": self._described})
        for_files = {verb: functions[name] for verb, name in file_tools(functions).items() if name}
        files = {}
        if (reader := for_files.get("read")) and _only_reads(self._tools.get(reader.name)):
            parameter = next(iter(reader.parameters.values())).name
            for path in files_named(request)[:_FILES]:
                if (head := await self._look_at_file(reader.name, parameter, path)) is not None:
                    files[path] = head

        known = await self._read(self._shapes_in)
        names = self._worth_a_look({function.name for function in for_files.values()})
        # One that gave nothing before comes last, so that a slow one cannot keep the rest unseen.
        for name in sorted(names, key=known.__contains__):
            if self._seconds_left > 0 and not (name in known and known[name].schema):
                look, value = await self._call(name, {})
                shape, declared = _shape_of([value]), _digest(self._tools[name])
                await self._log(replace(look, shape=shape, declared=declared))

        known = await self._read(self._shapes_in)
        shapes = await self._read(self._shapes_of_failure) if self._scratch.is_mending else {}
        shapes |= {name: shape.schema for name, shape in known.items() if shape.schema}
        self.is_untrusted |= any(shape.untrusted and shape.schema for shape in known.values())
        return Seen(files, deepcopy(shapes))

    async def _look_at_file(self, tool: str, parameter: str, path: str) -> str | None:
        if self._seconds_left <= 0:
            return None
        look, text = await self._call(tool, {parameter: path})
        head = head_of(text) if isinstance(text, str) else None
        await self._log(replace(look, head=head))
        self.is_untrusted |= look.untrusted and bool(head)
        return head

    def _worth_a_look(self, file_tools: set[str]) -> list[str]:
        """The same in each turn. Those that declare the least come first."""
        names = [n for n, one in self._tools.items() if n not in file_tools and _has_records(one)]
        names.sort(key=lambda name: _is_declared(self._tools[name]._returns))
        return names[:_TOOLS]

    async def _call(self, tool: str, arguments: dict[str, Json]) -> tuple[Look, Json]:
        """A look that shows nothing yet, and the result. No argument is read as syntax."""
        step = ToolStep(tool, {name: f"{{given.{n}}}" for n, name in enumerate(arguments)})
        listing, variables = str(Program([step])), {"given": list(arguments.values())}
        began = time.monotonic()
        report = await self._scratch.run(listing, self._seconds_left, variables=variables)
        self._seconds_left -= time.monotonic() - began

        result = report.results[-1] if report.results else ToolResult(tool=tool)
        why = "it would change something" if report.holds else report.stopped
        error = why or result.error or report.error
        made = report.reads[0].arguments if report.reads else arguments  # a hook may change them
        look = Look(tool=tool, arguments=made, error=error, untrusted=report.untrusted)
        return look, result.value if error is None else None

    def _shapes_in(self, state: State) -> dict[str, Shape]:
        """Of the tools that still declare what they did then."""
        return {
            name: shape
            for name, tool in self._tools.items()
            if (shape := state.shapes.get(name)) and shape.declared == _digest(tool)
        }

    def _shapes_of_failure(self, state: State) -> dict[str, Json]:
        exchanges = state.preview.exchanges.values() if state.preview else ()
        replies = (reply for exchange in exchanges for reply in exchange.replies)
        return self._undeclared(reply for reply in replies if isinstance(reply, ToolResult))

    def _undeclared(self, results: Iterable[ToolResult]) -> dict[str, Json]:
        values: dict[str, list[Json]] = {}
        for result in results:
            if result.tool in self._tools and result.value not in (None, [], {}):
                values.setdefault(result.tool, []).append(result.value)
        return {
            name: shape
            for name, given in values.items()
            if not _is_declared(self._tools[name]._returns) and (shape := _shape_of(given))
        }

    # Trials

    async def _trial(self, program: Program, problems: str | None) -> Outcome:
        listing, untrusted = storable_text(str(program)), self.is_untrusted or program.untrusted
        report = Report(error=problems, untrusted=untrusted)
        if problems is None:
            report = await self._scratch.run(listing, _TRIAL_SECONDS, untrusted)
        shapes = self._undeclared(report.results)
        trial = Trial(
            program=listing,
            reads=_distinct(report.reads),
            planned=len(report.holds),
            error=report.error,
            stopped=bool(report.stopped),
            shapes=shapes,
            declared={name: _digest(self._tools[name]) for name in shapes},
            untrusted=report.untrusted,
        )
        await self._log(trial)
        self.is_untrusted |= trial.untrusted
        changes = [(hold.tool, hold.shown or hold.arguments) for hold in report.holds]
        return deepcopy(Outcome(changes, report.said, trial.error, trial.stopped))

    # The session

    async def _read(self, function: Callable[[State], T]) -> T:
        return await self._scratch.handle.read(self._scratch.scope, function)

    async def _log(self, entry: Look | Trial) -> None:
        handle = self._scratch.handle
        logged = await handle.off_loop(handle.steer, self._scratch.scope, lambda _: [entry])
        Onlookers(handle.watchers, lambda: None).announce(logged)


def _only_reads(tool: Tool | None) -> bool:
    return bool(tool and tool.read_only and not tool.approve)


def _has_records(tool: Tool) -> bool:
    """Whether it can be called as it is, and may give something with fields."""
    if not _only_reads(tool) or tool.parameters.get("required"):
        return False
    if SharedState in tool._injected.values() or tool._is_clock or only_steers(tool):
        return False
    has_no_value = tool._hints.returns in (None, type(None), *get_args(Directive))
    return not (has_no_value or _is_declared(tool._returns, may_have_fields=False))


def _is_declared(schema: Json, may_have_fields: bool = True) -> bool:
    """Whether a schema names each field of a result. With no fields, it has only scalars."""
    waiting, seen = [schema], set()  # a type may refer to itself
    while waiting:
        if not isinstance(whole := waiting.pop(), dict):
            return False
        for part in branches(whole, schema):
            if id(part) in seen:
                continue
            seen.add(id(part))
            kinds = types(part)
            if "object" in kinds:
                if not (may_have_fields and properties(part)):
                    return False
                waiting += properties(part).values()
            if "array" in kinds:
                waiting += listed(part, "prefixItems") or [part.get("items")]
            if not kinds and _IN_PLACE_OF_A_TYPE.isdisjoint(part):
                return False
    return True


def _shape_of(values: list[Json]) -> dict[str, Json] | None:
    """None if they are too empty to tell."""
    shape = inner = shape_of(values)
    while "items" in inner:
        inner = inner["items"]
    return shape if inner and inner.get("properties") != {} else None


def _digest(tool: Tool) -> str:
    return hashlib.blake2b(canonical([tool.parameters, tool._returns]), digest_size=8).hexdigest()


def _distinct(calls: list[ToolCall]) -> tuple[ToolUse, ...]:
    uses = {canonical([c.tool, c.arguments]): ToolUse(c.tool, c.arguments) for c in calls}
    return tuple(uses.values())
