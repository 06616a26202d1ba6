"""Turns lessons into the prompts that a session would give the model, each with its script."""

import contextlib
import functools
import random
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import time_machine
from lessons import App, Lesson
from scripts import as_taught
from stand_in import StandIn

from kvist import KvistError, LLMCompiler, Program
from kvist.app.catalog import RuntimeCatalog
from kvist.builtin_app import builtin_app
from kvist.compiler import trained_prompt
from kvist.compiler.context import checked_context
from kvist.compiler.shapes import files_named, head_of
from kvist.scripts.functions import file_tools, functions_of
from kvist.testing import FunctionOracle

_WAYS_TO_GIVE_THE_DATE = (
    "Today is {0:%A %Y-%m-%d}. {1}",
    "Today is {0:%A %Y-%m-%d}, {0:%H:%M}. We close at six.\n{1}",
    "It is {0:%A} {0.day} {0:%B %Y}, {0:%H:%M}.\n{1}",
    "Current time: {0:%Y-%m-%d %H:%M}\n{1}",
    "Assume it's {0:%B} {0.day}, {0:%Y}. {1}",
    "{1} (today is {0:%Y-%m-%d})",
)


class Example(NamedTuple):
    instructions: str
    message: str
    script: str


def examples_of(app: App) -> Iterator[Example]:
    chance = random.Random(app.name)
    shapes = _shapes(app, with_formats=chance.random() < 0.8)
    for lesson in app.lessons:
        if not lesson.earlier and chance.random() < 0.07:  # in a session, most turns follow another
            others = [one for one in app.lessons if one.is_possible and one is not lesson]
            lesson = replace(lesson, earlier=chance.choice(others))
        stand_in = StandIn(app, lesson)
        context = _context(stand_in, lesson) | {"shapes": shapes}
        if lesson.is_possible and _has_only_files(context) and chance.random() < 0.2:
            context |= _default_app()  # or the model takes any other tool for the one to use
        named = [name for name in files_named(lesson.request) if name in stand_in.files]
        context["files"] = {name: head_of(stand_in.files[name]) for name in named}
        request, script, today = _dated(lesson, stand_in.today, chance)
        with time_machine.travel(today.timestamp()):
            message = trained_prompt.message(request, context)
        script = as_taught(script, context, lesson.is_possible)
        yield Example(trained_prompt.instructions(context), message, script)


def _has_only_files(context: dict[str, Any]) -> bool:
    functions = functions_of(context)
    return functions.keys() == set(file_tools(functions).values())


@functools.cache
def _default_app() -> dict[str, Any]:
    with builtin_app() as env:
        context = checked_context(RuntimeCatalog(env.session().runtime).context())
    return {key: context[key] for key in ("tools", "agents", "outputs")}


def _shapes(app: App, with_formats: bool) -> dict[str, Any]:
    """What looks and trial runs show of its results. Without a preview, only declared types do."""
    shapes: dict[str, Any] = {}
    for lesson in app.lessons:
        stand_in = StandIn(app, lesson)
        with stand_in.session(_writing(lesson.script)) as session, contextlib.suppress(KvistError):
            stand_in.turn(session, lesson.request, lesson.answers)
        shapes = stand_in.shapes(with_formats) | shapes
    return shapes


def _writing(script: str) -> LLMCompiler:
    return LLMCompiler(FunctionOracle(lambda _: script))


def _context(stand_in: StandIn, lesson: Lesson) -> dict[str, Any]:
    seen, script = {}, [""]

    class Spy:
        def compile(self, source: str, context: dict[str, Any] | None = None) -> Program:
            seen.update(checked_context(context))
            return _writing(script[0]).compile(source, context)

    with stand_in.session(Spy()) as session:
        if earlier := lesson.earlier:
            script[0] = earlier.script
            with contextlib.suppress(KvistError):
                stand_in.turn(session, earlier.request, earlier.answers)
        script[0] = lesson.failing or "print()"
        session.turn(lesson.request, preview=True) if lesson.failing else session.compile("any")
    return seen


def _dated(lesson: Lesson, today: datetime, chance: random.Random) -> tuple[str, str, datetime]:
    """Now and then the request gives the date, which then counts for more than the clock."""
    request, script, year = lesson.request, lesson.script, str(today.year)
    needs_date = "today()" in script or year in script
    has_own = year in request or "now(" in script
    if has_own or chance.random() > (0.5 if needs_date else 0.12):
        return request, script, today
    script = script.replace("str(date.today())", f'"{today:%Y-%m-%d}"')
    script = script.replace("date.today()", f"date({today.year}, {today.month}, {today.day})")
    another_day = today + timedelta(chance.choice([-1, 1]) * chance.randrange(200, 1500))
    return chance.choice(_WAYS_TO_GIVE_THE_DATE).format(today, request), script, another_day
