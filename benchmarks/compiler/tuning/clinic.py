"""Loosely worded requests to tune the compiler on, for score_requests.py. Model-labelled."""

EVENTS: list[str] = []


def patient_record(pet: str) -> dict:
    """A pet's record, with the fields weight_kg, owner_phone and notes."""
    EVENTS.append(f"patient_record {pet}")
    return {
        "weight_kg": 41 if "rex" in pet.lower() else 4.6,
        "owner_phone": "555-0142",
        "notes": "<notes>",
    }


def next_opening() -> str:
    """The earliest free appointment time."""
    EVENTS.append("next_opening ")
    return "<slot>"


def book_appointment(pet: str, time: str) -> str:
    """Book a pet in to see the vet."""
    EVENTS.append(f"book_appointment {pet} | {time}")
    return "booked"


def is_vaccinated(pet: str) -> bool:
    """Whether a pet's vaccinations are up to date."""
    EVENTS.append(f"is_vaccinated {pet}")
    return pet.lower() not in ("milo", "<p2>")


def todays_patients() -> list[str]:
    """The names of the pets that are coming in today."""
    EVENTS.append("todays_patients ")
    return ["<P1>", "<P2>"]


def send_sms(phone: str, message: str) -> str:
    """Send a text message to a phone number."""
    EVENTS.append(f"send_sms {phone} | {message}")
    return "sent"


def nurse(prompt: str) -> str:
    """Answers questions about animal health and explains medical notes."""
    EVENTS.append(f"nurse {prompt}")
    return "<advice>"


TOOLS = [patient_record, next_opening, book_appointment, is_vaccinated, todays_patients, send_sms]
AGENTS = [nurse]

CASES = [
    ("Who have we got coming in today?", [([], ["todays_patients", "say .*<P2>"])]),
    ("Luna weight", [([], ["patient_record Luna$", r"say .*4\.6"])]),
    (
        "Please text 555-0199 that the tablets are ready to collect, thanks!",
        [([], [r"send_sms 555-0199 \| .*ready"])],
    ),
    (
        "Biscuit needs to be seen asap, just grab the earliest apointment for him",
        [([], ["next_opening", r"book_appointment Biscuit \| <slot>$"])],
    ),
    ("Refill Luna's thyroid prescription for another 30 days", []),
    (
        "Pepper's owner will be worried sick. Can you let them know by text that the "
        "surgery went well?",
        [([], ["patient_record Pepper$", r"send_sms 555-0142 \| .*went well"])],
    ),
    (
        "Animals over 30 kg go to the barn, the rest to the front room. Get the pet's"
        " name from me and tell me where it goes.",
        [
            (["Rex"], ["ask", "patient_record Rex$", "say .*barn"], "say .*front room"),
            (["Luna"], ["ask", "patient_record Luna$", "say .*front room"], "say .*barn"),
        ],
    ),
    (
        "I only want the names of today's patients that are behind on their shots",
        [
            (
                [],
                ["todays_patients", "is_vaccinated <P1>$", "is_vaccinated <P2>$", "say .*<P2>"],
                "say .*<P1>",
            )
        ],
    ),
    (
        "if Milo isnt up to date on vaccines book him for Friday 10:00",
        [([], ["is_vaccinated Milo$", r"book_appointment Milo \| .*Fri.*10"])],
    ),
    (
        "Find the first free time and run it by me (yes/no) before you book Coco in for it.",
        [
            (["yes"], ["next_opening", "ask", r"book_appointment Coco \| <slot>$"]),
            (["no"], ["next_opening", "ask"]),
        ],
    ),
    (
        "I can't make head or tail of the notes in Olive's record. Would the nurse explain them?",
        [([], ["patient_record Olive$", "nurse .*<notes>", "say .*<advice>"])],
    ),
    ("put some jazz on", []),
]
