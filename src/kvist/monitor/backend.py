"""What all requests share."""

import threading
from collections import deque

from kvist.core.budget import Meter
from kvist.language.program import Program
from kvist.monitor.changes import Changes
from kvist.monitor.folds import Folds
from kvist.monitor.listing import Listing, without_asked
from kvist.monitor.runner import Runner
from kvist.sessions.hosting import HostedApp
from kvist.stores.protocol import SessionRecord
from kvist.values import Json


class Backend:
    def __init__(self, app: HostedApp, store_name: str) -> None:
        self.app, self.store, self.store_name = app, app.store, store_name
        self.listing = Listing(app.store)
        self.folds = Folds(app.store)
        self.changes = Changes()
        self.runner = Runner(app, self.changes.announce)
        # What the latest compiles took, until a turn is charged that.
        self.compiled: deque[tuple[Program, Meter]] = deque(maxlen=100)
        self.closing = threading.Event()

    def describe(self, record: SessionRecord) -> dict[str, Json]:
        row = self.listing.row(record)
        return without_asked(row) | {
            "questions": [self.listing.question(row, *asked) for asked in row["asked"]],
            "cannot_run": self.app.refusal(record),
            "problem": self.runner.problem(record),
        }
