"""Loosely worded requests to tune the compiler on, for score_requests.py. Model-labelled."""

EVENTS: list[str] = []


def balance(account: str) -> float:
    """How much money is in an account."""
    EVENTS.append(f"balance {account}")
    return 40.0 if "check" in account.lower() else 7300.0


def transfer(source: str, target: str, amount: float) -> str:
    """Move money between two accounts."""
    EVENTS.append(f"transfer {source}|{target}|{amount}")
    return "moved"


def stock_price(symbol: str) -> float:
    """The latest price of a share."""
    EVENTS.append(f"stock_price {symbol}")
    return 412.5 if symbol.upper() == "MSFT" else 88.25


def convert(amount: float, source: str, target: str) -> float:
    """Convert between currencies."""
    EVENTS.append(f"convert {amount}|{source}|{target}")
    return 777.5


def unpaid_invoices() -> list[dict]:
    """Invoices that are not paid, with the fields client and amount."""
    EVENTS.append("unpaid_invoices ")
    return [{"client": "<C1>", "amount": 900}, {"client": "<C2>", "amount": 60}]


def send_reminder(client: str) -> str:
    """Remind a client to pay."""
    EVENTS.append(f"send_reminder {client}")
    return "sent"


TOOLS = [balance, transfer, stock_price, convert, unpaid_invoices, send_reminder]
AGENTS = []

CASES = [
    ("how much do i have in savings", [([], ["balance savings$", "say .*7300"])]),
    (
        "AAPL, MSFT, NVDA - prices pls",
        [([], ["stock_price AAPL$", "stock_price MSFT$", "stock_price NVDA$", "say .*88.25"])],
    ),
    (
        "If checking has dropped below 100, top it up with 250 from savings",
        [([], ["balance checking$", "transfer savings\\|checking\\|250"])],
    ),
    ("what's 80 USD in EUR?", [([], ["convert 80(.0)?\\|USD\\|EUR", "say .*777.5"])]),
    (
        "nudge everyone who hasn't paid",
        [([], ["unpaid_invoices", "send_reminder <C1>$", "send_reminder <C2>$"])],
    ),
    ("who owes us more than 500?", [([], ["unpaid_invoices", "say .*<C1>"], "say .*<C2>")]),
    ("Buy 10 shares of Tesla", []),
    (
        "Let me pick a ticker. Over 300 tell me it's pricey, if not, cheap",
        [
            (["MSFT"], ["ask", "stock_price MSFT$", "say .*pricey"], "say .*cheap"),
            (["F"], ["ask", "stock_price F$", "say .*cheap"], "say .*pricey"),
        ],
    ),
    (
        "move 50 from checking to savings but double check with me before you do",
        [(["yes"], ["ask", "transfer checking\\|savings\\|50"]), (["no"], ["ask"])],
    ),
    (
        "My savings are in USD. What would that be in JPY?",
        [([], ["balance savings$", "convert 7300(.0)?\\|USD\\|JPY", "say .*777.5"])],
    ),
    ("will it rain tomorrow?", []),
    ("Wish me a happy Friday", [([], ["say .*happy Friday"])]),
]
