import itertools

import pytest
from generated_runs import World, assert_calls_are_answered, essence, seeds

from kvist import Environment


class Crash(BaseException):
    pass


def doomed(at, made):
    """A store that stops its driver at commit number `at`: just before it, or with it made."""
    store, numbers = Environment().store, itertools.count(1)
    commit = store.commit

    def crash_or_commit(appends):
        if not appends[0].entries or next(numbers) != at:
            return commit(appends)
        if made:
            commit(appends)
        raise Crash

    store.commit = crash_or_commit
    return store


@pytest.mark.parametrize("made", [False, True], ids=["before", "after"])
@pytest.mark.parametrize("seed", seeds(12))
def test_a_run_stopped_at_any_commit_resumes_to_the_same_end(seed, made):
    unbroken = World(seed)
    expected = essence(unbroken.run())
    assert expected[0] == "done"

    for at in itertools.count(1):
        world = World(seed, doomed(at, made))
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
