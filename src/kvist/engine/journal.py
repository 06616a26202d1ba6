"""Keeps a session's state in step with its stored log: reads entries, folds them, adds more."""

import re
import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import msgspec
from msgspec.structs import replace

from kvist.core.entries import AnyEntry, Interrupted, decode, encode
from kvist.core.fold import apply
from kvist.core.state import State, Turn
from kvist.engine.attachments import keeper_of
from kvist.errors import KvistError, StoreError, describe
from kvist.files import abridged
from kvist.stores.protocol import Store
from kvist.values import Json

_TAKE_OVER_LOOKS, _LOOK_SECONDS = 20, 0.05


class Journal:
    """Entries are folded before they are committed, since each decision rests on the last.

    Whoever stages entries and then fails to commit them must call `forget`.

    A session can be removed, and its id used again. So the journal keeps the `last` committed
    entry that it saw, and reads that again with what follows, to know that the log is the same.
    """

    def __init__(self, store: Store, session: str, last: tuple[int, bytes] = (0, b"")) -> None:
        self.store, self.session, self.last = store, session, last
        self.state = State()

    def forget(self) -> None:
        self.state = State()

    def catch_up(self, until: int | None = None) -> list[AnyEntry]:
        """Fold what has been committed since the last look, and return it."""
        return self.take(self.unread(until))

    def unread(self, until: int | None = None) -> list[bytes]:
        lines = self.store.read(self.session, self._overlap, until)
        return self._past_overlap(lines, until)

    def take(self, lines: Iterable[bytes]) -> list[AnyEntry]:
        entries = []
        for line in lines:
            seq = self.state.length + 1
            entries.append(entry := read_entry(self.session, seq, line))
            try:
                apply(self.state, entry)
            except (AssertionError, LookupError, KvistError) as error:
                self.forget()
                raise StoreError(
                    f"entry {seq} of session {self.session!r} does not follow from those before "
                    f"it ({describe(error)})"
                ) from error
            self.note_committed(line)
        return entries

    def note_committed(self, line: bytes) -> None:
        """`line` is the entry that was folded last."""
        if self.state.length > self.last[0]:
            self.last = self.state.length, line

    def stage(self, entry: AnyEntry, now: float) -> AnyEntry:
        entry = replace(entry, seq=self.state.length + 1, time=now)
        if keeper := keeper_of(self.store, self.session):
            entry = keeper.stamped(entry, self.state.files)
        elif entry.files:  # a copy of another session's entry
            entry = replace(entry, files=())
        apply(self.state, entry)
        return entry

    def saving_files(self, entries: Iterable[AnyEntry], after: int) -> Callable[[], None] | None:
        """What must be done before these entries are committed, if they bring files. It blocks."""
        keeper = keeper_of(self.store, self.session)
        due = keeper.unsaved_in(entries, after + 1) if keeper else None
        return partial(keeper.save, due) if keeper and due else None

    def steer(self, change: Callable[[State], Sequence[AnyEntry]]) -> list[AnyEntry]:
        """Check and append in one transaction, whether or not a driver is live."""
        staged: list[AnyEntry] = []
        numbered: list[AnyEntry] = []
        written: list[bytes] = []

        def decide(lines: list[bytes]) -> tuple[list[bytes], dict[str, Json]]:
            self.take(self._past_overlap(lines))
            staged.extend(change(self.state))
            now = clock()
            numbered.extend(self.stage(entry, now) for entry in staged)
            written.extend(map(encode, numbered))
            return written, summary_of(self.state)

        self.catch_up()  # most of the reading, while others can still write
        self._spare_running_calls(change)
        if keeper_of(self.store, self.session) and (
            save := self.saving_files(change(self.state), self.state.length)
        ):
            save()
        try:
            self.store.steer(self.session, self._overlap, decide)
        except BaseException:
            if staged:
                self.forget()
            raise
        if written:
            self.note_committed(written[-1])
        return numbered

    def _spare_running_calls(self, change: Callable[[State], Sequence[AnyEntry]]) -> None:
        """Refuse to put a live driver's call in doubt. One that is taking over soon does so itself.

        A frozen driver that wakes after this check finds the call settled, and drops its result.
        """
        for _ in range(_TAKE_OVER_LOOKS):
            if not (self.state.in_flight and Interrupted in map(type, change(self.state))):
                return
            if not ((record := self.store.find(self.session)) and record.driven):
                return
            time.sleep(_LOOK_SECONDS)
            self.catch_up()
        raise KvistError(f"that call is not in doubt: session {self.session!r} is still running it")

    @property
    def _overlap(self) -> int:
        """Where to start reading, so as to get the `last` entry too."""
        return max(min(self.state.length, self.last[0] - 1), 0)

    def _past_overlap(self, lines: list[bytes], until: int | None = None) -> list[bytes]:
        (seq, line), start = self.last, self._overlap
        is_covered = seq and (until is None or until >= seq)
        if is_covered and lines[seq - 1 - start : seq - start] != [line]:
            raise StoreError(
                f"session {self.session!r} was removed or replaced since it was opened; "
                "open it again with env.session(id)"
            )
        return lines[self.state.length - start :]


def read_entry(session: str, seq: int, line: bytes) -> AnyEntry:
    try:
        return decode(line)
    except (msgspec.DecodeError, KvistError, UnicodeDecodeError, RecursionError) as error:
        raise StoreError(f"entry {seq} of session {session!r} cannot be read: {error}") from None


def read_log(
    store: Store, session: str, after: int = 0, until: int | None = None
) -> list[AnyEntry]:
    lines = store.read(session, after, until)
    return [read_entry(session, seq, line) for seq, line in enumerate(lines, after + 1)]


def clock() -> float:
    return round(time.time(), 3)


_TITLE_LENGTH = 120


# What every script starts with says nothing of this one.
_SCRIPT_FRAME = re.compile(r"\Apython\n(?: *(?:# kvist:.*|import .*|from .*|)\n)*")


def source_of(turn: Turn) -> str:
    start = turn.start
    asked = "; ".join(job.prompt or job.task for job in start.jobs)
    return start.source or start.program or asked


def summary_of(state: State) -> dict[str, Json]:
    """The digest kept beside the log, so that listing sessions reads no entries.

    It is of the first `length` entries. `asked` has each open question's entry and agent, and the
    `ToolCall` that it is about if that was cut off.
    """
    title = source_of(state.turns[0])[: _TITLE_LENGTH * 8] if state.turns else ""
    if state.turns and state.turns[0].start.program and not state.turns[0].start.source:
        title = _SCRIPT_FRAME.sub("", title).strip().replace("\n", "; ")
    if state.turns and state.turns[0].start.edited:
        title = f"(edited) {title}"
    title = " ".join(abridged(title).split())
    return {
        "status": state.status,
        "title": title if len(title) <= _TITLE_LENGTH else f"{title[: _TITLE_LENGTH - 1]}…",
        "idle": not (state.open_turn or state.active or state.queue),
        "turns": len(state.turns),
        "turn": state.turns[-1].start.seq if state.turns else None,
        "format": state.turns[0].start.format if state.turns else 0,
        "length": state.length,
        "metadata": state.metadata,
        "busy": bool(state.in_flight),
        **({"eval": state.eval.run} if state.eval else {}),
        "asked": [
            [entry.seq, state.agent_of(entry.stack), state.cut_off_at(entry)]
            for entry in state.asked.values()
        ],
        "wake_at": min(state.timers.values(), default=None),
        "usage": msgspec.structs.asdict(state.usage),
    }
