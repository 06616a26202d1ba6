"""Opening a Postgres store, what it refuses, and what it never shows."""

import logging
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from command_line import PATIENCE, kvist_here
from programs import free_port
from released.records import folder_of
from services import PASSWORD

from kvist import Environment, SessionRecord, StoreError
from kvist.stores.opening import open_store
from kvist.stores.postgres.migrations import MIGRATIONS, migrate

RACER = """
import sys
from kvist.stores.postgres.store import PostgresStore
print(flush=True)
input()
print(PostgresStore(sys.argv[1]).schedule.store_id)
"""
FORKER = """
import os, sys
from kvist import Environment
env = Environment(store=sys.argv[1])
env.session("before").turn("say a")
if not (child := os.fork()):
    env.session("child").turn("say b")
    sys.exit()
assert os.waitpid(child, 0)[1] == 0
env.session("after").turn("say c")
print(*[record.id for record in env.store.sessions()])
"""


def refusal(where):
    """Its message, after a look for the password in the whole chain, hidden links too."""
    with pytest.raises(StoreError) as caught:
        open_store(where)
    error = caught.value
    while error:
        assert "s3cret" not in f"{error} {error!r}"
        error = error.__cause__ or error.__context__
    ran = kvist_here("ls", "--store", where, "--json")
    assert (ran.status, ran.json) == (2, {"error": str(caught.value)})
    assert "s3cret" not in ran.err
    return str(caught.value)


def test_processes_that_start_together_migrate_once(postgres, postgres_url):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", RACER, postgres_url]
    racers = [subprocess.Popen(command, **pipes) for _ in range(4)]
    for racer in racers:
        racer.stdout.readline()
    with ThreadPoolExecutor(4) as threads:
        ids = set(threads.map(lambda racer: racer.communicate("\n")[0].strip(), racers))
    stored = postgres.run(postgres_url, "SELECT format, id::text FROM kvist.store")
    assert stored == [(len(MIGRATIONS), id) for id in ids]


def test_a_newer_format_is_refused_also_by_a_store_that_is_open(postgres, postgres_url):
    with closing(open_store(postgres_url)) as store:
        postgres.run(postgres_url, "UPDATE kvist.store SET format = 99")
        with pytest.raises(StoreError, match="upgrade Kvist"):
            store.create(SessionRecord("s"))
    assert "format 99" in refusal(postgres_url)


@pytest.mark.parametrize("tables", [["orders"], ["store", "sessions", "entries"]])
def test_a_foreign_schema_is_left_alone(postgres, postgres_url, tables):
    made = "".join(f"; CREATE TABLE kvist.{table} (format text)" for table in tables)
    postgres.run(postgres_url, f"CREATE SCHEMA kvist{made}")
    assert "not a Kvist store's" in refusal(postgres_url)


def test_a_server_that_says_no(postgres, postgres_url, monkeypatch, tmp_path):
    monkeypatch.setenv("PGPASSFILE", str(tmp_path / "none"))
    assert "authentication failed" in refusal(postgres_url.replace(PASSWORD, "wrong-s3cret"))
    assert "PGPASSWORD" in refusal(postgres_url.replace(f":{PASSWORD}", ""))
    assert '"nowhere" does not exist' in refusal(postgres.url("nowhere"))
    assert "refused" in refusal(postgres.url("postgres", port=free_port()))


def test_the_rights_that_a_role_needs(postgres, postgres_url):
    postgres.run(postgres_url, f"CREATE ROLE guest LOGIN PASSWORD '{PASSWORD}'")
    guest = postgres_url.replace("//kvist:", "//guest:")
    assert "permission denied for database" in refusal(guest)
    open_store(postgres_url).close()
    assert "permission denied for schema" in refusal(guest)
    grant = "GRANT {} ON ALL TABLES IN SCHEMA kvist TO guest"
    postgres.run(postgres_url, f"GRANT USAGE ON SCHEMA kvist TO guest; {grant.format('SELECT')}")
    with Environment(store=guest) as env:
        assert env.store.sessions() == []
        with pytest.raises(StoreError, match="permission denied"):
            env.session("s").turn("say hi")
        postgres.run(postgres_url, grant.format("INSERT, UPDATE, DELETE"))
        assert env.session("s").turn("say hi").output == "hi"


def test_a_read_only_database(postgres_url):
    read_only = f"{postgres_url}?options=-cdefault_transaction_read_only%3Don"
    assert "read-only" in refusal(read_only)
    open_store(postgres_url).close()
    with closing(open_store(read_only)) as store:
        assert store.sessions() == []
        with pytest.raises(StoreError, match="read-only"):
            store.create(SessionRecord("s"))


