"""Routes that read where a run stopped: at a question, in a plan, at a limit, or with a failure."""

from kvist.core.entries import AskHuman
from kvist.engine.journal import read_log
from kvist.history.overview import has_current_summary
from kvist.monitor.api import ApiCall, HTTPError, route
from kvist.monitor.backend import Row
from kvist.monitor.budgets import proposal
from kvist.monitor.failures import failure_in
from kvist.monitor.log_cache import cached_log
from kvist.monitor.plans import answer_to, decided_changes, is_previewed, turn_at
from kvist.stores.protocol import SessionRecord


def question(call: ApiCall) -> object:
    """Say what has become of a question."""
    record, id = call.session(), call.part("question")
    if asked := open_question(call, record, id):
        return {"status": "open", "time": asked["time"], "answer": None, "by": "", "edits": []}
    seq = int(id[1:]) if id[:1] == "q" and id[1:].isdecimal() and len(id) < 12 else 0
    if not 1 <= seq <= record.length:
        raise HTTPError(404, f"session {record.id!r} has no question {id[:20]!r}")
    [entry] = read_log(call.store, record.id, seq - 1, seq)
    with call.backend.journals.at(record, record.length) as journal:
        answer = journal.state.answers.get(id)
        turn = turn_at(journal.state, seq - 1)
        is_cancelled = turn and turn.end and turn.end.status == "cancelled"
    status = "answered" if answer is not None else "cancelled" if is_cancelled else "closed"
    is_logged = answer is not None and isinstance(entry, AskHuman)
    response, edits = answer_to(call.store, record, seq) if is_logged else (None, [])
    by = response.by if response else ""
    return {"status": status, "time": entry.time, "answer": answer, "by": by, "edits": edits}


def changes(call: ApiCall) -> object:
    """Say which changes of a turn were made, and which were not."""
    record = call.session()
    at, row = call.number("at", record.length, record.length), call.backend.index.row(record)
    found = {"preview": False, "status": row["status"], "plan": None, "refusal": None}
    last_turn = row["turn"] if has_current_summary(record) else None
    if last_turn and last_turn <= at and not is_previewed(call.store, record.id, last_turn):
        return found | {"ended": bool(record.summary.get("idle")), "changes": []}
    with call.backend.journals.at(record, record.length) as journal:
        state = journal.state
        if not (turn := turn_at(state, at)):
            return found | {"ended": True, "changes": []}
        waiting = state.preview.question if state.preview and not turn.end else ""
        return found | {
            "preview": turn.start.preview,
            "status": turn.end.status if turn.end else row["status"],
            "ended": bool(turn.end),
            "plan": waiting or None,
            "refusal": turn.refusal,
            "changes": decided_changes(state, at),
        }


def open_question(call: ApiCall, record: SessionRecord, id: str) -> Row | None:
    """Find it by its id, or by the id that it had before it was logged."""
    for asked in call.backend.describe(record)["questions"]:
        for name in asked, asked.get("formerly"):
            if name and name["id"] == id:
                return dict(asked, time=name["time"])
    return None


def budget(call: ApiCall) -> object:
    record = call.session()
    with call.backend.journals.at(record, record.length) as journal:
        return proposal(journal)


def failure(call: ApiCall) -> object:
    record = call.session()
    at = call.number("at", record.length, record.length)
    if found := failure_in(cached_log(call.store, record).entries(at)):
        return found
    raise HTTPError(404, f"no turn of session {record.id!r} fails at entry {at}")


ROUTES = [
    route("GET", "sessions/{id}/questions/{question}", question),
    route("GET", "sessions/{id}/changes", changes),
    route("GET", "sessions/{id}/budget", budget),
    route("GET", "sessions/{id}/failure", failure),
]
