"""Monty, the sandboxed interpreter, behind a small interface, with its limits and its workers.

No other file imports Monty, and this one does so on first use, to keep `import kvist` fast.
"""

import os
import shutil
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from kvist.errors import KvistError
from kvist.scripts.modules import source_at

if TYPE_CHECKING:
    from pydantic_monty import Monty, MontyError, MontySession

MAX_SECONDS = 5  # of computing between two requests
MAX_SECONDS_IN_ALL = 120
MAX_MEMORY = 500_000_000
MAX_DEPTH = 1000

# At most `_MAX_IDLE` sandboxes keep their worker process while they wait for a tool or a person.
# The others are saved as bytes. Otherwise waiting scripts could hold every worker, for days.
_MAX_IDLE, _WORKERS = 32, 48

_TOO_SLOW = f"the script computed for more than {MAX_SECONDS} seconds on end"
_TOO_BIG = f"the script needs more than {MAX_MEMORY // 10**6} MB of memory"
_LIMITS = {
    "turn time limit": _TOO_SLOW,
    "feed time limit": f"the script computed for more than {MAX_SECONDS_IN_ALL} seconds in all",
    "memory limit": _TOO_BIG,
    "the worker exceeded": _TOO_BIG,
}


class Waiting(NamedTuple):
    """The code has called `_kvist_wait(message)`."""

    message: str


class Returned(NamedTuple):
    value: Any


class Raised(NamedTuple):
    """`name` is empty if a limit stopped the code. `place` is its line and column, if known."""

    name: str
    message: str
    place: tuple[int, int] | None


Stop: TypeAlias = Waiting | Returned | Raised


class Sandbox:
    """One interpreter, whose globals last from feed to feed. Its methods block.

    `zone` is a name such as `Europe/Oslo`, or else seconds east of UTC.
    """

    def __init__(self, zone: str = "0", on_print: Callable[[str], None] = lambda _: None) -> None:
        self._zone, self._resources, self._has_idle_slot = zone, ExitStack(), False
        self._hooks: dict[str, Any] = {"print_callback": lambda _, text: on_print(text)}
        self._hooks["os"] = _os_call
        self._session: MontySession | None = None
        self._snapshot: Any = None

    def feed(self, code: str, settings: str = "") -> Stop:
        inputs = {"_kvist_wait": _kvist_wait, "_kvist_settings": settings}
        return self._run(lambda: self._worker().feed_start(code, inputs=inputs, **self._hooks))

    def refusal(self, code: str) -> Raised | None:
        """Why Monty cannot read `code`, which starts with an import and is stopped there."""
        stop = self._run(lambda: self._worker().feed_start(code), imports=False)
        return stop if isinstance(stop, Raised) else None

    def resume(self, reply: str) -> Stop:
        def resumed() -> Any:
            if isinstance(self._snapshot, bytes):
                self._snapshot = self._worker().load_snapshot(self._snapshot, **self._hooks)
            return self._snapshot.resume({"return_value": reply})

        return self._run(resumed)

    def park(self) -> None:
        """Prepare for a long wait: keep the worker if few others do, or else take a snapshot."""
        if self._has_idle_slot or not self._session:
            return
        idle_slots = _pool().idle_slots
        if idle_slots.acquire(blocking=False):
            self._has_idle_slot = True
            self._resources.callback(idle_slots.release)
        else:
            self._snapshot = self._snapshot.dump()
            self.close()

    def close(self) -> None:
        self._resources.close()
        self._session, self._has_idle_slot = None, False

    def _worker(self) -> "MontySession":
        is_offset = self._zone.lstrip("-").isdigit()
        self._session = self._session or self._resources.enter_context(
            _pool().workers.checkout(
                limits={
                    "max_turn_duration_secs": MAX_SECONDS,
                    "max_feed_duration_secs": MAX_SECONDS_IN_ALL,
                    "max_memory": MAX_MEMORY,
                    "max_recursion_depth": MAX_DEPTH,
                    "max_suspensions": 2**31,
                },
                os_policy={
                    "timezone": {"offset_seconds": int(self._zone)} if is_offset else self._zone,
                    # The library asks Kvist for these. Anything that goes round it is refused.
                    "datetime": "call_host",
                    "sleep": "call_host",
                    "random_start": "call_host",
                },
            )
        )
        return self._session

    def _run(self, start: Callable[[], Any], imports: bool = True) -> Stop:
        try:
            monty = _pool().monty
        except (ImportError, OSError, RuntimeError) as error:
            raise KvistError(f"the interpreter for scripts cannot start: {error}") from None
        try:
            snapshot = start()
            while not isinstance(snapshot, monty.MontyComplete) and imports:
                if getattr(snapshot, "function_name", "") == _kvist_wait.__name__:
                    self._snapshot = snapshot
                    return Waiting(str(snapshot.args[0]))
                snapshot = snapshot.resume_auto()
            return Returned(getattr(snapshot, "output", None))
        except monty.MontyCrashedError as error:
            if error.timed_out:
                return Raised("", _TOO_SLOW, None)
            raise KvistError(f"the script's interpreter stopped: {error}") from None
        except monty.MontyError as error:
            return _raised(error)
        except (OSError, RuntimeError, ValueError) as error:
            raise KvistError(f"the interpreter for scripts cannot run: {error}") from None


class _Pool(NamedTuple):
    monty: ModuleType
    workers: "Monty"
    idle_slots: threading.Semaphore


# By process id. A forked child keeps its parent's: to drop that would end the parent's workers.
_pools: dict[int, _Pool] = {}


def _pool() -> _Pool:
    if os.getpid() not in _pools:
        import pydantic_monty

        monty = _second_copy(pydantic_monty._monty) if _pools else pydantic_monty
        workers = monty.Monty(max_processes=_WORKERS).__enter__()
        _pools.setdefault(os.getpid(), _Pool(monty, workers, threading.Semaphore(_MAX_IDLE)))
    return _pools[os.getpid()]


def _second_copy(extension: ModuleType) -> ModuleType:
    """Monty's threads do not survive a fork, as under Gunicorn, and only a new copy starts more."""
    with tempfile.TemporaryDirectory() as folder:
        path = shutil.copy(str(extension.__file__), folder)
        loader = ExtensionFileLoader(extension.__name__, path)
        copy = module_from_spec(ModuleSpec(extension.__name__, loader, origin=path))
        loader.exec_module(copy)
    return copy


def _kvist_wait(message: str) -> None:
    """Never called: the sandbox suspends in its place."""


def _os_call(*, name: str, args: tuple[Any, ...], **_: Any) -> str:
    """Handle a call to the operating system. Only `modules.source_at` can be read."""
    if name != "Path.read_text":
        raise NotImplementedError(f"a script cannot use {name}")
    if (source := source_at(str(args[0]))) is None:
        raise FileNotFoundError(args[0])
    return source


def _raised(error: "MontyError") -> Raised:
    frames = [f for f in getattr(error, "traceback", list)() if f.filename == "<python-input-0>"]
    place = (frames[-1].line, frames[-1].column) if frames else None
    name, _, message = str(error).partition(": ")
    for start, words in _LIMITS.items():
        if message.startswith(start) and name in ("TimeoutError", "MemoryError"):
            return Raised("", words, place)
    return Raised(name, str((*error.exception().args, message)[0]), place)
