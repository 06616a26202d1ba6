"""Search in sessions: what it finds in every store, and how the index keeps up."""

import filecmp
import json
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest import mock

import pytest
from command_line import kvist_here, wait_until
from released.records import folder_of

from kvist import Agent, Environment, ToolUse
from kvist.core.entries import FORMAT, Say, encode
from kvist.stores.opening import open_store
from kvist.stores.protocol import SessionRecord
from kvist.stores.search import index
from kvist.stores.search.query import terms_of
from kvist.stores.search.scan import WordScan
from kvist.stores.search.sessions import SessionSearch
from kvist.stores.search.words import MOST_CHARACTERS
from kvist.testing import ScriptedOracle

LONG = " ".join(f"w{number} and" for number in range(700))


@pytest.fixture(params=["sqlite", "postgres"])
def place(request, tmp_path):
    if request.param == "postgres":
        return request.getfixturevalue("emptied_database")
    return str(tmp_path / "store.db")


@pytest.fixture
def indexed(place):
    with closing(open_store(place)) as store:
        yield store


def say(store, id, *texts, **fork):
    store.create(SessionRecord(id, **fork), [encode(Say(text=text)) for text in texts])


def say_more(store, id, text):
    store.steer(id, 0, lambda _: ([encode(Say(text=text))], {}))


def find(store, query, search=None):
    """It fails if a store that has an index was searched without it."""
    labels = {record.id: [] for record in store.sessions()}
    with mock.patch.object(
        WordScan, "catch_up", autospec=True, side_effect=WordScan.catch_up
    ) as scan:
        found = (search or SessionSearch(store)).prepare(query).find(labels)
    assert not (scan.called and hasattr(store, "word_index"))
    return found


def in_index(store, word):
    ids = [record.id for record in store.sessions()]
    return store.word_index.first_entries(terms_of(word), ids)[0]


def listed(place, *words):
    return {row["id"] for row in kvist_here("ls", *words, "--json", "--store", place).json}


def test_all_that_was_said_asked_called_and_failed_is_found(store):
    def refund_order(order: str) -> dict:
        return {"receipt": [77123, {"bank": "Nordbank"}]}

    def ship() -> str:
        raise ValueError("the lorry broke down")

    replies = [[ToolUse("refund_order", {"order": "A-1042"}), ToolUse("ship")], "All is settled."]
    clerk = Agent(
        "clerk", "Be courteous.", model=ScriptedOracle(replies), tools=[refund_order, ship]
    )
    env = Environment([clerk], store=store)
    env.session("other").turn("say A 1042 euro refund for B-1042")
    session = env.session("Ticket-7", io=None)
    session.send("clerk", "Mind the deadline")
    session.call("clerk", "Well, " * 50 + "the kettle leaks")
    session.answer(session.turn("ask Which colour? -> hue").questions[0].id, "Mauve")
    session.resume()

    search = SessionSearch(store)
    for query in [
        *["kettle", "deadline", "refund_order", "a-1042", "77123", "nordbank", "receipt", "lorry"],
        *["settled", "colour", "hue", "MAUVE", '"ticket 7"', "icket", "icket mauve lorry"],
    ]:
        assert list(find(store, query, search)) == ["Ticket-7"], query
    for query in "courteous", "ToolResult", "seq", "kettle zebra", '"77123 bank"':
        assert not find(store, query, search), query
    assert find(store, "#1042").keys() == {"Ticket-7", "other"}


def test_words_phrases_and_prefixes_in_any_script(store):
    say(store, "1", "Write to Kim@Shop.example", "The late parcel isn\u2019t in Tromsø")
    say(store, "2", "parcel, late: CAFÉ Straße", "我的订单退款了吗A7", "Привет 📦 किताब a\0b")
    say(store, "3", "kim shop", "example", LONG)
    search = SessionSearch(store)
    for query, expected in {
        "kim@shop.example": {"1": [1]},
        "kim@sh": {"1": [1]},
        '"kim shop"': {"1": [1], "3": [1]},
        "late-parcel": {},
        "late parcel": {"1": [2], "2": [1]},
        '"late parcel" write': {"1": [1, 2]},
        "“late parcel”": {"1": [2]},
        '"late parc': {"1": [2]},
        '"late parc"': {},
        "arcel": {},
        "isn't - tromso": {"1": [2]},
        "cafe\u0301 STRASSE": {"2": [1]},
        "退款 订 a7": {"2": [2]},
        "款退": {},
        "прив 📦 किताब": {"2": [3]},
        "late OR kim": {},
        "late -kim": {"1": [1, 2]},
        f'"{LONG[800:1500].partition(" ")[2]}': {"3": [3]},
        '"and w698 and w699"': {"3": [3]},
        '"w698 w699"': {},
    }.items():
        assert find(store, query, search) == expected, query
    for number in range(100, 130):  # wherever a long entry is cut into rows
        phrase = " ".join(f"w{n} and" for n in range(number, number + 16))
        assert find(store, f'"{phrase}"', search) == {"3": [3]}
    for query in *"\"*'\\\0\ud800¶§", '""', "zz:* & !(", "NEAR(a b)", "é" * 10**5:
        assert not find(store, query, search), query


