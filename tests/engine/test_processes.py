"""One session on SQLite, and several real processes."""

import multiprocessing.connection
from pathlib import Path

import pytest
from command_line import PATIENCE, wait_until
from generated_runs import WITH_SCRIPTS
from killed_runs import forking, kill_runs

from kvist import Agent, Ask, Environment, KvistError, SessionBusyError, ToolUse, tool
from kvist.testing import FunctionOracle

pytestmark = pytest.mark.usefixtures("folder")


def note(effect):
    with open("effects", "a") as file:
        print(effect, file=file)


def effects():
    return Path("effects").read_text().splitlines() if Path("effects").exists() else []


def consult(topic: str):
    note(f"consult {topic}")
    return Ask(topic)


@tool(approve=True)
def pay(amount: int):
    note(f"pay {amount}")
    wait_until(lambda: not Path("hold").exists())


def three_questions(request):
    if results := [message.text for message in request.messages if message.role == "tool"]:
        return " ".join(results)
    return [ToolUse("consult", {"topic": topic}) for topic in "abc"]


def serve(work, outbox):
    clerk = Agent("clerk", model=FunctionOracle(three_questions), tools=[consult])
    with Environment([clerk], [pay], store="kvist.db") as env:
        try:
            outbox.send(work(env.session("s")))
        except KvistError as error:
            outbox.send(error)


def as_they_end(*jobs):
    """Each job's value or `KvistError`. Each gets the session in a new process of its own."""
    inboxes, processes = [], []
    try:
        for job in jobs:
            inbox, outbox = forking.Pipe(duplex=False)
            with outbox:
                processes.append(forking.Process(target=serve, args=(job, outbox)))
                processes[-1].start()
            inboxes.append(inbox)
        while inboxes:
            with multiprocessing.connection.wait(inboxes, PATIENCE)[0] as inbox:
                inboxes.remove(inbox)
                yield inbox.recv()
    finally:
        for process in processes:
            process.kill()
            process.join()


def elsewhere(job):
    (value,) = as_they_end(job)
    return value


def twice_at_once(job):
    together = forking.Barrier(2, timeout=PATIENCE)

    def in_step(session):
        together.wait()
        return job(session)

    return as_they_end(in_step, in_step)


def answer_and_resume(question, text):
    def job(session):
        session.answer(question.id, text)
        return session.resume()

    return job


@pytest.mark.parametrize("first_seed", [0, WITH_SCRIPTS], ids=["line syntax", "scripts"])
def test_killed_runs_repeat_nothing_and_lose_nothing(first_seed):
    tally = kill_runs(8, first_seed)
    assert (tally.kills, tally.faults) == (8, [])


def test_parallel_questions_keep_their_own_answers_across_restarts():
    a, b, c = elsewhere(lambda session: session.call("clerk", "Ask around.")).questions
    assert len({a.id, b.id, c.id}) == 3
    still_open = [a, b, c]
    a, b, c = sorted(still_open, key=lambda question: question.text)

    for question in (c, a, b):
        assert elsewhere(lambda session: session.resume()).questions == still_open
        result = elsewhere(answer_and_resume(question, question.text.upper()))
        still_open.remove(question)
        assert result.questions == still_open

    assert (result.status, result.output) == ("done", "A B C")
    assert sorted(effects()) == ["consult a", "consult b", "consult c"]


def test_an_answer_given_three_times_pays_once():
    program = "tool pay amount=1\ntool pay amount=2"
    (question,) = elsewhere(lambda session: session.turn(program)).questions
    approve = answer_and_resume(question, "yes")

    outcomes = [*twice_at_once(approve), elsewhere(approve)]

    refusals = [str(outcome) for outcome in outcomes if isinstance(outcome, KvistError)]
    assert refusals == [f"question {question.id} is already answered: 'yes'"] * 2
    assert effects() == ["pay 1"]
    kinds, questions = elsewhere(lambda s: ([entry.kind for entry in s.log], s.questions))
    assert kinds.count("HumanResponse") == 1
    assert [question.arguments for question in questions] == [{"amount": 2}]


def test_of_two_processes_that_resume_at_once_one_runs_and_one_is_told():
    (question,) = elsewhere(lambda session: session.turn("tool pay amount=1")).questions
    elsewhere(lambda session: session.answer(question.id, "yes"))
    Path("hold").touch()  # the payment lasts until the other process has had its try

    outcomes = twice_at_once(lambda session: session.resume())
    refusal = next(outcomes)
    Path("hold").unlink()
    (result,) = outcomes

    assert isinstance(refusal, SessionBusyError) and "process" in str(refusal)
    assert (result.status, effects()) == ("done", ["pay 1"])
