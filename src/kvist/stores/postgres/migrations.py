"""The Postgres schema, as numbered steps. A store's format is the number of steps that it has had.

A released step is never edited: add one.
"""

from typing import Any

import psycopg
from psycopg import errors

from kvist.errors import StoreError
from kvist.stores.migrations import APPLICATION_ID, OPTIONAL
from kvist.stores.postgres.files import CREATE_FILES, LACKS_FILES
from kvist.stores.postgres.grants import grant_like
from kvist.stores.postgres.listing import (
    CREATE_CHANGES,
    LACKS_CHANGES,
    LACKS_LISTING,
    create_listing,
)
from kvist.stores.postgres.snapshots import CREATE_SNAPSHOTS, LACKS_SNAPSHOTS
from kvist.stores.table_store import refuse_newer

# Ids and entries are bytes, since `text` refuses NUL and depends on the database's encoding.
_LOGS = """
    CREATE TABLE kvist.store (format integer NOT NULL, id uuid NOT NULL DEFAULT gen_random_uuid());
    INSERT INTO kvist.store (format) VALUES (0);
    CREATE TABLE kvist.sessions (
        number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        id bytea UNIQUE,
        base bigint,
        shared bigint NOT NULL,
        length bigint NOT NULL,
        leases bigint NOT NULL DEFAULT 0,
        holder text,
        expires float8 NOT NULL DEFAULT 0,
        parent bigint,
        inherited bigint NOT NULL,
        created float8 NOT NULL,
        updated float8 NOT NULL,
        summary text NOT NULL,
        origin text NOT NULL,
        queue text,
        due float8,
        settled bigint
    ) WITH (fillfactor = 70);
    CREATE INDEX forks ON kvist.sessions (base, shared) WHERE base IS NOT NULL;
    CREATE INDEX schedule ON kvist.sessions (queue, due) WHERE due IS NOT NULL;
    CREATE TABLE kvist.entries (
        session bigint NOT NULL,
        seq integer NOT NULL,
        crc integer NOT NULL,
        body bytea NOT NULL,
        PRIMARY KEY (session, seq)
    );
    CREATE TABLE kvist.writers (
        id uuid PRIMARY KEY,
        writes bigint NOT NULL,
        since timestamptz NOT NULL DEFAULT now()
    );
"""

# A name can outgrow a B-tree's entry, so its digest is what is unique, and a hash index finds it.
_ARTIFACTS = """
    CREATE TABLE kvist.artifact_scopes (
        scope bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        name bytea NOT NULL,
        size bigint NOT NULL DEFAULT 0,
        length bigint NOT NULL DEFAULT 0
    );
    CREATE UNIQUE INDEX artifact_scopes_once ON kvist.artifact_scopes (sha256(name));
    CREATE INDEX artifact_scopes_by_name ON kvist.artifact_scopes USING hash (name);
    CREATE TABLE kvist.artifacts (
        number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
        id bytea NOT NULL,
        scope bigint NOT NULL,
        kind bytea NOT NULL,
        created float8 NOT NULL,
        words integer NOT NULL,
        superseded boolean NOT NULL DEFAULT false,
        stars bigint NOT NULL DEFAULT 0,
        raters bigint NOT NULL DEFAULT 0,
        details bytea NOT NULL,
        title bytea NOT NULL,
        content bytea NOT NULL
    );
    CREATE UNIQUE INDEX artifacts_once ON kvist.artifacts (sha256(id));
    CREATE INDEX artifacts_by_id ON kvist.artifacts USING hash (id);
    CREATE INDEX artifacts_by_scope ON kvist.artifacts (scope, number);
    CREATE INDEX artifacts_by_kind ON kvist.artifacts (scope, kind, number);
    CREATE TABLE kvist.artifact_ratings (
        artifact bigint NOT NULL,
        rater bytea NOT NULL,
        stars smallint NOT NULL,
        comment bytea NOT NULL
    );
    CREATE UNIQUE INDEX artifact_ratings_once ON kvist.artifact_ratings (artifact, sha256(rater));
    CREATE TABLE kvist.artifact_successions (
        older bigint,
        newer bigint,
        PRIMARY KEY (older, newer)
    );
    CREATE INDEX artifact_successions_by_newer ON kvist.artifact_successions (newer);
    CREATE TABLE kvist.artifact_vectors (artifact bigint PRIMARY KEY, vector bytea NOT NULL);
    CREATE TABLE kvist.artifact_words (
        term bytea,
        scope bigint,
        artifact bigint,
        kind bytea NOT NULL,
        PRIMARY KEY (term, scope, artifact) INCLUDE (kind)
    );
    CREATE TABLE kvist.artifact_terms (
        artifact bigint PRIMARY KEY,
        scope bigint NOT NULL,
        terms bytea[] NOT NULL
    );
"""

