"""`sys`: what concerns the script alone. Both of its streams go to the person."""

from kvist.scripts.library import _builtins, _host


class _Stream:
    def write(self, text: str) -> int:
        _host.write(text)
        return len(text)

    def flush(self) -> None:
        pass


stdout = stderr = _Stream()
exit = _builtins.exit_
argv = ["script"]
maxsize = 2**63 - 1
