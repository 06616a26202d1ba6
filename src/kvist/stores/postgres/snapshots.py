"""The table of `stores.snapshots` in Postgres."""

from collections.abc import Callable, Sequence
from typing import Any

from kvist.stores.postgres.grants import grant_like
from kvist.stores.snapshots import SqlSnapshots

LACKS_SNAPSHOTS = "to_regclass('kvist.snapshots') IS NULL"
# A snapshot is replaced and removed, so a role gets the rights that it has to a session's row.
CREATE_SNAPSHOTS = f"""DO $$ BEGIN IF {LACKS_SNAPSHOTS} THEN
    CREATE TABLE kvist.snapshots (
        number bigint PRIMARY KEY,
        seq integer NOT NULL,
        crc bigint NOT NULL,
        body bytea NOT NULL
    );
    ALTER TABLE kvist.snapshots ALTER body SET STORAGE EXTERNAL;
    {grant_like("sessions", "snapshots")};
END IF; EXCEPTION WHEN insufficient_privilege THEN NULL; END $$"""


def postgres_snapshots(run: Callable[..., Sequence[Any]]) -> SqlSnapshots:
    return SqlSnapshots(
        lambda statement, *values: run(statement.replace("?", "%s"), *values),
        "kvist.snapshots",
        f"SELECT 1 WHERE NOT {LACKS_SNAPSHOTS}",
    )
