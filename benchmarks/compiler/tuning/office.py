"""Loosely worded requests to tune the compiler on, for score_requests.py. Model-labelled."""

EVENTS: list[str] = []


def find_contact(name: str) -> dict:
    """A colleague, with the fields email, phone and office."""
    EVENTS.append(f"find_contact {name}")
    return {"email": f"<mail of {name}>", "phone": "<phone>", "office": "<room>"}


def send_email(to: str, subject: str, body: str) -> str:
    """Send an email."""
    EVENTS.append(f"send_email {to}|{subject}|{body}")
    return "sent"


def agenda(day: str) -> list[str]:
    """The meetings of a day."""
    EVENTS.append(f"agenda {day}")
    return [] if "sun" in day.lower() else ["<M1>", "<M2>"]


def add_task(title: str) -> str:
    """Add a task to the to-do list."""
    EVENTS.append(f"add_task {title}")
    return "added"


def inbox() -> list[str]:
    """The unread emails."""
    EVENTS.append("inbox ")
    return ["<E1>", "<E2>"]


def editor(prompt: str) -> str:
    """Rewrites, shortens and proofreads text."""
    EVENTS.append(f"editor {prompt}")
    return "<edited>"


TOOLS = [find_contact, send_email, agenda, add_task, inbox]
AGENTS = [editor]

CASES = [
    ("what's Priya's number", [([], ["find_contact Priya$", "say .*<phone>"])]),
    (
        "Email Tom to say I'll be late",
        [([], ["find_contact Tom$", "send_email <mail of Tom>\\|.*late"])],
    ),
    ("what have I got on friday?", [([], ["agenda friday$", "say .*<M2>"])]),
    ("remind me to water the plants", [([], ["add_task .*water the plants"])]),
    (
        "Go through my unread mail and give me a one-line version of each",
        [([], ["inbox", "editor .*<E1>", "say .*<edited>", "editor .*<E2>", "say .*<edited>"])],
    ),
    (
        "I'll type something, you get it proofread and show it back",
        [(["helo wrld"], ["ask", "editor .*helo wrld", "say .*<edited>"])],
    ),
    (
        "turn each of tuesday's meetings into a task",
        [([], ["agenda tuesday$", "add_task .*<M1>", "add_task .*<M2>"])],
    ),
    (
        "Ask which day. Nothing planned? Say free day. Otherwise list the meetings",
        [
            (["sunday"], ["ask", "agenda sunday$", "say .*free day"]),
            (["monday"], ["ask", "agenda monday$", "say .*<M2>"], "say .*free day"),
        ],
    ),
    ("cancel my 3pm", []),
    (
        "ask me for a recipient address, a subject and a message, then send it off",
        [(["a@b.org", "Hi", "Yo"], ["ask", "ask", "ask", "send_email a@b.org\\|Hi\\|Yo$"])],
    ),
    (
        "where do Ana and Luis sit?",
        [([], ["find_contact Ana$", "find_contact Luis$", "say .*<room>"])],
    ),
    (
        "Get three to-dos from me, one at a time, and add them",
        [(["a", "b", "c"], ["ask", "add_task a$", "ask", "add_task b$", "ask", "add_task c$"])],
    ),
]
