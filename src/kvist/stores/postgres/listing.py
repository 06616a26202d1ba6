"""The `Listing` of a Postgres store, and its tables.

An index on a column that every commit changes would make each commit write to all of the table's
indexes. So statuses have a table of their own. A trigger keeps it, and does not fire while a lease
stays held.
"""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import psycopg

from kvist.stores.labels import labels_of
from kvist.stores.listing import IS_ASKED, SqlListing
from kvist.stores.postgres.grants import grant_like

LACKS_LISTING = "to_regclass('kvist.session_labels') IS NULL"
LACKS_CHANGES = "to_regclass('kvist.sessions_unindexed') IS NULL"

# Postgres cannot parse JSON that has a NUL. In a summary, only a key has a bare quote before a
# colon, and the keys of the metadata come after these. A key "busy" there only makes it unsure.
_STATUS = """CASE
    WHEN s.holder IS NOT NULL OR strpos(s.summary, '"asked": ') = 0 THEN ''
    WHEN strpos(s.summary, '"busy": true') > 0 THEN ''
    WHEN coalesce(substring(s.summary, '"length": ([0-9]+)') <> s.length::text,
        strpos(s.summary, '"status": "paused"') > 0) THEN ''
    WHEN s.due IS NOT NULL AND s.settled IS DISTINCT FROM s.length
        AND substring(s.summary, '"idle": ([a-z]+)') IS DISTINCT FROM 'true' THEN 'queued'
    ELSE coalesce(substring(s.summary, '"status": "([a-z]+)"'), '')
END"""

# A hash index has no order, so the planner cannot take it for a short cut to the newest sessions.
_CREATE = f"""DO $$ BEGIN
    CREATE INDEX children ON kvist.sessions (parent) WHERE parent IS NOT NULL;
    CREATE TABLE kvist.session_labels (label text COLLATE "C", number bigint,
        PRIMARY KEY (label, number));
    CREATE INDEX labels_by_session ON kvist.session_labels USING hash (number);
    CREATE TABLE kvist.session_statuses (status text COLLATE "C", number bigint,
        updated float8 NOT NULL, PRIMARY KEY (status, number));
    CREATE INDEX statuses_by_session ON kvist.session_statuses USING hash (number);
    CREATE INDEX statuses_by_update ON kvist.session_statuses (status, updated);

    CREATE FUNCTION kvist.file_status() RETURNS trigger LANGUAGE plpgsql AS $body$
    DECLARE s ALIAS FOR NEW; filed text;
    BEGIN
        IF TG_OP = 'DELETE' OR s.id IS NULL THEN
            DELETE FROM kvist.session_statuses WHERE number = OLD.number;
            RETURN NULL;
        END IF;
        filed := {_STATUS};
        IF TG_OP = 'INSERT' THEN
            INSERT INTO kvist.session_statuses VALUES (filed, s.number, s.updated);
        ELSE
            UPDATE kvist.session_statuses SET status = filed, updated = s.updated
            WHERE number = s.number AND (status, updated) <> (filed, s.updated);
        END IF;
        RETURN NULL;
    END $body$ SET enable_seqscan = off;
    CREATE TRIGGER file_status AFTER INSERT OR DELETE ON kvist.sessions
        FOR EACH ROW EXECUTE FUNCTION kvist.file_status();
    CREATE TRIGGER file_status_again AFTER UPDATE ON kvist.sessions
        FOR EACH ROW WHEN (OLD.holder IS NULL OR NEW.holder IS NULL)
        EXECUTE FUNCTION kvist.file_status();
    INSERT INTO kvist.session_statuses
        SELECT {_STATUS}, number, updated FROM kvist.sessions s WHERE id IS NOT NULL;

    {grant_like("entries", "session_labels", "session_statuses")};
EXCEPTION WHEN insufficient_privilege THEN NULL; END $$"""

# Another role with all rights would get as far as DROP INDEX, and have kept writers waiting.
_OWNS_LISTING = """(SELECT count(*) = 2 FROM pg_class WHERE pg_has_role(relowner, 'USAGE')
    AND oid IN (to_regclass('kvist.sessions'), to_regclass('kvist.session_statuses')))"""

