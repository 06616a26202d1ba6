import subprocess
import sys

import pytest
from models import TINY, ask

from kvist import KvistError, Model, Oracle
from kvist.oracles.local.sources import HubModel, parse_source
from kvist.oracles.names import default_model, oracle_named


@pytest.mark.parametrize(
    ("written", "name"), [("local", "local"), (" Local ", "local"), ("local: a/B", "local:a/B")]
)
def test_a_name_gives_an_oracle(written, name):
    oracle = oracle_named(written)
    assert isinstance(oracle, Oracle)
    assert (oracle.name, oracle.context_window) == (name, 8192)


@pytest.mark.parametrize("name", ["", "gpt-4", "local:", "nowhere:model"])
def test_a_bad_name_lists_the_forms(name):
    with pytest.raises(KvistError, match=r"unknown model .* local:OWNER/REPO"):
        oracle_named(name)


def test_a_misspelt_provider_gets_a_suggestion():
    with pytest.raises(KvistError, match="did you mean 'local:a/b'"):
        oracle_named("locl:a/b")


@pytest.mark.parametrize(
    "source", ["m.gguf", "models/m.gguf", "./a/b", "a/b/../../c.gguf", "a/b/c.bin", "x" * 5000]
)
def test_a_source_is_an_existing_path_or_a_hub_name(folder, source):
    with pytest.raises(KvistError, match="no such file or folder"):
        oracle_named(f"local:{source}")


def test_a_path_that_exists_wins_over_the_hub(folder):
    assert parse_source("a/b") == HubModel("a/b")
    assert parse_source("a/b/q4/m.gguf") == HubModel("a/b", "q4/m.gguf")
    (folder / "a/b").mkdir(parents=True)
    assert parse_source("a/b") == folder / "a/b"


def test_the_default_is_local_unless_the_environment_names_one(monkeypatch):
    assert default_model() == "local"
    monkeypatch.setenv("KVIST_MODEL", TINY)
    assert default_model() == TINY


def test_naming_imports_nothing_heavy():
    code = (
        "import sys; from kvist.oracles.names import oracle_named; oracle_named('local');"
        "print({'xllamacpp', 'huggingface_hub', 'numpy', 'gguf', 'filelock'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(KvistError, match=r"extra 'local': .*pip install"):
        ask(oracle_named("local"), "Hello")


def test_a_hosted_name_imports_no_sdk():
    names = ["anthropic:a", "openai:b", "openai-chat:c/d", "ollama:e:4b"]
    code = (
        "import sys; from kvist.oracles.names import oracle_named;"
        f"print([oracle_named(name).name for name in {names}],"
        "{'openai', 'anthropic', 'genai_prices', 'httpx2'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == f"{names} set()\n"


def test_a_model_is_an_oracle_with_its_name():
    model = Model(" Ollama: m ", context_window=4096)
    assert isinstance(model, Oracle)
    assert (model.name, model.context_window) == ("ollama:m", 4096)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("ollama", {}, "ollama:MODEL"),
        (None, {}, "name must be text"),
        ("local", {"max_tokens": 5}, "for hosted models"),
        ("ollama:m", {"max_tokens": "5"}, "max_tokens is a whole number"),
        ("ollama:m", {"options": ["seed"]}, "options are a dict"),
    ],
)
def test_bad_settings_are_refused(name, settings, message):
    with pytest.raises(KvistError, match=message):
        Model(name, **settings)
