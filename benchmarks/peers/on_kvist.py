"""Kvist, as it comes: a SQLite store that syncs every commit, and a plain function as the tool."""

import asyncio
import statistics
import time

import script

from kvist import Agent, Budget, Environment, Message, Model, Reply, Request, Session, ToolUse


class ScriptedModel:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    async def reply(self, request: Request) -> Reply:
        if self.seconds:
            await asyncio.sleep(self.seconds)
        page = script.next_page(request.messages[0].text, len(request.messages))
        return Reply(script.ANSWER) if page is None else Reply(calls=(fetching(page),))


def fetching(page: int) -> ToolUse:
    return ToolUse("fetch", {"page": page}, f"call_{page}")


def app(store: str, model_seconds: float = 0) -> Environment:
    reader = Agent("reader", model=ScriptedModel(model_seconds), tools=[script.fetch])
    env = Environment([reader], store=store)
    env.session()  # opens the store, which no framework is timed for
    return env


def results(session: Session) -> list[object]:
    return [entry.value for entry in session.log if entry.kind == "ToolResult"]


def loop(store: str, rounds: int) -> script.Figures:
    figures: script.Figures = {}
    budget = Budget(calls=rounds + 1)
    with app(store) as env, script.timed(figures, "round_ms", per=rounds):
        result = env.session("0").call("reader", script.prompt(rounds), budget=budget)
    figures["disk_mb"] = script.disk_mb(store)

    assert result.output == script.ANSWER, result
    with app(store) as env:
        script.check(results(env.session("0")), rounds)
    return figures


def crowd(store: str, agents: int) -> script.Figures:
    figures: script.Figures = {}

    async def run_one(env: Environment, agent: int) -> None:
        prompt = script.prompt(script.CROWD_ROUNDS, agent)
        result = await env.session(str(agent)).acall("reader", prompt)
        assert result.output == script.ANSWER, result

    async def run_all(env: Environment) -> None:
        with script.timed(figures, "crowd_seconds", per=1000):
            await asyncio.gather(*(run_one(env, agent) for agent in range(agents)))

    with app(store, script.CROWD_MODEL_SECONDS) as env:
        asyncio.run(run_all(env))
    figures["crowd_mb"] = script.peak_mb()

    with app(store) as env:
        for agent in range(agents):
            script.check(results(env.session(str(agent))), script.CROWD_ROUNDS, agent)
    return figures


def reopen(store: str, rounds: int) -> script.Figures:
    """Open the session that `loop` left, and fork it."""
    figures: script.Figures = {}
    with app(store) as env:
        with script.timed(figures, "open_ms"):
            session = env.session("0")
            result = session.result()
        assert result.output == script.ANSWER, result
        script.check(results(session), rounds)

        middle = [entry.seq for entry in session.log if entry.kind == "ToolResult"][rounds // 2 - 1]
        with script.timed(figures, "fork_ms"):
            fork = session.fork(middle)
        with script.timed(figures, "open_fork_ms"):
            result = fork.result()
        assert result.status == "paused", result
        script.check(results(fork), rounds // 2)
    return figures


def request(url: str, rounds: int) -> script.Figures:
    model = Model("openai-chat:scripted", base_url=url, api_key="dummy")
    messages = [Message("user", script.prompt(rounds))]
    spent: script.Figures = {}

    async def converse() -> None:
        await model.reply(Request("", messages))  # connects
        for page in range(rounds + script.REQUESTS):
            call = fetching(page)
            messages.append(Message("assistant", calls=(call,)))
            messages.append(Message("tool", script.fetch(page), call_id=call.id, tool=call.name))
            if page + 1 >= rounds:
                with script.timed(spent, str(page), clock=time.process_time):
                    reply = await model.reply(Request("", messages))
                assert reply.text == f"{page + 1} rounds", reply

    asyncio.run(converse())
    first, *later = spent.values()
    return {"request_ms": statistics.median(later), "first_request_ms": first}


if __name__ == "__main__":
    script.main(loop, crowd, reopen, request)
