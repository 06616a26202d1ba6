"""Who is measured, and the environment that each one runs in."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import click
from script import Figures

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
PINS = HERE / "constraints.txt"
VENV = ROOT / ".venv-peers"

# A measured process gets these variables and no others: no key, proxy or tracing endpoint.
VARIABLES = {name: os.environ[name] for name in ("PATH", "HOME", "LANG") if name in os.environ} | {
    "BURR_TELEMETRY_ENABLED": "false",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "LANGGRAPH_DELTA_MAX_SUPERSTEPS_SINCE_SNAPSHOT": str(10**9),
}


@dataclass(frozen=True)
class Framework:
    label: str
    file: str
    workloads: tuple[str, ...]
    usual_import: str = ""
    requirements: tuple[str, ...] = ()
    setup: tuple[object, ...] = ()
    is_peer: bool = True

    @property
    def python(self) -> str:
        return str(VENV / "bin" / "python") if self.is_peer else sys.executable

    def measure(self, function: str, place: Path | str, size: int) -> Figures:
        arguments = json.dumps([str(place), size, *self.setup])
        command = [self.python, str(HERE / self.file), function, arguments]
        return json.loads(output_of(command, VARIABLES))

    def time_import(self) -> Figures:
        def seconds(code: str) -> float:
            began = time.perf_counter()
            output_of([self.python, "-c", code], VARIABLES)
            return time.perf_counter() - began

        return {"import_ms": (seconds(self.usual_import) - seconds("pass")) * 1000}

    def count_packages(self) -> Figures:
        pins = PINS if self.is_peer else ROOT / "constraints.txt"
        dry_run = "--dry-run", "--ignore-installed", "--report", "-"
        report = pip_install(self.python, pins, *dry_run, *self.requirements)
        return {"packages": len(json.loads(report)["install"])}


FRAMEWORKS = {
    "kvist": Framework(
        "Kvist",
        "on_kvist.py",
        ("loop", "long", "crowd", "large-crowd", "reopen", "request", "import", "packages"),
        "from kvist import Agent, Session",
        (str(ROOT),),
        is_peer=False,
    ),
    "sqlite": Framework("Bare SQLite", "on_sqlite.py", ("loop",), is_peer=False),
    "langgraph-tuned": Framework(
        "LangGraph, tuned", "on_langgraph.py", ("loop", "crowd", "reopen"), setup=(True,)
    ),
    "langgraph": Framework(
        "LangGraph",
        "on_langgraph.py",
        ("loop", "reopen", "import", "packages"),
        "from langgraph.graph import StateGraph",
        ("langgraph", "langgraph-checkpoint-sqlite"),
        setup=(False,),
    ),
    "openai-agents": Framework(
        "OpenAI Agents SDK",
        "on_openai_agents.py",
        ("loop", "import", "packages"),
        "from agents import Agent, Runner",
        ("openai-agents",),
    ),
    "pydantic-ai": Framework(
        "Pydantic AI",
        "on_pydantic_ai.py",
        ("loop", "import", "packages"),
        "from pydantic_ai import Agent",
        ("pydantic-ai-slim",),
    ),
    "burr": Framework(
        "Burr",
        "on_burr.py",
        ("loop", "import", "packages"),
        "from burr.core import ApplicationBuilder, action",
        ("burr",),
    ),
    "openai-sdk": Framework("openai's create", "on_openai_sdk.py", ("request",)),
}


def install_peers() -> None:
    installed, pins = VENV / "installed", PINS.read_text()
    if installed.exists() and installed.read_text() == pins:
        return
    click.echo(f"Installing the peers in {VENV}", err=True)
    output_of([sys.executable, "-m", "venv", "--clear", str(VENV)])
    peers = [framework for framework in FRAMEWORKS.values() if framework.is_peer]
    pip_install(peers[0].python, PINS, *(name for peer in peers for name in peer.requirements))
    installed.write_text(pins)


def pip_install(python: str, pins: Path, *arguments: str) -> str:
    quietly = "--quiet", "--disable-pip-version-check"
    return output_of([python, "-m", "pip", "install", *quietly, "-c", str(pins), *arguments])


def output_of(command: list[str], variables: dict[str, str] | None = None) -> str:
    ran = subprocess.run(command, env=variables, capture_output=True, text=True)
    if ran.returncode:
        raise click.ClickException(f"{' '.join(command)} failed:\n{ran.stderr}")
    return ran.stdout
