"""What an eval gives: a `Run` for each case, and the `Report` on them all."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec

from kvist.core.messages import ToolUse, Usage, show_call
from kvist.errors import KvistError
from kvist.saving import replace_file
from kvist.text import printable, read_text
from kvist.values import Json

PASSING = 0.5
_FORMAT = 1
_MAX_BYTES = 500_000_000
_SHOWN_CALLS, _WIDTH = 3, 200


@dataclass
class Run:
    """One case as it ran, or as it was recorded. A function that scores a case is given this.

    Args:
        case: The case's name.
        session: The id of the session that has its log.
        prompts: What the person said in each turn.
        outputs: Each turn's answer, as JSON. For a program it is all that it said.
        status: That of the first turn that did not finish, or else `done`.
        reason: Why that turn did not finish.
        calls: The calls of tools and agents, with their defaults.
        stand_ins: The changing calls that had no recorded result, and so got a stand-in.
        live_reads: The read-only calls that had none, and ran for real.
        blocked: The read-only calls that had none, and were not allowed to run.
        missed: The recording's changing calls that this run did not make.
        usage: What its model calls took.
        seconds: The time that it spent in models.
        metadata: The session's metadata.
        scores: By name, each from 0 to 1.
        notes: By the name of a score, why it is what it is.
        error: Why the case could not be run or scored, such as an outage. It then has no scores.
        baseline: The run that this one is compared with.
        link: The address of that comparison in the monitor.
    """

    case: str
    session: str = ""
    prompts: list[str] = field(default_factory=list)
    outputs: list[Any] = field(default_factory=list)
    status: str = "done"
    reason: str = ""
    calls: list[ToolUse] = field(default_factory=list)
    stand_ins: list[ToolUse] = field(default_factory=list)
    live_reads: list[ToolUse] = field(default_factory=list)
    blocked: list[ToolUse] = field(default_factory=list)
    missed: list[ToolUse] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0
    metadata: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, float] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    error: str | None = None
    baseline: "Run | None" = None
    link: str | None = None

    @property
    def output(self) -> Any:
        """The last turn's answer."""
        return self.outputs[-1] if self.outputs else None

    @property
    def passed(self) -> bool:
        """Whether it has no `error`, and no score below 0.5."""
        return self.error is None and all(score >= PASSING for score in self.scores.values())

    @property
    def regressions(self) -> list[str]:
        """The names of the scores that are lower than the baseline's."""
        before = self.baseline.scores if self.baseline else {}
        return [name for name, score in self.scores.items() if score < before.get(name, 0)]


