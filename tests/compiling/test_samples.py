"""Choosing among scripts by whether their trial runs plan the same changes."""

import math

import pytest

from kvist import Budget, Environment, KvistError, LLMCompiler, OracleError, Reply, tool
from kvist.entries import Trial
from kvist.oracles.local.adapter import END, TRAINED_MODEL, forks_in
from kvist.testing import ScriptedOracle


@tool(read_only=True)
def berths(boat: str) -> list[int]:
    """The berths that a boat has."""
    return {"Tern": [3, 4]}[boat]


def release(berth: int) -> None:
    """Give up a berth."""


def write_file(path: str, text: str) -> None:
    """Save a file."""


ALL, BACKWARDS = 'for b in berths("Tern"):\n    release(b)', "release(4)\nrelease(3)"
ONE, OTHER, FAILING = "release(3)", "release(4)", 'release(berths("tern")[0])'


def previewed(*replies, samples=None, **options):
    model = ScriptedOracle(replies)
    env = Environment(tools=[berths, release, write_file])
    session = env.session(compiler=LLMCompiler(model, samples=samples))
    return session.turn("Free Tern's berths", preview=True, **options), model, session


def planned(result):
    return [change.arguments["berth"] for change in result.changes]


def trained(script, *forks):
    return Reply(script, model=TRAINED_MODEL, extras={"forks": [list(fork) for fork in forks]})


def test_a_model_is_asked_once_unless_samples_are_asked_for():
    result, model, session = previewed(ONE, ALL)
    assert (planned(result), len(model.requests)) == ([3], 1)
    assert not [entry for entry in session.log if isinstance(entry, Trial)]


def test_the_plan_that_most_samples_share_wins_in_any_order_of_changes():
    result, model, session = previewed(ONE, ALL, BACKWARDS, samples=3)
    assert planned(result) == [3, 4]
    assert [request.temperature for request in model.requests] == [0, 0.7, 0.7]
    assert [entry.planned for entry in session.log if isinstance(entry, Trial)] == [1, 2, 2]
    assert result.usage.calls == 3


def test_sampling_stops_once_the_rest_cannot_change_the_winner():
    assert len(previewed(ALL, BACKWARDS, ONE, samples=3)[1].requests) == 2


def test_samples_that_disagree_are_refused():
    with pytest.raises(KvistError, match="not sure what this request should change"):
        previewed(ONE, OTHER, ALL, samples=3)


def test_samples_that_decline_outvote_a_program():
    with pytest.raises(KvistError, match="cannot be done with these tools: no such"):
        previewed(ONE, *['impossible("no such")'] * 2, samples=3)


def test_a_script_that_fails_its_trial_has_no_vote():
    assert planned(previewed(FAILING, FAILING, ALL, samples=3)[0]) == [3, 4]


def test_answers_agree_by_their_figures_and_not_their_words():
    replies = 'print("Total:", 8)', 'print("It is", 7)', 'print(f"Sum {7:.2f}")'
    assert previewed(*replies, samples=3)[0].output != "Total: 8"


def test_sampling_keeps_to_the_budget():
    result, model, _ = previewed(ONE, ALL, ALL, samples=3, budget=Budget(calls=1))
    assert (planned(result), len(model.requests)) == ([3], 1)


@pytest.mark.parametrize("samples", [0, 11, True, "3", 2.0])
def test_samples_is_a_small_whole_number(samples):
    with pytest.raises(KvistError, match="samples= takes a number from 1 to 10"):
        LLMCompiler(ScriptedOracle([]), samples=samples)


def test_the_adapter_is_asked_once_when_it_is_sure():
    result, model, _ = previewed(trained(f"# use release(berth)\n{ONE}", ("release(4", 0.05)))
    assert (planned(result), len(model.requests)) == ([3], 1)


def test_the_adapter_goes_on_from_its_doubts_until_they_prove_harmless():
    doubts = [("for berth", 0.9), ("release", 0.9), ("for x", 0.9), ("for y", 0.05)]
    result, model, _ = previewed(trained(ALL, *doubts), *[trained(BACKWARDS)] * 3)
    starts = [request.as_trained.start for request in model.requests]
    assert planned(result) == [3, 4]
    assert starts[:3] == ["", "for berth", "release"] and "for y" not in starts


def test_a_likely_fork_with_another_plan_ends_in_a_refusal():
    doubts = [("release(4", 0.95), ("release(5", 0.9), ("release(6", 0.9)]
    with pytest.raises(KvistError, match="not sure"):
        previewed(trained(ONE, *doubts), trained(OTHER))


def test_more_doubts_than_can_be_tried_end_in_a_refusal_at_once():
    doubts = [(f"release({n}", 0.9) for n in range(6)]
    model = ScriptedOracle([trained(ONE, *doubts), *[trained(ONE)] * 3])
    session = Environment(tools=[release]).session(compiler=LLMCompiler(model))
    with pytest.raises(KvistError, match="not sure"):
        session.turn("Free a berth", preview=True)
    assert len(model.requests) == 1


def test_a_fork_takes_over_from_a_script_that_fails():
    result, _, _ = previewed(trained(FAILING, ("for", 0.1)), trained(ALL))
    assert planned(result) == [3, 4]


def test_a_fork_that_only_saves_a_file_is_taken_whatever_its_doubts():
    saving = trained('write_file("a.txt", "3")', *[("x", 0.9)] * 9)
    result, _, _ = previewed(trained(FAILING, ("write", 0.1)), saving)
    assert [change.tool for change in result.changes] == ["write_file"]


def test_the_adapter_is_not_believed_when_it_misses_a_function_that_is_there():
    result, _, _ = previewed(trained("# missing release", ("# use", 0.2)), trained(ONE))
    assert planned(result) == [3]


@pytest.mark.parametrize("script", ['write_file("a.txt", "3")', 'print(berths("Tern"))'])
def test_the_adapter_gets_no_second_opinion_on_an_answer_or_a_saved_file(script):
    assert len(previewed(trained(script, *[("x", 0.9)] * 4))[1].requests) == 1


def test_forks_are_the_tokens_that_nearly_won():
    def token(id, data, chance, *others):
        own = {"id": id, "bytes": list(data), "logprob": math.log(chance)}
        return own | {"top_logprobs": [own, *others]}

    half_a_letter, rare = token(5, b"\xc3", 0.1), token(6, b"z", 0.001)
    tokens = [token(1, b"a", 0.8, token(2, b"b", 0.1), half_a_letter), token(3, b"c", 0.5)]
    tokens[1]["top_logprobs"] += [token(4, b"", 0.25), rare]
    assert forks_in(tokens, "> ") == [
        (f"> a{END}", pytest.approx(0.5)),
        ("> b", pytest.approx(0.125)),
    ]


def test_trials_share_their_clock_and_their_luck():
    script = "release(random.randrange(10**9) + datetime.now().microsecond)"
    result, model, _ = previewed(script, script, script, samples=3)
    assert (len(result.changes), len(model.requests)) == (1, 2)


def test_scripts_that_stop_at_a_question_do_not_agree_on_doing_nothing():
    with pytest.raises(KvistError, match="not sure"):
        previewed(ONE, f'input("Sure?")\n{OTHER}', f'input("Who?")\n{ALL}', samples=3)


def test_an_outage_after_a_sound_script_does_not_lose_it():
    assert planned(previewed(ONE, OracleError("it is down"), samples=3)[0]) == [3]
