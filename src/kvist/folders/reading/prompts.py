"""Resolve a folder's prompts to Jinja2 source, and check their syntax and variables."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from kvist.app.templates import Template
from kvist.errors import KvistError, missing_extra, nearest, unknown
from kvist.folders.reading.nodes import Node

_ALWAYS = ("agent", "learnings", "state", "format_df_to_string")


class PromptChecker:
    def __init__(self, templates: dict[str, Node]) -> None:
        try:
            from jinja2.sandbox import SandboxedEnvironment
        except ImportError:
            raise missing_extra("folders", "an agent folder") from None
        self._jinja = SandboxedEnvironment(optimized=False)
        self._bodies = {name: node["template"] for name, node in templates.items()}
        for body in self._bodies.values():
            self._names_in(body)  # for its syntax, even if nothing uses it

    def source(self, node: Node) -> str | None:
        """Return the body of the template that `node` names, or else the node's own text."""
        text: str | None = self._resolved(node).value
        word = (node.value or "").strip()
        is_stray = word not in self._bodies and re.fullmatch(r"[\w.-]+", word, re.ASCII)
        if is_stray and ("_" in word or nearest(word, self._bodies)):
            message = unknown("template", word, self._bodies)
            node.place.warn(f"{message} (the word itself is used as the text)")
        return text

    def check(self, node: Node, supplied: Collection[str], user: str) -> None:
        """Report the variables that nothing supplies, in the text and the templates it embeds."""
        known = {*supplied, *_ALWAYS, *self._bodies}
        waiting, seen = [self._resolved(node)], set()
        while waiting:
            text = waiting.pop()
            for name, line in self._names_in(text).items():
                if name not in known:
                    hint = f"; did you mean {close!r}?" if (close := nearest(name, known)) else ""
                    message = f"nothing supplies the variable {name!r} to {user}{hint}"
                    text.place_of(line).warn(message)
                elif name in self._bodies and name not in seen and name not in supplied:
                    seen.add(name)
                    waiting.append(self._bodies[name])

    def _resolved(self, node: Node) -> Node:
        return self._bodies.get((node.value or "").strip(), node)

    def _names_in(self, text: Node) -> dict[str, int]:
        """Return the variables that it reads and the templates that it includes, with lines."""
        from jinja2 import TemplateSyntaxError, meta, nodes

        try:
            tree = self._jinja.parse(text.value or "")
            lines = {name.name: name.lineno for name in reversed([*tree.find_all(nodes.Name)])}
            included = dict(self._included(tree, text))
            # Finding the variables computes what is constant, which may be 9 ** 9 ** 9.
            for constant in tree.find_all(nodes.Const):
                constant.value = None
            variables = {name: lines[name] for name in meta.find_undeclared_variables(tree)}
            Template(text.value or "")  # the sandbox has a few rules of its own
            return variables | included
        except KvistError as error:
            text.place.fault(str(error))
        except TemplateSyntaxError as error:
            text.place_of(error.lineno).fault(f"bad template: {error.message}")
        except (RecursionError, ValueError):
            text.place.fault("bad template: it is nested too deeply, or a number is too long")
        return {}

    def _included(self, tree: Any, text: Node) -> Iterator[tuple[str, int]]:
        from jinja2 import nodes

        for tag in tree.find_all((nodes.Include, nodes.Extends, nodes.Import, nodes.FromImport)):
            if isinstance(name := getattr(tag.template, "value", None), str):
                if name in self._bodies:
                    yield name, tag.lineno
                elif not getattr(tag, "ignore_missing", False):
                    text.place_of(tag.lineno).fault(unknown("template", name, self._bodies))
