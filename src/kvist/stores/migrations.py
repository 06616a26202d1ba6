"""The SQLite schema, as numbered steps. A file's format is the number of steps that it has had.

A released step is never edited: add one.
"""

import sqlite3

from kvist.errors import StoreError
from kvist.stores.table_store import refuse_newer

APPLICATION_ID = int.from_bytes(b"Kvst")

# What a session is filed under: see `listing.py`. A summary before format 3 has no length.
_STATUS = """CASE
    WHEN id IS NULL THEN NULL
    WHEN holder IS NOT NULL OR NOT json_valid(summary) THEN ''
    WHEN json_type(summary, '$.asked') IS NULL OR json_extract(summary, '$.busy') THEN ''
    WHEN coalesce(json_extract(summary, '$.length') != length,
        json_extract(summary, '$.status') = 'paused') THEN ''
    ELSE coalesce(json_extract(summary, '$.status'), '')
END"""

MIGRATIONS: dict[int, tuple[str, ...]] = {
    1: (
        """CREATE TABLE sessions (
            number INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT UNIQUE,
            base INTEGER,
            shared INTEGER NOT NULL,
            length INTEGER NOT NULL,
            leases INTEGER NOT NULL DEFAULT 0,
            holder TEXT,
            expires REAL NOT NULL DEFAULT 0,
            parent INTEGER,
            inherited INTEGER NOT NULL,
            created REAL NOT NULL,
            updated REAL NOT NULL,
            summary TEXT NOT NULL,
            origin TEXT NOT NULL
        )""",
        "CREATE INDEX forks ON sessions (base, shared) WHERE base IS NOT NULL",
        "CREATE TABLE entries (key INTEGER PRIMARY KEY, crc INTEGER NOT NULL, body TEXT NOT NULL)",
        """CREATE TABLE artifact_scopes (
            scope INTEGER PRIMARY KEY AUTOINCREMENT,
            name TEXT NOT NULL UNIQUE,
            size INTEGER NOT NULL DEFAULT 0,
            length INTEGER NOT NULL DEFAULT 0
        )""",
        """CREATE TABLE artifacts (
            number INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE,
            scope INTEGER NOT NULL,
            kind TEXT NOT NULL,
            created REAL NOT NULL,
            words INTEGER NOT NULL,
            superseded INTEGER NOT NULL DEFAULT 0,
            stars INTEGER NOT NULL DEFAULT 0,
            raters INTEGER NOT NULL DEFAULT 0,
            details TEXT NOT NULL,
            title TEXT NOT NULL,
            content TEXT NOT NULL
        )""",
        "CREATE INDEX artifacts_by_scope ON artifacts (scope)",
        "CREATE INDEX artifacts_by_kind ON artifacts (scope, kind)",
        """CREATE TABLE artifact_ratings (
            artifact INTEGER NOT NULL,
            rater TEXT NOT NULL,
            stars INTEGER NOT NULL,
            comment TEXT NOT NULL,
            PRIMARY KEY (artifact, rater)
        ) WITHOUT ROWID""",
        """CREATE TABLE artifact_successions (
            older INTEGER NOT NULL, newer INTEGER NOT NULL, PRIMARY KEY (older, newer)
        ) WITHOUT ROWID""",
        "CREATE TABLE artifact_vectors (artifact INTEGER PRIMARY KEY, vector BLOB NOT NULL)",
        """CREATE VIRTUAL TABLE artifact_words
            USING fts5 (terms, tokenize = 'porter ascii', columnsize = 0)""",
    ),
    2: (),  # entries for scripts, which a Kvist of format 1 would misread
    3: (  # also fields of entries that a Kvist of format 2 would drop
        """CREATE VIRTUAL TABLE session_words
            USING fts5 (words, tokenize = 'ascii', columnsize = 0)""",
        f"ALTER TABLE sessions ADD COLUMN status TEXT AS ({_STATUS})",
        "CREATE INDEX sessions_by_status ON sessions (status)",
        "CREATE INDEX sessions_by_update ON sessions (status, updated) WHERE status != ''",
        "CREATE INDEX children ON sessions (parent) WHERE parent IS NOT NULL",
        """CREATE TABLE session_labels (
            label TEXT NOT NULL, number INTEGER NOT NULL, PRIMARY KEY (label, number)
        ) WITHOUT ROWID""",
        "CREATE INDEX labels_by_session ON session_labels (number)",
        "CREATE TABLE sessions_indexed (number INTEGER PRIMARY KEY, seq INTEGER NOT NULL)",
        "CREATE TABLE programs (name TEXT PRIMARY KEY, body TEXT NOT NULL)",
        "CREATE TABLE files (sha256 TEXT PRIMARY KEY, data BLOB NOT NULL)",
        """CREATE TABLE session_files (
            session INTEGER, sha256 TEXT, seq INTEGER NOT NULL, PRIMARY KEY (session, sha256)
        ) WITHOUT ROWID""",
        "CREATE INDEX session_files_by_hash ON session_files (sha256)",
    ),
    4: (),  # entries for looks and trials
    5: (
        """CREATE TABLE snapshots (
            number INTEGER PRIMARY KEY,
            seq INTEGER NOT NULL,
            crc INTEGER NOT NULL,
            body BLOB NOT NULL
        )""",
        """CREATE INDEX sessions_asking ON sessions (updated)
            WHERE instr(summary, '"asked": [[')""",
        # A session that is there already costs no write, and a driver's usual commit no look.
        "CREATE TABLE sessions_unindexed (number INTEGER PRIMARY KEY)",
        "INSERT INTO sessions_unindexed SELECT number FROM sessions",
        """CREATE TRIGGER note_new AFTER INSERT ON sessions
            BEGIN INSERT OR IGNORE INTO sessions_unindexed VALUES (new.number); END""",
        """CREATE TRIGGER note_change AFTER UPDATE OF holder, summary ON sessions
            BEGIN INSERT OR IGNORE INTO sessions_unindexed VALUES (new.number); END""",
        """CREATE TRIGGER note_removal AFTER DELETE ON sessions
            BEGIN DELETE FROM sessions_unindexed WHERE number = old.number; END""",
    ),
}
# The steps that a read-only store can do without, also in Postgres.
OPTIONAL = frozenset({2, 3, 4, 5})


def pending(db: sqlite3.Connection, name: str) -> range:
    """The steps that the file lacks. Only reads, and refuses a foreign file or a newer format."""
    application, version, tables = db.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if (application != APPLICATION_ID or version < 1) and (application or version or tables):
        raise StoreError(f"{name}: not a Kvist store, but another program's SQLite database")
    refuse_newer(version, len(MIGRATIONS), name)
    return range(version + 1, len(MIGRATIONS) + 1)


def migrate(db: sqlite3.Connection, name: str) -> None:
    """Bring the file up to date, in one transaction."""
    if not pending(db, name):
        return
    with db:
        db.execute("BEGIN IMMEDIATE")
        for version in pending(db, name):  # again: another process may have come first
            for statement in MIGRATIONS[version]:
                db.execute(statement)
            # An older driver's usual commit checks its lease, and not the format.
            db.execute("UPDATE sessions SET leases = leases + 1")
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {version}")
