"""Loosely worded requests to tune the compiler on, for score_requests.py. Model-labelled."""

EVENTS: list[str] = []


def get_recipe(dish: str) -> dict:
    """A recipe, with the fields ingredients and minutes."""
    EVENTS.append(f"get_recipe {dish}")
    return {"ingredients": ["<I1>", "<I2>"], "minutes": 95 if "stew" in dish.lower() else 15}


def add_to_list(item: str) -> str:
    """Put an item on the shopping list."""
    EVENTS.append(f"add_to_list {item}")
    return "added"


def shopping_list() -> list[str]:
    """Everything on the shopping list."""
    EVENTS.append("shopping_list ")
    return ["<L1>", "<L2>"]


def set_timer(minutes: int) -> str:
    """Start a kitchen timer."""
    EVENTS.append(f"set_timer {minutes}")
    return "started"


def price_of(item: str) -> float:
    """What an item costs at the grocer."""
    EVENTS.append(f"price_of {item}")
    return 31.5 if "saffron" in item.lower() else 2.25


def chef(prompt: str) -> str:
    """Suggests dishes and gives cooking advice."""
    EVENTS.append(f"chef {prompt}")
    return "<advice>"


TOOLS = [get_recipe, add_to_list, shopping_list, set_timer, price_of]
AGENTS = [chef]

CASES = [
    ("how long does lasagna take", [([], ["get_recipe lasagna$", "say .*15"])]),
    (
        "we're out of milk and eggs, put em on the list",
        [([], ["add_to_list milk$", "add_to_list eggs$"])],
    ),
    ("whats on my shoping list?", [([], ["shopping_list", "say .*<L2>"])]),
    (
        "ask what i wanna cook and add each thing I need for it to the list",
        [(["soup"], ["ask", "get_recipe soup$", "add_to_list <I1>$", "add_to_list <I2>$"])],
    ),
    ("order me a pizza", []),
    (
        "keep asking me for groceries and adding them until I say stop",
        [(["rice", "stop"], ["ask", "add_to_list rice$", "ask"])],
    ),
    ("12 min timer please", [([], ["set_timer 12$"])]),
    (
        "I'd like to know what everything on the list costs",
        [([], ["shopping_list", "price_of <L1>$", "price_of <L2>$", "say .*2.25"])],
    ),
    (
        "Find out which dish I have in mind. More than an hour is too slow, so "
        "say that; otherwise say go for it",
        [
            (["stew"], ["ask", "get_recipe stew$", "say .*too slow"], "say .*go for"),
            (["salad"], ["ask", "get_recipe salad$", "say .*go for it"], "say .*slow"),
        ],
    ),
    ("my sauce split, any tips?", [([], ["chef .*sauce", "say .*<advice>"])]),
    (
        "get a dinner idea from the chef based on whats on the shopping list",
        [([], ["shopping_list", "chef .*<L1>", "say .*<advice>"])],
    ),
    ("saffron: only goes on the list if it's under 10", [([], ["price_of saffron$"])]),
]
