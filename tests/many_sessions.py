"""Fills a store with many sessions by bulk SQL, and asks it for the first page of every list.

Session `n` is a copy of one of a few real ones, with the order number `A-n`, and is indexed for
search. It has a log only if a first page can show it.
"""

import json
import sqlite3
from contextlib import closing, contextmanager, suppress
from functools import partial
from types import SimpleNamespace
from urllib.parse import urlencode

from command_line import kvist_here
from starlette.requests import Request

from kvist import Environment, KvistError
from kvist.monitor.api import ApiCall
from kvist.monitor.backend import Backend
from kvist.monitor.routes import compare, events, sessions
from kvist.sessions.hosting import HostedApp
from kvist.stores.labels import label_of
from kvist.stores.search.names import words_of_names
from kvist.stores.search.sessions import SessionSearch
from kvist.stores.search.words import words_in
from kvist.stores.table_store import STRIDE, checksum

# The last line of each kind of session, and which sessions are of that kind. The first rule holds.
KINDS = {
    "broken": ("say broken", "n % 1000 = 4"),
    "failed": ("say {order.a}", "n % 100 = 1"),
    "waiting": ("ask Which colour? -> hue", "n % 100 = 2"),
    "delayed": ("say delayed", "n % 100 = 3"),
    "urgent": ("say urgent", "n % 100 IN (16, 46, 76)"),
    "done": ("say Hello", "true"),
}
DIED = "n <= 1000 AND n % 100 = 5"
_ORDER = "777777"


def grow(place, size):
    """Add sessions until there are `size`. There are 10 tenants, and Ann has 100 sessions."""
    Environment(store=place).store.close()
    is_postgres, kinds = "://" in str(place), _kinds()
    with (_postgres if is_postgres else _sqlite)(place) as (run, insert):
        [(start,)] = run("SELECT count(*) FROM sessions")
        run("CREATE TEMP TABLE kinds (kind text, size int, summary text, words text, names text)")
        insert("kinds", [(name, len(log), *rest) for name, (log, *rest) in kinds.items()])
        run("CREATE TEMP TABLE tenants (tenant int, label text)")
        insert("tenants", [(n, label_of("tenant", n)) for n in range(10)])
        which = " ".join(f"WHEN {rule} THEN '{name}'" for name, (_, rule) in KINDS.items())
        run(f"""CREATE TEMP TABLE new AS
            WITH RECURSIVE numbers (n) AS (
                SELECT {start + 1} UNION ALL SELECT n + 1 FROM numbers WHERE n < {size}
            ) SELECT n, CAST(n AS text) AS digits, CASE {which} END AS kind, n % 10 AS tenant,
                n <= 1000 AND n % 10 = 0 AS is_ann FROM numbers""")
        for statement in _copies(is_postgres):
            run(statement)
        shown = run(f"""SELECT n, kind, {DIED} FROM new
            WHERE n <= 10000 OR n > {size - 5000} OR n % 100 IN (1, 2, 3, 4)""")
        entries = [
            (n, seq, body.replace(_ORDER.encode(), b"%d" % n))
            for n, kind, has_died in shown
            for seq, body in enumerate(kinds[kind][0][: -1 if has_died else None], 1)
        ]
        rows = [(n, seq, checksum(n * STRIDE + seq, body), body) for n, seq, body in entries]
        if is_postgres:
            insert("entries", [(n, seq, crc - 2**31, body) for n, seq, crc, body in rows])
        else:
            insert("entries", [(n * STRIDE + seq, crc, body) for n, seq, crc, body in rows])


def routes_of(env):
    """A function that calls one of a monitor's handlers in this process, by its name."""
    backend = Backend(HostedApp(env.store, env.session, {"app": "none"}, {}, False), "store")
    app = SimpleNamespace(state=SimpleNamespace(backend=backend, search=SessionSearch(env.store)))
    handlers = vars(sessions) | {
        "relatives": compare._relatives,
        "event": lambda call: events._Feed(
            backend, "", 0, is_quick=call.flag("quick")
        ).pending_events(),
    }

    def get(name, id="", **query):
        scope = {"type": "http", "app": app, "query_string": urlencode(query).encode()}
        return handlers[name](ApiCall(Request(scope | {"path_params": {"id": id}})))

    return get


