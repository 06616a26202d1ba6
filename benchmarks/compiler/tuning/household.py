"""Loosely worded requests to tune the compiler on, for score_requests.py. Model-labelled."""

EVENTS: list[str] = []


def stock(item: str) -> int:
    """How many of an item are left in the pantry."""
    EVENTS.append(f"stock {item}")
    return {"egg": 2, "onion": 417, "lemon": 0}.get(item.strip().lower().removesuffix("s"), 38)


def add_to_list(item: str, quantity: int = 1) -> str:
    """Put an item on the shopping list."""
    EVENTS.append(f"add_to_list {item}|{quantity}")
    return "added"


def shopping_list() -> list[str]:
    """The items on the shopping list."""
    EVENTS.append("shopping_list")
    return ["<item1>", "<item2>"]


def member(name: str) -> dict[str, object]:
    """A club member, with the fields level and owes (unpaid fees)."""
    EVENTS.append(f"member {name}")
    return {"level": f"<level of {name}>", "owes": 65 if name.title() in ("Ines", "Tariq") else 0}


def signups(day: str) -> list[str]:
    """Names of the members signed up for the class on a weekday."""
    EVENTS.append(f"signups {day}")
    return ["Ines", "Bo"]


def send_text(name: str, message: str) -> str:
    """Send a text message to a member, by name."""
    EVENTS.append(f"send_text {name}|{message}")
    return "sent"


def cancel_class(day: str) -> str:
    """Cancel the class on a weekday."""
    EVENTS.append(f"cancel_class {day}")
    return "cancelled"


def chef(prompt: str) -> str:
    """Suggests recipes and answers cooking questions."""
    EVENTS.append(f"chef {prompt}")
    return "<recipe>"


def coach(prompt: str) -> str:
    """Makes training plans and warm-ups, and gives climbing advice."""
    EVENTS.append(f"coach {prompt}")
    return "<plan>"


TOOLS = [stock, add_to_list, shopping_list, member, signups, send_text, cancel_class]
AGENTS = [chef, coach]

# A trial is the person's answers, the events that must come in order, and any that must not.
Trial = tuple[list[str], list[str]] | tuple[list[str], list[str], str]

CASES: list[tuple[str, list[Trial]]] = []
REFERENCES: dict[str, str] = {}


def case(request: str, reference: str, *trials: Trial) -> None:
    CASES.append((request, list(trials)))
    REFERENCES[request] = reference.replace("; ", "\n")


def impossible(request: str) -> None:
    CASES.append((request, []))


