import pytest

from kvist.stores.opening import open_store

PLACES = {
    "memory": lambda fixture: None,
    "sqlite": lambda fixture: fixture("tmp_path") / "store.db",
    "postgres": lambda fixture: fixture("postgres_url"),
}


@pytest.fixture(params=PLACES)
def store(request):
    store = open_store(PLACES[request.param](request.getfixturevalue))
    yield store
    store.close()
