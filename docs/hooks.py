"""What MkDocs needs to build the site from the repository's pages and docstrings."""

import re
import sys
from pathlib import Path

import griffe

DOCS = Path(__file__).parent.resolve()
ROOT = DOCS.parent
LINK = re.compile(r"\[([^\]]+)\]\((\.\./[^)#]+)[^)]*\)")


def on_page_markdown(markdown, page, **_):
    return with_real_paths(without_outside_links(markdown, Path(page.file.abs_src_path).parent))


def without_outside_links(markdown, folder):
    """The site has only docs/, so a link to any other file becomes that file's path."""

    def replace(link):
        text, target = link[1], (folder / link[2]).resolve()
        if target.is_relative_to(DOCS):
            return link[0]
        path = target.relative_to(ROOT).as_posix()
        return f"`{text}`" if path.startswith(text) else f"{text} (`{path}`)"

    return LINK.sub(replace, markdown)


def with_real_paths(markdown):
    """`::: Memory` names a class that users get but never import, so its module is private."""
    return re.sub(r"^::: (\w+)$", lambda line: f"::: {path_of(line[1])}", markdown, flags=re.M)


def path_of(name):
    if (tests := str(ROOT / "tests")) not in sys.path:
        sys.path.append(tests)
    from released.api import HANDED_OUT

    return {cls.__name__: f"{cls.__module__}.{cls.__name__}" for cls in HANDED_OUT}[name]


class StructSignatures(griffe.Extension):
    """A msgspec Struct has no `__init__` in its source, so its `Args:` would match nothing."""

    def on_class_members(self, *, cls, **_):
        has_args = cls.docstring and "Args:" in cls.docstring.value
        if not has_args or cls.decorators or "__init__" in cls.members:
            return
        kind = griffe.ParameterKind.positional_or_keyword
        fields = [
            griffe.Parameter(name, annotation=member.annotation, kind=kind, default=member.value)
            for name, member in cls.members.items()
            if not member.is_alias and "instance-attribute" in member.labels
        ]
        parameters = griffe.Parameters(griffe.Parameter("self", kind=kind), *fields)
        cls.set_member("__init__", griffe.Function("__init__", parameters=parameters))
