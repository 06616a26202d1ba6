"""Loosely worded requests in a music school, for score_requests.py. Model-labelled."""

EVENTS: list[str] = []


def pupil(name: str) -> dict[str, object]:
    """A pupil's record, with the fields instrument, grade and parent_email."""
    EVENTS.append(f"pupil {name}")
    grade = 7 if name.title() == "Sana" else 2
    return {"instrument": "<horn>", "grade": grade, "parent_email": f"<parent of {name}>"}


def absentees(day: str) -> list[str]:
    """Who missed their lesson on a day."""
    EVENTS.append(f"absentees {day}")
    return ["Sana", "Olek"]


def room_free(room: str, hour: int) -> bool:
    """Whether a practice room is free today at an hour, 0 to 23."""
    EVENTS.append(f"room_free {room}|{hour}")
    return hour == 16


def reserve_room(room: str, hour: int) -> str:
    """Reserve a practice room today at an hour, 0 to 23."""
    EVENTS.append(f"reserve_room {room}|{hour}")
    return "reserved"


def email(to: str, body: str) -> str:
    """Send an email to an address."""
    EVENTS.append(f"email {to}|{body}")
    return "sent"


def jot(note: str) -> str:
    """Add a line to the day book."""
    EVENTS.append(f"jot {note}")
    return "noted"


def tutor(prompt: str) -> str:
    """Explains music theory and suggests pieces and exercises."""
    EVENTS.append(f"tutor {prompt}")
    return "<lesson>"


def interpreter(prompt: str) -> str:
    """Puts text into other languages."""
    EVENTS.append(f"interpreter {prompt}")
    return "<foreign>"


TOOLS = [pupil, absentees, room_free, reserve_room, email, jot]
AGENTS = [tutor, interpreter]

CASES = [
    ("what does Olek play again?", [([], ["pupil Olek$", "say .*<horn>"])]),
    ("who didnt turn up on tuesday", [([], ["absentees tue", "say .*Olek"])]),
    ("grab the Blue room for 4pm if nobody has it",
     [([], [r"room_free blue.*\|16$", r"reserve_room blue.*\|16$"])]),
    ("make a note that the piano needs tuning", [([], ["jot .*piano"])]),
    ("drop Sana's parents a line to say the concert has moved to June",
     [([], ["pupil Sana$", r"email <parent of Sana>\|.*june"])]),
    ("i never get the circle of fifths, can someone explain",
     [([], ["tutor .*fifths", "say .*<lesson>"])]),
    ("Everyone who skipped Monday should go in the day book, one line each",
     [([], ["absentees mon", "jot .*Sana", "jot .*Olek"])]),
    ("how do I say 'please bring your sheet music' in Polish",
     [([], ["interpreter (?=.*polish).*sheet music", "say .*<foreign>"])]),
    ("Check with me which pupil, then get the tutor to pick a piece for their instrument",
     [(["Olek"], ["ask", "pupil Olek$", "tutor .*<horn>", "say .*<lesson>"])]),
    ("is Sana above grade 5? say advanced if so and beginner if not",
     [([], ["pupil Sana$", "say .*advanced"], "say .*beginner")]),
    ("I'd like a scales exercise from the tutor, in German, mailed to kai@example.org",
     [([], ["tutor .*scale", "interpreter .*<lesson>", r"email kai@example.org\|.*<foreign>"])]),
    ("book Attic at 9, 10 and 11",
     [([], [rf"reserve_room attic\|{hour}$" for hour in (9, 10, 11)])]),
    ("get a warm-up from the tutor, let me see it, and note it down only if I'm happy with it",
     [(["yes"], ["tutor", "ask", "jot .*<lesson>"]), (["no"], ["tutor", "ask"])]),
    ("Sorry to bother you - the parents of whoever was absent Friday need an email asking why",
     [([], ["absentees fri", "pupil Sana$", *["email <parent|pupil Olek$"] * 3])]),
    ("take notes from me one by one and jot each down, stop when i type done",
     [(["alpha", "done"], ["ask", "jot alpha", "ask"])]),
    ("which room and what hour? ask me, then reserve it",
     [(["Attic", "15"], ["ask", "ask", r"reserve_room Attic\|15$"])]),
    ("grades for Sana and Olek please", [([], ["pupil Sana$", "pupil Olek$", "say .*2"])]),
    ("move Olek up to grade 3", []),
    ("play some Chopin in the lobby", []),
    ("how much have we taken in fees this term", []),
]  # fmt: skip
