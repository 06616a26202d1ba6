"""What the model is told. The fixed part comes first, so that a model can reuse its reading."""

from collections.abc import Iterable, Mapping

from kvist.core.conversation import Message
from kvist.language.lowering.functions import Function, Parameter
from kvist.values import Json

MAX_DESCRIPTION = 300

INSTRUCTIONS = """\
Turn the request into a short Python script that does every step of it, and nothing else.
Use only input(), print(), the functions listed with the request, variables, f-strings, if, for \
and while. No imports, def, open(), arithmetic or methods. Print what the user wants to know.
If those functions cannot do the job, reply impossible("what is missing")."""

_STOCK = "stock(product: str) -> dict  # A product's record. Fields: price, count"
_NEWS = "headlines(subject: str) -> list[str]  # Look up news."
_LOAD = "load(name: str) -> str  # A document's content."
_KEEP = "keep(name: str, content: str)  # Store a document."
_POST = "post(message: str)  # Post to the team chat."
_EDITOR = "editor(task: str, text: str = '') -> str  # An AI agent. Drafts and rewrites."
_TUTOR = "tutor(task: str, text: str = '') -> str  # An AI agent. Knows many things."

# Each example has its own functions, which teaches that only those of the request count.
_EXAMPLES = [
    (
        [_STOCK],
        "kettle, toaster: how much are they?",
        """\
for product in ["kettle", "toaster"]:
    record = stock(product)
    print(product, record["price"])""",
    ),
    (
        [_LOAD, _KEEP, _EDITOR],
        "Get the editor to redo memo.doc in German, let me see that, and put it in de.doc",
        """\
memo = load("memo.doc")
german = editor("Redo this in German", memo)
print(german)
keep("de.doc", german)""",
    ),
    ([_NEWS, _TUTOR], "Order a taxi to the station", 'impossible("no function orders a taxi")'),
    (
        [_NEWS, _TUTOR],
        "give me a fun fact about tides",
        'print(tutor("Give me a fun fact about tides"))',
    ),
    (
        [_STOCK],
        "Ask what product. With fewer than 5 left tell me to reorder, if not tell me all good",
        """\
product = input("What product?")
record = stock(product)
if record["count"] < 5:
    print("Reorder")
else:
    print("All good")""",
    ),
    (
        [_NEWS, _POST, _EDITOR],
        "Let the editor shorten every headline on rowing. Display each, and post it if I agree",
        """\
found = headlines("rowing")
for headline in found:
    short = editor("Shorten this headline", headline)
    print(short)
    answer = input("Post it? (yes/no)")
    if answer == "yes":
        post(short)""",
    ),
    (
        [_TUTOR],
        "Find out my hobby, then get riddles on it from the tutor until I've had enough",
        """\
hobby = input("What is your hobby?")
while True:
    riddle = tutor(f"Write a riddle on {hobby}")
    print(riddle)
    answer = input("Had enough? (yes/no)")
    if answer == "yes":
        break""",
    ),
]

_TYPES = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "array": "list",
    "object": "dict",
    "null": "None",
}


def opening(
    request: str, functions: Mapping[str, Function], scope: Iterable[str], notes: Iterable[str] = ()
) -> list[Message]:
    """The examples, and then the real functions and request."""
    messages: list[Message] = []
    for signatures, example, code in _EXAMPLES:
        messages += [_question(signatures, example), Message("assistant", code)]
    signatures = list(map(_signature, functions, functions.values())) or ["(none)"]
    if variables := ", ".join(name for name in scope if name.isidentifier()):
        signatures.append(f"Variables that are already set: {variables}")
    return [*messages, _question(signatures, "\nNote: ".join([request, *notes]))]


def _question(signatures: list[str], request: str) -> Message:
    return Message("user", "\n".join(["Functions:", *signatures, f"Request: {request}"]))


def repair(code: str, faults: Iterable[str]) -> list[Message]:
    listed = "".join(f"- {fault}\n" for fault in faults)
    complaint = f"That script is wrong:\n{listed}Write the corrected script."
    return [Message("assistant", code or "pass"), Message("user", complaint)]


def _signature(name: str, function: Function) -> str:
    parameters = ", ".join(map(_parameter, function.parameters, function.parameters.values()))
    returns = _type(function.returns)
    notes = ["An AI agent." if function.is_agent else "", _line(function.description)]
    notes += [
        f"{key}: {_line(parameter.schema['description'])}"
        for key, parameter in function.parameters.items()
        if isinstance(parameter.schema, dict) and parameter.schema.get("description")
    ]
    if fields := _fields(function.returns):
        notes.append(f"Fields: {', '.join(fields)}")
    comment = " ".join(filter(None, notes))
    return f"{name}({parameters}){returns and f' -> {returns}'}{comment and f'  # {comment}'}"


def _parameter(name: str, parameter: Parameter) -> str:
    written = f"{name}: {kind}" if (kind := _type(parameter.schema)) else name
    if parameter.required:
        return written
    default = parameter.schema.get("default") if isinstance(parameter.schema, dict) else None
    return f"{written} = {default!r}"


def _type(schema: Json) -> str:
    match schema:
        case {"enum": list(choices)}:
            return f"Literal{choices!r}"
        case {"anyOf": list(choices)}:
            return " | ".join(_type(choice) or "dict" for choice in choices)
        case {"type": "array", "items": items} if _type(items):
            return f"list[{_type(items)}]"
        case {"type": str(kind)}:
            return _TYPES.get(kind, "")
    return ""


def _fields(schema: Json) -> list[str]:
    match schema:
        case {"properties": dict(fields)} | {"items": {"properties": dict(fields)}}:
            return list(fields)
    return []


def _line(description: str) -> str:
    return " ".join(description.split())[:MAX_DESCRIPTION]
