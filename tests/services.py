"""A real Postgres and a real Temporal dev server, on loopback."""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from command_line import wait_until
from programs import find_program, free_port

PASSWORD = "never-show-s3cret"


class Postgres:
    """It refuses to run as root, so then it runs as nobody."""

    def __init__(self, folder, fsync):
        initdb = Path(find_program("initdb")).resolve()
        self.port, self._folder, self._program = free_port(), folder, initdb.with_name("postgres")
        self._user = {"user": 65534, "group": 65534} if os.geteuid() == 0 else {}
        self._fsync = "on" if fsync else "off"
        self._numbers = itertools.count(1)
        (folder / "password").write_text(PASSWORD)
        if self._user:
            os.chown(folder, 65534, 65534)
        options = ["-U", "kvist", "-A", "scram-sha-256", "--pwfile=password", "-E", "UTF8"]
        command = [initdb, "-D", "data", *options, "--no-locale", "--no-sync"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True, **self._user)

    def url(self, database, port=None):
        return f"postgresql://kvist:{PASSWORD}@127.0.0.1:{port or self.port}/{database}"

    def new_database(self):
        name = f"test{next(self._numbers)}"
        self.run(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)

    def run(self, url, statement, *values):
        import psycopg

        with psycopg.connect(url, autocommit=True) as db:
            cursor = db.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else None

    def start(self):
        command = [self._program, "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        command += ["-c", f"fsync={self._fsync}"]
        with (self._folder / "log").open("ab") as log:
            self._process = subprocess.Popen(command, cwd=self._folder, stderr=log, **self._user)
        wait_until(self._is_up)

    def stop(self, *, crash=False):
        """After a crash, the next start recovers from the write-ahead log."""
        self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
        self._process.wait()

    def _is_up(self):
        import psycopg

        assert self._process.poll() is None, (self._folder / "log").read_text()
        try:
            return self.run(self.url("postgres"), "SELECT 1")
        except psycopg.OperationalError:
            return False


@contextmanager
def postgres_server(*, fsync=False):
    """Without `fsync` it still survives its own crash, and only a benchmark can tell."""
    folder = Path(tempfile.mkdtemp(prefix="kvist-postgres-"))
    try:
        server = Postgres(folder, fsync)
        server.start()
        try:
            yield server
        finally:
            server.stop(crash=True)
    finally:
        shutil.rmtree(folder)


@contextmanager
def temporal_server(port=None):
    """Its address. It keeps its state in memory."""
    port = port or free_port()
    command = [find_program("temporal"), "server", "start-dev", "--headless", "--ip", "127.0.0.1"]
    command += ["--port", str(port), "--log-level", "never"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **quiet) as process:
        try:
            wait_until(lambda: _accepts(port))
            yield f"127.0.0.1:{port}"
        finally:
            process.kill()


def _accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
