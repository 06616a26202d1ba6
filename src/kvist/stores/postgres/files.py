"""The tables of `stores.files` in Postgres, where a file's row is the lock on its claims."""

from collections.abc import Callable, Sequence
from typing import Any

from kvist.errors import StoreError
from kvist.stores.files import SqlFiles, StoredFile
from kvist.stores.postgres.grants import grant_like

LACKS_FILES = "to_regclass('kvist.session_files') IS NULL"
# As for the index of words: a role that may not create tables leaves them to the next that may.
CREATE_FILES = f"""DO $$ BEGIN IF {LACKS_FILES} THEN
    CREATE TABLE kvist.files (sha256 text PRIMARY KEY, data bytea NOT NULL);
    ALTER TABLE kvist.files ALTER data SET STORAGE EXTERNAL;
    CREATE TABLE kvist.session_files (
        session bigint,
        sha256 text,
        seq integer NOT NULL,
        PRIMARY KEY (session, sha256)
    );
    CREATE INDEX session_files_by_hash ON kvist.session_files (sha256);
    {grant_like("entries", "files", "session_files")};
END IF; EXCEPTION WHEN insufficient_privilege THEN NULL; END $$"""


class PostgresFiles(SqlFiles):
    """If two writers insert the same bytes at once, one fails, and `Database` tries it again."""

    _EXISTS = f"SELECT 1 WHERE NOT {LACKS_FILES}"
    _SCHEMA, _LOCKING = "kvist.", " FOR UPDATE"

    def __init__(self, name: str, run: Callable[..., Sequence[Any]]) -> None:
        super().__init__(lambda statement, *values: run(statement.replace("?", "%s"), *values))
        self._name = name

    def add(self, number: int, files: Sequence[StoredFile]) -> None:
        if files and not self._run(self._EXISTS):
            raise StoreError(
                f"{self._name}: the store has no tables for files; "
                "open it once as a role that may create tables"
            )
        super().add(number, files)
