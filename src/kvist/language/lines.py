"""The grammar of one line. The parser puts lines together into blocks."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import cast

from kvist.errors import Problem, ProgramError, nearest
from kvist.language import instructions as p
from kvist.language.conversions import (
    mask_quotes,
    preview,
    split_outside_quotes,
    text_literal,
    value_literal,
)
from kvist.language.placeholders import is_word, sole_placeholder
from kvist.values import MAX_DEPTH, Json

SIGNS = {"?": "ask", "!": "tool", "@": "call", ":": "say", "=": "set"}

_KEYWORD = re.compile(r"(?ai:for\s+each|[a-z]+)(?::|(?!\S))")
_BINDING = re.compile(r"(?<!\S)->\s*+([^\s,>]*+)(?:\s*+,\s*+([^\s,>]++))?$")
_FIRST_WORD = re.compile(r'("++|[^\s:,]++)[:,]?')
_KEY = re.compile(r'(?<!\S)("++|[^\s="]++)(\s*+)=(?!=)')
_OR = re.compile(r"(?<=\s)(?ai:or)(?=\s)")
_AND = re.compile(r"(?<=\s)(?ai:and)(?=\s)")
_COMPARATOR = re.compile(
    r"(?<=\s)(?:(?ai:is)(?:\s+(?ai:not))?(?:\s+(?ai:empty)$)?|(?ai:contains)"
    r"|(?ai:does)\s+(?ai:not)\s+(?ai:contain))(?!\S)|[<>=!]=|[<>=]"
)
_SYMBOLS = {"==": "is", "=": "is", "!=": "is not"}
_WORDY = re.compile(
    r"(?i:(?:greater|less|more|fewer|bigger|smaller)\s+than|equal\s+to|at\s+(?:least|most))\s"
    r"|[<>=]=?\s*[-{0-9]"
)


@dataclass(frozen=True)
class Span:
    """A piece of a line, with its position for error messages."""

    text: str
    line: int
    source: str
    start: int = 0

    def cut(self, start: int, end: int | None = None) -> "Span":
        """A part of this span, without outer spaces."""
        part = self.text[start:end]
        indent = len(part) - len(part.lstrip())
        return Span(part.strip(), self.line, self.source, self.start + start + indent)

    def split(self, separator: re.Pattern[str]) -> list["Span"]:
        parts = split_outside_quotes(separator, self.text)
        return [self.cut(start, start + len(part)) for start, part in parts]

    def without(self, ending: str) -> "Span":
        """This span less the pattern `ending`, if it ends with it."""
        found = re.search(f"(?:{ending})$", self.text, re.IGNORECASE)
        return self.cut(0, found.start()) if found else self

    def fault(self, message: str) -> ProgramError:
        return ProgramError([Problem(self.line, self.start + 1, message)])


def keyword(line: Span) -> tuple[str, Span]:
    """A line's first word in its usual spelling ("" if it has none), and the rest of the line."""
    if line.text[:1] in SIGNS:
        return SIGNS[line.text[0]], line.cut(1)
    if found := _KEYWORD.match(line.text):
        return found[0].rstrip(":").lower().split()[-1], line.cut(found.end())
    return "", line


def instruction(line: Span) -> p.Instruction:
    """The instruction on a line. A block comes with an empty body."""
    word, rest = keyword(line)
    if word not in _READERS:
        raise line.fault(_not_an_instruction(line.text))
    return replace(_READERS[word](rest), line=line.line, source=line.source)


def condition(span: Span) -> p.Condition:
    alternatives = tuple(tuple(map(_comparison, part.split(_AND))) for part in span.split(_OR))
    return p.Condition(alternatives, line=span.line, source=span.source)


def binding(span: Span) -> tuple[Span, str | None, str | None]:
    """What stands before a final `-> value` or `-> value, error`, and those two names."""
    found = _BINDING.search(span.text)
    names = [name for name in found.groups() if name] if found else []
    if found and names and all(map(str.isidentifier, names)):
        return span.cut(0, found.start()), found[1] or None, found[2]
    return span, None, None


