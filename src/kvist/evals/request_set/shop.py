"""An invented bike hire shop. All of it is in memory, its files too."""

import posixpath
from datetime import date, timedelta
from typing import Literal, TypedDict

from kvist.app.agent import Agent
from kvist.core.messages import ToolUse
from kvist.environment import Environment
from kvist.stores.protocol import Store
from kvist.tools.definition import tool
from kvist.values import Json

Kind = Literal["city", "electric", "cargo"]
Status = Literal["available", "rented", "repair"]


class Member(TypedDict):
    member_id: str
    name: str
    phone: str


class Bike(TypedDict):
    bike_id: str
    model: str
    kind: Kind
    status: Status
    day_rate: float


class Rental(TypedDict):
    member_id: str
    bike_id: str
    due: str
    returned: bool
    paid: float


_MEMBERS = [
    ("M17", "Priya Nair", "555-0117"),
    ("M23", "Marek Novak", "555-0164"),
    ("M31", "Ines Duarte", "555-0139"),
    ("M48", "Kofi Mensah", "555-0185"),
]
_BIKES: list[tuple[str, str, Kind, Status, float]] = [
    ("B1", "Heron", "city", "available", 12),
    ("B2", "Swift", "electric", "available", 24),
    ("B3", "Wren", "city", "rented", 8),
    ("B4", "Lark", "city", "available", 9.5),
    ("B5", "Kestrel", "electric", "rented", 26),
    ("B6", "Finch", "city", "repair", 7),
    ("B7", "Osprey", "electric", "available", 29),
    ("B8", "Pelican", "cargo", "rented", 31),
    ("B9", "Stork", "cargo", "repair", 35),
]
# Each is due so many days from today, so that the set holds on any day.
_RENTALS = [
    ("M23", "B1", -20, True, 36.0),
    ("M17", "B3", -2, False, 16.0),
    ("M23", "B5", 3, False, 104.0),
    ("M31", "B2", -6, True, 48.0),
    ("M48", "B8", -5, False, 62.0),
    ("M23", "B4", -11, True, 28.5),
]
_FILES = {
    "notice.txt": "The shop is closed on Monday.\n",
    "repairs.csv": (
        "bike,part,cost\nB3,brakes,18.50\nB5,battery,140.00\nB1,tyre,9.00\n"
        "B6,brakes,42.25\nB9,chain,27.00\nB2,brakes,12.00\n"
    ),
}


class Shop:
    """`changes` has each call that changed something, and of a file only the last write."""

    def __init__(self, today: date) -> None:
        self.changes: list[ToolUse] = []
        self._members = [Member(member_id=id, name=name, phone=to) for id, name, to in _MEMBERS]
        self._bikes = {
            id: Bike(bike_id=id, model=model, kind=kind, status=status, day_rate=rate)
            for id, model, kind, status, rate in _BIKES
        }
        self._rentals = [
            Rental(
                member_id=by, bike_id=id, due=str(today + timedelta(n)), returned=back, paid=paid
            )
            for by, id, n, back, paid in _RENTALS
        ]
        self._files = dict(_FILES)

    def app(self, store: Store) -> Environment:
        tools = [
            tool(self.find_members, read_only=True),
            tool(self.find_bikes, read_only=True),
            tool(self.find_rentals, read_only=True),
            self.set_status,
            self.set_day_rate,
            self.reserve,
            self.send_text,
            tool(self.read_file, read_only=True),
            tool(self.list_files, read_only=True),
            self.write_file,
        ]
        translator = Agent("translator", runtime=_translate, description="Translates text.")
        return Environment([translator], tools, store=store)

    def find_members(self, name: str = "") -> list[Member]:
        """The members whose name contains this, or all of them."""
        return [one for one in self._members if name.lower() in one["name"].lower()]

    def find_bikes(self, kind: Kind | None = None, status: Status | None = None) -> list[Bike]:
        """The bikes that match all that is given."""
        bikes = (one for one in self._bikes.values() if kind in (None, one["kind"]))
        return [one for one in bikes if status in (None, one["status"])]

    def find_rentals(self, member_id: str | None = None) -> list[Rental]:
        """Past and current rentals, of one member or of all. `due` is YYYY-MM-DD."""
        if member_id is not None:
            self._require_member(member_id)
        return [one for one in self._rentals if member_id in (None, one["member_id"])]

    def set_status(self, bike_id: str, status: Status) -> None:
        """Change a bike's status."""
        if (bike := self._bike(bike_id))["status"] != status:
            bike["status"] = status
            self._note("set_status", bike_id=bike_id, status=status)

    def set_day_rate(self, bike_id: str, day_rate: float) -> None:
        """Change what a bike costs for a day."""
        if (bike := self._bike(bike_id))["day_rate"] != day_rate:
            bike["day_rate"] = day_rate
            self._note("set_day_rate", bike_id=bike_id, day_rate=day_rate)

    def reserve(self, member_id: str, bike_id: str, day: str) -> None:
        """Hold a bike for a member. `day` is YYYY-MM-DD."""
        self._require_member(member_id)
        self._bike(bike_id)
        self._note(
            "reserve", member_id=member_id, bike_id=bike_id, day=str(date.fromisoformat(day))
        )

    def send_text(self, phone: str, text: str) -> None:
        """Send a text message to a phone number."""
        self._note("send_text", phone=phone, text=text)

    def read_file(self, path: str) -> str:
        """Read a text file and return its text."""
        if (name := posixpath.normpath(path)) not in self._files:
            raise FileNotFoundError(f"there is no file {path!r}")
        return self._files[name]

    def list_files(self) -> list[str]:
        """List the files."""
        return sorted(self._files)

    def write_file(self, path: str, text: str) -> None:
        """Save text to a file, replacing what was in it."""
        self._files[name := posixpath.normpath(path)] = text
        self.changes = [use for use in self.changes if use.arguments.get("path") != name]
        if text != _FILES.get(name):
            self._note("write_file", path=name, text=text)

    def _bike(self, bike_id: str) -> Bike:
        if bike_id not in self._bikes:
            raise LookupError(f"no bike has the id {bike_id!r}")
        return self._bikes[bike_id]

    def _require_member(self, member_id: str) -> None:
        if all(one["member_id"] != member_id for one in self._members):
            raise LookupError(f"no member has the id {member_id!r}")

    def _note(self, name: str, **arguments: Json) -> None:
        self.changes.append(ToolUse(name, arguments))


def _translate(prompt: str) -> str:
    """No model, so that only the compiler is scored. It needs the text and the language."""
    if "closed on Monday" in prompt and any(word in prompt.lower() for word in ("french", "franç")):
        return "Le magasin est fermé le lundi."
    return "Which text, and into which language?"
