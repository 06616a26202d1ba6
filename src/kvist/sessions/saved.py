"""Programs that a store keeps by name, to run again with no compiler."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from kvist.core.code import code_of
from kvist.core.state import State, Turn
from kvist.errors import KvistError, ProgramError, StoreError, unknown
from kvist.language.instructions import walk
from kvist.language.liveness import names_read
from kvist.language.program import Program
from kvist.sessions.compiling import Scope, SessionCompiler
from kvist.sessions.handle import SessionHandle
from kvist.stores.labels import Maker, labels_of
from kvist.stores.programs import programs_of
from kvist.stores.protocol import Store
from kvist.values import Json, storable_text, to_json

_NAME = re.compile(r"[A-Za-z][\w-]{0,63}", re.ASCII)  # so that any provider takes it for a tool


class _Stored(msgspec.Struct, omit_defaults=True):
    """The stored format: add fields with defaults, and change none."""

    program: str
    source: str = ""
    parameters: dict[str, Json] = {}
    origin: dict[str, Json] = {}  # the app and the folder of its session, for `kvist run`
    untrusted: bool = False
    maker: Maker | None = None


class SavedPrograms(Mapping[str, Program]):
    """The programs in a store, by name. `Session.save` adds one, and `del` removes it."""

    def __init__(self, open_store: Callable[[], Store]) -> None:
        self._open_store = open_store

    def __getitem__(self, name: str) -> Program:
        stored = self._stored(name)
        program = code_of(stored.program).program
        return Program(
            program.instructions, stored.source, name, stored.parameters, stored.untrusted
        )

    def _origin(self, name: str) -> dict[str, Json]:
        return self._stored(name).origin

    def _stored(self, name: str) -> _Stored:
        if (body := self._body(name)) is None:
            raise _NoSuchProgramError(unknown("saved program", str(name), self))
        try:
            return msgspec.json.decode(body, type=_Stored)
        except msgspec.DecodeError as error:
            raise StoreError(f"the saved program {name!r} cannot be read: {error}") from None

    def __contains__(self, name: object) -> bool:
        return self._body(name) is not None

    def __delitem__(self, name: str) -> None:
        if not (name in self and programs_of(self._open_store()).remove(name)):
            raise _NoSuchProgramError(unknown("saved program", str(name), self))

    def __iter__(self) -> Iterator[str]:
        store = self._open_store()
        return iter(programs_of(store).names() if hasattr(store, "programs") else ())

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _body(self, name: object) -> str | None:
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            return None
        store = self._open_store()
        return programs_of(store).get(name) if hasattr(store, "programs") else None


class _NoSuchProgramError(KvistError, KeyError):
    def __str__(self) -> str:
        return str(self.args[0])


def turn_to_save(state: State, seq: int | None) -> Turn:
    """The turn that began at entry `seq`, or else the last one that has a program."""
    others: list[str] = []
    for turn in reversed(state.turns):
        if turn.start.program is not None:
            if seq in (None, turn.start.seq):
                return turn
            others.append(str(turn.start.seq))
    if not others:
        raise KvistError("the session has run no program, so there is none to save")
    starts = ", ".join(reversed(others[:10]))
    raise KvistError(f"no program's turn begins at entry {seq!r}; some begin at {starts}")


def prepared(
    turn: Turn,
    name: str,
    parameters: Mapping[str, Any] | None,
    scope: Scope,
    compiler: SessionCompiler,
) -> Program:
    """A turn's program under a name, with its parameters."""
    from kvist.language.parameters import with_parameters

    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise KvistError(
            f"a program's name is a letter and up to 63 more letters, digits, _ or -, not {name!r}"
        )
    if not isinstance(parameters, Mapping | None):
        raise KvistError(f"parameters= takes a dict of names and their values, not {parameters!r}")
    start = turn.start
    program = replace(code_of(start.program or "").program, source=start.source, name=name)
    program = replace(program, untrusted=start.untrusted)
    given = start.parameters | to_json(parameters or {}, "the parameters")
    free = _free_variables(program, {**scope, **given}, compiler)
    if missing := sorted(free - given.keys()):
        raise KvistError(
            f"the program reads {', '.join(missing)} from earlier turns: make each a parameter"
        )
    for taken in given.keys() - free:
        if compiler.is_callable(taken, program):
            raise KvistError(f"{taken!r} names a tool or an agent: give the parameter another name")
    program = with_parameters(program, given, free | start.parameters.keys())
    return compiler.checked(program, given)


def _free_variables(program: Program, scope: Scope, compiler: SessionCompiler) -> set[str]:
    """Those without which it fails its check."""
    compiler.checked(program, scope)
    free = set()
    for name in scope.keys() & set().union(*map(names_read, walk(program.instructions))):
        try:
            compiler.checked(program, {key: None for key in scope if key != name})
        except ProgramError:
            free.add(name)
    return free


def keep(handle: SessionHandle, program: Program, is_replacing: bool, state: State) -> None:
    origin, table = handle.origin, programs_of(handle.store)
    place = {key: value for key, value in origin.items() if key in ("app", "imports", "folder")}
    stored = _Stored(storable_text(str(program)), program.source, dict(program.parameters), place)
    stored.untrusted = program.untrusted
    unsigned, record = msgspec.json.encode(stored), handle.store.find(handle.id)
    stored.maker = Maker(handle.id, record.created if record else 0, labels_of(state.metadata))
    if table.put(program.name, msgspec.json.encode(stored).decode(), is_replacing):
        return
    # The very same program may be saved again, and stays its first maker's.
    other = _readable(table.get(program.name) or "")
    if not other or msgspec.json.encode(msgspec.structs.replace(other, maker=None)) != unsigned:
        raise KvistError(f"there is already a saved program {program.name!r}; ask to replace it")


def makers_of(store: Store) -> dict[str, Maker]:
    """By the name of each saved program."""
    bodies = programs_of(store).bodies() if hasattr(store, "programs") else {}
    programs = {name: _readable(body) for name, body in bodies.items()}
    return {name: stored.maker for name, stored in programs.items() if stored and stored.maker}


def _readable(body: str) -> _Stored | None:
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(body, type=_Stored)
    return None