@pytest.mark.parametrize(
    "harm", ["UPDATE kvist.entries SET body = 'x'", "DELETE FROM kvist.entries"]
)
def test_a_damaged_entry_is_reported_by_number(postgres, postgres_url, harm):
    with closing(open_store(postgres_url)) as store:
        store.create(SessionRecord("s"), [b"1", b"2", b"3"])
        store.create(SessionRecord("fork", parent="s", inherited=3), [b"4"])
        for seq in 3, 2:
            postgres.run(postgres_url, f"{harm} WHERE seq = {seq}")
            for session in "s", "fork":
                with pytest.raises(StoreError, match=f"entry {seq} of session '{session}'"):
                    store.read(session)
        assert store.read("s", until=1) == [b"1"]


def test_a_forked_child_uses_the_store_and_no_one_need_close_it(postgres_url):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", FORKER, postgres_url]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (done.returncode, done.stdout, done.stderr) == (0, "after child before\n", "")


def test_a_listener_that_fails_does_not_deafen_the_others(postgres_url):
    ready, heard = threading.Event(), threading.Event()
    with (
        closing(open_store(postgres_url)) as store,
        store.listen(lambda session: ready.set() or 1 / 0),
        store.listen(lambda session: session == "s" and heard.set()),
    ):
        assert ready.wait(PATIENCE)
        store.create(SessionRecord("s"))
        assert heard.wait(PATIENCE)


@pytest.mark.parametrize("kind", [str, Path])
@pytest.mark.parametrize(
    "url",
    [
        *(f"postgresql://kvist:s3cret{mark}s3cret@HERE/postgres" for mark in "@/%#?: &["),
        "postgresql://kvist:s3cret%00@HERE/postgres",
        "postgresql://HERE/postgres?user=kvist&password=s3cret",
        "postgresql://HERE/postgres?password=s3cret@s3cret",
        "postgresql://HERE/postgres?password=s3cret&s3cret",
        "postgresql://HERE/postgres?pasword=s3cret",
        "postgresql://HERE/postgres&password=s3cret",
        "postgresql://HERE/postgres?sslmode=disable?password=s3cret",
        "postgresql://127.0.0.1:s3cret/postgres",
        "postgresql:\\\\kvist:s3cret@HERE/postgres",
    ],
)
def test_a_malformed_url_keeps_its_password(folder, postgres, url, kind):
    refusal(kind(url.replace("HERE", f"127.0.0.1:{postgres.port}")))
    assert list(folder.iterdir()) == []


def test_the_stores_url_leads_back_without_the_password(postgres_url, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "psycopg")
    bare = postgres_url.replace(f":{PASSWORD}", "")
    for url in postgres_url, Path(postgres_url), f"{bare}?password={PASSWORD}":
        with Environment(store=url) as env:
            session = env.session()
            session.turn("say hi")
            assert env.store.url == bare
            assert PASSWORD not in repr([env, session, env.store, vars(env.store)])
    assert caplog.text
    assert PASSWORD not in caplog.text
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    with closing(open_store(bare)) as store:
        assert len(store.sessions()) == 3


@pytest.mark.parametrize("version", [2, 4])
def test_an_upgrade_by_an_admin_leaves_the_owner_its_rights(postgres, postgres_url, version):
    owner = f"owner{version}"
    postgres.run(postgres_url, (folder_of(version) / "postgres.sql").read_bytes())
    postgres.run(postgres_url, f"CREATE ROLE {owner}; ALTER SCHEMA kvist OWNER TO {owner}")
    tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'kvist'"
    names = [name for (name,) in postgres.run(postgres_url, tables)]
    postgres.run(postgres_url, "".join(f"ALTER TABLE kvist.{n} OWNER TO {owner};" for n in names))
    open_store(postgres_url).close()
    barred = f"""{tables}
        AND NOT has_table_privilege('{owner}', schemaname || '.' || tablename, 'DELETE')"""
    assert not postgres.run(postgres_url, barred)
    with Environment(store=f"{postgres_url}?options=-crole%3D{owner}") as env:
        assert env.session("new").turn("say Hi").status == "done"
        env.store.remove("new")


def test_a_role_that_does_not_own_the_tables_opens_without_locking_them(postgres, postgres_url):
    postgres.run(postgres_url, (folder_of(4) / "postgres.sql").read_bytes())
    postgres.run(
        postgres_url,
        """CREATE ROLE trusted; GRANT ALL ON SCHEMA kvist TO trusted;
        GRANT ALL ON ALL TABLES IN SCHEMA kvist TO trusted""",
    )
    with psycopg.connect(postgres_url) as writer:
        writer.execute("LOCK kvist.sessions IN ROW EXCLUSIVE MODE")
        with psycopg.connect(postgres_url, autocommit=True) as db:
            db.execute("SET ROLE trusted; SET lock_timeout = '100ms'")
            migrate(db, "store")
    lacks = "SELECT to_regclass('kvist.sessions_asking') IS NULL"
    assert postgres.run(postgres_url, lacks) == [(True,)]
    open_store(postgres_url).close()
    assert postgres.run(postgres_url, lacks) == [(False,)]
