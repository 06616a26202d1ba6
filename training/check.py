"""Check lesson files: each script must run on its stand-in app, and give the stated result."""

import sys
from pathlib import Path

from lessons import FOLDER, App, Lesson, apps_in
from stand_in import StandIn

from kvist import KvistError, LLMCompiler
from kvist.testing import FunctionOracle


def faults(app: App, lesson: Lesson) -> list[str]:
    script = [""]
    stand_in = StandIn(app, lesson)
    with stand_in.session(LLMCompiler(FunctionOracle(lambda _: script[0]))) as session:
        try:
            if earlier := lesson.earlier:
                script[0] = earlier.script
                stand_in.turn(session, earlier.request, earlier.answers)
            if lesson.failing:
                script[0] = lesson.failing
                if stand_in.turn(session, lesson.request, lesson.answers).status != "failed":
                    return ["the preview of its first script does not fail"]
            script[0] = lesson.script
            result = stand_in.turn(session, lesson.request, lesson.answers)
        except KvistError as error:
            is_missing = "unknown" in str(error) and not lesson.is_possible
            return [] if is_missing else [" ".join(str(error).split("\nThe tools may")[0].split())]
    if not lesson.is_possible:
        return ["it calls no function that is missing"]
    if result.status != "done":
        return [f"{result.status}: {result.error or result.questions}"]
    if not (lesson.calls or lesson.said or lesson.written):
        return ["it states no result"]
    return stand_in.wrong_changes(lesson) + stand_in.wrong_words(lesson)


def main(files: list[Path]) -> int:
    apps = [app for file in files for app in apps_in(file)]
    lessons = [(app, lesson) for app in apps for lesson in app.lessons]
    wrong = 0
    for app, lesson in lessons:
        if found := faults(app, lesson):
            wrong += 1
            print(f"{app.name}: {lesson.request[:60]}:", *(f"  {f[:300]}" for f in found), sep="\n")
    print(f"{len(apps)} apps, {len(lessons)} lessons, {wrong} of them wrong")
    return bool(wrong) or not lessons


if __name__ == "__main__":
    sys.exit(main([*map(Path, sys.argv[1:])] or sorted(FOLDER.glob("*.txt"))))
