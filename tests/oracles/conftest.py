import pytest
from routes import MODELS, point_at
from strict_provider.server import KEY, StrictProvider


@pytest.fixture
def provider(monkeypatch):
    """A strict provider that every oracle is pointed at. A request that it refuses fails the test."""
    provider = StrictProvider()
    point_at(monkeypatch, provider.url, KEY)
    yield provider
    provider.close()
    assert provider.refused == []


@pytest.fixture(params=MODELS)
def route(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def streamed(request):
    return request.param
