"""A run's medians as Markdown: the figures, and then Kvist's targets."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from frameworks import FRAMEWORKS
from workloads import LARGE, LONG

Medians = dict[str, dict[str, float]]  # by figure, and then by framework


class Target(NamedTuple):
    """Kvist's `figure` over the least of its rivals' is to be at most `limit`."""

    text: str
    figure: str
    rivals: tuple[str, ...]
    limit: float
    rivals_figure: str = ""


TUNED, EITHER = ("langgraph-tuned",), ("langgraph-tuned", "langgraph")
TARGETS = [
    Target("A round, to bare SQLite's", "round_ms", ("sqlite",), 1.5),
    Target("A round, to tuned LangGraph's", "round_ms", TUNED, 0.35),
    Target(
        f"A round, in a session {LONG} times as long", "long_round_ms", ("kvist",), 1.5, "round_ms"
    ),
    Target("Disk, to bare SQLite's", "disk_mb", ("sqlite",), 1.2),
    Target("Disk, to tuned LangGraph's", "disk_mb", TUNED, 0.5),
    Target("Concurrent agents' time, to tuned LangGraph's", "crowd_seconds", TUNED, 0.06),
    Target("Concurrent agents' memory, to tuned LangGraph's", "crowd_mb", TUNED, 1),
    Target(
        f"Time, of {LARGE} times the agents", "large_crowd_seconds", ("kvist",), 12, "crowd_seconds"
    ),
    Target(f"Memory, of {LARGE} times the agents", "large_crowd_mb", ("kvist",), 12, "crowd_mb"),
    Target("Opening, to LangGraph's best", "open_ms", EITHER, 1),
    Target("Forking, to LangGraph's best", "fork_ms", EITHER, 0.1),
    Target("A request's CPU, to that of `create`", "request_ms", ("openai-sdk",), 0.1),
    Target("Import, to LangGraph's", "import_ms", ("langgraph",), 0.12),
    Target("Packages", "packages", (), 17),
]


def markdown(medians: Medians, size: int) -> str:
    groups = [
        {
            "round_ms": f"ms a round, of {size:,}",
            "long_round_ms": f"Of {size * LONG:,}",
            "disk_mb": f"Disk at {size:,}, MB",
            "import_ms": "Import, ms",
            "packages": "Packages",
        },
        {
            "crowd_seconds": f"{size:,} agents at once, s",
            "crowd_mb": "Their peak memory, MB",
            "large_crowd_seconds": f"{size * LARGE:,} agents, s",
            "large_crowd_mb": "Their memory, MB",
        },
        {
            "open_ms": f"Open {size:,} rounds, ms",
            "fork_ms": "Fork, ms",
            "open_fork_ms": "Then open the fork, ms",
        },
        {
            "request_ms": f"CPU for a request of {2 * size:,} messages, ms",
            "first_request_ms": "For the first such request, ms",
        },
    ]
    tables = [_figures(medians, headings) for headings in groups]
    tables.append(_table(["Target", "Measured", "At most", ""], list(_verdicts(medians))))
    return "\n\n".join(filter(None, tables))


def rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def _figures(medians: Medians, headings: dict[str, str]) -> str:
    columns = {heading: medians[key] for key, heading in headings.items() if key in medians}
    rows = [
        [framework.label, *(rounded(c[name]) if name in c else "" for c in columns.values())]
        for name, framework in FRAMEWORKS.items()
        if any(name in column for column in columns.values())
    ]
    return _table(["", *columns], rows)


def _verdicts(medians: Medians) -> Iterator[list[str]]:
    """A target is judged only if this run measured all that it compares."""
    for text, figure, rivals, limit, rivals_figure in TARGETS:
        ours = medians.get(figure, {}).get("kvist")
        theirs = [medians.get(rivals_figure or figure, {}).get(rival) for rival in rivals]
        if ours is not None and None not in theirs:
            ratio, unit = ours / min(theirs, default=1), "×" if rivals else ""
            verdict = "met" if ratio <= limit else "**missed**"
            yield [text, rounded(ratio) + unit, rounded(limit) + unit, verdict]


def _table(headings: list[str], rows: Sequence[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows] if rows else []
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
