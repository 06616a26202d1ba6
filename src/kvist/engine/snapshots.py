"""Turns the live part of a session's state into bytes, and back, so that opening need not fold.

All that grows with the log is left out: old turns, finished stacks, messages that a model is no
longer sent, branch points, and the ledgers. `core.lazy` stands in for it, and on first use takes it
from one full fold.

The stacks of a running turn share meters and scopes and point at each other, so the bytes are a
pickle. It is read back with nothing but the state's own classes, so it can call no other code.
"""

import io
import os
import pickle
import sys
import zlib
from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import is_dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from kvist.core.code import Code, code_of
from kvist.core.condensing import needed_messages
from kvist.core.context import Conversation
from kvist.core.entries import Resume
from kvist.core.lazy import LazyDict, LazyList, LazySet
from kvist.core.state import AgentStack, BranchPoint, State
from kvist.core.trust import Ledger
from kvist.files import Reference
from kvist.scripts.requests import Answer

_RECENT_KEYS = 100  # a repeated answer or message is most often a recent one
# What a state is made by. If any of it changes, so may the fold of a log.
_SOURCES = (
    "core/**/*.py",
    "language/*.py",
    "engine/snapshots.py",
    "files.py",
    "values.py",
    "scripts/requests.py",
)


class Restored(NamedTuple):
    """`size` is the snapshot's before compression, and `log_size` that of the entries up to it."""

    state: State
    size: int
    log_size: int


def dump(state: State, log_size: int) -> tuple[bytes, int]:
    """Also gives the size before compression. The state has no preview, and stays as it is."""
    pickler = pickle.Pickler(buffer := io.BytesIO(), protocol=5)
    pickler.dispatch_table = {
        AgentStack: lambda stack: _live_stack(stack).__reduce_ex__(5),
        Code: lambda code: (code_of, (code.listing,)),
    }
    pickler.dump((_live_state(state), log_size))
    return _version() + zlib.compress(buffer.getbuffer(), 1), buffer.tell()


def load(body: bytes, whole: Callable[[], State]) -> Restored | None:
    """The reverse of `dump`, or None if this Kvist did not make it. `whole` does a full fold."""
    if not body.startswith(_version()):
        return None
    try:
        data = zlib.decompress(body.removeprefix(_version()))
        state, log_size = _Unpickler(data, whole).load()
    except Exception:  # pickle may raise anything
        return None
    return Restored(state, len(data), log_size) if isinstance(state, State) else None


@cache
def _version() -> bytes:
    """Where the source is not at hand, as in a frozen app, no other process's snapshot fits."""
    package = Path(__file__).parent.parent
    paths = sorted(path for pattern in _SOURCES for path in package.glob(pattern))
    source = b"".join(path.read_bytes() for path in paths) or os.urandom(8)
    return f"{zlib.crc32(source):08x} {sys.byteorder}\n".encode()


class _Part:
    """Loads a container. `path` has the attributes and keys that lead to it from the state."""

    def __init__(self, *path: str | int, whole: Callable[[], State] | None = None) -> None:
        self._path, self._whole = path, whole

    def __reduce__(self) -> tuple[Any, ...]:
        assert not self._whole, "its path is one in an earlier snapshot's state"
        return _Part, self._path

    def __call__(self) -> Any:
        assert self._whole
        part: Any = self._whole()
        for step in self._path:
            is_key = isinstance(part, Mapping) or isinstance(step, int)
            part = part[step] if is_key else getattr(part, str(step))
        return part


def _live_state(state: State) -> State:
    trust = state.trust
    live_trust = replace(
        trust,
        known=_left_out(trust.known, "known"),
        seen=_left_out(trust.seen, "seen"),
        turns=LazySet.of(trust.turns, _Part("trust", "turns")),
    )
    first_recent = len(state.turns) - len(state.recent_turns())
    return replace(
        state,
        turns=LazyList.of(state.turns, _Part("turns"), first_recent, kept=[0]),
        stacks=LazyDict.of(state.stacks, _Part("stacks"), partial(_needed_stacks, state)),
        ready=dict(state.active),
        answers=LazyDict.of(state.answers, _Part("answers"), _recent),
        message_keys=LazyDict.of(state.message_keys, _Part("message_keys"), _recent),
        listings=LazySet.of(state.listings, _Part("listings")),
        trust=live_trust,
    )