def sole_binding(span: Span, word: str) -> tuple[Span, str | None]:
    rest, target, error_target = binding(span)
    if error_target:
        arrow = span.cut(span.text.rindex("->"))
        raise arrow.fault(f"'{word}' binds one name; only 'tool' and 'call' also bind an error")
    return rest, target


def columns(source: str) -> tuple[int, dict[str, int]]:
    """On a line that parses: the column after its first word, and those of a tool's arguments."""
    word, rest = keyword(Span(source, 0, source).cut(0))
    pairs = _pairs(_named(binding(rest)[0], "tool")[1]) if word == "tool" else []
    return rest.start + 1, {text_literal(key.text): key.start + 1 for key, _ in pairs}


def _not_an_instruction(text: str) -> str:
    first = text.split()[0]
    message = f"{preview(first)} is not an instruction"
    if re.match(r"\w+\s*=", text):
        return f"{message}; to give a variable a value, write 'set name = value'"
    if first.lower().rstrip(":") == "python":
        return "'python' stands alone; the script goes on the lines between it and 'end'"
    if close := nearest(first, [*_READERS, "python", "else", "end", "until"]):
        message += f" (did you mean {close!r}?)"
    return (
        f"{message}. A line starts with ask, tool, call, say, set, done, if, each or repeat; "
        "plain language needs LLMCompiler, or a .txt or .md file"
    )


def _ask(span: Span) -> p.AskStep:
    text, target = sole_binding(span, "ask")
    if not text.text:
        raise text.fault("'ask' needs a question, as in 'ask Which city? -> city'")
    return p.AskStep(text_literal(text.text), target)


def _tool(span: Span) -> p.ToolStep:
    span, target, error_target = binding(span)
    name, rest = _named(span, "tool")
    arguments: dict[str, Json] = {}
    for key, value in _pairs(rest):
        if (argument := text_literal(key.text)) in arguments:
            raise key.fault(f"the argument {preview(argument)} is given twice")
        arguments[argument] = _value(value)
    return p.ToolStep(name, arguments, target, error_target)


def _pairs(span: Span) -> list[tuple[Span, Span]]:
    """Each `name=value`. A value runs up to the next name, so `city=New York` needs no quotes."""
    keys: list[re.Match[str]] = []
    for found in _KEY.finditer(mask_quotes(span.text)):
        between = span.text[keys[-1].end() : found.start()] if keys else ""
        is_value = bool(keys and keys[-1][2]) and not between.strip()  # as in `sum = a=b`
        if _is_label(span.text[found.start() : found.end(1)]) and not is_value:
            keys.append(found)
    if span.text and (not keys or keys[0].start()):
        raise span.fault(f"write arguments as name=value, not {preview(span.text)}")
    ends = [*(key.start() for key in keys[1:]), None]
    pairs = []
    for key, end in zip(keys, ends, strict=False):
        value = span.cut(key.end(), end)
        pairs.append((span.cut(key.start(), key.end(1)), value.without(",") if end else value))
    return pairs


def _call(span: Span) -> p.CallStep:
    span, target, error_target = binding(span)
    name, text = _named(span, "agent")
    if not text.text:
        raise text.fault(f"'call' needs a prompt after the agent's name {preview(name)}")
    return p.CallStep(name, text_literal(text.text), target, error_target)


def _named(span: Span, what: str) -> tuple[str, Span]:
    found = _FIRST_WORD.match(mask_quotes(span.text))
    if not found:
        raise span.fault(f"the name of the {what} is missing")
    name = span.text[: found.end(1)]
    if not _is_label(name):
        raise span.fault(f"{preview(name)} cannot name the {what}: use letters, digits, _ . and -")
    return text_literal(name), span.cut(found.end())


