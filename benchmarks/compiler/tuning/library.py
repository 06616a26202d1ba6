"""Loosely worded requests to tune the compiler on, for score_requests.py. Model-labelled."""

EVENTS: list[str] = []


def search_books(topic: str) -> list[str]:
    """Titles of books on a topic."""
    EVENTS.append(f"search_books {topic}")
    return ["<B1>", "<B2>"]


def book_info(title: str) -> dict:
    """A book, with the fields author, pages and available."""
    EVENTS.append(f"book_info {title}")
    return {"author": "<author>", "pages": 640, "available": title != "Emma"}


def reserve(title: str) -> str:
    """Reserve a book."""
    EVENTS.append(f"reserve {title}")
    return "reserved"


def load_note(name: str) -> str:
    """The text of a note."""
    EVENTS.append(f"load_note {name}")
    return f"<text of {name}>"


def write_note(name: str, text: str) -> str:
    """Store a note."""
    EVENTS.append(f"write_note {name}|{text}")
    return "stored"


def critic(prompt: str) -> str:
    """Reviews books and texts."""
    EVENTS.append(f"critic {prompt}")
    return "<review>"


def tutor(prompt: str) -> str:
    """Explains things and makes up quiz questions."""
    EVENTS.append(f"tutor {prompt}")
    return "<lesson>"


TOOLS = [search_books, book_info, reserve, load_note, write_note]
AGENTS = [critic, tutor]

CASES = [
    ("who wrote Dune", [([], ["book_info Dune$", "say .*<author>"])]),
    ("got anything on volcanoes?", [([], ["search_books volcanoes$", "say .*<B2>"])]),
    (
        "Ask for a title and reserve it if it's available, else apologise",
        [
            (["Dune"], ["ask", "book_info Dune$", "reserve Dune$"]),
            (["Emma"], ["ask", "book_info Emma$", "say .*(sorry|apolog)"]),
        ],
    ),
    (
        "I want the critic's take on my essay note, saved as feedback",
        [
            (
                [],
                [
                    "load_note essay$",
                    "critic .*<text of essay>",
                    "write_note feedback\\|.*<review>",
                ],
            )
        ],
    ),
    (
        "find books about chess and reserve the first one",
        [([], ["search_books chess$", "reserve <B1>$"])],
    ),
    (
        "let the tutor come up with quiz questions, one after another, till I say I've had enough",
        [(["no", "yes"], ["tutor .*quiz", "ask", "tutor .*quiz", "ask"])],
    ),
    (
        "jot down 'return Emma by Monday' in the todo note",
        [([], ["write_note todo\\|return Emma by Monday"])],
    ),
    (
        "duplicate the note plan as plan-old",
        [([], ["load_note plan$", "write_note plan-old\\|<text of plan>$"])],
    ),
    ("print 20 copies of my essay note on the office printer", []),
    (
        "Explain photosynthesis like I'm five and keep that in a note called bio",
        [([], ["tutor .*photosynthesis", "write_note bio\\|.*<lesson>"])],
    ),
    (
        "First get a subject from me. Then I need the author of every book you find on it.",
        [
            (
                ["owls"],
                [
                    "ask",
                    "search_books owls$",
                    "book_info <B1>$",
                    "book_info <B2>$",
                    "say .*<author>",
                ],
            )
        ],
    ),
    (
        "ask my age and my town, and repeat both back",
        [(["41", "Turku"], ["ask", "ask", "say .*41.*Turku"])],
    ),
]
