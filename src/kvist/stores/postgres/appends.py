"""The usual commit, in which every driver is up to date, as one statement.

That is one round trip, and a driver that freezes holds no lock meanwhile.
"""

import json
from collections.abc import Sequence

from kvist.stores.postgres.channel import WRITTEN
from kvist.stores.postgres.database import Database
from kvist.stores.postgres.migrations import MIGRATIONS
from kvist.stores.postgres.tables import crc_of
from kvist.stores.protocol import Append
from kvist.stores.tables import STRIDE

_ALL_OR_NONE = f"""
    WITH asked AS (
        SELECT * FROM json_to_recordset(%b::text::json) AS asked
            (number bigint, leases bigint, after bigint, length bigint, summary text, hold float8)
    ), ready AS (
        SELECT FROM kvist.sessions s JOIN asked USING (number, leases)
        WHERE s.number = ANY (%b::bigint[]) AND s.length = after AND holder IS NOT NULL
            AND (SELECT format FROM kvist.store) = {len(MIGRATIONS)}
        ORDER BY number FOR UPDATE OF s
    ), all_ready AS (
        SELECT %b::float8 AS now FROM ready HAVING count(*) = (SELECT count(*) FROM asked)
    ), added AS (
        INSERT INTO kvist.entries SELECT new.* FROM all_ready,
            unnest(%b::bigint[], %b::integer[], %b::integer[], %b::bytea[]) AS new
    )
    UPDATE kvist.sessions s SET
        length = asked.length,
        updated = now,
        summary = coalesce(asked.summary, s.summary),
        holder = CASE WHEN hold = 0 THEN NULL ELSE holder END,
        expires = coalesce(now + hold, expires)
    FROM asked, all_ready WHERE s.number = asked.number AND s.number = ANY (%b::bigint[])
    RETURNING pg_notify('{WRITTEN}', encode(id, 'hex')) IS NULL
"""


def apply_all(database: Database, appends: Sequence[Append]) -> bool:
    """False if any is behind or replaced, and then none is applied."""
    numbers = [append.epoch // STRIDE for append in appends]
    if len(set(numbers)) < len(numbers):
        return False
    asked = [
        {
            "number": number,
            "leases": append.epoch % STRIDE,
            "after": append.after,
            "length": append.after + len(append.entries),
            "summary": None if append.summary is None else json.dumps(append.summary),
            "hold": append.hold,
        }
        for number, append in zip(numbers, appends, strict=True)
    ]
    rows = [
        (number, seq, crc_of(number, seq, body), body)
        for number, append in zip(numbers, appends, strict=True)
        for seq, body in enumerate(append.entries, append.after + 1)
    ]
    columns: Sequence[object] = [list(column) for column in zip(*rows, strict=True)]
    values = json.dumps(asked), numbers, database.now(), *(columns or [None] * 4), numbers
    return bool(database.run(_ALL_OR_NONE, *values))


def were_applied(database: Database, appends: Sequence[Append]) -> bool:
    """After a try whose reply was lost. An entry has its time, so no one else writes its like."""
    for append in appends:
        if append.entries:
            query = "SELECT body FROM kvist.entries WHERE session = %s AND seq = %s"
            found = database.run(query, append.epoch // STRIDE, append.after + 1)
            return [row[0] for row in found] == [append.entries[0]]
    return False
