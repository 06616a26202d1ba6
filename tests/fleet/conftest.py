from contextlib import ExitStack

import fleet_app
import pytest
from command_line import started


@pytest.fixture
def env(postgres_url, folder):
    with fleet_app.app(postgres_url) as env:
        yield env


@pytest.fixture
def hire(postgres_url, temporal, folder):
    """Starts workers, and gives them by pid once they are ready."""
    with ExitStack() as stack:

        def hire(count=1, *options, address=temporal, **process_options):
            words = ["--app", fleet_app.__file__, "--store", postgres_url, "--temporal", address]
            workers = [
                stack.enter_context(
                    started(
                        "worker", *words, "--heartbeat", 2, "--json", *options, **process_options
                    )
                )
                for _ in range(count)
            ]
            for worker in workers:
                assert "queue" in (line := worker.stdout.readline()), line + worker.stderr.read()
            return {worker.pid: worker for worker in workers}

        yield hire
