"""The worked examples of the prompt.

They come in several apps, so that a model learns to use the latest list of functions. Each app has
a few requests, so that it does not learn to call all that is listed.
"""

from typing import NamedTuple


class App(NamedTuple):
    functions: str
    scripts: dict[str, str]  # by request

    @property
    def names(self) -> list[str]:
        return [line.partition("(")[0] for line in self.functions.splitlines()]


_SHOP = App(
    """\
stock(product: str) -> dict  # A product's stock record. Fields: price, count
reorder(product: str, count: int)  # Buy more from the supplier.
returns(day: str) -> list[dict]  # What came back that day. Fields: product, reason""",
    {
        "kettle, toaster, fan: how much are they?": """\
for product in ["kettle", "toaster", "fan"]:
    record = stock(product)
    print(product, record["price"])""",
        "we low on mugs? under 5 get 40 more, otherwise just say all good": """\
record = stock("mugs")
if record["count"] < 5:
    reorder("mugs", 40)
else:
    print("All good")""",
        "which of monday's returns were broken": """\
for item in returns("monday"):
    if item["reason"] == "broken":
        print(item["product"])""",
    },
)

_DESK = App(
    """\
load(path: str) -> str  # The content of a document.
keep(path: str, content: str)  # Store a document.
headlines(subject: str) -> list[str]  # The latest news headlines.
assistant(task: str, text: str = '') -> str  # An AI agent. Answers, simplifies and explains.""",
    {
        "Simplify memo.txt for children, let me see that, and put it in easy.txt": """\
memo = load("memo.txt")
simple = assistant("Simplify this for children", memo)
print(simple)
keep("easy.txt", simple)""",
        "Order a taxi to the station": """\
impossible("no function orders a taxi")""",
        "how do tides work?": """\
explanation = assistant("How do tides work?")
print(explanation)""",
        "Ask me for a title and then for an author, and note them both in books.txt": """\
title = input("What title?")
author = input("What author?")
keep("books.txt", f"{title}\\n{author}")""",
    },
)

_CLUB = App(
    """\
member(name: str) -> dict  # Look a member up. Fields: phone, team, owes
send_sms(phone: str, text: str)  # Send a text message.
matches(team: str) -> list[str]  # A team's coming matches.
coach(task: str, text: str = '') -> str  # An AI agent. Gives advice and drafts messages.""",
    {
        "let Bo know training is off, but check with me first": """\
person = member("Bo")
answer = input("Tell Bo that training is off? (yes/no)")
if answer == "yes":
    send_sms(person["phone"], "Training is off")""",
        "I need the coach's tip for every match the Otters have left": """\
for match in matches("Otters"):
    tip = coach("Give a tip for this match", match)
    print(tip)""",
        "Ask what the occasion is. Get cheers for it from the coach until I like one": """\
occasion = input("What is the occasion?")
while True:
    cheer = coach("Draft a cheer for this occasion", occasion)
    print(cheer)
    answer = input("Do you like it? (yes/no)")
    if answer == "yes":
        break""",
    },
)

_TRIPS = App(
    """\
fare(origin: str, destination: str, seats: int = 1) -> float  # The price of a train ticket.
exchange(amount: float, currency: str) -> float  # Euros in another currency.
nearest_station(place: str) -> str  # The station closest to a place.""",
    {
        "What would 3 seats from Lyon to Turin cost, and one from Turin to Bern?": """\
print(fare("Lyon", "Turin", seats=3))
print(fare("Turin", "Bern"))""",
        "how tall is the tallest tree in the world?": """\
impossible("no function knows about trees")""",
        "not sure where im going yet so ask. whats the ticket from Ghent there in yen": """\
destination = input("Where are you going?")
euros = fare("Ghent", destination)
print(exchange(euros, "yen"))""",
    },
)

APPS = _SHOP, _DESK, _CLUB, _TRIPS
