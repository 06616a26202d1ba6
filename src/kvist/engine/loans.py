"""The tools, models and tasks that a session was given as objects. Its log has only their names."""

from typing import Any, NamedTuple, TypeAlias

# By session, and then by agent, kind and name: each object, with the log's length when it was lent.
Lent: TypeAlias = dict[str, dict[tuple[str, str, str], list[tuple[int, Any]]]]


class Loans(NamedTuple):
    """An environment's sessions share `lent`, so the loans last as long as it does."""

    session: str
    lent: Lent

    def lend(self, agent: str, what: str, name: str, thing: object, after: int = 0) -> None:
        """`after` is the length of the log, so that an earlier fork does not get the loan."""
        loans = self.lent.setdefault(self.session, {}).setdefault((agent, what, name), [])
        loans[:] = [*(loan for loan in loans if loan[0] < after), (after, thing)]

    def find(self, agent: str, what: str, name: str) -> Any:
        loans = self.lent.get(self.session, {}).get((agent, what, name))
        return loans[-1][1] if loans else None

    def for_fork(self, id: str, at: int) -> "Loans":
        if own := list(self.lent.get(self.session, {}).items()):
            self.lent[id] = {key: [loan for loan in loans if loan[0] < at] for key, loans in own}
        return Loans(id, self.lent)
