"""The two logs of a comparison, each folded and sorted by stack. Start at `sides_of`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from kvist.engine.journal import Journal
from kvist.history.diff import Lanes
from kvist.monitor.log_cache import CachedLog


class Side:
    def __init__(self, log: CachedLog) -> None:
        self._log = log
        self.journal, self.lanes = Journal(log.store, log.session), Lanes()

    def at(self, until: int) -> "Side":
        """This side, moved on to entry `until`. If it is past that, another that is not kept."""
        side = self if self.journal.state.length <= until else Side(self._log)
        side.lanes.extend(side.journal.take(self._log.read(side.journal.state.length, until)))
        return side


@contextmanager
def sides_of(a: CachedLog, a_until: int, b: CachedLog, b_until: int) -> Iterator[tuple[Side, Side]]:
    """Lend both sides, each up to its own entry."""
    with ExitStack() as stack:
        # Always in one order, or the same two compared the other way round would wait for this.
        kept = {log: stack.enter_context(log.fold(Side)) for log in sorted({a, b}, key=id)}
        if a is b and a_until < b_until:  # or the second side would move the first one on
            kept[b].at(b_until)
        yield kept[a].at(a_until), kept[b].at(b_until)
