import pytest
from routes import MODELS, point_at
from strict_provider.server import KEY, StrictProvider


@pytest.fixture
def provider(monkeypatch, tmp_path):
    """A strict provider with every oracle pointed at it. A refused request fails the test."""
    provider = StrictProvider()
    point_at(monkeypatch, provider.url, KEY)
    # Each new client would read all the certificates, which takes longer than most tests.
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    yield provider
    provider.close()
    assert provider.refused == []


@pytest.fixture(params=MODELS)
def route(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def streamed(request):
    return request.param


@pytest.fixture
def pieces():
    """The text that has been streamed."""
    return []
