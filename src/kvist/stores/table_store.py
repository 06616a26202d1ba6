"""The rules of a store, the same on every medium.

Each method checks first and writes last, so a refusal has nothing to undo.
"""

import json
import math
from collections.abc import Sequence

from kvist.errors import KvistError, SessionBusyError, StoreError, unknown
from kvist.stores import lineage
from kvist.stores.holder import Holder, this_process
from kvist.stores.protocol import Append, Outcome, SessionRecord, Steering
from kvist.stores.tables import Details, Head, Tables
from kvist.values import Json


class TableStore:
    """The logs of a `Store`, on any `Tables`. The protocol describes the methods."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        # Epochs whose drivers let go when the medium could not record it, as on a full disk.
        self._abandoned: set[int] = set()

    def sessions(self) -> list[SessionRecord]:
        with self._tables.transaction(write=False):
            records = [self._record(head) for head in self._tables.heads()]
        return sorted(records, key=lambda record: record.updated, reverse=True)

    def find(self, session: str) -> SessionRecord | None:
        with self._tables.transaction(write=False):
            head = self._tables.head(session)
            return self._record(head) if head else None

    def create(self, record: SessionRecord, entries: Sequence[bytes] = ()) -> bool:
        tables = self._tables
        with tables.transaction(write=True, sync=bool(entries or record.parent)):
            if tables.head(record.id):
                return False
            parent, base, shared = None, None, 0
            if record.parent is not None:
                head, shared = self._known(record.parent), record.inherited
                length = self._length(head)
                if not 0 <= shared <= length:
                    raise KvistError(
                        f"cannot fork session {head.id!r} at entry {shared}: it has {length}"
                    )
                parent = head.number
                base = lineage.writer_of(tables, head, shared) if shared else None
            now = self._tables.now()
            summary, origin = json.dumps(record.summary), json.dumps(record.origin)
            details = Details(parent, record.inherited, now, now, summary, origin)
            number = tables.insert(record.id, base, shared, shared + len(entries), details)
            tables.append(number, shared, entries)
            return True

    def read(self, session: str, after: int = 0, until: int | None = None) -> list[bytes]:
        with self._tables.transaction(write=False):
            head = self._tables.head(session)
            if head is None:
                return []
            length = self._length(head)
            after, until = max(after, 0), length if until is None else min(until, length)
            return lineage.read(self._tables, head, after, until) if after < until else []

    def acquire(self, session: str, seconds: float) -> int:
        with self._tables.transaction(write=True, sync=False):
            head = self._known(session)
            self._refuse_if_driven(head)
            self._tables.update(
                head.number,
                leases=head.leases + 1,
                holder=this_process().dump(),
                expires=self._tables.now() + seconds,
            )
            return head.epoch + 1

    def commit(self, appends: Sequence[Append]) -> list[Outcome]:
        try:
            with self._tables.transaction(write=True):
                outcomes, accepted = self._judge(appends)
                for number, append in accepted:
                    self._apply(number, append)
                return outcomes
        except StoreError:
            self._abandoned.update(append.epoch for append in appends if append.hold == 0)
            raise

    def steer(self, session: str, after: int, decide: Steering) -> None:
        tables = self._tables
        with tables.transaction(write=True):
            head = self._known(session)
            length = self._length(head)
            if after > length:
                raise lineage.damaged(tables, head, length + 1)
            entries, summary = decide(lineage.read(tables, head, max(after, 0), length))
            tables.update(
                head.number,
                length=length + len(entries),
                updated=self._tables.now(),
                summary=json.dumps(summary),
            )
            tables.append(head.number, length, entries)

    def remember(self, session: str, origin: dict[str, Json]) -> None:
        with self._tables.transaction(write=True):
            self._tables.update(self._known(session).number, origin=json.dumps(origin))

    def remove(self, session: str) -> None:
        with self._tables.transaction(write=True):
            head = self._known(session)
            self._refuse_if_driven(head)
            lineage.remove(self._tables, head)

    def close(self) -> None:
        self._tables.close()

    def _judge(self, appends: Sequence[Append]) -> tuple[list[Outcome], list[tuple[int, Append]]]:
        outcomes: list[Outcome] = []
        accepted: list[tuple[int, Append]] = []
        lengths: dict[int, int] = {}  # as the appends accepted so far will leave them
        ended: set[int] = set()
        for append in appends:
            head = self._tables.head(append.session)
            if not head or not head.holder or head.epoch != append.epoch or head.number in ended:
                outcomes.append("replaced")
                continue
            length = lengths.get(head.number) or self._tables.last(head)
            if length < append.after:
                raise lineage.damaged(self._tables, head, length + 1)
            if length > append.after:
                outcomes.append("behind")
                continue
            outcomes.append("committed")
            accepted.append((head.number, append))
            lengths[head.number] = length + len(append.entries)
            if append.hold == 0:
                ended.add(head.number)
        return outcomes, accepted

    def _apply(self, number: int, append: Append) -> None:
        fields: dict[str, str | float | None] = {}
        if append.summary is not None:
            fields["summary"] = json.dumps(append.summary)
        if append.hold == 0:
            fields["holder"] = None
        elif append.hold is not None:
            fields["expires"] = self._tables.now() + append.hold
            self._abandoned.discard(append.epoch)
        if fields:
            length = append.after + len(append.entries)
            self._tables.update(number, length=length, updated=self._tables.now(), **fields)
        self._tables.append(number, append.after, append.entries)

    def _known(self, session: str) -> Head:
        if head := self._tables.head(session):
            return head
        raise KvistError(unknown("session", session, (h.id or "" for h in self._tables.heads())))

    def _length(self, head: Head) -> int:
        return self._tables.last(head) if head.holder else head.length

    def _driver(self, head: Head) -> Holder | None:
        if not head.holder or head.expires <= self._tables.now() or head.epoch in self._abandoned:
            return None
        holder = Holder.parse(head.holder)
        return None if holder.is_dead() else holder

    def _refuse_if_driven(self, head: Head) -> None:
        if driver := self._driver(head):
            raise SessionBusyError(
                f"session {head.id!r} is being run by {driver}; "
                f"its lease ends in {math.ceil(head.expires - self._tables.now())} s unless renewed"
            )

    def _record(self, head: Head) -> SessionRecord:
        details = self._tables.details(head.number)
        parent = self._tables.numbered(details.parent) if details.parent else None
        return self._record_of(head, details, parent.id if parent else None)

    def _record_of(self, head: Head, details: Details, parent: str | None) -> SessionRecord:
        return SessionRecord(
            id=head.id or "",
            length=self._length(head),
            created=details.created,
            updated=details.updated,
            parent=parent,
            inherited=details.inherited,
            summary=_json_object(details.summary),
            origin=_json_object(details.origin),
            driven=self._driver(head) is not None,
        )


def _json_object(text: str) -> dict[str, Json]:
    """A damaged summary or origin reads as empty: neither is part of the log."""
    try:
        value = json.loads(text)
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