# Which sessions ask something, and which the search index may lack something of.
CREATE_CHANGES = f"""DO $$ BEGIN
IF {LACKS_CHANGES} AND {_OWNS_LISTING} THEN
    CREATE TABLE kvist.sessions_asking (number bigint PRIMARY KEY, updated float8 NOT NULL);
    CREATE INDEX asking_by_update ON kvist.sessions_asking (updated, number);
    CREATE TABLE kvist.sessions_unindexed (number bigint PRIMARY KEY);

    CREATE FUNCTION kvist.note_change() RETURNS trigger LANGUAGE plpgsql AS $body$
    BEGIN
        IF OLD.holder IS NULL AND strpos(OLD.summary, {IS_ASKED}) > 0 THEN
            DELETE FROM kvist.sessions_asking WHERE number = OLD.number;
        END IF;
        IF NEW.holder IS NULL AND strpos(NEW.summary, {IS_ASKED}) > 0 THEN
            INSERT INTO kvist.sessions_asking VALUES (NEW.number, NEW.updated)
            ON CONFLICT (number) DO UPDATE SET updated = NEW.updated;
        END IF;
        IF TG_OP = 'DELETE' THEN
            DELETE FROM kvist.sessions_unindexed WHERE number = OLD.number;
        ELSIF OLD.holder IS NULL THEN
            INSERT INTO kvist.sessions_unindexed VALUES (NEW.number) ON CONFLICT DO NOTHING;
        END IF;
        RETURN NULL;
    END $body$ SET enable_seqscan = off;
    CREATE TRIGGER note_change AFTER INSERT OR DELETE ON kvist.sessions
        FOR EACH ROW EXECUTE FUNCTION kvist.note_change();
    CREATE TRIGGER note_change_again AFTER UPDATE OF holder, summary ON kvist.sessions
        FOR EACH ROW WHEN (OLD.holder IS NULL OR NEW.holder IS NULL)
        EXECUTE FUNCTION kvist.note_change();
    INSERT INTO kvist.sessions_unindexed SELECT number FROM kvist.sessions;
    INSERT INTO kvist.sessions_asking
        SELECT number, updated FROM kvist.sessions
        WHERE holder IS NULL AND strpos(summary, {IS_ASKED}) > 0;

    DROP INDEX kvist.statuses_by_update;
    CREATE INDEX statuses_by_update ON kvist.session_statuses (status, updated, number);

    {grant_like("session_statuses", "sessions_asking", "sessions_unindexed")};
END IF; EXCEPTION WHEN insufficient_privilege THEN NULL; END $$"""

# A page stops early only if it follows an index, and the planner knows little of a label.
_SETTINGS = """SELECT set_config('jit', 'off', true), set_config('enable_seqscan', 'off', true),
    set_config('enable_bitmapscan', 'off', true), set_config('enable_sort', 'off', true)"""


class PostgresListing(SqlListing):
    _AMONG, _AMONG_IDS = "= ANY (%b::bigint[])", "= ANY (%b::bytea[])"

    def __init__(self, run: Callable[..., Sequence[Any]]) -> None:
        def run_shared(statement: str, *values: object) -> Sequence[Any]:
            return run(statement.replace("?", "%s"), *values)

        super().__init__(run_shared, "kvist.", "session_statuses")
        self._is_there = self._has_changes = False

    def exists(self) -> bool:
        self._is_there = self._is_there or not self._run(f"SELECT {LACKS_LISTING}")[0][0]
        return self._is_there

    def follow_indexes(self) -> None:
        self._run(_SETTINGS)

    def _are_unsure(self) -> str:
        return "number = ANY (ARRAY(SELECT number FROM kvist.session_statuses WHERE status = ''))"

    def _asking(self) -> str:
        self._has_changes = self._has_changes or not self._run(f"SELECT {LACKS_CHANGES}")[0][0]
        if self._has_changes:
            return "kvist.sessions_asking WHERE true"
        return f"kvist.sessions WHERE strpos(summary, {IS_ASKED}) > 0"

    def _packed(self, values: Sequence[object]) -> object:
        return list(values) or None  # an empty list has no type

    def _stored(self, id: str) -> object:
        return id.encode()


def create_listing(db: psycopg.Connection[Any]) -> None:
    """A role that does not own the tables leaves it out, and the next one that does adds it."""

    def run(statement: str, *values: object) -> Sequence[Any]:
        cursor = db.execute(statement.encode(), values or None)
        return cursor.fetchall() if cursor.description else []

    if (listing := PostgresListing(run)).exists():
        return
    run(_CREATE)
    described = """SELECT number, summary FROM kvist.sessions
        WHERE strpos(summary, '"metadata": {"') > 0"""
    for number, summary in run(described) if listing.exists() else ():
        with suppress(ValueError, LookupError):  # a damaged summary
            listing.add(number, labels_of(json.loads(summary)["metadata"]))
