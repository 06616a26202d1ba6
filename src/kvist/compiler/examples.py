"""The worked examples of the few-shot prompt.

Each has its own list of functions, so that a model learns to use the latest list. Most leave some
unused, so that it does not learn to call all that is listed.
"""

from typing import NamedTuple

_AGENT = "(task: str, text: str = '') -> str  # An AI agent."
_SIGNATURES = f"""\
stock(product: str) -> dict  # A product, with the fields price and count.
reorder(product: str, count: int)  # Buy more from the supplier.
returns(day: str) -> list[dict]  # What came back, with the fields product and reason.
load(path: str) -> str  # The content of a document.
keep(path: str, content: str)  # Store a document.
headlines() -> list[str]  # The latest news headlines.
assistant{_AGENT} Answers and simplifies.
poet{_AGENT} Writes verse.
member(name: str) -> dict  # A member, with the fields phone and team.
squad(team: str) -> dict  # A team, with the fields league and players.
send_sms(phone: str, text: str)  # Send a text message.
matches(team: str) -> list[str]  # A team's coming matches.
enrol(name: str)  # Sign a player up.
coach{_AGENT} Gives advice.
fare(origin: str, destination: str, seats: int = 1) -> float  # The price of a ticket.
exchange(amount: float, currency: str) -> float  # Euros in another currency.
water(bed: str, litres: int)  # Water a flower bed.
moisture(bed: str) -> int  # How wet the soil is, in percent."""
_BY_NAME = {line.partition("(")[0]: line for line in _SIGNATURES.splitlines()}


class Example(NamedTuple):
    functions: str  # their names
    request: str
    script: str

    @property
    def signatures(self) -> list[str]:
        return [_BY_NAME[name] for name in self.functions.split()]


EXAMPLES = [
    Example(
        "stock reorder",
        "kettle, toaster, fan: how much are they?",
        """\
for product in ["kettle", "toaster", "fan"]:
    print(product, stock(product)["price"])""",
    ),
    Example(
        "load keep headlines assistant",
        "Simplify memo.txt for children, let me see that, and put it in easy.txt",
        """\
memo = load("memo.txt")
simple = assistant("Simplify this for children", memo)
print(simple)
keep("easy.txt", simple)""",
    ),
    Example(
        "member send_sms coach",
        "Order a taxi to the station",
        'impossible("no function orders a taxi")',
    ),
    Example(
        "moisture water",
        "roses look dry. under 30 give them 8 litres, otherwise just say all good",
        """\
percent = moisture("roses")
if percent < 30:
    water("roses", 8)
else:
    print("All good")""",
    ),
    Example(
        "matches member send_sms",
        "let Bo know training is off, but check with me first",
        """\
answer = input("Tell Bo that training is off? (yes/no)")
if answer == "yes":
    person = member("Bo")
    send_sms(person["phone"], "Training is off")""",
    ),
    Example("headlines assistant", "how do tides work?", 'print(assistant("How do tides work?"))'),
    Example(
        "stock returns",
        "which of monday's returns were broken",
        """\
for item in returns("monday"):
    if item["reason"] == "broken":
        print(item["product"])""",
    ),
    Example(
        "enrol matches",
        "keep taking names from me and signing them up till I type done",
        """\
while True:
    name = input("Which name? (or done)")
    if name == "done":
        break
    enrol(name)""",
    ),
    Example(
        "load keep",
        "Ask me for a title and then for an author, and note them both in books.txt",
        """\
title = input("What title?")
author = input("What author?")
keep("books.txt", f"{title}\\n{author}")""",
    ),
    Example(
        "fare exchange",
        "how tall is the tallest tree in the world?",
        'impossible("no function knows about trees")',
    ),
    Example(
        "matches member coach",
        "I need the coach's tip for every match the Otters have left",
        """\
for match in matches("Otters"):
    tip = coach("Give a tip for this match", match)
    print(tip)""",
    ),
    Example(
        "moisture water",
        "tulips and lilies are thirsty, 5 litres pls",
        'water("tulips", 5)\nwater("lilies", 5)',
    ),
    Example(
        "keep poet",
        "Ask what the occasion is. Get rhymes for it from the poet until I like one",
        """\
occasion = input("What is the occasion?")
while True:
    rhyme = poet("Write a rhyme for this occasion", occasion)
    print(rhyme)
    answer = input("Do you like it? (yes/no)")
    if answer == "yes":
        break""",
    ),
    Example(
        "member squad",
        "I'd like the phone of everyone who plays for the Owls",
        """\
team = squad("Owls")
for name in team["players"]:
    print(name, member(name)["phone"])""",
    ),
    Example(
        "fare exchange",
        "let me pick where to go. whats the ticket from Ghent there in yen",
        """\
destination = input("Where are you going?")
euros = fare("Ghent", destination)
print(exchange(euros, "yen"))""",
    ),
    Example(
        "headlines assistant poet",
        "have the assistant sum up the news and the poet make a limerick of that",
        """\
news = headlines()
summary = assistant("Sum up this news", news)
limerick = poet("Make a limerick of this", summary)
print(limerick)""",
    ),
    Example("stock headlines", "Say good morning", 'print("Good morning")'),
    Example("enrol member coach", "which team is Kim on?", 'print(member("Kim")["team"])'),
]

# For a request that computes. They are few, since a CPU takes a minute to read a thousand tokens.
COMPUTING_EXAMPLES = [
    Example(
        "squad member assistant",
        "Ask me for a team. Show its players sorted by name, with their phones",
        """\
team = input("Which team?")
for name in sorted(squad(team)["players"]):
    print(name, member(name)["phone"])""",
    ),
    Example(
        "fare exchange",
        "what is the average rainfall in Peru?",
        'impossible("no function knows about rain")',
    ),
    Example(
        "load keep",
        "Count the words in essay.txt, and tell me the longest",
        """\
words = open("essay.txt").read().split()
print(len(words), max(words, key=len))""",
    ),
    Example(
        "stock load keep",
        "average price in parts.csv (part, price, added) of what was added since 3 May 2023",
        """\
import csv

rows = csv.DictReader(open("parts.csv"))
prices = [float(row["price"]) for row in rows if row["added"] >= "2023-05-03"]
print(round(sum(prices) / len(prices), 2))""",
    ),
    Example(
        "load keep",
        "How much did Kim run in May 2024? See runs.csv (day, runner, km)",
        """\
import csv

total = 0
for row in csv.DictReader(open("runs.csv")):
    if row["runner"] == "Kim" and row["day"].startswith("2024-05"):
        total += float(row["km"])
print(round(total, 2))""",
    ),
    Example(
        "load keep assistant",
        "runs.csv has the columns day, runner and km. Total km for each runner in June 2024",
        """\
import csv

totals = {}
for row in csv.DictReader(open("runs.csv")):
    if row["day"].startswith("2024-06"):
        totals[row["runner"]] = totals.get(row["runner"], 0) + float(row["km"])
for runner, total in totals.items():
    print(runner, round(total, 2))""",
    ),
]
