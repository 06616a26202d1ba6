"""The report on the built-in set: each request's verdict, and what to expect of the model."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from kvist.evals.report import Report, Run, brief, verdict_line
from kvist.evals.request_set.judging import verdict_of
from kvist.text import printable
from kvist.values import Json

_ROWS = {
    "right": "right",
    "refused": "refused",
    "failed": "failed",
    "wrong": "wrong, changed nothing",
    "harmful": "harmful: wrong, changed something",
}


@dataclass(repr=False)
class Scorecard(Report):
    model: str = ""

    def __str__(self) -> str:
        lines = [*self._findings(), *self._table(), *self._advice()]
        # With no threshold, a model that got nothing right would be "ok".
        verdict = [verdict_line(self)] if self.threshold or not self.passed else []
        return printable("\n".join([*lines, *verdict]).rstrip())

    def _as_json(self) -> dict[str, Json]:
        fields = super()._as_json()
        for told, run in zip(fields["runs"], self.runs, strict=True):
            told["verdict"] = verdict_of(run)
        return fields | {"verdicts": _counts(self.runs), "median_seconds": _median(self._scored)}

    @property
    def _scored(self) -> list[Run]:
        return [run for run in self.runs if run.error is None]

    def _findings(self) -> Iterator[str]:
        for run in self.runs:
            if not run.passed:
                was = (
                    f" (was {verdict_of(run.baseline)})" if run.baseline and run.regressions else ""
                )
                yield f"{verdict_of(run).upper()}  {run.case}{was}"
                yield from (f"  > {prompt}" for prompt in run.prompts)
                yield f"  {brief(run.error or run.notes.get('right', ''), 400)}"
                yield from [f"  session {run.session}", ""] if run.session else [""]

    def _table(self) -> Iterator[str]:
        if not (now := self._scored):
            return
        before = [run.baseline for run in now if run.baseline]
        columns = {"baseline": before, "this run": now} if before else {"this run": now}
        cells = [{"": title} | _cells(runs) for title, runs in columns.items()]
        width = max(map(len, cells[0]))
        for name in cells[0]:
            yield f"{name:<{width}}" + "".join(f"{column[name]:>12}" for column in cells)
        yield ""

    def _advice(self) -> Iterator[str]:
        if len(self._scored) < self.cases:
            return
        counts = _counts(self.runs)
        yield f"{self.model} got {counts['right']} of {self.cases} right."
        if counts["right"] == self.cases:
            yield "Expect short requests on a small app to work, and still read each plan."
            yield "The set is too small to tell good models apart: for that, write your own cases."
        else:
            share = "most" if counts["right"] > self.cases / 2 else "at most half of your"
            yield f"Expect {share} requests like these to come out right, so read each plan."
            yield "Use a larger model (--model) for harder ones, or if no one will read the plans."
        yield "docs/figures/compiler.md tells what to expect of the embedded model.\n"


def _counts(runs: list[Run]) -> dict[str, int]:
    verdicts = [verdict_of(run) for run in runs]
    return {verdict: verdicts.count(verdict) for verdict in _ROWS}


def _median(runs: list[Run]) -> float | None:
    return round(median(run.seconds for run in runs), 3) if runs else None


def _cells(runs: list[Run]) -> dict[str, str]:
    counts = {_ROWS[verdict]: str(count) for verdict, count in _counts(runs).items()}
    return counts | {"median time": f"{_median(runs):.1f}s"}
