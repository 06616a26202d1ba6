"""Kvist's ways to do the job. Each is checked, and gives what its model was sent and wrote."""

import json
from collections.abc import Callable, Iterable
from dataclasses import replace

from books import REQUEST, Books, answer

from kvist import Agent, Environment, LLMCompiler, Reply, Request, Result, Tool, ToolUse, tool

Exchange = tuple[Request, Reply]

_IS_DUE = 'invoice["status"] == "open" and invoice["days_late"] > 30'
_FIND = {
    "by id": f"""\
invoices = [get_invoice(n) for n in invoice_ids()]
due = [invoice["id"] for invoice in invoices if {_IS_DUE}]""",
    "list": f'due = [invoice["id"] for invoice in list_invoices() if {_IS_DUE}]',
    "filter": 'due = find_invoices("open", 31)',
}
_ACT = """
for id in due:
    remind(id)
print("Reminders sent:", len(due))"""

SCRIPTS = {api: find + _ACT for api, find in _FIND.items()}

_FIRST_CALLS = {
    "invoice_ids": {},
    "list_invoices": {},
    "find_invoices": {"status": "open", "min_days_late": 31},
}


class ScriptedModel:
    def __init__(self, think: Callable[[Request], Reply]) -> None:
        self._think = think
        self.exchanges: list[Exchange] = []

    async def reply(self, request: Request) -> Reply:
        reply = self._think(request)
        self.exchanges.append((replace(request, messages=tuple(request.messages)), reply))
        return reply


def tools_of(books: Books, api: str) -> list[Tool]:
    return [*(tool(read_only=True)(reader) for reader in books.readers(api)), tool(books.remind)]


def outcome(result: Result) -> object:
    return result.output if result.status == "done" else result


def compiled(books: Books, api: str) -> list[Exchange]:
    model = _writer(api)
    with Environment(tools=tools_of(books, api)) as env:
        books.check(outcome(env.session(compiler=LLMCompiler(model)).turn(REQUEST)))
    return model.exchanges


def previewed(books: Books, api: str) -> list[Exchange]:
    model = _writer(api)
    with Environment(tools=tools_of(books, api)) as env:
        session = env.session(compiler=LLMCompiler(model))
        [plan] = session.turn(REQUEST, preview=True).questions
        assert not books.reminded, "the preview sent reminders"
        session.answer(plan.id, "yes")
        books.check(outcome(session.resume()))
    return model.exchanges


def saved(books: Books, api: str) -> list[Exchange]:
    """Only the second run counts. Its session has the compiler too, and is free to use it."""
    model = _writer(api)
    with Environment(tools=tools_of(books, api)) as env:
        first = env.session(compiler=LLMCompiler(model))
        books.check(outcome(first.turn(REQUEST)))
        first.save("reminders")
        model.exchanges.clear()
        second = env.session(compiler=LLMCompiler(model))
        books.check(outcome(second.turn(env.saved["reminders"])))
    return model.exchanges


def with_run_python(books: Books, api: str) -> list[Exchange]:
    model = coder(SCRIPTS[api])
    return _as_agent(books, model, [*tools_of(books, api), "run_python"])


def tool_loop(books: Books, api: str) -> list[Exchange]:
    return _as_agent(books, ScriptedModel(_next_calls), tools_of(books, api))


WAYS = {
    "A tool loop with parallel calls": tool_loop,
    "An agent with `run_python`": with_run_python,
    "A compiled program": compiled,
    "A compiled program, previewed and approved": previewed,
    "A saved program, run again": saved,
}


def coder(code: str) -> ScriptedModel:
    """An agent's model that runs `code`, and answers with what it printed."""

    def think(request: Request) -> Reply:
        if (last := request.messages[-1]).role == "tool":
            return Reply(last.text)
        return Reply(calls=(ToolUse("run_python", {"code": code}),))

    return ScriptedModel(think)


def _writer(api: str) -> ScriptedModel:
    return ScriptedModel(lambda _: Reply(SCRIPTS[api]))


def _as_agent(books: Books, model: ScriptedModel, tools: list[Tool | str]) -> list[Exchange]:
    with Environment([Agent("clerk", model=model, tools=tools)]) as env:
        books.check(outcome(env.session().call("clerk", REQUEST)))
    return model.exchanges


def _next_calls(request: Request) -> Reply:
    """Every call that can be made now. It goes only by what it is sent, and writes no prose."""
    last = request.messages[-1]
    results = [message.text for message in request.messages if message.tool == last.tool]
    match last.tool:
        case "":
            first = next(spec.name for spec in request.tools if spec.name in _FIRST_CALLS)
            return Reply(calls=(ToolUse(first, _FIRST_CALLS[first]),))
        case "invoice_ids":
            return _for_each("get_invoice", json.loads(last.text))
        case "get_invoice":
            return _for_each("remind", _due(map(json.loads, results)))
        case "list_invoices":
            return _for_each("remind", _due(json.loads(last.text)))
        case "find_invoices":
            return _for_each("remind", json.loads(last.text))
        case _:
            return Reply(answer(len(results)))


def _due(invoices: Iterable[dict]) -> list[int]:
    return [one["id"] for one in invoices if one["status"] == "open" and one["days_late"] > 30]


def _for_each(name: str, ids: list[int]) -> Reply:
    return Reply(calls=tuple(ToolUse(name, {"id": id}) for id in ids))
