"""The process that holds a lease, and whether it is certainly dead.

After a crash, a user expects to resume at once, and not when the lease expires. But taking a live
driver's lease would put its running tool call in doubt. So a holder counts as dead only on proof,
and in every other case the lease has to expire.

A pid alone proves nothing: pids are reused, and each container numbers its own. So the lease also
records the machine, the boot, the pid namespace and the process's start time. The holder is dead
if this machine has rebooted since. It is also dead if it shared our namespace, and its pid is now
unused, a zombie, or a process that started at another time.
"""

import functools
import json
import os
import platform
import sys
from pathlib import Path
from typing import NamedTuple, Self


class LeaseHolder(NamedTuple):
    """A process. A field is empty where the system does not tell. It is stored as a JSON array."""

    pid: int
    host: str
    machine: str = ""
    boot: str = ""
    space: str = ""  # processes that share this mean the same by a pid and a start time
    started: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            pid, *rest = json.loads(text)
            return cls(int(pid), *map(str, rest))
        except (ValueError, TypeError):
            return cls(0, "an unknown machine")

    def dump(self) -> str:
        return json.dumps(self)

    def __str__(self) -> str:
        if self == this_process():
            return f"another driver in this process ({self.pid})"
        return f"process {self.pid} on {self.host}"

    def is_dead(self) -> bool:
        """True only on proof. False means alive, or that we cannot tell."""
        me = this_process()
        if (self.host, self.machine) != (me.host, me.machine):
            return False
        if self.boot != me.boot:
            return bool(self.boot and me.boot and me.machine)
        if not me.space or self.space != me.space or sys.platform == "win32":
            return False
        try:
            os.kill(self.pid, 0)  # sends nothing, except on Windows
        except ProcessLookupError:
            return True
        except PermissionError:
            pass  # another user's process has the pid
        status = _status(self.pid)
        return status is not None and (status.zombie or status.started != self.started)


def this_process() -> LeaseHolder:
    return _identify(os.getpid())


@functools.lru_cache(maxsize=1)  # by pid, because a forked child is someone else
def _identify(pid: int) -> LeaseHolder:
    host = platform.node()
    if sys.platform == "darwin":
        return LeaseHolder(pid, host, space="darwin")
    status = _status(pid)
    if status is None or _link("/proc/self") != str(pid):  # no /proc, or another namespace's
        return LeaseHolder(pid, host)
    return LeaseHolder(
        pid,
        host,
        machine=_text("/etc/machine-id"),
        boot=_text("/proc/sys/kernel/random/boot_id"),
        space=_link("/proc/self/ns/pid") + _link("/proc/self/ns/time"),
        started=status.started,
    )


class _Status(NamedTuple):
    zombie: bool
    started: str


def _status(pid: int) -> _Status | None:
    # The second field is the program's name, in brackets, and may hold any character.
    fields = _text(f"/proc/{pid}/stat").rpartition(")")[2].split()
    if len(fields) < 20:
        return None
    state, threads, started = fields[0], fields[17], fields[19]
    return _Status(state in "ZX" and int(threads) <= 1, started)


def _text(path: str) -> str:
    try:
        return Path(path).read_text("ascii", "replace").strip()
    except OSError:
        return ""


def _link(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""