case(
    "how many onions have we got left?",
    "tool stock item=onions -> n; say {n}",
    ([], ["stock onions?$", "say .*417"]),
)
case(
    "text Bo that he left his chalk bag at the desk",
    "tool send_text name=Bo message=You left your chalk bag at the desk",
    ([], [r"send_text Bo\|.*chalk ?bag"]),
)
case(
    "Check the eggs, and if we're down to fewer than 4 stick 12 on the shopping list",
    "tool stock item=eggs -> n; if {n} < 4; tool add_to_list item=eggs quantity=12; end",
    ([], ["stock eggs?$", r"add_to_list eggs?\|12$"]),
)
case(
    "whos coming thursday",
    "tool signups day=Thursday -> names; say {names}",
    ([], ["signups thu", "say .*Bo"]),
)
case(
    "I want to call off Monday's class but double check with me first",
    "ask Cancel it? -> sure; if {sure} is yes; tool cancel_class day=Monday; end",
    (["yes"], ["ask", "cancel_class mon"]),
    (["no"], ["ask"]),
)
case(
    "we need rice, butter and coffee",
    "each item in rice, butter, coffee; tool add_to_list item={item}; end",
    ([], [r"add_to_list rice\|", r"add_to_list butter\|", r"add_to_list coffee\|"]),
)
case(
    "any ideas what I could cook with leftover pumpkin?",
    "call chef What can I cook with leftover pumpkin? -> idea; say {idea}",
    ([], ["chef .*pumpkin", "say .*<recipe>"]),
)
impossible("preheat the oven to 200 for me")
case(
    "Hi! So the heating is being fixed and we have to start late on Friday. Could you let everyone "
    "who signed up for that day know that we begin at 7pm? Thanks a lot",
    "tool signups day=Friday -> names; each name in {names}; "
    "tool send_text name={name} message=We begin at 7pm on Friday; end",
    ([], ["signups fri", r"send_text Ines\|.*(7|19)", r"send_text Bo\|.*(7|19)"]),
)
case(
    "how much does Tariq owe us",
    "tool member name=Tariq -> m; say {m.owes}",
    ([], ["member Tariq$", "say .*65"]),
)
case(
    "ad 6 tomatos to the shoping list",
    "tool add_to_list item=tomatoes quantity=6",
    ([], [r"add_to_list tomato(e?s)?\|6$"]),
)
case(
    "find out from me what I'm in the mood for and get a recipe from the chef based on that",
    "ask What do you fancy? -> mood; call chef A recipe for {mood} -> recipe; say {recipe}",
    (["something smoky"], ["ask", "chef .*something smoky", "say .*<recipe>"]),
)
case(
    "get the coach to put together a 10 minute warm-up and send it over to Ines",
    "call coach A 10 minute warm-up -> plan; tool send_text name=Ines message={plan}",
    ([], ["coach .*warm", r"send_text Ines\|.*<plan>"]),
)
case(
    "Ask me which member. If they owe anything, text them a reminder to pay, "
    "otherwise just tell me they're all square",
    "ask Who? -> name; tool member name={name} -> m; if {m.owes} > 0; "
    "tool send_text name={name} message=Please pay your fees; else; say All square; end",
    (["Tariq"], ["ask", "member Tariq$", r"send_text Tariq\|."], "say .*square"),
    (["Bo"], ["ask", "member Bo$", "say .*square"]),
)
case(
    "remind me what's on the shopping list",
    "tool shopping_list -> items; say {items}",
    ([], ["shopping_list", "say .*<item2>"]),
)
impossible("Can you refund Bo's membership fee to his card?")
case(
    "get dinner ideas from the chef one at a time, asking if I like it, and stop once I say yes",
    "repeat; call chef A dinner idea -> idea; say {idea}; ask Like it? -> ok; until {ok} is yes",
    (["no", "no", "yes"], ["chef", "ask"] * 3),
    (["yes"], ["chef", "ask"]),
)
case(
    "look up what level Mei climbs at, "
    "then I'd like a four week plan from the coach for that level",
    "tool member name=Mei -> m; call coach A four week plan for {m.level} -> plan; say {plan}",
    ([], ["member Mei$", "coach .*<level of Mei>", "say .*<plan>"]),
)
case(
    "to do:\n- cancel wednesday's class\n- text Tariq that it's off\n"
    "- put tape on the shopping list",
    "tool cancel_class day=Wednesday; tool send_text name=Tariq message=The class is off; "
    "tool add_to_list item=tape",
    ([], ["cancel_class wed", r"send_text Tariq\|.*(off|cancel)", r"add_to_list tape\|"]),
)
case(
    "ask what ran out and how many i want, then add that",
    "ask What ran out? -> item; ask How many? -> n; tool add_to_list item={item} quantity={n}",
    (["limes", "5"], ["ask", "ask", r"add_to_list limes\|5$"]),
)
case(
    "Go through Saturday's signups and chase the ones who still owe money with a text",
    "tool signups day=Saturday -> names; each name in {names}; tool member name={name} -> m; "
    "if {m.owes} > 0; tool send_text name={name} message=Please pay your fees; end; end",
    # Looking everyone up before the first text is as good as texting on the way.
    ([], ["signups sat", "member Ines$", *[r"member Bo$|send_text Ines\|."] * 2], "send_text Bo"),
)
case(
    "are we out of lemons? if so add them to the list, if not ask the chef for a lemon cake recipe",
    "tool stock item=lemons -> n; if {n} is 0; tool add_to_list item=lemons; "
    "else; call chef A lemon cake recipe -> recipe; say {recipe}; end",
    ([], ["stock lemons?$", r"add_to_list lemons?\|"]),
)
case(
    "Mei wants tips on overhangs. See what the coach says and show me, "
    "and only text it to her if I give the ok",
    "call coach Tips on overhangs -> tips; say {tips}; ask Send it? -> ok; if {ok} is yes; "
    "tool send_text name=Mei message={tips}; end",
    (["yes"], ["coach .*overhang", "ask", r"send_text Mei\|.*<plan>"]),
    (["no"], ["coach .*overhang", "ask"]),
)
impossible("whats the traffic like on the way to the gym rn")