def test_a_number_is_found_without_its_letters_and_json_without_its_escapes(store):
    say(store, "s", "Order ORD1042, commit e5f777", json.dumps({"to": "Tromsø 📦\nKim\\new"}))
    say(store, "odd", r'["\ud800", "kept"]', r"[saved] C:\new")
    search = SessionSearch(store)
    for query, expected in {
        "1042 ord1042": {"s": [1]},
        "042": {},
        "777": {},
        '"tromsø 📦 kim new"': {"s": [2]},
        "kept new": {"odd": [1, 2]},
    }.items():
        assert find(store, query, search) == expected, query
    snippets = [match["snippet"][1::2] for match in search.matches("1042 tromso", "s", [1, 2])]
    assert snippets == [["1042"], ["Tromsø"]]


def test_a_huge_value_is_searched_up_to_the_limit(store):
    filler = ("x" * 99 + " ") * (MOST_CHARACTERS // 100 - 1)
    say(store, "s", f"{filler} within {filler} beyond", "next")
    assert find(store, "within next") == {"s": [1, 2]}
    assert not find(store, "beyond")


def test_a_snippet_marks_the_text_as_it_was_written():
    store = open_store(None)
    say(store, "s", "ßﬁ " * 900 + "at the Cafe\u0301, order #A-1042 退款了 " + "and on " * 90)
    [match] = SessionSearch(store).matches("a-10 café 退款", "s", [1])
    assert match["snippet"][1::2] == ["Cafe\u0301", "A-10", "退款"]
    text = "".join(match["snippet"])
    assert (text[0], text[-1], len(text)) == ("…", "…", 162)
    say(store, "signs", "📦" * 5000 + " 📦 📦 📦 end")
    [match] = SessionSearch(store).matches("📦📦📦📦end", "signs", [1])
    assert match["snippet"][1::2] == ["📦 📦 📦 📦 end"]


@pytest.mark.parametrize("is_indexed_first", [True, False])
def test_a_fork_has_what_it_inherited_even_once_its_parent_is_gone(store, is_indexed_first):
    search = SessionSearch(store)
    say(store, "1", "first", "second", "later")
    say(store, "2", "own", "more", parent="1", inherited=2)
    say(store, "3", parent="2", inherited=3)
    say(store, "4", "second", parent="3", inherited=1)
    if is_indexed_first:
        assert find(store, "second", search) == {"1": [2], "2": [2], "3": [2], "4": [2]}
        assert find(store, "later", search) == {"1": [3]}
        assert find(store, "first more", search) == {"2": [1, 4]}
    store.remove("1")
    store.remove("2")
    say(store, "1", "anew")
    assert find(store, "second own", search) == {"3": [2, 3]}
    assert find(store, "first", search) == {"3": [1], "4": [1]}
    assert find(store, "anew", search) == {"1": [1]}
    assert not find(store, "later", search) | find(store, "more", search)


def test_removed_words_leave_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr("kvist.stores.search.sqlite._MERGE_PAGES", 1)
    with closing(open_store(tmp_path / "store.db")) as store:
        for number in range(6):
            say(store, f"s{number}", "shared", f"{number}qxsecretqx {LONG}")
            assert find(store, f"{number}qx")
        say(store, "fork", parent="s3", inherited=1)
        store.remove("s3")
        stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
        assert b"2qxsecretqx" in stored and b"3qxsecretqx" not in stored
        assert "fork" in find(store, "shared")


def test_removed_words_leave_postgres(postgres, emptied_database):
    with closing(open_store(emptied_database)) as store:
        say(store, "s", "shared", "secret")
        say(store, "fork", parent="s", inherited=1)
        assert find(store, "secret")
        rows = "SELECT session, seq FROM kvist.session_words ORDER BY session"
        for id, left in ("s", [(1, 1), (2, 0)]), ("fork", []):  # entry 0 stands for the names
            store.remove(id)
            assert postgres.run(emptied_database, rows) == left
        assert not postgres.run(emptied_database, "SELECT * FROM kvist.sessions_indexed")


def test_only_a_search_indexes_and_it_reads_only_what_is_new(indexed, place):
    say(indexed, "old", "one", "two")
    assert not in_index(indexed, "one")
    assert find(indexed, "one")

    def look() -> str:
        return str(sorted(find(indexed, "look")))

    with mock.patch.object(index, "words_of", wraps=index.words_of) as split:
        say_more(indexed, "old", "three")
        assert find(indexed, "three") == {"old": [3]}
        assert split.call_count == 1
    with Environment(tools=[look], store=place) as env:
        assert env.session("live").turn("tool look -> ids\nsay {ids}").output == "['live']"


def test_the_background_keeps_up(indexed, monkeypatch):
    monkeypatch.setattr("kvist.stores.search.sessions._REST_SECONDS", 0.01)
    say(indexed, "s", "before")
    with SessionSearch(indexed).indexing():
        wait_until(lambda: in_index(indexed, "before"))
        say_more(indexed, "s", "after")
        wait_until(lambda: in_index(indexed, "after"))


KILLED = """
import os, sys
from kvist.stores.opening import open_store
store = open_store(sys.argv[1])
words = store.word_index._words
add = words.add
words.add = lambda entries: (add(entries), entries[0].seq > 1 and os._exit(9))
store.word_index.catch_up()
"""


def test_indexers_may_die_or_run_at_once(indexed, place):
    say(indexed, "s", *(f"n{number}x" for number in range(1, 1601)))
    assert subprocess.run([sys.executable, "-c", KILLED, place]).returncode == 9
    assert in_index(indexed, "n500x") and not in_index(indexed, "n501x")
    with closing(open_store(place)) as other, ThreadPoolExecutor() as pool:
        list(pool.map(lambda store: store.word_index.catch_up(), [indexed, other] * 2))
    assert find(indexed, "n500x n501x n1600x") == {"s": [500, 501, 1600]}


def test_what_is_removed_while_it_is_read_is_not_indexed(indexed):
    say(indexed, "s", "secret")
    with mock.patch.object(index, "words_of", lambda _: indexed.remove("s") or "secret"):
        indexed.word_index.catch_up()
    words = indexed.word_index._words
    assert not words.transact(lambda: words.writers(*terms_of("secret"), 1), write=False)


def test_damage_hides_only_the_rest_of_its_session(tmp_path):
    with closing(open_store(path := tmp_path / "store.db")) as store:
        say(store, "bad", "early", "broken", "late")
        store.create(SessionRecord("good"), [b"not an entry", encode(Say(text="late"))])
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("UPDATE entries SET crc = 0 WHERE body LIKE '%broken%'")
        own = mock.Mock(spec=["sessions", "read"], wraps=store)
        for searched in store, own:
            assert find(searched, "early") == {"bad": [1]}
            assert find(searched, "late") == {"good": [2]}


@pytest.mark.parametrize("version", [1, 2, 3])
def test_released_stores_are_searched_read_only_and_migrated(version, postgres, place):
    if place.endswith(".db"):
        shutil.copyfile(folder_of(version) / "store.db", place)
        with mock.patch("os.access", return_value=False):  # the superuser may write anything
            read_only = listed(place, "refund")
        assert filecmp.cmp(folder_of(version) / "store.db", place, shallow=False)
    else:
        postgres.run(place, (folder_of(version) / "postgres.sql").read_bytes())
        read_only = listed(f"{place}?options=-cdefault_transaction_read_only%3Don", "refund")
    assert "tour" in read_only and "ask" not in read_only
    assert listed(place, "refund") == read_only
    with closing(open_store(place)) as store:
        assert "tour" in in_index(store, "refund")


def test_a_role_that_may_not_create_tables_upgrades_searches_and_removes(postgres, postgres_url):
    postgres.run(postgres_url, (folder_of(2) / "postgres.sql").read_bytes())
    postgres.run(
        postgres_url,
        """CREATE ROLE searcher LOGIN; GRANT USAGE ON SCHEMA kvist TO searcher;
        GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA kvist TO searcher""",
    )
    as_role = f"{postgres_url}?options=-crole%3Dsearcher"
    assert "tour" in listed(as_role, "refund")
    assert postgres.run(postgres_url, "SELECT format FROM kvist.store") == [(FORMAT,)]
    with closing(open_store(as_role)) as store:
        store.remove("ask")
        open_store(postgres_url).close()
        assert "tour" in find(store, "refund")
        store.remove("tour")


def test_ls_searches(folder):
    with Environment(store="s.db") as env:
        env.session("one").turn(f"say {'Well, ' * 30}\nsay The late parcel is A-1042")
        env.session("two", io=None).turn("set x = 1\nask Is the {x}parcel late? -> answer")
    assert listed("s.db", "parcel", "--search", "late") == {"one", "two"}
    assert listed("s.db", '"late parcel"') == listed("s.db", "--search", "#1042") == {"one"}
    assert listed("s.db", "1parc") == listed("s.db", "parcel", "tw") == {"two"}
    assert "entry 1, TurnStart: …" in kvist_here("ls", "a-1042", "--store", "s.db").out
    assert "No sessions in s.db match." in kvist_here("ls", "zebra", "--store", "s.db").err
