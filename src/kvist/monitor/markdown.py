"""Parse Markdown into a tree of plain data.

The text comes from models, so it cannot be trusted. The page builds elements from this tree and
never parses HTML, which leaves no way to inject markup.
"""

import re
from typing import TypeAlias

from markdown_it import MarkdownIt
from markdown_it.token import Token

Node: TypeAlias = "str | tuple[str, dict[str, str], list[Node]]"

_MAX_LENGTH = 100_000
_WEB_ADDRESS = re.compile(r"https?://|mailto:", re.IGNORECASE)
_parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])


def markdown_tree(text: str) -> list[Node] | None:
    """Return the tree, or None if the text is too long to parse."""
    return _nodes(_parser.parse(text)) if len(text) <= _MAX_LENGTH else None


def _nodes(tokens: list[Token]) -> list[Node]:
    open_lists: list[list[Node]] = [[]]
    for token in tokens:
        if token.hidden:
            continue
        if token.nesting > 0:
            children: list[Node] = []
            open_lists[-1].append((token.tag, _attributes(token), children))
            # Emphasis has no limit of its own, and a deep tree would overflow its readers.
            open_lists.append(children if len(open_lists) < 30 else open_lists[-1])
        elif token.nesting < 0:
            open_lists.pop()
        else:
            open_lists[-1] += _leaves(token)
    return open_lists[0]


def _leaves(token: Token) -> list[Node]:
    match token.type:
        case "inline":
            return _nodes(token.children or [])
        case "fence" | "code_block":
            return [("pre", {}, [("code", {}, [token.content.removesuffix("\n")])])]
        case "code_inline":
            return [("code", {}, [token.content])]
        case "softbreak" | "hardbreak" | "hr":
            return [(token.tag, {}, [])]
        case "image":  # a link instead, since loading it could carry data out
            return [("a", _attributes(token), [f"Image: {token.content or token.attrs['src']}"])]
    return [token.content] if token.content else []


def _attributes(token: Token) -> dict[str, str]:
    if "start" in token.attrs:
        return {"start": str(token.attrs["start"])}
    address = str(token.attrs.get("href") or token.attrs.get("src") or "")
    return {"href": address} if _WEB_ADDRESS.match(address) else {}
