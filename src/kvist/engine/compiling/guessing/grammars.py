"""What the embedded model is held to when it tries again, in GBNF. A note is often not enough."""

from collections.abc import Sequence

_NAME = "[a-z] [a-z_]{0,20}"


def grammar(first_of: Sequence[str], asks_first: bool, may_ask: bool) -> str:
    """A script that starts by calling one of `first_of`, if there are any. Empty allows all."""
    rest = ".*" if may_ask else _without("input")
    if not first_of:
        return "" if may_ask else f"root ::= {rest}"
    question = f'{_NAME} " = input(" [^\\n]+ "\\n" ' if asks_first else ""
    functions = " | ".join(f'"{name}("' for name in first_of)
    return f'root ::= {question}{_NAME} " = " ({functions}) {rest}'


def _without(word: str) -> str:
    """Text as runs that each start like `word` and then go another way."""
    runs = " | ".join(f'"{word[:n]}" [^{letter}]' for n, letter in enumerate(word))
    ends = " | ".join(f'"{word[:n]}"' for n in range(len(word)))
    return f"({runs})* ({ends})"