def first_pages(env, place):
    """By name, functions that each read one first page, and check that it has what it should."""
    get = partial(routes_of(env), quick=1)  # as the monitor's page asks
    summary = env.store.find("s7").summary

    def listed(least, **query):
        assert least <= len(get("sessions", **query)["sessions"]) <= 50

    def ls(least, *words):
        assert least <= len(kvist_here("ls", *words, "--limit=50", "--json", "--store", place).json)

    def page(least, *where, **options):
        assert least <= len(env.sessions(*where, **options).sessions)

    def inbox():
        assert len(get("questions")["questions"]) == 50

    def event():
        assert b"questions" in get("event")

    def misspelt():
        with suppress(KvistError):
            env.store.remove("s4321x")
            raise AssertionError

    def search_after_a_write():
        env.store.steer("s7", 0, lambda _: ([], summary))
        listed(1, q='"s5432" order')

    pages = {
        "ls": partial(ls, 50),
        "ls --status failed": partial(ls, 50, "--status=failed"),
        "ls --status died": partial(ls, 10, "--status=died"),
        "ls --where tenant=3": partial(ls, 50, "--where=tenant=3"),
        "ls, a common word": partial(ls, 50, "hello"),
        "ls, an order number": partial(ls, 1, '"A 4321"'),
        "an unknown id": misspelt,
        "env.sessions": partial(page, 50),
        "env.sessions, one user": partial(page, 50, {"user": "ann"}),
        "env.sessions, a tenant's failed": partial(page, 50, {"tenant": 1}, status="failed"),
        "env.sessions, died": partial(page, 10, status="died"),
        "monitor: all, with counts": partial(listed, 50),
        "monitor: failed": partial(listed, 50, status="failed"),
        "monitor: one tenant": partial(listed, 50, where='{"tenant": 3}'),
        "monitor: one user": partial(listed, 50, where='{"user": "ann"}'),
        "monitor: inbox": inbox,
        "monitor: first event": event,
        "monitor: tree": partial(get, "tree", id="s7"),
        "monitor: relatives": partial(get, "relatives", id="s7"),
        "search: a word in all": partial(listed, 50, q="order"),
        "search: a word in 3 of 100": partial(listed, 50, q="urgent"),
        "search: a word in 1 of 100": partial(listed, 50, q="delayed"),
        "search: a word in 1 of 1,000": partial(listed, 5, q="broken"),
        "search: a word in none": partial(listed, 0, q="zebra"),
        "search: an order number": partial(listed, 1, q='"A 4321"'),
        "search: common and rare": partial(listed, 1, q='order "4321"'),
        "search: common, in one tenant": partial(listed, 50, q="order", where='{"tenant": 3}'),
        "search: common, of one user": partial(listed, 50, q="order", where='{"user": "ann"}'),
        "search: common, among failed": partial(listed, 50, q="order", status="failed"),
        "search: an id, after a write": search_after_a_write,
    }
    if schedule := getattr(env.store, "schedule", None):
        pages["fleet: what is due"] = lambda: (
            schedule.claim("default", 16, 0),
            schedule.seconds_to_next("default"),
        )
    return pages


def _kinds():
    """Each kind's log, its summary, the words of its log, and those of its title and question."""
    kinds = {}
    with Environment() as env:
        for name, (line, _) in KINDS.items():
            session = env.session(name, io=None, metadata={"tenant": -1, "user": "?"})
            session.turn("say Hi")
            session.turn(text := f"set order = A-{_ORDER}\n{line}")
            summary = env.store.find(name).summary
            names = words_of_names("", [summary["title"], *(q.text for q in session.questions)])
            kinds[name] = env.store.read(name), json.dumps(summary), words_in(text), names
    return kinds


