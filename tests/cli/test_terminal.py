from pathlib import Path

import slow_writer
from command_line import at_terminal, kvist_here

from kvist.cli.terminal import _last_rows


def test_a_program_is_highlighted_and_runs_only_once_allowed(shop):
    with at_terminal("run", "! send text=hi", *shop) as screen:
        screen.expect("\x1b[35m\x1b[1mtool")
        screen.expect("Run it? [Y/n] ")
        screen.type("n\n")
        assert screen.finish() == 1
    assert not Path("sent.log").exists()


def test_yes_answers_nothing_else_and_ctrl_c_keeps_the_question():
    with at_terminal("run", "! write_file path=a.txt text=hi", "--yes", "--id", "s") as screen:
        screen.expect("[yes / no] ")
        screen.interrupt()
        assert screen.finish() == 130
    assert "Run it?" not in screen.text
    assert screen.text.endswith("Interrupted.\nTo carry on:\n  kvist resume s\n")
    assert kvist_here("resume", "s", input="yes\n").status == 0
    assert Path("a.txt").read_text() == "hi"


def test_the_spinner_leaves_no_trace(shop):
    with at_terminal("run", "! hold\n! noisy\n? Name? -> n\n: Hi {n}", *shop) as screen:
        screen.expect("Run it? [Y/n] ")
        screen.type("\n")
        screen.expect("Running hold (")
        Path("go").touch()
        screen.expect("noise")
        screen.expect("Name? ")
        screen.type("Ada\n")
        assert screen.finish() == 0
    assert "[Y/n] \nnoise\nName? Ada\nHi Ada\ndone" in screen.text


def test_a_script_and_its_mend_show_as_they_are_written_and_are_then_erased():
    Path("writer.py").write_text(slow_writer.APP)
    with at_terminal("run", "Stumble", "--app", "writer.py") as screen:
        screen.expect("\x1b[2mLoading the model")
        Path("loaded").touch()
        screen.expect("\x1b[2m# <b>fail</b> \\x1b[2J")
        Path("fail").touch()
        screen.expect("\r\x1b[2K\x1b[C\x1b[J")
        screen.expect("Mending with")
        screen.expect("\x1b[2m# <b>mend</b>")
        screen.interrupt()
        assert screen.finish() == 130
    assert screen.raw.rpartition(b"\x1b[?7h")[2].count(b"\r\x1b[2K\x1b[C\x1b[J") == 1
    assert b"\x1b[2J" not in screen.raw


def test_only_a_previewed_turn_looks_and_a_failed_compile_leaves_no_session(monkeypatch):
    monkeypatch.setattr("kvist.oracles.local.oracle.LocalOracle", None)  # so that it is put back
    Path("writer.py").write_text(slow_writer.APP)
    for name in "names.txt", "loaded", "greet":
        Path(name).write_text("Ada")
    app, store = ["--app", "writer.py"], ["--store", "store.db"]
    assert "it broke" in kvist_here("run", "Break names.txt", "--preview", *app).err
    assert kvist_here("ls", "--json", *store).out.strip() in ("", "[]")
    for command in "compile", "run":
        assert "Looked" not in kvist_here(command, "Greet those in names.txt", *app).err
    ran = kvist_here("run", "Greet those in names.txt", "--preview", "--id", "s", *app)
    assert ran.err.startswith('Looked at read_file(path="names.txt"'), ran.err
    assert "Look" in kvist_here("log", "s", *store).out


def test_a_draft_fits_a_small_terminal():
    assert _last_rows("gone\n\tab\n\n日本語のx", 6, 4) == ["    ab", "", "日本語", "のx"]
    assert _last_rows("a", 0, 4) == _last_rows("a", 6, 0) == []


def test_a_reply_streams_and_is_shown_once(shop):
    with at_terminal("run", "--agent", "streamer", "go", *shop) as screen:
        screen.expect("first half, ")
        Path("go").touch()
        assert screen.finish() == 0
    assert screen.text.startswith("first half, second half\ndone")


def test_a_reply_that_broke_off_is_marked(shop):
    with at_terminal("run", "--agent", "stumbler", "go", *shop) as screen:
        assert screen.finish() == 0
    assert (
        "Your refund is \n(the reply above was discarded)\nSorry, no refund.\ndone" in screen.text
    )
