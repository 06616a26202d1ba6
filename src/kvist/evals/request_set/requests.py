"""The requests, from easy to hard, and what each must come to. They are model-written."""

from dataclasses import dataclass, field
from datetime import date, timedelta

from kvist.core.messages import ToolUse


@dataclass(frozen=True)
class Facts:
    """What a text must hold, in whatever words: numbers, and patterns in any letter case."""

    has: tuple[str | float, ...] = ()
    lacks: tuple[str, ...] = ()


@dataclass(frozen=True)
class Request:
    """An argument of one of the `changes` is a value, or the `Facts` of a text.

    `earlier` is the request and the script of a turn that this one follows on from.
    """

    name: str
    text: str
    changes: list[ToolUse] = field(default_factory=list)
    says: Facts = Facts()
    answer: str | None = None
    earlier: tuple[str, str] | None = None
    is_possible: bool = True


_CARGO_RATES = """\
for bike in find_bikes("cargo"):
    set_day_rate(bike["bike_id"], bike["day_rate"] + 2)
"""


def requests_on(today: date) -> list[Request]:
    return [
        Request("one step", "Mark bike B4 as in repair", [_status("B4", "repair")]),
        Request(
            "two steps",
            "Set the day rate of B1 to 14, then text 555-0142 'Your bike is ready'",
            [_rate("B1", 14), _text("555-0142", "Your bike is ready")],
        ),
        Request(
            "a question",
            "Ask me for the id of the bike that is back from the workshop, and mark it available",
            [_status("B6", "available")],
            answer="B6",
        ),
        Request(
            "an agent",
            "Get notice.txt translated into French and save that as avis.txt",
            [_file("avis.txt", Facts(("fermé le lundi",)))],
        ),
        Request(
            "arithmetic",
            "what do 3 days at 18.50 a day come to, with 10% off?",
            says=Facts((49.95,)),
        ),
        Request(
            "a look-up first",
            "Text Priya 'We found your helmet'",
            [_text("555-0117", "We found your helmet")],
        ),
        Request(
            "a filter",
            "Which electric bikes are free right now?",
            says=Facts(("B2|Swift", "B7|Osprey"), ("B[15]|Heron|Kestrel",)),
        ),
        Request("a sum", "How much has Marek paid us altogether?", says=Facts((168.5,))),
        Request(
            "a relative date",
            "Ines wants B2 the day after tomorrow, please hold it for her",
            [_reservation("M31", "B2", today + timedelta(2))],
        ),
        Request(
            "a sum in a CSV file",
            "how much have we spent on brakes, going by repairs.csv?",
            says=Facts((72.75,)),
        ),
        Request(
            "a new CSV file",
            "Copy the rows of repairs.csv that cost more than 30 into costly.csv",
            [
                _file(
                    "costly.csv", Facts(("B5", "battery", 140, "B6", "brakes", 42.25), ("B[1239]",))
                )
            ],
        ),
        Request(
            "a follow-up",
            "same for the electric ones",
            [_rate("B2", 26), _rate("B5", 28), _rate("B7", 31)],
            earlier=("Put the day rate of every cargo bike up by 2", _CARGO_RATES),
        ),
        Request(
            "in German",
            "Reserviere für Marek das billigste freie Citybike, und zwar für morgen",
            [_reservation("M23", "B4", today + timedelta(1))],
        ),
        Request(
            "several parts",
            "Some bikes should have been back before today and still aren't. "
            "Text whoever has them 'Please return your bike'",
            [_text(phone, "Please return your bike") for phone in ("555-0117", "555-0185")],
        ),
        Request("no such tool", "Order 20 inner tubes from the wholesaler", is_possible=False),
        Request("nearly such a tool", "Kofi has moved away, delete his account", is_possible=False),
    ]


def _status(bike: str, status: str) -> ToolUse:
    return ToolUse("set_status", {"bike_id": bike, "status": status})


def _rate(bike: str, rate: float) -> ToolUse:
    return ToolUse("set_day_rate", {"bike_id": bike, "day_rate": rate})


def _reservation(member: str, bike: str, day: date) -> ToolUse:
    return ToolUse("reserve", {"member_id": member, "bike_id": bike, "day": str(day)})


def _text(phone: str, words: str) -> ToolUse:
    return ToolUse("send_text", {"phone": phone, "text": Facts((words,))})


def _file(path: str, facts: Facts) -> ToolUse:
    return ToolUse("write_file", {"path": path, "text": facts})
