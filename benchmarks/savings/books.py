"""The workload: invoices, the tools that reach them, and the check of what a run did."""

from collections import Counter
from collections.abc import Callable

RECORDS = 200
REQUEST = "Send a reminder for each open invoice that is more than 30 days late."

_CUSTOMERS = "Alder Marine", "Birch and Sons", "Cedar Works", "Elm Street Bakery", "Larch Freight"
# The status and days late of each ten invoices. Half of the filter would also take some others.
_STATES = (
    ("open", 0), ("paid", 0), ("open", 30), ("open", 31), ("disputed", 64),
    ("paid", 45), ("open", 12), ("paid", 3), ("open", 21), ("paid", 0),
)  # fmt: skip
_DUE = 3  # the place in `_STATES` of the one that gets a reminder


def _invoice(number: int) -> dict:
    status, days_late = _STATES[number % 10]
    return {
        "id": 100 + number,
        "customer": _CUSTOMERS[number // 3 % 5],
        "amount": 40 + number * 37 % 900,
        "status": status,
        "days_late": days_late,
    }


def answer(reminders: int) -> str:
    return f"Reminders sent: {reminders}"


class Books:
    """Each way is told the fields in the same docstrings, so no model has to guess them."""

    def __init__(self, records: int = RECORDS) -> None:
        self._invoices = {one["id"]: one for one in map(_invoice, range(records))}
        self._due = list(self._invoices)[_DUE::10]
        self.reminded: list[int] = []

    def invoice_ids(self) -> list[int]:
        """The ids of all invoices."""
        return list(self._invoices)

    def get_invoice(self, id: int) -> dict:
        """An invoice: id, customer, amount, status (open, paid or disputed) and days_late."""
        return self._invoices[id]

    def list_invoices(self) -> list[dict]:
        """All invoices: id, customer, amount, status (open, paid or disputed) and days_late."""
        return list(self._invoices.values())

    def find_invoices(self, status: str, min_days_late: int) -> list[int]:
        """The ids of invoices with this status (open, paid or disputed), at least this late."""
        return [
            id
            for id, one in self._invoices.items()
            if one["status"] == status and one["days_late"] >= min_days_late
        ]

    def remind(self, id: int) -> None:
        """Send a reminder for an invoice."""
        self.reminded.append(id)

    def readers(self, api: str) -> list[Callable[..., object]]:
        return {
            "by id": [self.invoice_ids, self.get_invoice],
            "list": [self.list_invoices],
            "filter": [self.find_invoices],
        }[api]

    def check(self, output: object) -> None:
        """Fail unless each due invoice, and no other, got one reminder since the last check."""
        sent, due = Counter(self.reminded), Counter(self._due)
        self.reminded.clear()
        if sent != due:
            raise AssertionError(f"missed {sorted(due - sent)}, and extra {sorted(sent - due)}")
        if output != answer(len(due)):
            raise AssertionError(f"the run ended with {output!r}")
