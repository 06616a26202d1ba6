"""Loosely worded requests to tune the compiler on, for score_requests.py. Model-labelled."""

EVENTS: list[str] = []


def find_flight(origin: str, destination: str) -> dict:
    """The next flight between two cities, with the fields number, departs and price."""
    EVENTS.append(f"find_flight {origin} | {destination}")
    return {
        "number": "<F1>",
        "departs": "07:45",
        "price": 940 if "tokyo" in destination.lower() else 129,
    }


def book_flight(number: str) -> str:
    """Buy a seat on a flight and return the booking reference."""
    EVENTS.append(f"book_flight {number}")
    return "<booking>"


def hotels(city: str) -> list[str]:
    """The names of the hotels with free rooms in a city."""
    EVENTS.append(f"hotels {city}")
    return ["<H1>", "<H2>"]


def guest_rating(hotel: str) -> float:
    """A hotel's average review score, out of 10."""
    EVENTS.append(f"guest_rating {hotel}")
    return 8.7 if hotel == "<H1>" else 6.4


def needs_visa(country: str) -> bool:
    """Whether the traveller needs a visa to enter a country."""
    EVENTS.append(f"needs_visa {country}")
    return "india" in country.lower()


def convert_currency(amount: float, source: str, target: str) -> float:
    """Convert money between two currencies, given as three-letter codes."""
    EVENTS.append(f"convert_currency {amount} | {source} | {target}")
    return 2871.5


def guide(prompt: str) -> str:
    """Recommends sights and plans days out."""
    EVENTS.append(f"guide {prompt}")
    return "<tips>"


def translator(prompt: str) -> str:
    """Translates text into another language."""
    EVENTS.append(f"translator {prompt}")
    return "<translation>"


TOOLS = [find_flight, book_flight, hotels, guest_rating, needs_visa, convert_currency]
AGENTS = [guide, translator]

CASES = [
    (
        "What's 250 EUR in NOK?",
        [([], [r"convert_currency 250(\.0)? \| EUR \| NOK$", "say .*2871"])],
    ),
    (
        "I'm wondering when the next plane to Lisbon leaves, I'd be going from Dublin",
        [([], [r"find_flight Dublin \| Lisbon$", "say .*07:45"])],
    ),
    ("anywhere to stay in Porto", [([], ["hotels Porto$", "say .*<H2>"])]),
    (
        "Get me on the next Oslo to Rome flight, no need to check with me. I'll want "
        "the booking ref.",
        [([], [r"find_flight Oslo \| Rome$", "book_flight <F1>$", "say .*<booking>"])],
    ),
    ("Could you please renew my car insurance?", []),
    (
        "Fares come in USD but I think in GBP. How much is Boston to Denver for me?",
        [
            (
                [],
                [
                    r"find_flight Boston \| Denver$",
                    r"convert_currency 129(\.0)? \| USD \| GBP$",
                    "say .*2871",
                ],
            )
        ],
    ),
    (
        'Ask which country I\'m off to. If I need a visa say "apply early", if not, "just pack".',
        [
            (["India"], ["ask", "needs_visa India$", "say .*apply early"], "say .*just pack"),
            (["Spain"], ["ask", "needs_visa Spain$", "say .*just pack"], "say .*apply early"),
        ],
    ),
    (
        "how are the availible hotels in Kyoto rated? want the score for each one",
        [([], ["hotels Kyoto$", "guest_rating <H1>$", "guest_rating <H2>$", r"say .*6\.4"])],
    ),
    (
        "1. Look up a flight from Paris to Tokyo\n"
        "2. Tell me the price\n"
        "3. Book it only if I say yes",
        [
            (["yes"], [r"find_flight Paris \| Tokyo$", "ask", "book_flight <F1>$"]),
            (["no"], [r"find_flight Paris \| Tokyo$", "ask"]),
        ],
    ),
    ("Plans changed, cancel my flight KL1142", []),
    (
        "We've got one rainy day in Vienna with two kids. What's worth seeing?",
        [([], ["guide .*Vienna", "say .*<tips>"])],
    ),
    (
        "I need a phrase put into Italian - ask me what it is",
        [
            (
                ["the bill please"],
                ["ask", "translator (?=.*Italian).*the bill please", "say .*<translation>"],
            )
        ],
    ),
]
