"""Lists in pages: that they miss nothing, and read no more of a larger store."""

import json
import shutil
import sqlite3
from contextlib import closing, contextmanager
from itertools import count, islice
from unittest import mock
from weakref import WeakValueDictionary

import pytest
from command_line import at_terminal, kvist_here
from many_sessions import first_pages, grow, routes_of
from released.records import folder_of

from kvist import Environment, KvistError
from kvist.core.state import State
from kvist.engine.summary import summary_of
from kvist.evals.sources import _candidates
from kvist.monitor import lists
from kvist.monitor.backend import SessionIndex
from kvist.stores.listing import BOTTOM, TOP
from kvist.stores.lists import Condition, IndexedLists, lists_of
from kvist.stores.postgres import database
from kvist.stores.protocol import Append, SessionRecord
from kvist.stores.search.scan import WordScan
from kvist.stores.search.sessions import SessionSearch

SMALL, LARGE = 6000, 24_000


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def places(request, tmp_path_factory):
    if request.param == "postgres":
        places = [request.getfixturevalue("postgres").new_database() for _ in range(2)]
    else:
        places = [str(tmp_path_factory.mktemp("lists") / "store.db") for _ in range(2)]
    for place, size in zip(places, (SMALL, LARGE), strict=True):
        grow(place, size)
    return places


@pytest.fixture
def as_if_large(monkeypatch):
    """A store of a few sessions then takes every turn that a large one does."""
    for name, value in {"_MOST_FILED": 4, "_MOST_READ": 3, "_SMALL_STORE": 0}.items():
        monkeypatch.setattr(lists, name, value)
    for name, value in {"_FIRST_BATCH": 2, "_FEW_TRIES": 200, "_RECORDS_AT_ONCE": 2}.items():
        monkeypatch.setattr(f"kvist.stores.lists.{name}", value)
    monkeypatch.setattr("kvist.stores.lists._ASKING_AT_ONCE", 2, raising=False)


@contextmanager
def rows_read(store):
    """Gives a list whose sum is the rows that Postgres went through, or SQLite's steps by tens."""
    work, run = [], database._rows

    def rows_in(node):
        own = node["Actual Rows"] + node.get("Rows Removed by Filter", 0)
        return own * node["Actual Loops"] + sum(map(rows_in, node.get("Plans", ())))

    def explaining(db, statement, values):
        if "FROM kvist." in statement and statement.startswith(("SELECT", "WITH RECURSIVE")):
            [[[explained]]] = run(db, f"EXPLAIN (ANALYZE, FORMAT JSON) {statement}", values)
            work.append(rows_in(explained["Plan"]))
        return run(db, statement, values)

    if hasattr(store, "path"):
        store._file.db.set_progress_handler(lambda: work.append(1), 10)
    with mock.patch.object(database, "_rows", explaining):
        yield work


def walk(get, route, between=lambda: None, **query):
    found, after = [], ""
    while after is not None:
        page = get(route, after=after, quick=1, **query)
        found, after = found + page[route], page["cursor"]
        between()
    return found


def ids(rows):
    return [row["id"] for row in rows]


def test_a_first_page_reads_no_more_of_a_larger_store(places, monkeypatch):
    monkeypatch.setattr(lists, "_MOST_FILED", 50)  # so that both stores are beyond the limits
    monkeypatch.setattr(lists, "_MOST_READ", 51)
    monkeypatch.setattr(lists, "_SMALL_STORE", 50)
    costs = []
    for place in places:
        with Environment(store=place) as env, mock.patch.object(WordScan, "catch_up") as scan:
            costs.append({})
            monkeypatch.setattr("kvist.cli.stores.open_store", lambda _: env.store)
            with mock.patch.object(env.store, "close"):
                for name, first_page in first_pages(env, place).items():
                    with rows_read(env.store) as work:
                        first_page()
                    costs[-1][name] = sum(work)
        assert not scan.called
    small, large = costs
    assert all(cost for name, cost in small.items() if "fleet" not in name)
    # Those that follow a word's matches read more of them, but only a few rows for each.
    allowed = {name: 1.3 * cost + 30 for name, cost in small.items()}
    allowed |= {name: small[name] + (LARGE - SMALL) / 2 for name in small if " of 1" in name}
    assert not {name: (small[name], cost) for name, cost in large.items() if cost > allowed[name]}


