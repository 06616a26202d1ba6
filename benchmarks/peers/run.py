"""Measure Kvist beside bare SQLite and its peers. docs/benchmarks.md has the method."""

import json
import os
import platform
import sqlite3
import statistics
import tempfile
import time
from pathlib import Path

import chart
import click
import report
from frameworks import FRAMEWORKS, ROOT, install_peers
from server import serving
from workloads import WORKLOADS, Bench

CHART = ROOT / "docs" / "images" / "rounds.svg"


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option(
    "-w", "--workload", "workloads", multiple=True, type=click.Choice(WORKLOADS), help="Only these."
)
@click.option(
    "-f",
    "--framework",
    "names",
    multiple=True,
    type=click.Choice(list(FRAMEWORKS)),
    help="Only these.",
)
@click.option(
    "--repeats", type=click.IntRange(1), help="The most samples of a figure: 5, or 1 if quick."
)
@click.option("--quick", is_flag=True, help="20 rounds and agents, to see that it all works.")
@click.option("--chart", "draw", is_flag=True, help="Redraw docs/images/rounds.svg.")
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    default=ROOT / "build",  # the system's temporary folder may be in memory, where syncs are free
    help="For peers.json, and for the stores while it runs.",
)
def main(
    workloads: tuple[str, ...],
    names: tuple[str, ...],
    repeats: int | None,
    quick: bool,
    draw: bool,
    folder: Path,
) -> None:
    workloads, names = workloads or WORKLOADS, names or tuple(FRAMEWORKS)
    size, repeats = (20, repeats or 1) if quick else (1000, repeats or 5)
    loopers = {name for name, framework in FRAMEWORKS.items() if "loop" in framework.workloads}
    if draw and (quick or "loop" not in workloads or not loopers <= set(names)):
        raise click.UsageError("--chart needs the loop of every framework, at full size")
    if any(FRAMEWORKS[name].is_peer for name in names):
        install_peers()

    began = time.monotonic()
    samples: dict[str, dict[str, list[float]]] = {}
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as stores, serving() as url:
        for name, figures in Bench(size, Path(stores), url).samples(workloads, names, repeats):
            shown = "  ".join(f"{key} {report.rounded(value)}" for key, value in figures.items())
            click.echo(f"{name:<16} {shown}", err=True)
            for figure, value in figures.items():
                samples.setdefault(figure, {}).setdefault(name, []).append(value)
    if not samples:
        raise click.UsageError("none of these frameworks has any of these workloads")

    medians = {
        figure: {name: statistics.median(values) for name, values in by_name.items()}
        for figure, by_name in samples.items()
    }
    machine = (
        f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores, "
        f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}"
    )
    click.echo(f"\n{machine}.\n\n{report.markdown(medians, size)}\n")
    run = {"machine": machine, "size": size, "medians": medians, "samples": samples}
    (folder / "peers.json").write_text(json.dumps(run, indent=2) + "\n")
    if draw:
        CHART.write_text(chart.svg(medians["round_ms"], size))
    click.echo(f"Wrote {folder / 'peers.json'} after {time.monotonic() - began:.0f} s", err=True)


if __name__ == "__main__":
    main()