@dataclass(repr=False)
class Report:
    """The outcome of an eval. Print it for a table, and for what went wrong in each case.

    Args:
        id: The eval's id, which starts the ids of its sessions.
        cases: How many cases it has.
        threshold: The share of them that must pass.
        runs: Those that have ended, in the order of the cases.
        seconds: How long the whole eval took.
        judging: What the judge's model calls took.
    """

    id: str
    cases: int
    threshold: float = 1.0
    runs: list[Run] = field(default_factory=list)
    seconds: float = 0.0
    judging: Usage = field(default_factory=Usage)

    @property
    def pass_rate(self) -> float:
        """The share of the cases that passed, from 0 to 1."""
        return sum(run.passed for run in self.runs) / max(self.cases, 1)

    @property
    def passed(self) -> bool:
        """Whether every case ran with no `error`, and `pass_rate` reaches the threshold."""
        is_whole = len(self.runs) == self.cases and all(run.error is None for run in self.runs)
        return is_whole and self.pass_rate >= self.threshold

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report as JSON, to be a later eval's baseline. Only you can read the file.

        Args:
            path: The file to write.
        """
        data = msgspec.json.format(msgspec.json.encode(self._as_json())) + b"\n"
        try:
            if os.path.exists(path) and not os.path.isfile(path):
                Path(path).write_bytes(data)  # a pipe or a device must not be replaced
            else:
                replace_file(Path(os.path.realpath(path)), data, private=True)
        except OSError as error:
            raise KvistError(f"cannot write {path}: {error.strerror}") from None

    def __repr__(self) -> str:
        return f"<Report {self.id!r}: {verdict_line(self)}>"

    def __str__(self) -> str:
        return printable("\n".join([*_findings(self.runs), *_table(self), "", verdict_line(self)]))

    def _as_json(self) -> dict[str, Json]:
        runs = [
            msgspec.to_builtins(run) | {"passed": run.passed, "regressions": run.regressions}
            for run in self.runs
        ]
        now, before = _totals(self)
        head = {"kvist": "eval", "format": _FORMAT, "passed": self.passed}
        totals = {"pass_rate": self.pass_rate, "totals": now, "baseline": before}
        own: dict[str, Json] = msgspec.to_builtins(vars(self) | {"runs": []})
        return head | totals | own | {"runs": runs}


def read_report(path: str | os.PathLike[str]) -> Report:
    try:
        fields = msgspec.json.decode(read_text(os.fspath(path), _MAX_BYTES), type=dict[str, Any])
        if fields.get("kvist") != "eval":
            raise msgspec.ValidationError('it lacks "kvist": "eval"')
        if fields.get("format") != _FORMAT:
            raise KvistError(f"{path} is a report in another format than {_FORMAT}: upgrade Kvist")
        return msgspec.convert(fields, Report)
    except (msgspec.MsgspecError, RecursionError) as error:
        raise KvistError(f"{path} is not a report that `kvist eval` saved ({error})") from None


def calls_in_brief(calls: Sequence[ToolUse]) -> str:
    shown = [brief(show_call(use.name, use.arguments)) for use in calls[:_SHOWN_CALLS]]
    more = len(calls) - _SHOWN_CALLS
    return ", ".join(shown) + (f" and {more:,} more" if more > 0 else "")


def _totals(report: Report) -> tuple[dict[str, Json], dict[str, Json] | None]:
    """Of the runs that were scored, and of their baselines."""
    scored = [run for run in report.runs if run.error is None]
    before = [run.baseline for run in scored if run.baseline]
    return _sum_of(scored), _sum_of(before) if before else None


def _sum_of(runs: list[Run]) -> dict[str, Json]:
    names = dict.fromkeys(name for run in runs for name in run.scores)
    usage = sum((run.usage for run in runs), Usage())
    is_priced = all(run.usage.dollars is not None for run in runs if run.usage.tokens)
    return {
        "cases": len(runs),
        "passed": sum(run.passed for run in runs),
        "scores": {n: fmean(run.scores[n] for run in runs if n in run.scores) for n in names},
        "calls": usage.calls,
        "tokens": usage.tokens,
        "dollars": usage.dollars if is_priced else None,
        "seconds": round(sum(run.seconds for run in runs), 3),
    }


def _findings(runs: list[Run]) -> Iterator[str]:
    for run in runs:
        lines = [] if run.error is None else [run.error]
        for name, score in run.scores.items():
            is_worse = name in run.regressions
            if is_worse or score < PASSING:
                was = f" (was {run.baseline.scores[name]:.2g})" if is_worse and run.baseline else ""
                note = f": {run.notes[name]}" if name in run.notes else ""
                lines.append(f"{name} {score:.2g}{was}{note}")
        verdict = "REGRESSED" if run.regressions else "FAILED" if lines else "passed"
        is_told = "same_changes" in run.notes
        unmatched = {
            "got a stand-in": [] if is_told else run.stand_ins,
            "blocked": run.blocked,
            "read live": run.live_reads if lines else [],
        }
        lines += [f"{what}: {calls_in_brief(calls)}" for what, calls in unmatched.items() if calls]
        if lines:
            yield f"{'ERROR' if run.error is not None else verdict}  {brief(run.case)}"
            yield from (f"  {brief(line, 4 * _WIDTH)}" for line in lines)
            if run.link or run.session:
                yield f"  {run.link or f'session {run.session}'}"
            yield ""


def _table(report: Report) -> Iterator[str]:
    now, before = _totals(report)
    if now["cases"]:
        columns = {"baseline": before, "this run": now} if before else {"this run": now}
        cells = [{"": title} | _cells(sums, now["scores"]) for title, sums in columns.items()]
        width = max(map(len, cells[0]))
        for name in cells[0]:
            yield f"{name:<{width}}" + "".join(f"{column[name]:>14}" for column in cells)
    calls = [sum(len(getattr(run, k)) for run in report.runs) for k in ("stand_ins", "live_reads")]
    judging = report.judging
    cost = "" if judging.dollars is None else f", ${judging.dollars:.4f}"
    judge = f" The judge: {judging.tokens:,} tokens{cost}." if judging.calls else ""
    yield f"\nStand-ins: {calls[0]:,}. Live reads: {calls[1]:,}.{judge}"
    yield f"Eval {report.id} took {report.seconds:.1f}s."


def _cells(sums: dict[str, Json], names: dict[str, float]) -> dict[str, str]:
    scores = {f"  {n}": f"{sums['scores'][n]:.2f}" if n in sums["scores"] else "-" for n in names}
    return {
        "passed": f"{sums['passed']:,} of {sums['cases']:,}",
        **scores,
        "model calls": f"{sums['calls']:,}",
        "tokens": f"{sums['tokens']:,}",
        "cost": "unknown" if sums["dollars"] is None else f"${sums['dollars']:.4f}",
        "time in models": f"{sums['seconds']:.1f}s",
    }


def verdict_line(report: Report) -> str:
    runs = report.runs
    counts = {
        "regressed": sum(bool(run.regressions) for run in runs),
        "had an error": sum(run.error is not None for run in runs),
        "did not run": report.cases - len(runs),
    }
    rest = "".join(f", {count:,} {what}" for what, count in counts.items() if count)
    passed = f"{sum(run.passed for run in runs):,} of {report.cases:,} passed"
    word = "ok" if report.passed else "FAILED"
    return f"{word}: {passed} (the threshold is {report.threshold * 100:g}%){rest}"


def brief(text: str, width: int = _WIDTH) -> str:
    """On one line, so that no model's words can pass for a line of the report."""
    line = " ".join(text.split())
    return line if len(line) <= width else line[: width - 1] + "…"
