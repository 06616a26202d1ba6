"""Chains of forks: which session holds which entries, and what a removal may erase."""

from collections.abc import Iterator

from kvist.errors import StoreError
from kvist.stores.tables import Head, Tables


def damaged(tables: Tables, head: Head, seq: int) -> StoreError:
    return StoreError(f"{tables.name}: entry {seq} of session {head.id!r} is damaged or missing")


def read(tables: Tables, head: Head, after: int, until: int) -> list[bytes]:
    """Entries `after + 1` to `until`, all of which must exist."""
    log: list[bytes] = []
    for link, start, stop in reversed(list(_spans(tables, head, after, until))):
        if start == after + len(log):
            log += tables.entries(link.number, start, stop)
    if after + len(log) < until:
        raise damaged(tables, head, after + len(log) + 1)
    return log


def writer_of(tables: Tables, head: Head, seq: int) -> int:
    """The number of the session that holds entry `seq` of this one."""
    for link, _, _ in _spans(tables, head, seq - 1, seq):
        return link.number
    raise damaged(tables, head, seq)


def remove(tables: Tables, head: Head) -> None:
    """Erase what no fork shares: of this session, and of removed ones that stayed for its sake."""
    for link in _chain(tables, head):
        if link is not head and link.id is not None:
            return
        keep = tables.most_shared(link.number)
        tables.truncate(link, keep)
        if keep:
            tables.update(link.number, id=None, length=keep, holder=None, summary="{}", origin="{}")
            return
        tables.delete(link.number)


def _spans(tables: Tables, head: Head, after: int, until: int) -> Iterator[tuple[Head, int, int]]:
    """Each session's part of a range, the last part first."""
    for link in _chain(tables, head):
        if until <= after:
            return
        if link.shared < until:
            yield link, max(after, link.shared), until
            until = link.shared


def _chain(tables: Tables, head: Head) -> Iterator[Head]:
    link: Head | None = head
    while link:
        yield link
        # A base is older than its fork, so not even a damaged row can lead in a circle.
        link = tables.numbered(link.base) if link.base and link.base < link.number else None