LACKS_INDEX = "to_regclass('kvist.session_words') IS NULL"
# Each role gets the rights that it has to the entries. One that may run sessions, but not create
# tables, leaves out the index and the saved programs, and the next role that may adds them.
_INDEX = f"""DO $$ BEGIN IF {LACKS_INDEX} THEN
    CREATE TABLE kvist.session_words (
        session bigint NOT NULL,
        seq integer NOT NULL,
        words tsvector NOT NULL
    );
    CREATE INDEX session_words_by_session ON kvist.session_words (session);
    CREATE INDEX session_words_by_word ON kvist.session_words USING gin (words);
    CREATE TABLE kvist.sessions_indexed (number bigint PRIMARY KEY, seq integer NOT NULL);
    CREATE TABLE kvist.programs (name bytea PRIMARY KEY, body bytea NOT NULL);
    {grant_like("entries", "session_words", "sessions_indexed", "programs")};
END IF; EXCEPTION WHEN insufficient_privilege THEN NULL; END $$"""

MIGRATIONS: dict[int, tuple[str, ...]] = {
    1: (_LOGS, _ARTIFACTS),
    2: (),  # entries for scripts, which a Kvist of format 1 would misread
    3: (_INDEX,),  # also fields of entries that a Kvist of format 2 would drop
    4: (),  # entries for looks and trials
    5: (),  # snapshots, which a Kvist of format 4 would not remove
}


def migrate(db: psycopg.Connection[Any], name: str) -> None:
    """Bring the schema up to date, in one transaction. Of several processes, one does."""
    found = _format(db, name)
    parts = LACKS_INDEX, LACKS_LISTING, LACKS_CHANGES, LACKS_FILES, LACKS_SNAPSHOTS
    lacks = f"SELECT {' OR '.join(parts)}"
    if found == len(MIGRATIONS) and db.execute(lacks).fetchall() == [(False,)]:
        return
    try:
        _upgrade(db, name)
    except (errors.ReadOnlySqlTransaction, errors.InsufficientPrivilege):
        if not OPTIONAL.issuperset(version for version in MIGRATIONS if version > found):
            raise


def _upgrade(db: psycopg.Connection[Any], name: str) -> None:
    # Taken before the transaction begins, so that it sees what the last holder made.
    # It is let go when the connection closes.
    db.execute("SELECT pg_advisory_lock(%s)", [APPLICATION_ID])
    with db.transaction():
        for version in range(_format(db, name) + 1, len(MIGRATIONS) + 1):
            if db.execute("SELECT to_regnamespace('kvist')").fetchall() == [(None,)]:
                db.execute("CREATE SCHEMA kvist")
            for statements in MIGRATIONS[version]:
                db.execute(statements.encode())
            db.execute("UPDATE kvist.store SET format = %s", [version])
        db.execute(_INDEX)
        create_listing(db)
        db.execute(CREATE_CHANGES)
        db.execute(CREATE_FILES)
        db.execute(CREATE_SNAPSHOTS)


def _format(db: psycopg.Connection[Any], name: str) -> int:
    rows = db.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'kvist'").fetchall()
    if not rows:
        return 0
    if {("store",), ("sessions",), ("entries",)} <= set(rows):
        match db.execute("SELECT to_jsonb(store) -> 'format' FROM kvist.store").fetchall():
            case [(int(version),)] if version > 0:
                refuse_newer(version, len(MIGRATIONS), name)
                return version
    raise StoreError(f"{name}: the schema 'kvist' holds tables that are not a Kvist store's")