def _recent(keys: list[str]) -> list[str]:
    return keys[-_RECENT_KEYS:]


def _needed_stacks(state: State, ids: list[str]) -> list[str]:
    """Those that the latest turn still refers to, and agents' main ones, whose ids have no `#`."""
    needed = {*state.active, *(state.turns[-1].roots if state.turns else ())}
    for stack in state.active.values():
        for call in stack.calls.values():
            if call.delegation:
                needed.update(child.id for child, _ in call.delegation.returned)
    return [id for id in ids if id in needed or "#" not in id]


def _left_out(ledger: Ledger, name: str) -> Ledger:
    sources = LazyList.of(ledger.sources, _Part("trust", name, "sources"), len(ledger.sources))
    return Ledger(sources, ledger.is_loose)


def _live_stack(stack: AgentStack) -> AgentStack:
    live = copy(stack)
    live.conversation = _live_conversation(stack)
    live.branch_points = _live_branch_points(stack, live.conversation)
    return live


def _live_conversation(stack: AgentStack) -> Conversation:
    part, talk = partial(_Part, "stacks", stack.id, "conversation"), stack.conversation
    call_ids = LazySet.of(talk.call_ids, part("call_ids"))
    if not talk.skip:
        return replace(
            talk, call_ids=call_ids, messages=list(talk.messages), words=dict(talk.words)
        )
    needed = needed_messages(talk)
    return replace(
        talk,
        call_ids=call_ids,
        messages=LazyList.of(talk.messages, part("messages"), talk.skip, needed),
        words=LazyDict.of(
            talk.words,
            part("words"),
            lambda numbers: [one for one in numbers if one >= talk.skip or one in needed],
        ),
    )


def _live_branch_points(stack: AgentStack, live: Conversation) -> LazyList[BranchPoint]:
    """The last one, and all since the last reply: those hold its calls, which are yet to change."""
    part, talk = partial(_Part, "stacks", stack.id, "branch_points"), stack.conversation
    points, first = stack.branch_points, max(len(stack.branch_points) - 1, 0)
    while stack.calls and first and points[first].seq >= stack.replied:
        first -= 1
    newer = []
    for number, point in enumerate(points[first:], first):
        messages, words = live.messages, live.words
        if point.messages is not talk.messages:
            messages = LazyList(part(number, "messages"), point.length, {}, [])
        if point.words is not talk.words:
            words = LazyDict.of(point.words, part(number, "words"), lambda _: ())
        newer.append(msgspec.structs.replace(point, messages=messages, words=words))
    return LazyList(part(), first, {}, newer)


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, whole: Callable[[], State]) -> None:
        super().__init__(io.BytesIO(data))
        self._whole = whole

    def find_class(self, module: str, name: str) -> Any:
        found = vars(sys.modules[module]).get(name)  # so it imports nothing
        if found is _Part:
            return partial(_Part, whole=self._whole)
        if any(found is one for one in _OTHERS) or _is_data_of_core(found):
            return found
        raise pickle.UnpicklingError(f"{module}.{name} is no part of a state")


_REBUILD = Resume().__reduce__()[0]  # how msgspec makes a struct from keywords
_OTHERS = _REBUILD, list, code_of, Answer, Ledger, LazyDict, LazyList, LazySet, Reference


def _is_data_of_core(found: object) -> bool:
    if not (isinstance(found, type) and found.__module__.startswith("kvist.core.")):
        return False
    return is_dataclass(found) or issubclass(found, msgspec.Struct | tuple)
