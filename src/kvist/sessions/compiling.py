"""From a request to a checked program: what a session does around its compiler."""

import logging
from asyncio import AbstractEventLoop
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

from msgspec.structs import replace

from kvist.app.catalog import RuntimeCatalog
from kvist.compiler.protocol import METER, PROBE, Compiler, StubCompiler
from kvist.core.budget import Budget, Meter
from kvist.core.changes import count_of, plan_lines
from kvist.core.code import code_of
from kvist.core.state import EARLIER_PROGRAMS, State, Turn
from kvist.errors import KvistError, Problem, ProgramError
from kvist.language.instructions import Instruction, walk
from kvist.language.program import Program, script_in
from kvist.sessions.handle import SessionHandle
from kvist.values import Json, storable_text, to_json

Scope: TypeAlias = Mapping[str, Any]

_PLAN_LINES, _PLAN_WIDTH = 60, 300
_PLAIN = str, int, float, bool, list, dict, type(None)


class SessionCompiler:
    """`scope` is the session's own. A branch's program is compiled for another.

    For a `preview`, the compiler is lent a probe. Its tools run on `loop`, if the turn has one.
    """

    def __init__(
        self,
        handle: SessionHandle,
        scope: dict[str, Any],
        catalog: RuntimeCatalog,
        compiler: Compiler,
        preview: bool = False,
        loop: AbstractEventLoop | None = None,
    ) -> None:
        self._preview, self._loop = preview, loop
        self._handle, self._scope, self._catalog, self._compiler = handle, scope, catalog, compiler

    def compile(self, source: str | Program, scope: Scope, budget: Budget) -> Program:
        if isinstance(source, Program):
            source = self._redacted(source)
            return self.checked(source, {**scope, **source.parameters})
        if not source.strip():
            raise KvistError("the request is empty")
        meter = Meter(budget)
        program = self._known(source) or self._from_redacted(source, scope, meter)
        if meter.asked:
            self._handle.compiled.append((program, meter))
        self.checked(program, scope)
        if type(self._compiler) is not StubCompiler:
            self._catalog.compiled.append((self._handle.id, storable_text(str(program))))
        return program

    def _redacted(self, program: Program) -> Program:
        if not self._catalog.redactor:
            return program
        from kvist.sessions.redacting import redacted_program

        with self._handle.state(self._scope) as state:
            starts = [turn.start for turn in state.turns[-EARLIER_PROGRAMS:]]
        listings = [start.program for start in starts if start.program and start.redacted]
        return redacted_program(self._catalog.redactor, program, listings)

    def _from_redacted(self, request: str, scope: Scope, meter: Meter) -> Program:
        """Words are redacted before a compiler sees them, and a program once it is parsed."""
        if not (redactor := self._catalog.redactor):
            return self._from_compiler(request, scope, meter, [])
        from kvist.language.parser import starts_with_sign
        from kvist.sessions.redacting import redacted_request, remember

        if isinstance(self._compiler, StubCompiler) or starts_with_sign(request):
            return self._redacted(self._from_compiler(request, scope, meter, []))
        program = self._from_compiler(redacted_request(redactor, request), scope, meter, [])
        return remember(redactor, program)

    def recompile(self, request: str, scope: Scope, meter: Meter, failed: list[Json]) -> Program:
        return self.checked(self._from_compiler(request, scope, meter, failed), scope)

    def checked(self, program: Program, scope: Scope) -> Program:
        from kvist.language.checker import check  # an app of agents alone never needs it

        if not all(isinstance(step, Instruction) for step in program.instructions):
            raise KvistError("a Program holds instructions; get one from a compiler")
        toolbox = self._catalog.toolbox_for(walk(program.instructions), scope)
        listing, context = str(program), self._catalog.context(toolbox)
        reads_state = ["state"] if "{state." in listing else []
        if problems := check(program, context | {"scope": [*scope, *reads_state]}, _check_script):
            raise ProgramError(problems)
        return program

    def is_callable(self, name: str, program: Program) -> bool:
        """Whether a script would take the name for a tool or an agent, and not for a variable."""
        context = self._catalog.context(self._catalog.toolbox_for(walk(program.instructions)))
        return name in context["tools"] or name in context["agents"]

    def _known(self, text: str) -> Program | None:
        """The program that `text` is, if this session has compiled or run that before."""
        from kvist.language.parser import parse, script_program

        if type(self._compiler) is StubCompiler:
            return None
        known = {listing for id, listing in list(self._catalog.compiled) if id == self._handle.id}
        with self._handle.state(self._scope) as state:
            untrusted, run = may_have_shown_untrusted(state), state.listings
        for read in parse, script_program:  # a lone script is shown and saved as bare Python
            with suppress(KvistError):
                steps = read(text).instructions
                program = Program(steps, text, untrusted=untrusted)
                if steps and ((listing := storable_text(str(program))) in known or listing in run):
                    # The first turn to run it is charged for the compile, and finds it by identity.
                    return next(
                        (one for one, _ in self._handle.compiled if one == program), program
                    )
        return None

    def _from_compiler(
        self, request: str, scope: Scope, meter: Meter, failed: list[Json]
    ) -> Program:
        from kvist.language.conversions import type_of
        from kvist.language.parser import starts_with_sign

        is_only_parsed = type(self._compiler) is StubCompiler or starts_with_sign(request)
        if is_only_parsed:
            toolbox, outage = self._catalog.toolbox_for(()), None
        else:
            toolbox, outage = self._catalog.toolboxes.reachable()
        if outage:
            logging.getLogger("kvist").warning("compiling without a server's tools: %s", outage)
        context = self._catalog.context(toolbox) | {"scope": list(scope)}
        with self._handle.state(self._scope) as state:
            history = _earlier_programs(state, but_the_last=bool(failed))
            untrusted = not is_only_parsed and shows_untrusted(state, is_mending=bool(failed))
        types = {
            name: type_of(
                value if type(value) in _PLAIN else to_json(value, f"the variable {name!r}")
            )
            for name, value in scope.items()
            if isinstance(name, str)
        }
        context |= {"failed": failed} if failed else {}
        probe = None
        if self._preview and not (is_only_parsed or isinstance(self._compiler, StubCompiler)):
            from kvist.sessions.probing import SessionProbe
            from kvist.sessions.scratch import Scratch

            scratch = Scratch(
                self._handle, self._scope, self._catalog, request, meter.budget, bool(failed)
            )
            check = partial(self.checked, scope=scope)
            probe = SessionProbe(scratch, toolbox, check, untrusted, self._loop)
        token, lent = METER.set(meter), PROBE.set(probe)
        try:
            made = self._compiler.compile(request, context | {"history": history, "types": types})
        except KvistError as error:
            if outage and type(error) is KvistError:
                raise KvistError(f"{error}\nSome tools were left out: {outage}") from None
            raise
        finally:
            METER.reset(token)
            PROBE.reset(lent)
            if probe:
                probe.close()
        if not isinstance(made, Program):
            raise KvistError(f"a compiler gives a Program, not {type(made).__name__}")
        untrusted = untrusted or made.untrusted or bool(probe and probe.is_untrusted)
        return Program(made.instructions, request, untrusted=untrusted)


