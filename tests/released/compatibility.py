"""Whether a line of api.txt still holds. One that ends in a signature may have grown."""

import ast
import re
from typing import NamedTuple

_SIGNED = re.compile(r"(.*?: (?:def|async|class|command)) (\(.*\))")


class Signature(NamedTuple):
    positional: list[str]
    unnamed: int  # how many of those are positional only
    keywords: list[str]
    defaults: dict[str, str]
    stars: set[str]

    @classmethod
    def parse(cls, text):
        given = ast.parse(f"def f{text}: pass").body[0].args
        positional = [each.arg for each in given.posonlyargs + given.args]
        keywords = [each.arg for each in given.kwonlyargs]
        pairs = [
            *zip(reversed(positional), reversed(given.defaults), strict=False),
            *zip(keywords, given.kw_defaults, strict=True),
        ]
        defaults = {name: ast.unparse(value) for name, value in pairs if value}
        stars = {star for star, there in [("*", given.vararg), ("**", given.kwarg)] if there}
        return cls(positional, len(given.posonlyargs), keywords, defaults, stars)

    @property
    def named(self):
        return {*self.positional[self.unnamed :], *self.keywords}

    def accepts_calls_of(self, old):
        places = dict(zip(old.positional, self.positional, strict=False))
        now = {name: name for name in old.keywords} | places
        return (
            len(places) == len(old.positional)
            and all(now[name] == name and name in self.named for name in old.named)
            and all(self.defaults.get(now[name]) == value for name, value in old.defaults.items())
            and {*self.positional, *self.keywords} <= {*now.values(), *self.defaults}
            and old.stars <= self.stars
            and ("*" not in old.stars or len(self.positional) == len(old.positional))
        )


def broken(listed, current):
    signatures = dict(found.groups() for found in map(_SIGNED.fullmatch, current) if found)

    def has_grown(line):
        old = _SIGNED.fullmatch(line)
        new = old and signatures.get(old[1])
        return new and Signature.parse(new).accepts_calls_of(Signature.parse(old[2]))

    return [line for line in listed if line not in current and not has_grown(line)]