def _copies(is_postgres):
    source = "FROM new JOIN kinds USING (kind)"
    summary = """replace(replace(summary, '"tenant": -1', '"tenant": ' || tenant),
        '"?"', CASE WHEN is_ann THEN '"ann"' ELSE digits END)"""
    id = "CAST('s' || digits AS bytea)" if is_postgres else "'s' || digits"
    # One that died has a lease that is long over, and lacks its last entry.
    holder = f"CASE WHEN {DIED} THEN '{{}}' END"
    yield f"""INSERT INTO sessions (
            number, id, shared, length, inherited, created, updated, holder, summary, origin
            {", queue, due, settled" * is_postgres}
        ) {"OVERRIDING SYSTEM VALUE" * is_postgres}
        SELECT n, {id}, 0, size - CASE WHEN {DIED} THEN 1 ELSE 0 END, 0, n, n, {holder}, {summary},
            '{{}}' {", 'default', CASE WHEN kind = 'waiting' THEN 1e10 + n END, size" * is_postgres}
        {source} ORDER BY n"""
    yield "INSERT INTO session_labels SELECT label, n FROM new JOIN tenants USING (tenant)"
    yield f"""INSERT INTO session_labels
        SELECT CASE WHEN is_ann THEN '{label_of("user", "ann")}' ELSE 'u' || digits END, n
        FROM new"""
    yield f"INSERT INTO sessions_indexed SELECT n, size {source}"
    yield f"DELETE FROM sessions_unindexed WHERE number IN (SELECT n FROM new WHERE NOT ({DIED}))"
    ends = " || ".join(f"' ¤' || substr('s' || digits, {at})" for at in range(1, 6))
    names, words = f"'s' || digits || {ends} || names", f"replace(words, '{_ORDER}', digits)"
    if not is_postgres:
        yield f"""INSERT INTO session_words (rowid, words)
            SELECT n * {STRIDE} + seq, CASE WHEN seq = 0 THEN {names} ELSE {words} END
            FROM new CROSS JOIN kinds USING (kind) CROSS JOIN (SELECT 0 AS seq UNION SELECT 5)"""
        return
    yield f"""INSERT INTO session_statuses SELECT CASE WHEN {DIED} THEN ''
        WHEN kind IN ('failed', 'waiting') THEN kind ELSE 'done' END, n, n FROM new"""
    yield "INSERT INTO sessions_asking SELECT n, n FROM new WHERE kind = 'waiting'"
    yield f"INSERT INTO sessions_unindexed SELECT n FROM new WHERE {DIED}"
    yield """UPDATE kinds SET names = replace(replace(names, '§', '_xa7'), '¤', '_xa4'), words = (
        SELECT string_agg(replace(replace(word, '§', '_xa7'), '¶', '_xb6') || ':' || place, ' ')
        FROM unnest(string_to_array(words, ' ')) WITH ORDINALITY AS split (word, place))"""
    for seq, text in (0, names.replace("¤", "_xa4")), (5, words):
        yield f"INSERT INTO session_words SELECT n, {seq}, CAST({text} AS tsvector) {source}"


@contextmanager
def _sqlite(place):
    def insert(table, rows):
        db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)

    with closing(sqlite3.connect(place)) as db, db:
        db.executescript("PRAGMA cache_size = -1000000; PRAGMA synchronous = OFF")
        yield lambda statement: db.execute(statement).fetchall(), insert


@contextmanager
def _postgres(place):
    """Triggers are off, and the larger indexes are built afresh, which is many times quicker."""
    import psycopg

    def run(statement):
        cursor = db.execute(statement)
        return cursor.fetchall() if cursor.description else None

    def insert(table, rows):
        with db.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    with psycopg.connect(place) as db:
        run("SET search_path = kvist; SET session_replication_role = replica")
        run("SET maintenance_work_mem = '1GB'; SET work_mem = '256MB'; SET jit = off")
        indexes = run("""SELECT indexname, indexdef FROM pg_indexes
            WHERE schemaname = 'kvist' AND indexname ~ '^(session_words|labels|statuses)_by'""")
        run(f"DROP INDEX {', '.join(name for name, _ in indexes)}")
        yield run, insert
        for _, definition in indexes:
            run(definition)
        run(
            "SELECT setval(pg_get_serial_sequence('sessions', 'number'), max(number)) FROM sessions"
        )
        run("ANALYZE")
