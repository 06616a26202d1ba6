"""What the model is told. The fixed part comes first, so that a model can reuse its reading."""

from collections.abc import Iterable, Mapping

from kvist.core.conversation import Message
from kvist.language.lowering.functions import Function, Parameter
from kvist.values import Json

MAX_DESCRIPTION = 300

INSTRUCTIONS = """\
Turn each request into a short Python script that does every step of it, and nothing else.
Use input(), print(), the listed functions, variables, f-strings, if, for and while. \
No imports, def, arithmetic or methods. Print what the user wants to know.
If the listed functions cannot do the job, reply impossible("what is missing")."""

# The examples share one list. Given a list each, small models learn to call all that is listed.
_EXAMPLE_FUNCTIONS = """\
stock(product: str) -> dict  # A product's stock record. Fields: price, count
headlines(subject: str) -> list[str]  # The latest news headlines.
load(path: str) -> str  # The content of a document.
keep(path: str, content: str)  # Store a document.
editor(task: str, text: str = '') -> str  # An AI agent. Drafts and reviews.
assistant(task: str, text: str = '') -> str  # An AI agent. Answers, simplifies and explains."""

_SIGNATURES = {line.partition("(")[0]: line for line in _EXAMPLE_FUNCTIONS.splitlines()}

_EXAMPLES = {
    "kettle, toaster, fan: how much are they?": """\
for product in ["kettle", "toaster", "fan"]:
    record = stock(product)
    print(product, record["price"])""",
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
    "Ask what product. With fewer than 5 left tell me to reorder, if not tell me all good": """\
product = input("What product?")
record = stock(product)
if record["count"] < 5:
    print("Reorder")
else:
    print("All good")""",
    "I need the editor's comment on every headline about rowing": """\
found = headlines("rowing")
for headline in found:
    comment = editor("Comment on this headline", headline)
    print(comment)""",
    "Ask me for an occasion. Get toasts for it from the editor until I like one": """\
occasion = input("What occasion?")
while True:
    toast = editor("Draft a toast for this occasion", occasion)
    print(toast)
    answer = input("Do you like it? (yes/no)")
    if answer == "yes":
        break""",
}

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
    request: str, functions: Mapping[str, Function], scope: Iterable[str], failed: str = ""
) -> list[Message]:
    """The examples, and then the real functions and request.

    If the `failed` code calls a function of the examples, the examples that have it are left out.
    """
    copied = copied_functions(failed, functions)
    shown = "\n".join(line for name, line in _SIGNATURES.items() if name not in copied)
    messages: list[Message] = []
    for example, code in _EXAMPLES.items():
        if not any(f"{name}(" in code for name in copied):
            heading = "" if messages else f"Functions:\n{shown}\n\n"
            messages += [
                Message("user", f"{heading}Request: {example}"),
                Message("assistant", code),
            ]
    listed = "\n".join(map(_signature, functions, functions.values())) or "(none)"
    parts = [f"Those functions are gone. The only functions now:\n{listed}"]
    if variables := ", ".join(name for name in scope if name.isidentifier()):
        parts.append(f"Variables that are already set: {variables}")
    parts.append(f"Request: {request}")
    return [*messages, Message("user", "\n\n".join(parts))]


def copied_functions(code: str, functions: Mapping[str, Function]) -> list[str]:
    """Those that `code` calls, and that only the examples have."""
    return [name for name in _SIGNATURES if f"{name}(" in code and name not in functions]


def repair(code: str, faults: Iterable[str]) -> list[Message]:
    listed = "".join(f"- {fault}\n" for fault in faults)
    complaint = f"That script is wrong:\n{listed}Write the corrected script."
    return [Message("assistant", code), Message("user", complaint)]


def _signature(name: str, function: Function) -> str:
    parameters = ", ".join(map(_parameter, function.parameters, function.parameters.values()))
    returns = _type(function.returns, brief=True)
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
    return written if parameter.required else f"{written} = {default_of(parameter)!r}"


def default_of(parameter: Parameter) -> Json:
    return parameter.schema.get("default") if isinstance(parameter.schema, dict) else None


def _type(schema: Json, brief: bool = False) -> str:
    """A `brief` type leaves out the fields of a dict."""
    match schema:
        case {"enum": list(choices)}:
            return f"Literal{choices!r}"
        case {"anyOf": list(choices)}:
            return " | ".join(_type(choice, brief) or "dict" for choice in choices)
        case {"type": "array", "items": items} if item := _type(items, brief):
            return f"list[{item}]"
        case {"properties": dict(fields)} if fields and not brief:
            typed = (f"{key!r}: {_type(part) or 'Any'}" for key, part in fields.items())
            return f"{{{', '.join(typed)}}}"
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
