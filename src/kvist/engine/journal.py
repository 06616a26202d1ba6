"""Keeps a session's state in step with its stored log: reads entries, folds them, adds more."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import TypeAlias

import msgspec
from msgspec.structs import replace

from kvist.core.entries import AnyEntry, Interrupted, decode, encode
from kvist.core.file_weights import weight_of_files
from kvist.core.fold import apply
from kvist.core.state import AgentStack, State
from kvist.engine.attachments import keeper_of
from kvist.engine.summary import summary_of
from kvist.errors import KvistError, StoreError, describe
from kvist.stores.protocol import Store
from kvist.stores.snapshots import Snapshot
from kvist.stores.table_store import TableStore
from kvist.values import Json

_TAKE_OVER_LOOKS, _LOOK_SECONDS = 20, 0.05
# Work is in bytes. To fold an entry takes about as long as to restore 1,000 bytes of a snapshot.
_WORK_OF_AN_ENTRY, _LEAST_WORK, _WITHIN_A_TURN = 1000, 100_000, 10

_Seen: TypeAlias = tuple[int, bytes]  # an entry's number, and the entry


class Journal:
    """Entries are folded before they are committed, since each decision rests on the last.

    Whoever stages entries and then fails to commit them must call `forget`.

    A session can be removed, and its id used again. So the journal keeps the `last` committed
    entry that it saw, and reads that again with what follows, to know that the log is the same.

    `catch_up` starts from a snapshot if there is one. `unread` and `take` skip no entry.
    """

    def __init__(self, store: Store, session: str, last: _Seen = (0, b"")) -> None:
        self.store, self.session, self.last = store, session, last
        self._snapshot: Snapshot | None = None  # one that the store does not have
        self.forget()

    def forget(self) -> None:
        self.state = State()
        self._past: _Past | None = None
        self._size = self._log_size = self._snapshot_size = 0
        self._work = 0  # that a fold from the latest snapshot would take

    @property
    def size(self) -> int:
        """The bytes that the state is made from."""
        return self._size + (self._past.size if self._past else 0)

    def catch_up(self, until: int | None = None) -> None:
        """Fold what has been committed since the last look."""
        if not self.state.length:
            if not (self.last[0] or self.store.read(self.session, 0, 1)):
                return
            self.restore(until)
        self.take(self.unread(until))

    def restore(self, until: int | None = None) -> None:
        """Take the state of the latest snapshot, if there is a sound one up to entry `until`."""
        stored = self.store.snapshot(self.session) if isinstance(self.store, TableStore) else None
        snapshot = max(filter(None, [stored, self._snapshot]), default=None)
        if not snapshot or (until is not None and snapshot.seq > until):
            return
        from kvist.engine import snapshots  # short sessions never need it

        past = _Past(self.store, self.session, (snapshot.seq, snapshot.entry))
        restored = snapshots.load(snapshot.body, past)
        if not restored or restored.state.length != snapshot.seq:
            return
        if self.last[0] < snapshot.seq:
            if not self.is_same_log():
                raise self._replaced()
            self.last = snapshot.seq, snapshot.entry
        self.state, self._snapshot_size, self._log_size = restored
        self._past, self._size, self._work = past, self._snapshot_size, 0

    def is_snapshot_due(self, after_race: bool = False) -> bool:
        """Once the fold that it would spare costs more than it does.

        A stream can only start between turns, so within one it takes far more.
        """
        state, enough = self.state, max(_LEAST_WORK, self._snapshot_size)
        if self._work < enough or state.preview:
            return False
        return after_race or not state.open_turn or self._work >= enough * _WITHIN_A_TURN

    def save_snapshot(self, after_race: bool = False) -> None:
        """Call it with nothing staged. It blocks. If it fails, opening only takes longer.

        A log that is mostly what a model is still sent would be stored twice, for little gain.
        """
        self._work, store = 0, self.store
        is_worth_storing = _sent_to_models(self.state) < self._log_size // 2
        if not (is_worth_storing or after_race) or self.last[0] != self.state.length:
            return
        with suppress(StoreError, RecursionError):
            self._snapshot = snapshot = self._snapshot_from_log()
            if is_worth_storing and isinstance(store, TableStore):
                self._snapshot = None if store.save_snapshot(self.session, snapshot) else snapshot

    def _snapshot_from_log(self) -> Snapshot:
        """Not of `state`, since the app has had its hands on what is in that."""
        from kvist.engine import snapshots

        clean = Journal(self.store, self.session)
        clean._snapshot = self._snapshot
        clean.restore(self.state.length)
        clean.take(clean.unread(self._best_for_a_snapshot(clean.state.length)))
        if clean.state.preview:
            clean.take(clean.unread(self.state.length))
        if not self.is_same_log():
            raise self._replaced()
        body, size = snapshots.dump(clean.state, clean._log_size)
        self._snapshot_size = size + (clean._past.size if clean._past else 0)
        return Snapshot(*clean.last, body)

    def _best_for_a_snapshot(self, previous: int) -> int:
        """Just before the latest turn, so that it can be streamed, unless that is the long part."""
        end = self.state.length
        before = self.state.turns[-1].start.seq - 1 if self.state.turns else end
        return before if end - before < before - previous else end

    def is_same_log(self) -> bool:
        seq, line = self.last
        return not seq or self.store.read(self.session, seq - 1, seq) == [line]

    def unread(self, until: int | None = None) -> list[bytes]:
        last = self.last  # another thread may raise it meanwhile
        lines = self.store.read(self.session, self._overlap(last), until)
        return self._past_overlap(lines, last, until)

    def take(self, lines: Iterable[bytes]) -> list[AnyEntry]:
        entries = []
        for line in lines:
            seq = self.state.length + 1
            entries.append(entry := read_entry(self.session, seq, line))
            try:
                apply(self.state, entry)
            except StoreError:  # from history that the entry needed
                self.forget()
                raise
            except (AssertionError, LookupError, KvistError) as error:
                self.forget()
                raise StoreError(
                    f"entry {seq} of session {self.session!r} does not follow from those before "
                    f"it ({describe(error)})"
                ) from error
            self.note_committed((line,))
        return entries

    def note_committed(self, lines: Sequence[bytes]) -> None:
        """`lines` are the entries that were folded last."""
        size = sum(map(len, lines))
        self._size, self._log_size = self._size + size, self._log_size + size
        self._work += size + len(lines) * _WORK_OF_AN_ENTRY
        if lines and self.state.length > self.last[0]:
            self.last = self.state.length, lines[-1]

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
        self.catch_up()  # most of the reading, while others can still write
        try:
            return self._steer(change)
        except _RolledBackError:
            self.forget()
            self.take(self.unread())
            return self._steer(change)

    def _steer(self, change: Callable[[State], Sequence[AnyEntry]]) -> list[AnyEntry]:
        staged: list[AnyEntry] = []
        numbered: list[AnyEntry] = []
        written: list[bytes] = []

        def decide(lines: list[bytes]) -> tuple[list[bytes], dict[str, Json]]:
            try:
                with without_history():  # the store cannot be read from inside its transaction
                    self.take(self._past_overlap(lines, last))
                    staged.extend(change(self.state))
                    now = clock()
                    numbered.extend(self.stage(entry, now) for entry in staged)
            except HistoryNeeded:
                raise _RolledBackError from None
            written.extend(map(encode, numbered))
            return written, summary_of(self.state)

        self._spare_running_calls(change)
        if keeper_of(self.store, self.session) and (
            save := self.saving_files(change(self.state), self.state.length)
        ):
            save()
        last = self.last
        try:
            self.store.steer(self.session, self._overlap(last), decide)
        except BaseException:
            if staged:
                self.forget()
            raise
        self.note_committed(written)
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

    def _overlap(self, last: _Seen) -> int:
        """Where to start reading, so as to get the `last` entry too."""
        return max(min(self.state.length, last[0] - 1), 0)

    def _past_overlap(
        self, lines: list[bytes], last: _Seen, until: int | None = None
    ) -> list[bytes]:
        (seq, line), start = last, self._overlap(last)
        is_covered = seq and (until is None or until >= seq)
        if is_covered and lines[seq - 1 - start : seq - start] != [line]:
            raise self._replaced()
        return lines[self.state.length - start :]

    def _replaced(self) -> StoreError:
        return StoreError(
            f"session {self.session!r} was removed or replaced since it was opened; "
            "open it again with env.session(id)"
        )


class HistoryNeeded(BaseException):  # so that no handler takes it for a fault of the app's
    """Inside `without_history`, something asked for what a snapshot leaves out."""


class _RolledBackError(Exception):
    pass


_barred_thread: ContextVar[int] = ContextVar("barred_thread", default=0)


@contextmanager
def without_history() -> Iterator[None]:
    """For where a full fold cannot be waited for. On `HistoryNeeded`, do one, and start again."""
    token = _barred_thread.set(threading.get_ident())
    try:
        yield
    finally:
        _barred_thread.reset(token)


class _Past:
    """Gives the whole state as of a snapshot's entry, by one full fold."""

    def __init__(self, store: Store, session: str, entry: _Seen) -> None:
        self._place, self.size = (store, session, entry), 0
        self._state: State | None = None

    def __call__(self) -> State:
        if self._state is None:
            if _barred_thread.get() == threading.get_ident():
                raise HistoryNeeded
            journal = Journal(*self._place)
            journal.take(journal.unread(journal.last[0]))
            self._state, self.size = journal.state, journal.size
        return self._state


def _sent_to_models(state: State) -> int:
    """The weight of the latest turn's conversations. Their files are in no log or snapshot."""
    ids = {*state.active, *(state.turns[-1].roots if state.turns else ())}
    stacks = map(state.stacks.get, ids)
    talks = [stack.conversation for stack in stacks if isinstance(stack, AgentStack)]
    texts = [message.text for talk in talks for message in talk.view()] if state.files else []
    return sum(talk.weight for talk in talks) - sum(map(weight_of_files, texts))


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