def _check_script(
    code: str, context: Mapping[str, Json], scope: Collection[str]
) -> tuple[list[Problem], set[str]]:
    from kvist.scripts.checker import check_script  # most programs have no script

    return check_script(code, context, scope)


def _earlier_programs(state: State, but_the_last: bool) -> list[Json]:
    """A stranger's text could steer the compiler, so no result is here but in a refused plan."""
    turns = [turn for turn in state.recent_turns() if turn.start.program]
    turns = turns[:-1] if but_the_last else turns
    told: list[Json] = []
    for turn in turns[-EARLIER_PROGRAMS:]:
        listing, source = turn.start.program or "", turn.start.source
        program = script_in(code_of(listing).program) or listing
        status = turn.end.status if turn.end else state.status
        request = "" if source.strip() == program.strip() else source
        edited = {"edited": True} if turn.start.edited else {}
        told.append({"request": request, "program": program, "status": status} | edited)
        if turn.refusal is not None and turn is turns[-1]:
            told[-1]["refused"] = {"plan": _refused_plan(turn), "reason": turn.refusal}
    return told


def shows_untrusted(state: State, is_mending: bool = False) -> bool:
    """Whether untrusted text may be in the programs, the plan or the error that a compiler sees."""
    if not (exposed := state.trust.turns):
        return False
    turns = [turn for turn in state.recent_turns() if turn.start.program]
    if is_mending and turns and turns.pop().start.seq in exposed:
        return True
    if turns and turns[-1].refusal is not None and turns[-1].start.seq in exposed:
        return True
    return any(turn.start.untrusted for turn in turns[-EARLIER_PROGRAMS:])


def may_have_shown_untrusted(state: State) -> bool:
    """For a program that comes back as text, so that no one knows which compile it is from."""
    return state.trust.has_shown_compiler or shows_untrusted(state)


def _refused_plan(turn: Turn) -> str:
    lines = list(plan_lines([replace(one, diff="") for one in turn.changes], (), ""))
    rest = [f"... ({count_of(turn.changes)} in all)"] if lines[_PLAN_LINES:] else []
    return "\n".join([*(line[:_PLAN_WIDTH] for line in lines[:_PLAN_LINES]), *rest])
