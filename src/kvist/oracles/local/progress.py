"""What the person sees, on standard error, while a model is fetched."""

import atexit
import contextlib
import sys
from collections.abc import Callable, Iterator

from rich import filesize
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn


def announce(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextlib.contextmanager
def progress(title: str, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the bytes done so far: a bar at a terminal, else a few lines."""
    if not sys.stderr.isatty():
        yield _plain_lines(title, total, done)
        return
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        DownloadColumn(),
        TimeRemainingColumn(),
        console=Console(stderr=True),
    ) as bar:
        task = bar.add_task(title, total=total, completed=done)
        atexit.register(bar.stop)  # Ctrl-C does not unwind this thread, and the cursor is hidden
        try:
            yield lambda done: bar.update(task, completed=done)
        finally:
            atexit.unregister(bar.stop)


def _plain_lines(title: str, total: int, start: int) -> Callable[[int], None]:
    announce(f"{title} ({filesize.decimal(total)})")
    quarters_shown = 4 * start // total

    def show(done: int) -> None:
        nonlocal quarters_shown
        if (quarters := 4 * done // total) > quarters_shown:
            quarters_shown = quarters
            announce(f"  {25 * quarters}%")

    return show
