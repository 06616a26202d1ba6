"""Reads lesson files, whose format README.md gives."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

FOLDER = Path(__file__).with_name("lessons")

_START = re.compile(r"^(?=(?:>|>>|!) )", re.MULTILINE)
_MARKED = re.compile(r"(>>?|!~?|[.=~<x|]|in|out)(?: (?![-+*]?= )(.*)|$)")


@dataclass
class Lesson:
    request: str = ""
    script: str = ""
    is_possible: bool = True
    earlier: "Lesson | None" = None  # the turn that it follows on from
    failing: str = ""  # a first script, whose preview fails
    files: dict[str, str] = field(default_factory=dict)
    answers: list[str] = field(default_factory=list)
    calls: list[str] = field(default_factory=list)
    said: list[str] = field(default_factory=list)
    unsaid: list[str] = field(default_factory=list)
    written: dict[str, list[str]] = field(default_factory=dict)


@dataclass
class App:
    name: str
    source: str
    lessons: list[Lesson]


def apps_in(file: Path) -> Iterator[App]:
    for part in re.split(r"^=== ", file.read_text("utf-8"), flags=re.MULTILINE)[1:]:
        name, _, body = part.partition("\n")
        source, *texts = _START.split(body)
        lessons: list[Lesson] = []
        for text in texts:
            lessons.append(_lesson(text, lessons[-1] if lessons else None))
        yield App(f"{file.stem}/{name}", source, lessons)


def _lesson(text: str, previous: Lesson | None) -> Lesson:
    lesson, name = Lesson(), ""
    for line in filter(str.strip, text.split("\n")):
        found = _MARKED.fullmatch(line)
        mark, rest = (found[1], found[2] or "") if found else ("", line)
        match mark:
            case ">" | ">>" | "!":
                lesson.request, lesson.is_possible = rest, mark != "!"
                lesson.earlier = previous if mark == ">>" else None
            case ".":
                lesson.request += f"\n{rest}"
            case "in":
                lesson.files[name := rest] = ""
            case "|":
                lesson.files[name] += f"{rest}\n"
            case "x":
                lesson.failing = f"{lesson.failing}\n{rest}".lstrip("\n")
            case "<":
                lesson.answers.append(rest)
            case "=":
                lesson.calls.append(rest)
            case "~":
                lesson.said.append(rest)
            case "!~":
                lesson.unsaid.append(rest)
            case "out":
                name, _, fact = rest.partition(" ~ ")
                lesson.written.setdefault(name, []).append(fact.replace("\\n", "\n"))
            case _:
                lesson.script = f"{lesson.script}\n{line}".lstrip("\n")
    return lesson
