import pytest

from kvist import Environment

PLACES = {
    "memory": lambda fixture: None,
    "sqlite": lambda fixture: fixture("tmp_path") / "store.db",
    "postgres": lambda fixture: fixture("emptied_database"),
}


@pytest.fixture(scope="session")
def shared_database(postgres):
    return postgres.new_database()


@pytest.fixture
def emptied_database(postgres, shared_database):
    """A new database for each test would be hundreds of files to copy, and later to delete."""
    postgres.run(shared_database, "DROP SCHEMA IF EXISTS kvist CASCADE")
    return shared_database


@pytest.fixture(params=PLACES)
def store(request):
    with Environment(store=PLACES[request.param](request.getfixturevalue)) as env:
        yield env.store
