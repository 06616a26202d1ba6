import os
import re
import signal

import pytest
from hypothesis import settings
from services import postgres_server, temporal_server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

PROVIDER_VARIABLE = re.compile(r"OPENAI_|ANTHROPIC_|OLLAMA_|OTEL_|TEMPORAL_|PG[A-Z]|KVIST_")


def pytest_configure():
    """No test may reach a hosted model, use a real key, or send telemetry."""
    for name in list(filter(PROVIDER_VARIABLE.match, os.environ)):
        del os.environ[name]
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.environ["KVIST_EMBEDDINGS"] = "off"
    # A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture
def postgres_url(postgres):
    """An empty database."""
    return postgres.new_database()


@pytest.fixture(scope="session")
def temporal():
    with temporal_server() as address:
        yield address
