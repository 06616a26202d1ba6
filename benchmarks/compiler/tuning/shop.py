"""Loosely worded requests to tune the compiler on, for score_requests.py. Model-labelled."""

EVENTS: list[str] = []


def lookup_order(order_id: str) -> dict:
    """An order, with the fields status, total, email and tracking_code."""
    EVENTS.append(f"lookup_order {order_id}")
    return {
        "status": "lost" if "77" in order_id else "shipped",
        "total": 35,
        "email": "buyer@example.com",
        "tracking_code": "<T1>",
    }


def parcel_location(tracking_code: str) -> str:
    """Where the carrier last scanned a parcel."""
    EVENTS.append(f"parcel_location {tracking_code}")
    return "<depot>"


def refund(order_id: str, amount: float) -> str:
    """Pay an amount back to the customer for an order."""
    EVENTS.append(f"refund {order_id} | {amount}")
    return "refunded"


def stock(product: str) -> int:
    """How many of a product are in the warehouse."""
    EVENTS.append(f"stock {product}")
    return 0 if "lamp" in product.lower() else 58


def open_complaints() -> list[str]:
    """The text of every complaint that has not been answered."""
    EVENTS.append("open_complaints ")
    return ["<C1>", "<C2>"]


def sendEmail(to: str, subject: str, body: str) -> str:
    """Send an email from the support address."""
    EVENTS.append(f"sendEmail {to} | {subject} | {body}")
    return "sent"


def copywriter(prompt: str) -> str:
    """Drafts friendly replies to customers, and product descriptions."""
    EVENTS.append(f"copywriter {prompt}")
    return "<draft>"


TOOLS = [lookup_order, parcel_location, refund, stock, open_complaints, sendEmail]
AGENTS = [copywriter]

CASES = [
    ("status on A-1043?", [([], ["lookup_order A-1043$", "say .*shipped"])]),
    (
        "Hi! A customer is asking how many wool socks we have left, do you know?",
        [([], ["stock wool socks?$", "say .*58"])],
    ),
    (
        "Order B-2218 turned up scratched so give them 12.50 back",
        [([], [r"refund B-2218 \| 12\.50?$"])],
    ),
    ("Change the delivery address on order A-1043 to 8 Mill Lane", []),
    (
        "Any idea where the parcel for order C-3105 was last scanned?",
        [([], ["lookup_order C-3105$", "parcel_location <T1>$", "say .*<depot>"])],
    ),
    (
        "Whoever placed D-4412 never got their tracking code. Email it to them, "
        'subject "Your parcel".',
        [
            (
                [],
                [
                    "lookup_order D-4412$",
                    r"sendEmail buyer@example\.com \| Your parcel\.? \| .*<T1>",
                ],
            )
        ],
    ),
    (
        "1) ask me for the order number 2) if its status is lost, refund the full "
        "total 3) otherwise just tell me the status",
        [
            (["E-7701"], ["ask", "lookup_order E-7701$", r"refund E-7701 \| 35(\.0)?$"]),
            (["E-1200"], ["ask", "lookup_order E-1200$", "say .*shipped"]),
        ],
    ),
    (
        "Say SOLD OUT if there's no desk lamp left, and GOOD TO GO if there is",
        [([], ["stock desk lamps?$", "say .*sold out"], "say .*good to go")],
    ),
    (
        "I'd love to see a draft reply for each of the open complaints, one at a "
        "time. Don't send anything.",
        [([], ["open_complaints", "copywriter .*<C1>", "copywriter .*<C2>", "say .*<draft>"])],
    ),
    ("Will it snow in Helsinki tomorrow?", []),
    (
        "doing inventory. keep asking me for a product and telling me how many we "
        "have, untill I type done",
        [
            (
                ["mug", "scarf", "done"],
                ["ask", "stock mug$", "say .*58", "ask", "stock scarf$", "ask"],
            ),
            (["done"], ["ask"]),
        ],
    ),
    (
        "We need a description for a new product. Ask me what it is first.",
        [(["bamboo tray"], ["ask", "copywriter .*bamboo tray", "say .*<draft>"])],
    ),
]
