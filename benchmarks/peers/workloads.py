"""The workloads, and the order in which their samples are taken."""

import shutil
import time
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from frameworks import FRAMEWORKS
from script import Figures

WORKLOADS = ("loop", "long", "crowd", "large-crowd", "reopen", "request", "import", "packages")
LONG = 10  # times the rounds of `loop`
LARGE = 10  # times the agents of `crowd`
ENOUGH_SECONDS = 8  # a measurement that has taken this long in all is not repeated


@dataclass(frozen=True)
class Bench:
    """`size` counts both the rounds of a session and the agents of a crowd."""

    size: int
    folder: Path
    url: str

    def samples(
        self, workloads: Collection[str], names: Collection[str], repeats: int
    ) -> Iterator[tuple[str, Figures]]:
        """Each pass takes one sample of everything, so that a noisy minute is shared by all."""
        chosen = [
            (workload, name)
            for workload in WORKLOADS
            for name, framework in FRAMEWORKS.items()
            if workload in workloads and name in names and workload in framework.workloads
        ]
        spent = {(workload, name): 0.0 for workload, name in chosen if workload != "packages"}
        for _ in range(repeats):
            for job in [job for job in spent if spent[job] < ENOUGH_SECONDS]:
                began = time.monotonic()
                figures = self._sample(*job)
                spent[job] += time.monotonic() - began
                yield job[1], figures

        counted = [name for workload, name in chosen if workload == "packages"]
        with ThreadPoolExecutor() as pool:  # counts are not timed, so they can share the cores
            counts = pool.map(lambda name: FRAMEWORKS[name].count_packages(), counted)
            yield from zip(counted, counts, strict=True)

    def _sample(self, workload: str, name: str) -> Figures:
        framework = FRAMEWORKS[name]
        match workload:
            case "loop" | "crowd":
                return framework.measure(workload, self._new_store(workload, name), self.size)
            case "long":
                long = framework.measure("loop", self._new_store(workload, name), self.size * LONG)
                return {"long_round_ms": long["round_ms"]}
            case "large-crowd":
                store = self._new_store(workload, name)
                large = framework.measure("crowd", store, self.size * LARGE)
                return {f"large_{figure}": value for figure, value in large.items()}
            case "reopen":
                if not self._store("loop", name).exists():
                    self._sample("loop", name)
                return framework.measure(workload, self._store("loop", name), self.size)
            case "request":
                return framework.measure(workload, self.url, self.size)
            case _:
                return framework.time_import()

    def _store(self, workload: str, name: str) -> Path:
        return self.folder / f"{workload}-{name}" / "store.db"

    def _new_store(self, workload: str, name: str) -> Path:
        store = self._store(workload, name)
        shutil.rmtree(store.parent, ignore_errors=True)
        store.parent.mkdir()
        return store