def test_a_large_store_is_listed_whole_or_says_where_it_is_cut(places):
    place = places[0]
    assert len(kvist_here("ls", "--json", "--store", place).json) == SMALL
    first = kvist_here("ls", "delayed", "--limit=40", "--json", "--store", place)
    cursor = first.json[-1]["cursor"]
    assert f"cut at 40. Give --after {cursor}" in first.err
    rest = kvist_here("ls", "delayed", "--after", cursor, "--json", "--store", place)
    assert ids(first.json + rest.json) == [f"s{n}" for n in range(SMALL - 97, 0, -100)]
    assert not rest.err
    assert "did you mean 's12'?" in kvist_here("log", "s12!", "--store", place).err
    with Environment(store=place) as env:
        get = routes_of(env)
        cut, exact = (get("sessions", where='{"tenant": 3}', quick=one) for one in (1, ""))
        assert (cut["total"], cut["is_cut"]) == (100, True) and "failed" in cut["cut_counts"]
        assert (exact["total"], exact["is_cut"]) == (SMALL // 10, False)
        assert cut["sessions"] == exact["sessions"]
        assert get("sessions")["total"] == SMALL
        with pytest.raises(KvistError, match=r"^unknown session 'zebra'$"):
            env.store.remove("zebra")


def test_a_terminal_gets_a_page(folder):
    grow("store.db", 60)
    with at_terminal("ls", "--store", "store.db") as screen:
        screen.expect("The list is cut at 50.")
    assert len(kvist_here("ls", "--store", "store.db").out.split("\ns")) == 61
    for wrong in ["--after=1_2_3"], ["--after=nan_1"], ["--limit=0"], ["--limit=1", "--all"]:
        assert kvist_here("ls", *wrong, "--store", "store.db").status == 2


def test_pages_have_what_the_whole_list_has(store, as_if_large):
    env = Environment(store=store)
    for number in range(14):
        session = env.session(f"Ticket-{number}", io=None, metadata={"odd": number % 2})
        session.turn("say Hi")
        session.turn("say rarely" if number in (1, 3) else "say often")
        if number % 3 == 0:
            session.turn(f"set x = {number}\nask Which {{x}}colour? -> hue")
    end = store.find("Ticket-1").length
    env.session("Ticket-1").fork(at=end, id="unwritten")
    env.session("Ticket-3").fork(at=end, id="written").turn("say more")
    store.remove("Ticket-3")
    get = routes_of(env)
    for query, matching in [
        ({}, 15),
        ({"status": "waiting"}, 4),
        ({"where": '{"odd": 1}'}, 8),
        ({"q": "rarely"}, 3),
        ({"q": "often", "where": '{"odd": 0}', "status": "done"}, 4),
        ({"q": "hi icket-1"}, 5),
        ({"q": "2colo"}, 1),
        ({"q": "nwrit AY"}, 1),
        ({"q": "?"}, 4),
    ]:
        whole = get("sessions", offset=0, **query)
        assert whole["total"] == len(whole["sessions"]) == matching, query
        assert walk(get, "sessions", limit=2, **query) == whole["sessions"], query
        first = get("sessions", limit=2, quick=1, **query)
        assert first["total"] == matching or (first["is_cut"] and first["total"] < matching), query
    assert ids(get("sessions", offset=0)["sessions"]) == [record.id for record in store.sessions()]
    assert walk(get, "questions", limit=1) == get("questions", offset=0)["questions"]
    assert get("questions", limit=1, quick=1)["is_cut"] == hasattr(store, "word_index")
    assert get("questions", limit=1)["total"] == 4 and b'{"questions":4}' in get("event")


@pytest.mark.parametrize("route", ["sessions", "questions"])
def test_writes_between_pages_repeat_and_hide_no_other_session(store, as_if_large, route):
    env, new = Environment(store=store), count()
    for number in range(9):
        env.session(f"s{number}", io=None).turn("ask Why? -> why")
    changed = ["s8", "s0", "s4"]

    def write():
        if changed:
            env.session(changed.pop(0)).cancel()
            env.session(f"new{next(new)}").turn("say Hi")

    found = walk(routes_of(env), route, write, limit=2)
    shown = [one.get("session", one["id"]) for one in found]
    assert len(shown) == len(set(shown))
    assert {f"s{number}" for number in (1, 2, 3, 5, 6, 7)} <= set(shown)


def test_the_inbox_skips_no_question_of_the_same_millisecond(store, monkeypatch):
    monkeypatch.setattr("kvist.engine.driver.clock", lambda: 1e9)
    env = Environment(store=store)
    for id in "abc":
        env.session(id, io=None).turn("ask Well? -> x")
    assert [one["session"] for one in walk(routes_of(env), "questions", limit=1)] == [*"abc"]


def test_the_inbox_ends_and_repeats_nothing_while_others_write(store, as_if_large):
    env, running = Environment(store=store), []
    for id in "abcdef":
        env.session(id, io=None).turn("ask Why? -> why")
    for id in "bde":
        record = store.find(id)
        running.append(Append(id, store.acquire(id, 30), record.length, [], record.summary, 30.0))
    found, summary = [], store.find("a").summary
    for _, record in islice(lists_of(store).asking(BOTTOM), 20):
        found.append(record.id)
        store.commit(running)
        store.steer("a", 0, lambda _: ([], summary))
    assert sorted(found) == list("abcdef")


def test_a_session_that_moves_between_two_statuses_queries_is_listed_once(tmp_path, monkeypatch):
    def latest_after_a_write(self, *filters):
        env.store.steer("busy", 0, lambda _: ([], summary))
        yield from latest(self, *filters)

    with Environment(store=tmp_path / "store.db") as env:
        env.session("mended").turn("set order = 1\nsay {order.a}")
        env.session("busy").turn("say Hi")
        env.store.acquire("busy", 30)
        latest, summary = IndexedLists.latest, env.store.find("busy").summary
        monkeypatch.setattr(IndexedLists, "latest", latest_after_a_write)
        pages = lists.Pages(env.store, SessionIndex(env.store, {"mended"}), is_exact=True)
        found, _ = pages.sessions("running", None, None, TOP, 9)
        assert ids(one.row for one in found) == ["busy", "mended"]


@pytest.mark.parametrize("quick", [0, 1])
def test_the_inbox_keeps_the_order_of_its_first_page(tmp_path, as_if_large, quick):
    with Environment(store=tmp_path / "store.db") as env:
        for id in "abcde":
            env.session(id, io=None).turn("ask Why? -> why")
        env.session("a", metadata={"changed": "last"})
        get = routes_of(env)
        first = get("questions", limit=2, quick=quick)
        for question in first["questions"] if quick else ():  # the count is then no longer cut
            env.session(question["session"]).cancel()
        rest = get("questions", after=first["cursor"])
    assert first["is_cut"] != rest["is_cut"]
    shown = [question["session"] for question in first["questions"] + rest["questions"]]
    assert shown == list("bcdea" if quick else "abcde")


def test_a_list_forgets_the_rows_of_removed_sessions(store):
    env, index = Environment(store=store), SessionIndex(store, set())
    env.session("plain", metadata={"user": "Secret"}).turn("say Secret")
    for id in "fork", "reused":
        env.session("plain").fork(at=store.find("plain").length, id=id).turn("say more")
    records = WeakValueDictionary()
    for id in "plain", "fork", "reused":
        index.row(records.setdefault(id, store.find(id)))
    for id in "plain", "fork", "reused":
        store.remove(id)
    env.session("reused").turn("say Hi")
    lists.Pages(store, index, is_exact=False).questions(None, 1)
    assert not list(records)


def test_a_name_is_found_while_it_holds_and_by_a_reused_id(store):
    env = Environment(store=store)
    get = routes_of(env)
    (session := env.session("s", io=None)).turn("set a = 'Über'\nask {a}größe\0? -> size")
    assert get("sessions", q="rgross")["total"] == 1
    session.cancel()
    assert get("sessions", q="rgross")["total"] == 0
    store.remove("s")
    env.session("s").turn("say Supercalifragilistic")
    assert [get("sessions", q=q)["total"] for q in ("ercalifragilis", "ber")] == [1, 0]


def test_a_session_that_ends_during_a_search_is_found_by_its_id(store):
    store.create(SessionRecord("ticket7"))
    epoch = store.acquire("ticket7", 60)
    search = SessionSearch(store).prepare("icket")
    store.commit([Append("ticket7", epoch, 0, [], summary_of(State()), 0)])
    found = lists_of(store).latest(None, (), search.conditions)
    assert [record.id for _, record in found] == ["ticket7"]


def test_ls_finds_any_part_of_a_waiting_plan(tmp_path):
    with Environment(tools={"mail": lambda to: None}, store=tmp_path / "s.db") as env:
        env.session("s").turn("say A title")
        env.session("s").turn("tool mail to=bobby@example.com", preview=True)
    assert ids(kvist_here("ls", "obby", "--json", "--store", str(tmp_path / "s.db")).json) == ["s"]


def test_a_rare_status_is_tried_before_a_common_word_is_looked_up(places):
    looked_up = []
    with Environment(store=places[1]) as env:
        never = Condition(lambda numbers: [], lambda most: looked_up.append(most))
        assert not list(lists_of(env.store).latest("failed", (), [never]))
    assert looked_up and sum(looked_up) < LARGE / 10


def test_an_eval_reads_only_the_sessions_that_it_may_want(places):
    with Environment(store=places[1]) as env:
        assert len(list(_candidates(env.store, {"user": "ann"}, TOP))) == 100
        as_number, as_text = (_candidates(env.store, {"tenant": one}, None) for one in (3, "3"))
        wanted = [record.id for record in as_number]
        assert 0 < len(wanted) < LARGE / 5 and [record.id for record in as_text] == wanted


def test_a_write_that_postgres_has_under_way_keeps_its_note(emptied_database):
    import psycopg

    with Environment(store=emptied_database) as env, psycopg.connect(emptied_database) as other:
        env.session("s").turn("say Hi")
        other.execute("UPDATE kvist.sessions SET summary = replace(summary, 'Hi', 'Goodbye')")
        env.store.word_index.catch_up()
        other.commit()
        assert routes_of(env)("sessions", q="oodby")["total"] == 1
        assert not other.execute("SELECT * FROM kvist.sessions_unindexed").fetchall()


def test_a_damaged_summary_hides_no_session(tmp_path):
    with Environment(store=(path := tmp_path / "store.db")) as env:
        for id in "abc":
            env.session(id, io=None).turn("ask Why? -> why")
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("UPDATE sessions SET summary = ? WHERE id = 'a'", [json.dumps([1])])
            db.execute("UPDATE sessions SET summary = '{' WHERE id = 'b'")
        get = routes_of(env)
        assert (
            get("sessions", q="hy")["counts"] == {"waiting": 3} and get("questions")["total"] == 3
        )


@pytest.mark.parametrize("version", [2, 4])
@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_released_stores_give_the_same_pages_read_only_and_migrated(
    version, kind, request, tmp_path
):
    def pages(place):
        with Environment(store=place) as env:
            get = routes_of(env)
            routes = [("sessions", ""), ("sessions", "our"), ("questions", "")]
            return [walk(get, route, limit=2, q=q) for route, q in routes]

    if kind == "sqlite":
        place = shutil.copyfile(folder_of(version) / "store.db", tmp_path / "store.db")
        with mock.patch("os.access", return_value=False):  # the superuser may write anything
            read_only = pages(place)
    else:
        place = request.getfixturevalue("emptied_database")
        dump = (folder_of(version) / "postgres.sql").read_bytes()
        request.getfixturevalue("postgres").run(place, dump)
        read_only = pages(f"{place}?options=-cdefault_transaction_read_only%3Don")
    assert all(read_only) and pages(place) == read_only
