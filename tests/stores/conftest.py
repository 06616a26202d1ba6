import pytest

from kvist import Environment

PLACES = {
    "memory": lambda fixture: None,
    "sqlite": lambda fixture: fixture("tmp_path") / "store.db",
    "postgres": lambda fixture: fixture("postgres_url"),
}


@pytest.fixture(params=PLACES)
def store(request):
    with Environment(store=PLACES[request.param](request.getfixturevalue)) as env:
        yield env.store