def _is_label(typed: str) -> bool:
    return is_word(typed) or text_literal(typed) != typed


def _set(span: Span) -> p.SetStep:
    found = re.match(r"([^\s=]*)\s*(=?)", span.text)
    assert found
    value = span.cut(found.end())
    # Without this, the sentence "Set up a meeting" would be a program.
    has_sign = span.source.lstrip().startswith("=")
    if not found[1] or not (found[2] or (has_sign and value.text)):
        raise span.fault("write 'set name = value' or '= name value'")
    return p.SetStep(_variable(span.cut(0, found.end(1))), _value(value))


def _done(span: Span) -> p.DoneStep:
    if span.text:
        raise span.fault("'done' stands alone; to say something first, use 'say'")
    return p.DoneStep()


def _if(span: Span) -> p.IfBlock:
    return p.IfBlock(condition(span.without(r":|\sthen")), [])


def _each(span: Span) -> p.EachBlock:
    span = span.without(":")
    found = re.match(r"(\S+)\s+(?i:in)\s", span.text)
    if not found:
        raise span.fault("write 'each item in {items}'")
    rest = span.cut(found.end())
    if binding(rest)[1]:
        raise rest.cut(rest.text.rindex("->")).fault("'each' binds on its last line: 'end -> name'")
    items = rest.without(r"\sin\s+parallel")
    item = _variable(span.cut(0, found.end(1)))
    return p.EachBlock(item, _value(items), [], parallel=items != rest)


def _repeat(span: Span) -> p.RepeatBlock:
    count = span.without(":").without(r"\stimes?").text
    if re.fullmatch("[0-9]{1,100}", count):
        return p.RepeatBlock(int(count), [])
    if count and not sole_placeholder(count):
        raise span.fault(
            f"'repeat' takes a whole number, a placeholder or nothing, not {preview(count)}; "
            "'until' goes on the block's last line"
        )
    return p.RepeatBlock(count or None, [])


def _comparison(span: Span) -> p.Comparison:
    found = _COMPARATOR.search(mask_quotes(span.text))
    if not found or not found.start():
        raise span.fault(
            f"{preview(span.text)} is not a comparison such as '{{reply}} is yes'. Use is, is not, "
            "contains, <, > or is empty, and put quotes around a value that holds 'and' or 'or'"
        )
    word = " ".join(found[0].lower().split())
    comparator = cast(p.Comparator, _SYMBOLS.get(word, word))
    left, right = _value(span.cut(0, found.start())), span.cut(found.end())
    if comparator.endswith("empty"):
        return p.Comparison(left, comparator)
    if not right.text:
        raise right.fault(f"a value is missing after {word!r}")
    if comparator.startswith("is") and _WORDY.match(right.text):
        raise right.fault("compare with one of is, <, >, <= and >=, or put this text in quotes")
    return p.Comparison(left, comparator, _value(right))


def _variable(span: Span) -> str:
    if not span.text.isidentifier():
        raise span.fault(
            f"{preview(span.text)} cannot name a variable: use letters, digits and _, "
            "and start with a letter"
        )
    return span.text


def _value(span: Span) -> Json:
    value = value_literal(span.text)
    if isinstance(value, str) and span.text.startswith(("[", '{"')):
        brackets = re.findall(r"[\[\]{}]", mask_quotes(span.text))
        if any(depth > MAX_DEPTH for depth in accumulate(1 if b in "[{" else -1 for b in brackets)):
            raise span.fault(f"this value is nested more than {MAX_DEPTH} deep")
    return value


_READERS: dict[str, Callable[[Span], p.Instruction]] = {
    "ask": _ask,
    "tool": _tool,
    "call": _call,
    "say": lambda span: p.SayStep(text_literal(span.text)),
    "set": _set,
    "done": _done,
    "if": _if,
    "each": _each,
    "repeat": _repeat,
}
