"""`Store.listen` for a database that does not announce its changes."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from kvist.errors import StoreError
from kvist.stores.protocol import Listener

_POLL_SECONDS = 0.05


@contextmanager
def polling(version: Callable[[], object], listener: Listener) -> Iterator[None]:
    """Call `listener(None)` whenever `version()` has changed, which it must after each write."""
    stopped = threading.Event()

    def poll(seen: object) -> None:
        while not stopped.wait(_POLL_SECONDS):
            with suppress(StoreError):  # whoever reads the store will hear of it
                if seen != (seen := version()):
                    listener(None)

    thread = threading.Thread(target=poll, args=[version()], name="kvist-poll", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
