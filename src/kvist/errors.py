"""Errors, sorted by who can mend them."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

_MOST_COMPARED = 5000  # names; a hint is not worth a long wait
_MOST_CAUSES = 10


class KvistError(Exception):
    """Wrong use or bad input. The message names the place and the cause.

    Kvist's other errors derive from it.
    """


@dataclass(frozen=True)
class Problem:
    """One fault in a program. Lines and columns count from 1."""

    line: int
    column: int
    message: str

    def __str__(self) -> str:
        return f"line {self.line}, column {self.column}: {self.message}"


class ProgramError(KvistError):
    """A program that does not parse or fails its check. Its author can mend it."""

    def __init__(self, problems: Sequence[Problem]) -> None:
        super().__init__(problems)
        self.problems = list(problems)

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class BadValueError(KvistError):
    """A value that does not fit where a run needs it. A model is told; a program fails."""


class StoreError(KvistError):
    """A store that cannot be opened, read or written. What it has committed is intact."""


class SessionBusyError(KvistError):
    """Another process or thread is running this session. Only one may at a time."""


class OutcomeUnknownError(KvistError):
    """Raise this in a tool that cannot tell whether its work was done, as after a lost reply.

    The call is then in doubt. Kvist repeats it if the tool is idempotent, and else asks a person.
    """


class RefusedError(KvistError):
    """Raise this in a method of `Hooks`, with the reason, to refuse the call or its outcome.

    For a tool, the model or the program gets the reason as an error. For a model, the turn fails.
    """


class Terminated(KeyboardInterrupt):
    """Raised on SIGTERM. It unwinds as Ctrl-C does, but running tools get longer to finish."""


class OracleError(KvistError):
    """An `Oracle` raises this when the model gave no usable reply.

    Args:
        message: What went wrong.
        kind: Kvist retries an `outage` with back-off, and an `overflow` with a shorter context.
            A `rejected` request, such as one with a wrong key, fails the turn until it is resumed.
        retry_after: The seconds that the provider asks us to wait.
        usage: A `Usage` of what the provider charged all the same, as for a reply that could not
            be used. It counts against the budget.
    """

    def __init__(
        self,
        message: str,
        kind: Literal["outage", "overflow", "rejected"] = "rejected",
        retry_after: float | None = None,
        *,
        usage: Any = None,
    ) -> None:
        super().__init__(message)
        if kind not in ("outage", "overflow", "rejected"):
            raise KvistError(f"OracleError's kind is outage, overflow or rejected, not {kind!r}")
        self.kind, self.usage = kind, usage
        self.retry_after = None if retry_after is None else min(max(0, float(retry_after)), 1e9)


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` is most likely a misspelling of."""
    import difflib  # most runs misspell nothing

    by_folded = {candidate.casefold(): candidate for candidate in islice(known, _MOST_COMPARED)}
    close = difflib.get_close_matches(name[:100].casefold(), by_folded, n=1)
    return by_folded[close[0]] if close else None


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """The message for a name that resolves to nothing, with the nearest or else the choices."""
    choices = sorted(known)
    if close := nearest(name, choices):
        return f"unknown {what} {name!r}; did you mean {close!r}?"
    if not choices:
        return f"unknown {what} {name!r}; there are none"
    more = f" and {len(choices) - 20} more" if len(choices) > 20 else ""
    return f"unknown {what} {name!r}; choose from {', '.join(choices[:20])}{more}"


def missing_extra(extra: str, purpose: str) -> KvistError:
    """It names the extra's own packages. Kvist is on no index, so there `kvist` is a stranger's."""
    from importlib import metadata

    declared: list[str] = []
    with suppress(metadata.PackageNotFoundError):
        declared = metadata.requires("kvist") or []
    marked = (line.replace('"', "'").partition("; ") for line in declared)
    wanted = " ".join(f'"{name}"' for name, _, marker in marked if marker == f"extra == {extra!r}")
    command = f"pip install {wanted}" if wanted else f'in Kvist\'s folder, pip install ".[{extra}]"'
    return KvistError(f"{purpose} needs the extra {extra!r}: {command}")


def describe(error: BaseException) -> str:
    """An exception as a model or a person is told of it: its type and message."""
    message = ""
    if isinstance(error, BaseExceptionGroup):  # its own message only counts the causes
        causes = list(dict.fromkeys(map(describe, causes_of(error))))
        more = [f"and {len(causes) - _MOST_CAUSES} more"] * (len(causes) > _MOST_CAUSES)
        message = "; ".join([*causes[:_MOST_CAUSES], *more])
    else:
        with suppress(Exception):  # its `__str__` may be broken too
            message = str(error)
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def causes_of(error: BaseException) -> list[BaseException]:
    """The exceptions in a group, at any depth, or else the exception itself."""
    if not isinstance(error, BaseExceptionGroup):
        return [error]
    return [cause for inner in error.exceptions for cause in causes_of(inner)]
