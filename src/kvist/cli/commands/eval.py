"""`kvist eval`, which runs an eval of `kvist.evals` and shows its report."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from kvist.cli.exits import Exit
from kvist.cli.options import Invocation, shared_options, typed_value
from kvist.cli.terminal import Style, Terminal
from kvist.errors import KvistError, Terminated
from kvist.text import read_text

if TYPE_CHECKING:
    from kvist.app.templates import Template
    from kvist.evals.cases import Case
    from kvist.evals.evaluation import Evaluation
    from kvist.evals.report import Report, Run
    from kvist.stores.protocol import Store

_BAR = 24
_TEMPLATES = ".j2", ".jinja", ".jinja2"
_STYLES: dict[str, Style] = {
    **dict.fromkeys(("ERROR", "FAILED", "REGRESSED", "HARMFUL", "WRONG"), "bad"),
    "REFUSED": "warning",
    "ok": "good",
}
_NEED_CASES = "app", "instructions", "score", "without", "judge", "offline", "monitor"


def _metadata(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> Any:
    where = {}
    for pair in pairs:
        key, equals, value = pair.partition("=")
        if not (key and equals) or key in where:
            raise click.BadParameter(f"{pair[:80]!r} is not KEY=VALUE with a key of its own")
        where[key] = typed_value(value)
    return where or None


@click.command("eval")
@click.argument("cases", nargs=-1)
@click.option(
    "--where",
    metavar="KEY=VALUE",
    multiple=True,
    callback=_metadata,
    help="Take the stored sessions that have this metadata.",
)
@click.option("--last", type=int, metavar="N", help="Take only the latest N stored sessions.")
@click.option(
    "--instructions",
    metavar="[AGENT=]FILE",
    multiple=True,
    help="Give an agent the instructions in this file.",
)
@click.option(
    "--score",
    metavar="FILE.py:NAME",
    multiple=True,
    help="Also score each case with this function. MODULE:NAME works too.",
)
@click.option(
    "--without", metavar="SCORE", multiple=True, help="Leave out a score, such as same_changes."
)
@click.option("--judge", metavar="MODEL", help="Have this model judge the answers.")
@click.option("--baseline", metavar="FILE", help="Compare with this report, not the recordings.")
@click.option("--save", metavar="FILE", help="Save the report, to be a later eval's baseline.")
@click.option(
    "--threshold",
    type=float,
    default=1.0,
    metavar="SHARE",
    help="Fail unless this share of the cases passes, from 0 to 1.  "
    "[default: 1, or 0 with no cases]",
)
@click.option(
    "--parallel",
    default=4,
    metavar="N",
    help="Cases to run at once.  [default: 4, or 1 with no cases]",
)
@click.option(
    "--timeout", default=600.0, metavar="SECONDS", help="The limit for a case.  [default: 600]"
)
@click.option("--offline", is_flag=True, help="Make no read that has no recorded result.")
@click.option(
    "--monitor",
    metavar="URL",
    default="http://127.0.0.1:8765",
    help="Where the links lead.  [default: http://127.0.0.1:8765]",
)
@shared_options
def eval_(
    invocation: Invocation,
    cases: tuple[str, ...],
    where: dict[str, Any] | None,
    last: int | None,
    instructions: tuple[str, ...],
    score: tuple[str, ...],
    baseline: str | None,
    save: str | None,
    **options: Any,
) -> Exit:
    """Run cases with today's app, and score them. No tool that changes something runs.

    CASES are files of cases (.yaml, .jsonl, .json), exports, and ids of stored sessions. Tools
    answer from the recording where the call matches. The exit status is 1 below the threshold, and
    if any case had an error, such as an outage.

    With no cases, it scores the model on a built-in set of requests in plain language. They run
    on an invented app in memory.
    """
    from kvist.cli import apps
    from kvist.cli.workspace import WorkspaceFactory
    from kvist.evals.evaluation import Evaluation, Settings
    from kvist.evals.report import read_report
    from kvist.evals.sources import find_cases

    if not (cases or where or last is not None):
        return _built_in_set(invocation, baseline, save, options)
    terminal, factory = invocation.terminal, WorkspaceFactory(invocation, create=True)
    # All files first: a session that remembers its app also remembers its working folder.
    found = find_cases(factory.stored.store, cases, where, last, terminal.warn)
    texts = _texts(instructions)
    functions = [apps.load_function(one, invocation.folder) for one in score]
    earlier = None if baseline is None else read_report(os.path.expanduser(baseline))
    save = None if save is None else _writable(save, cases, factory.stored.store)
    like = None if invocation.app else _session_with_app(found, factory.stored.store)
    env = factory.open(like).env
    if "" in texts:
        if len(env.agents) != 1:
            names = ", ".join(env.agents) or "none"
            raise KvistError(f"--instructions needs AGENT=FILE; the agents are: {names}")
        texts[next(iter(env.agents))] = texts.pop("")
    settings = Settings(instructions=texts, scores=functions, baseline=earlier, **options)
    evaluation = Evaluation(env, found, settings)

    status, report = _run(terminal, evaluation), evaluation.report
    _show(terminal, report)
    if any(run.link for run in report.runs if run.regressions):
        terminal.note(
            "The links need the monitor:\n  ", (factory.stored.command("monitor"), "bold")
        )
    return _saved(terminal, report, save, status)


def _built_in_set(
    invocation: Invocation, baseline: str | None, save: str | None, options: dict[str, Any]
) -> Exit:
    from kvist.cli.stores import ChosenStore
    from kvist.evals.evaluation import Settings
    from kvist.evals.report import read_report
    from kvist.evals.request_set.judging import verdict_of
    from kvist.evals.request_set.running import SetEvaluation
    from kvist.oracles.names import default_model

    for name in filter(_is_given, _NEED_CASES):
        raise KvistError(
            f"--{name} does not go with the built-in set: leave it out, or give a file of cases, "
            "an export, a session's id, --where or --last"
        )
    terminal = invocation.terminal
    store = None if invocation.store is None else ChosenStore(invocation, create=True).store
    save = None if save is None else _writable(save, (), store)
    settings = Settings(
        model=default_model() if invocation.model is None else invocation.model,
        baseline=None if baseline is None else read_report(os.path.expanduser(baseline)),
        # It measures, unless asked to pass or fail. Requests that share a CPU would skew the times.
        threshold=options["threshold"] if _is_given("threshold") else 0,
        parallel=options["parallel"] if _is_given("parallel") else 1,
        timeout=options["timeout"],
    )
    evaluation = SetEvaluation(store, settings)
    report = evaluation.report

    def tell(run: "Run") -> None:
        time = "" if run.error else f"{run.seconds:.1f}s"
        terminal.note(
            f"{len(report.runs):>2}  {run.case:<22}{verdict_of(run):<8}{time:>7}".rstrip()
        )

    terminal.note(f"Scoring {report.model} on {report.cases} built-in requests.")
    status = _run(terminal, evaluation, tell)
    terminal.note()
    _show(terminal, report)
    return _saved(terminal, report, save, status)


def _is_given(option: str) -> bool:
    return click.get_current_context().get_parameter_source(option) is not ParameterSource.DEFAULT


def _saved(terminal: Terminal, report: "Report", save: str | None, status: Exit) -> Exit:
    if save and report.runs:
        try:
            report.save(save)
        except KvistError as error:
            terminal.error(str(error))
            return Exit.FAILED
    return status


def _run(
    terminal: Terminal, evaluation: "Evaluation", tell: "Callable[[Run], None]" = lambda run: None
) -> Exit:
    report = evaluation.report

    def label() -> str:
        ended, failed = len(report.runs), sum(not run.passed for run in report.runs)
        bar = "#" * (_BAR * ended // report.cases)
        return f"[{bar:-<{_BAR}}] {ended:,} of {report.cases:,}, {failed:,} failed"

    def on_end(run: "Run") -> None:
        terminal.spinner.label = label()
        tell(run)

    try:
        with terminal.spinner.running(label()):
            evaluation.run(on_end)
    except KeyboardInterrupt as stop:
        terminal.note(("\nInterrupted.", "warning"))
        return Exit.TERMINATED if isinstance(stop, Terminated) else Exit.INTERRUPTED
    return Exit.DONE if report.passed else Exit.FAILED


def _show(terminal: Terminal, report: "Report") -> None:
    terminal.data(report._as_json())
    for line in str(report).split("\n"):
        word = line.partition(" ")[0].removesuffix(":")
        terminal.plain((word, _STYLES[word]) if word in _STYLES else word, line[len(word) :])


def _session_with_app(cases: "list[Case]", store: "Store") -> str | None:
    """With no --app, recordings run with the app that they remember, and files with `builtin`."""
    ids = [case.recording.id for case in cases if case.recording]
    records = [store.find(id) for id in ids]
    apps = {record.origin.get("app") if record else None for record in records}
    if None in apps or len(apps) > 1:
        raise KvistError("these sessions do not all remember the same app, so give --app")
    return ids[0] if ids else None


def _texts(options: tuple[str, ...]) -> "dict[str, str | Template]":
    """By agent, with "" for the app's only one."""
    from kvist.app.templates import Template

    texts: dict[str, str | Template] = {}
    for option in options:
        agent, equals, file = option.partition("=")
        if not equals or os.path.isfile(option):
            agent, file = "", option
        if agent in texts:
            raise KvistError(f"--instructions {option}: that agent has been given some already")
        text = read_text(os.path.expanduser(file)).strip()
        texts[agent] = Template(text) if file.lower().endswith(_TEMPLATES) else text
    return texts


def _writable(given: str, cases: tuple[str, ...], store: "Store | None") -> str:
    """Before the eval, whose cost a slip here would waste."""
    path = os.path.realpath(os.path.expanduser(given))
    inputs = [*cases, getattr(store, "path", None) or ""]
    if path in [os.path.realpath(os.path.expanduser(one)) for one in inputs if one]:
        raise KvistError(f"cannot write {given}: the eval reads it")
    if os.path.isdir(path) or not os.access(os.path.dirname(path), os.W_OK):
        raise KvistError(f"cannot write {given}: it is a folder, or in none that you can write to")
    return path
