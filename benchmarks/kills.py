"""Send `kill -9` to running sessions at random moments, and check that nothing goes wrong."""

import sys
import time
from collections import Counter
from itertools import product
from pathlib import Path

import click

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))

from generated_runs import WITH_SCRIPTS
from killed_runs import FAULTS, kill_runs

# The first seed and whether to preview. A third of the seeds run an agent, and the rest a program.
KINDS = list(product((0, WITH_SCRIPTS), (False, True)))


@click.command(help=__doc__)
@click.option("--kills", default=200, type=click.IntRange(4), show_default=True)
@click.option("--seed", default=0, show_default=True, help="The seed of the first run.")
def main(kills: int, seed: int) -> None:
    began, counts, faults = time.monotonic(), Counter[str](), []
    for first, preview in KINDS:
        tally = dict(vars(kill_runs(kills // len(KINDS), first + seed, preview)))
        faults += tally.pop("faults")
        counts.update(tally)
    found = Counter(kind for kind, _, _ in faults)
    counts.update({kind: found[kind] for kind in FAULTS})
    counts["seconds"] = round(time.monotonic() - began)
    for name, count in counts.items():
        click.echo(f"{count:>6}  {name.replace('_', ' ')}")
    for kind, run, detail in faults:
        click.echo(f"seed {run}: {kind}: {detail}", err=True)
    sys.exit(1 if faults else 0)


if __name__ == "__main__":
    main()
