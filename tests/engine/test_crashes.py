import itertools

import pytest
from generated_runs import World, assert_calls_are_answered, essence, seeds

from kvist.stores.memory import MemoryStore


class Crash(BaseException):
    pass


class Doomed(MemoryStore):
    """Stops its driver at commit number `at`: just before it, or with it made."""

    def __init__(self, at, made):
        super().__init__()
        self.countdown, self.made = at, made

    def commit(self, appends):
        self.countdown -= bool(appends[0].entries)
        if self.countdown or not appends[0].entries:
            return super().commit(appends)
        if self.made:
            super().commit(appends)
        raise Crash


@pytest.mark.parametrize("made", [False, True], ids=["before", "after"])
@pytest.mark.parametrize("seed", seeds(12))
def test_a_run_stopped_at_any_commit_resumes_to_the_same_end(seed, made):
    unbroken = World(seed)
    expected = essence(unbroken.run())
    assert expected[0] == "done"

    for at in itertools.count(1):
        world = World(seed, Doomed(at, made))
        try:
            world.run()
            break
        except Crash:
            session = world.env.session("s")
        kept = session.log
        if not kept:
            world.start(session)
        world.finish(session)
        assert (essence(session), world.effects) == (expected, unbroken.effects), at
        assert session.log[: len(kept)] == kept
        for request in world.requests:
            assert_calls_are_answered(request)
    assert at > 1
