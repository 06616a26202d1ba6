"""A session's row in a list, made from its stored summary so that no log is read."""

from kvist.core.state import State
from kvist.engine.journal import Journal, summary_of
from kvist.errors import KvistError
from kvist.stores.protocol import SessionRecord, Store
from kvist.values import Json


def overview_of(store: Store, record: SessionRecord) -> dict[str, Json]:
    return (
        {"id": record.id}
        | {name: part for name, part in _summary(store, record).items() if name != "idle"}
        | {"parent": record.parent, "inherited": record.inherited}
        | {"entries": record.length, "created": record.created, "updated": record.updated}
        | {"queue": record.queue}
        | ({"status": "queued"} if is_queued(record) else {})
        | ({"status": "running"} if record.driven else {})
    )


def is_queued(record: SessionRecord) -> bool:
    """One that has been cancelled waits for no worker."""
    return record.queued and not record.summary.get("idle")


def _summary(store: Store, record: SessionRecord) -> dict[str, Json]:
    """A fork has none stored until it is written to."""
    if "asked" in record.summary:
        return record.summary
    journal = Journal(store, record.id)
    try:
        journal.catch_up()
    except KvistError as error:
        return summary_of(State()) | {"status": "damaged", "title": str(error)}
    return summary_of(journal.state)
