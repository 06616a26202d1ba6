"""The contract of `Artifacts`. The fixture `store` gives each store that it holds for."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kvist import KvistError, SessionRecord, StoreError
from kvist.stores.artifacts import embeddings, full_text
from kvist.stores.artifacts.protocol import MAX_CHARACTERS, MAX_NAME, Artifact, Rating, Review


@pytest.fixture
def memory(store):
    return store.artifacts()


@pytest.fixture
def save(memory):
    numbers = itertools.count(1)

    def save(content, id=None, scope="a", kind="insight", **rest):
        id = id or f"n{next(numbers)}"
        return memory.save(Artifact(id=id, scope=scope, kind=kind, content=content, **rest))

    return save


@pytest.fixture
def find(memory):
    def find(query, scope="a", **rest):
        return [hit.artifact.id for hit in memory.search(scope, query, **rest)]

    return find


def ids(artifacts):
    return [artifact.id for artifact in artifacts]


def test_an_artifact_comes_back_whole_and_outlives_its_session(store, memory, save):
    store.create(SessionRecord("s"))
    save("source", "src")
    artifact = Artifact(
        id="x",
        scope="a",
        kind="code",
        content="a\0b\r\n'é' 🙂",
        title="Title",
        metadata={"language": "python", "n": [1, None]},
        session="s",
        entry=7,
        agent="coder",
        sources=("src",),
    )
    saved = memory.save(artifact)
    store.remove("s")
    assert saved.created > 0
    assert store.artifacts().get("a", "x") == saved == replace(artifact, created=saved.created)


def test_the_longest_names(memory, save, find):
    name = "".join(chr(0x20000 + n * n % 40_009) for n in range(MAX_NAME))  # will not compress
    save("apples", name, name)
    memory.rate(name, name, name, 4, "a\0b")
    assert find("apples", name) == list(memory.scopes()) == [name]
    assert memory.reviews(name, name) == [Review(name, 4, "a\0b")]


def test_a_repeated_save_changes_nothing(memory, save, find):
    save("source", "src")
    first = save("apples", "x", sources=("src",))
    memory.remove("a", "src")
    assert save("pears", "x", sources=("src",)) == first
    assert (memory.scopes(), find("pears")) == ({"a": 1}, [])


def test_threads_that_save_the_same_ids(memory, save):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: save("text", f"x{n % 5}"), range(20)))
    assert memory.scopes() == {"a": 5}


def test_the_list_is_newest_first(memory, save):
    save("1"), save("2", kind="text"), save("3", scope="b"), save("4")
    assert ids(memory.list("a")) == ["n4", "n2", "n1"]
    assert ids(memory.list(None, limit=2)) == ["n4", "n3"]
    assert ids(memory.list("a", limit=10**30, kind="text")) == ["n2"]
    assert memory.scopes() == {"a": 3, "b": 1}


@pytest.mark.parametrize("other", ["b", "A", "a ", "%", "a' OR 1 --"])
def test_nothing_crosses_a_scope(memory, save, find, other):
    secret = save("the secret", "x", kind="learning")
    save("another matter", scope=other)
    assert memory.get(other, "x") is None
    assert find("secret", other) == memory.best_learnings(other) == []
    for attempt in (
        lambda: memory.rate(other, "x", "me", 1),
        lambda: memory.reviews(other, "x"),
        lambda: memory.remove(other, "x"),
        lambda: save("new", scope=other, sources=("x",)),
        lambda: save("new", scope=other, kind="learning", supersedes=("x",)),
    ):
        with pytest.raises(KvistError, match=r"^unknown artifact 'x'$"):
            attempt()
    with pytest.raises(KvistError, match="is taken"):
        save("new", "x", scope=other)
    assert memory.get(None, "x") == secret
    assert find("secret", None) == ["x"]


def test_another_scope_changes_neither_hits_nor_scores(memory, save, monkeypatch):
    monkeypatch.setattr(full_text, "MOST_READ", 3)
    save("a refund takes five long days"), save("an invoice")
    before = memory.search("a", "refund invoice")
    for _ in range(50):
        save("refund", scope="b")
    assert len(before) == 2
    assert memory.search("a", "refund invoice") == before


def test_a_rater_has_one_rating(memory, save):
    assert save("text", "x").rating == Rating(None, 0)
    memory.rate("a", "x", "ann", 1, "poor")
    memory.rate("a", "x", "bo", 4)
    assert memory.rate("a", "x", "ann", 5, "good").rating == Rating(4.5, 2)
    assert memory.reviews("a", "x") == [Review("ann", 5, "good"), Review("bo", 4)]


@pytest.mark.parametrize("stars", [0, 6, 2.5, "3", True, None])
def test_a_rating_out_of_range(memory, save, stars):
    save("text", "x")
    with pytest.raises(KvistError, match="from 1 to 5"):
        memory.rate("a", "x", "me", stars)


def test_ratings_nudge_but_do_not_overrule(memory, save, find):
    save("refund policy", "good"), save("refund policy", "plain"), save("refund policy", "bad")
    save("refund desk", "beside")
    for id, stars in ("good", 5), ("bad", 1), ("beside", 5):
        memory.rate("a", id, "me", stars)
    assert find("refund policy") == ["good", "plain", "bad", "beside"]


def test_learnings_are_ranked_superseded_and_restored(memory, save, find):
    for id in "old", "good", "poor", "plain":
        save(f"rule {id}", id, kind="learning")
    for id, stars in ("old", 5), ("good", 4), ("poor", 2):
        memory.rate("a", id, "me", stars)
    save("rule new", "new", kind="learning", supersedes=("old",))
    save("an insight")
    assert ids(memory.best_learnings("a")) == ["good", "new", "plain", "poor"]
    assert memory.get("a", "old").superseded
    assert find("old") == []
    memory.remove("a", "new")
    assert ids(memory.best_learnings("a", 1)) == find("old") == ["old"]


def test_removal_takes_ratings_words_and_an_empty_scope(memory, save, find):
    save("apples", "x")
    memory.rate("a", "x", "me", 5)
    memory.remove(None, "x")
    assert (memory.get("a", "x"), memory.scopes()) == (None, {})
    assert save("pears", "x").rating == Rating()
    assert find("apples") == memory.reviews("a", "x") == []


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"content": "x" * (MAX_CHARACTERS + 1)}, "the limit is 1,000,000"),
        ({"metadata": {"a": "x" * MAX_CHARACTERS}}, "the limit is 1,000,000"),
        ({"content": " \n"}, "empty"),
        ({"content": b"x"}, "is text, not bytes"),
        ({"kind": "insigt"}, "did you mean 'insight'"),
        ({"scope": ""}, "a scope is"),
        ({"scope": None}, "a scope is"),
        ({"scope": "\udcff"}, "a scope is"),
        ({"sources": ("none",)}, "unknown artifact 'none'"),
        ({"supersedes": ("x",)}, "only a learning"),
        ({"kind": "learning", "supersedes": ("x",)}, "is no learning"),
    ],
)
def test_a_bad_artifact_is_refused(memory, save, fields, message):
    save("text", "x")
    with pytest.raises(KvistError, match=message):
        save(**{"content": "text", **fields})
    assert memory.scopes() == {"a": 1}


def test_a_closed_store(store, memory):
    store.close()
    with pytest.raises(StoreError, match="closed"):
        memory.scopes()


@pytest.mark.parametrize(
    ("content", "query"),
    [
        ("Orders were refunded", "What's the rule for refunding?"),
        ("salt and pepper", 'salt AND NOT "NEAR(pepper* OR'),
        ("The Who", "the who"),
        ("write to ann@example.com", "ANN@example.com"),
        ("Café Größe København", "cafe"),
        ("Café Größe København", "GROSSE"),
        ("Café Größe København", "kobenhavn"),
        ("resume", "re\u0301sumé"),
        ("Доставка", "доставка"),
        ("किताब", "किताब"),
        ("我们在北京开会", "北京"),
        ("我的猫很胖", "猫"),
        ("退款需要五个工作日", "退款要多久？"),
        ("新しいサーバーを使う", "ｻｰﾊﾞｰ"),
        ("使用Python编程", "python"),
        ("서울에서 회의", "서울"),
        ("def parse_config(retryCount)", "config"),
        ("def parse_config(retryCount)", "retries"),
        ("before\0after", "\0after\ud800"),
        ("launch 🚀", "🚀"),
        pytest.param("needle" + "\u0301\u0316" * 400_000, "needle", id="heaped accents"),
        pytest.param("filler " * 100_000 + "needle", "needle " + "hay " * 10**6, id="huge"),
    ],
)
def test_a_query_finds(save, find, content, query):
    save(content, "x"), save("东京 coffee"), save("nothing")
    assert find(query) == ["x"]


@pytest.mark.parametrize("query", ["", " ", '"', "*", "\0", "§1", "¶insight", "what is the zebra"])
def test_a_query_finds_nothing(save, find, query):
    save("what is the refund policy")
    assert find(query) == []


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(st.characters(), max_size=40))
def test_any_text_is_content_and_query(save, find, text):
    saved = save(f"{text} needle", scope=repr(text))
    assert saved.id in find(f"{text} needle", saved.scope)


def test_more_words_rarer_words_and_titles_rank_higher(save, find):
    save("refund parcel", "both"), save("parcel today", "rare")
    save("today", "titled", title="refund"), save("refund today", "common")
    assert find("refund parcel")[:2] == ["both", "rare"]
    assert find("refund", limit=1) == ["titled"]


def test_kind_limit_and_metadata(save, find):
    save("", "file", kind="file", metadata={"filename": "refunds.csv", "format": "plain"})
    save("refund"), save("refund")
    assert find("refund", kind="file") == ["file"]
    assert find("refund", limit=0) == find("plain") == []
    with pytest.raises(KvistError, match="a limit"):
        find("refund", limit=-1)
    with pytest.raises(KvistError, match="unknown kind"):
        find("refund", kind="x' OR 1")


def test_an_old_artifact_is_found_among_common_words(save, find, monkeypatch):
    monkeypatch.setattr(full_text, "MOST_READ", 5)
    save("red fox", "together"), save("rare red", "rare and common"), save("rare bird")
    for _ in range(50):
        save("red hen"), save("grey fox")
    assert find("red fox", limit=1) == ["together"]
    assert find("rare red", limit=1) == ["rare and common"]


def test_a_common_word_picks_among_the_matches_of_a_rare_one(save, find, monkeypatch):
    monkeypatch.setattr(full_text, "MOST_READ", 60)
    save("rare common", "both")
    for content in ["rare other"] * 55 + ["common other"] * 70:
        save(content)
    assert find("rare common", limit=1) == ["both"]


@pytest.mark.model
class TestByMeaning:
    QUERY = "How long until a buyer gets their money back?"

    @pytest.fixture(autouse=True)
    def notes(self, save, monkeypatch):
        save("Refunds reach the customer within five business days.", "refund")
        save("The staging database is wiped every Sunday night.", "staging")
        save("我们在北京开会", "meeting")
        monkeypatch.setenv("KVIST_EMBEDDINGS", "on")

    def test_a_paraphrase_is_found_unless_turned_off(self, find, monkeypatch):
        assert find(self.QUERY) == ["refund"]
        monkeypatch.setenv("KVIST_EMBEDDINGS", "off")
        assert find(self.QUERY) == []

    @pytest.mark.parametrize("query", ["moons of Jupiter", "天气很好", "", "?!", "x\0\ud800"])
    def test_an_unrelated_query_finds_nothing(self, find, query):
        assert find(query) == []

    def test_scope_kind_removal_and_superseding_hold(self, memory, save, find):
        save("Refunds reach the customer within a week.", "old", "b", "learning")
        assert find(self.QUERY, "b") == ["old"]
        save("天气很好", "new", "b", "learning", supersedes=("old",))
        assert find(self.QUERY, None) == ["refund"]
        assert find(self.QUERY, "b") == find(self.QUERY, kind="code") == []
        memory.remove("a", "refund")
        assert find(self.QUERY) == []

    def test_a_backlog_is_embedded_over_several_searches(self, find, monkeypatch):
        monkeypatch.setattr(embeddings, "EMBED_PER_SEARCH", 1)
        assert [find(self.QUERY) for _ in range(3)] == [[], [], ["refund"]]
