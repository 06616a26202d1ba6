import pytest
from hypothesis import given
from hypothesis import strategies as st

from kvist.errors import KvistError
from kvist.text import decode, printable, read_text

SAMPLE = "say Café “au lait”\r\nsay 2 €\n"
WIDE = ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", *WIDE])
def test_every_usual_encoding_reads_the_same(encoding):
    assert decode(SAMPLE.encode(encoding), "a.kv") == SAMPLE


@pytest.mark.parametrize("encoding", ["utf-8", *WIDE])
@pytest.mark.parametrize(
    "text", ["", "a", "say 你好，世界一二三\n", "Привет, мир 🌍\n", "\x1b[31mred\x1b[0m"]
)
def test_other_scripts_and_short_texts(text, encoding):
    assert decode(text.encode(encoding), "a.kv") == text


@pytest.mark.parametrize(
    "data",
    [
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x10\0\0\0\x10\x08\x06",
        b"SQLite format 3\0" + bytes(100),
        bytes(64),
        bytes(range(256)) * 4,
        bytes(range(1, 128)),
        "cut short".encode("utf-16")[:-1],
    ],
)
def test_binary_is_refused_by_name(data):
    with pytest.raises(KvistError, match=r"a\.bin is not text"):
        decode(data, "a.bin")


def test_read_text_gives_one_kind_of_newline(tmp_path):
    (tmp_path / "a.kv").write_bytes("a\r\nb\rc\u2028d\n".encode("utf-16"))
    assert read_text(tmp_path / "a.kv") == "a\nb\nc\u2028d\n"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("gone.kv", "gone.kv: no such file"),
        (".", "is a folder"),
        ("big.kv", "big.kv is too big: the limit is 10 bytes"),
        ("big.kv/x", "cannot be read"),
        ("x" * 5000, "cannot be read"),
        ("a\0b", "is not a file name"),
    ],
    ids=lambda text: text[:12],
)
def test_read_text_names_the_cause(folder, name, cause):
    (folder / "big.kv").write_text("x" * 11)
    with pytest.raises(KvistError, match=cause):
        read_text(name, max_bytes=10)


def test_printable_shows_what_a_terminal_would_obey():
    assert printable("\x1b[2J\x9b\u202eab\rc\ud800") == r"\x1b[2J\x9b\u202eab\rc\ud800"
    assert printable("a\tb\r\né 👩‍💻 שלום\n") == "a\tb\né 👩‍💻 שלום\n"


@given(st.text())
def test_printable_leaves_no_control_character(text):
    assert not [
        c for c in printable(text) if (c < " " or "\x7f" <= c <= "\x9f") and c not in "\n\t"
    ]
