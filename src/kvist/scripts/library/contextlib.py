"""`contextlib`, without what needs an exception to be thrown into a generator."""

from typing import Any

from kvist.scripts.library._builtins import isinstance_


class nullcontext:
    def __init__(self, enter_result: Any = None) -> None:
        self.enter_result = enter_result

    def __enter__(self) -> Any:
        return self.enter_result

    def __exit__(self, kind: Any, error: Any, trace: Any) -> Any:
        return False


class closing(nullcontext):
    def __exit__(self, kind: Any, error: Any, trace: Any) -> Any:
        self.enter_result.close()


class suppress(nullcontext):
    def __init__(self, *exceptions: Any) -> None:
        self.enter_result, self._kinds = None, exceptions

    def __exit__(self, kind: Any, error: Any, trace: Any) -> Any:
        return error is not None and isinstance_(error, self._kinds)
