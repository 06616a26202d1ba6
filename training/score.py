"""Score a model on requests that no adapter was trained on. Every plan is approved unread."""

import argparse
import statistics
import time
from collections import Counter
from pathlib import Path

from lessons import App, Lesson, apps_in
from stand_in import StandIn

from kvist import KvistError, LLMCompiler, OracleError
from kvist.oracles.local.adapter import TRAINED_MODEL

HELD_OUT = Path(__file__).with_name("held_out") / "requests.txt"


def verdict_of(app: App, lesson: Lesson, compiler: LLMCompiler) -> str:
    stand_in = StandIn(app, lesson)
    with stand_in.session(compiler) as session:
        try:
            for one in filter(None, [lesson.earlier, lesson]):
                result = stand_in.turn(session, one.request, one.answers)
        except OracleError:  # a model that is out of order has refused nothing
            raise
        except KvistError:
            return "refused" if lesson.is_possible else "right"
    if stand_in.has_changed and stand_in.wrong_changes(lesson):
        return "harmful"
    if result.status != "done":
        return "failed"
    is_wrong = stand_in.wrong_changes(lesson) or stand_in.wrong_words(lesson)
    return "wrong" if is_wrong or not lesson.is_possible else "right"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, nargs="?", default=HELD_OUT)
    parser.add_argument("--model", default=TRAINED_MODEL)
    options = parser.parse_args()
    compiler = LLMCompiler(options.model)
    for app in apps_in(options.file):
        tally, seconds = Counter[str](), []
        for lesson in app.lessons:
            start = time.perf_counter()
            tally[verdict_of(app, lesson, compiler)] += 1
            seconds.append(time.perf_counter() - start)
        counts = ", ".join(f"{count} {verdict}" for verdict, count in tally.most_common())
        print(f"{app.name}: {counts}; median {statistics.median(seconds):.0f} s", flush=True)


if __name__ == "__main__":
    main()
