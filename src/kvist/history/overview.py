"""A session's row in a list, made from its stored summary.

Only a few logs are folded: those that a driver left in mid-run, and forks that are yet to be
written to. Nothing is written, so a reader needs no app and no lease.
"""

from contextlib import suppress
from typing import get_args

from kvist.core.doubts import cut_off_calls, question_about
from kvist.core.entries import AskHuman, Metadata, ToolCall, ToolResult
from kvist.core.state import State, Status
from kvist.engine.journal import Journal, read_log
from kvist.engine.summary import summary_of
from kvist.errors import KvistError
from kvist.history.forks import Replaceable
from kvist.stores.protocol import SessionRecord, Store
from kvist.values import Json

STATUSES = *get_args(Status), "queued", "running", "damaged"
_SHOWN = "title", "turns", "turn", "asked", "wake_at", "usage"


def overview_of(store: Store, record: SessionRecord, state: State | None = None) -> dict[str, Json]:
    """`state` is the session's, if the caller has folded it.

    `asked` has the entry and the agent of each open question. For a call that was cut off, and that
    no resume has asked about yet, the entry is its `ToolCall`.
    """
    try:
        if state is None and _needs_fold(record):
            (journal := Journal(store, record.id)).catch_up(until=record.length)
            state = journal.state
        summary = record.summary if state is None else summary_of(state)
    except KvistError as error:
        state, summary = None, summary_of(State()) | {"status": "damaged", "title": str(error)}
        summary["metadata"] = metadata_of(store, record)
    row = {"id": record.id, "status": _status(record, summary)}
    row |= {name: summary.get(name) for name in _SHOWN}
    if "eval" in summary:
        row["eval"] = summary["eval"]
    if state and not record.driven:
        cut_off = [[call.seq, state.agent_of(call.stack)] for call in cut_off_calls(state).values()]
        row["asked"] = [*row["asked"], *cut_off]
    return row | {
        "died": record.lapsed and bool(summary["status"] == "paused" or summary.get("busy")),
        "metadata": summary.get("metadata", {}),
        "parent": record.parent,
        "inherited": record.inherited,
        "replaced": replaced_in(store, record),
        "entries": record.length,
        "created": record.created,
        "updated": record.updated,
        "queue": record.queue,
    }


def metadata_of(store: Store, record: SessionRecord) -> dict[str, Json]:
    """Without a fold. Of a damaged log, it gives what comes before the damage."""
    if "asked" in record.summary:  # each change of the metadata writes a summary
        return dict(record.summary.get("metadata", {}))
    try:
        log = read_log(store, record.id)
    except KvistError:
        log = []
        with suppress(KvistError):
            for seq in range(record.length):
                log += read_log(store, record.id, seq, seq + 1)
    described = [entry.values for entry in log if isinstance(entry, Metadata)]
    return {key: value for values in described for key, value in values.items()}


def cut_off_question(row: dict[str, Json], call: ToolCall) -> AskHuman:
    """What a resume will ask about a call that is among a row's `asked`."""
    if call.seq <= row["inherited"]:
        return question_about(call, "it was running at the fork")
    why = "its process died or stopped responding" if row["died"] else "its process was stopped"
    return question_about(call, why)


def is_queued(record: SessionRecord) -> bool:
    """One that has been cancelled waits for no worker."""
    return record.queued and not record.summary.get("idle")


def has_current_summary(record: SessionRecord) -> bool:
    return record.summary.get("length") == record.length


def reads_log(record: SessionRecord) -> bool:
    """Whether `overview_of` needs more than the record."""
    return _needs_fold(record) or 0 < record.inherited < record.length


def replaced_in(store: Store, record: SessionRecord) -> int | None:
    """The number of the entry that a fork was given a new value for, if any."""
    if not 0 < record.inherited < record.length:
        return None
    with suppress(KvistError):
        for entry in read_log(store, record.id, record.inherited, record.inherited + 1):
            if isinstance(entry, Replaceable) and (entry.replaced or _was_put_in(entry, record)):
                return entry.seq
    return None


def _was_put_in(first: Replaceable, record: SessionRecord) -> bool:
    """Before format 3 a replacement has no mark, but it is no younger than its fork."""
    if record.summary.get("format"):
        return False
    if record.parent is None and "imported" in record.origin:
        # The import is younger than all entries. But a tool that a fork ran has its call there too.
        return isinstance(first, ToolResult) and first.seconds > 0
    return first.time <= round(record.created, 3)


def _needs_fold(record: SessionRecord) -> bool:
    summary = record.summary
    if "asked" not in summary:
        return True
    if record.driven:  # its driver keeps the summary fresh
        return False
    if "length" not in summary:  # an earlier release wrote it
        return record.lapsed or summary["status"] == "paused"
    return summary["busy"] or not has_current_summary(record)


def _status(record: SessionRecord, summary: dict[str, Json]) -> Json:
    if record.driven:  # a driver also keeps its lease while it waits at a prompt
        is_at_prompt = summary["status"] == "waiting" and summary["asked"]
        return "waiting" if is_at_prompt and not summary.get("busy") else "running"
    return "queued" if is_queued(record) else summary["status"]
