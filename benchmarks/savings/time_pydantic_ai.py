"""Pydantic AI's `CodeMode`, which saves nothing by itself, and the same with DBOS on SQLite."""

import asyncio
import os
import sqlite3
import sys
from collections.abc import Callable
from contextlib import closing
from functools import wraps

import script
from books import REQUEST, Books
from dbos import DBOS, SetWorkflowID
from pydantic_ai import Agent
from pydantic_ai.durable_exec.dbos import DBOSDurability
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import AgentInfo, FunctionModel
from pydantic_ai.usage import RequestUsage
from pydantic_ai_harness import CodeMode

CODE = {
    "in turn": """\
invoices = [await get_invoice(id=n) for n in await invoice_ids()]
due = [one["id"] for one in invoices if one["status"] == "open" and one["days_late"] > 30]
for id in due:
    await remind(id=id)
print("Reminders sent:", len(due))""",
    "at once": """\
import asyncio
invoices = await asyncio.gather(*[get_invoice(id=n) for n in await invoice_ids()])
due = [one["id"] for one in invoices if one["status"] == "open" and one["days_late"] > 30]
await asyncio.gather(*[remind(id=n) for n in due])
print("Reminders sent:", len(due))""",
}


def clerk(style: str, tools: list[Callable[..., object]], *capabilities: object) -> Agent:
    async def model(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
        last = messages[-1].parts[-1]
        assert last.part_kind != "retry-prompt", last.content
        if last.part_kind == "tool-return":
            part = TextPart(last.content["output"].strip())
        else:
            part = ToolCallPart("run_code", {"code": CODE[style]})
        # Given no usage, FunctionModel would estimate it.
        return ModelResponse([part], usage=RequestUsage(input_tokens=1, output_tokens=1))

    code_mode = CodeMode(max_tool_calls=1000)  # the default is 100
    return Agent(
        FunctionModel(model), name=style, tools=tools, capabilities=[code_mode, *capabilities]
    )


async def unsaved(books: Books) -> script.Figures:
    figures: script.Figures = {}
    for style in CODE:
        agent = clerk(style, [*books.readers("by id"), books.remind])
        with script.timed(figures, style):
            result = await agent.run(REQUEST)
        books.check(result.output)
    return figures


def as_step(method: Callable[..., object]) -> Callable[..., object]:
    """DBOS records a tool's result only if the tool is a step, which a bound method cannot be."""

    @DBOS.step()
    @wraps(method)
    def step(**arguments: object) -> object:
        return method(**arguments)

    return step


async def on_dbos(books: Books, store: str, records: int) -> script.Figures:
    # DBOS leaves SQLite's slower rollback journal on. WAL is Kvist's mode, and stays with the file.
    with closing(sqlite3.connect(store)) as database:
        database.execute("PRAGMA journal_mode=WAL")
    url = f"sqlite:///{store}"
    DBOS(config={"name": "books", "system_database_url": url, "enable_otlp": False})
    tools = [as_step(method) for method in (*books.readers("by id"), books.remind)]
    agents = {style: clerk(style, tools, DBOSDurability()) for style in CODE}

    @DBOS.workflow()
    async def workflow(style: str) -> str:
        return (await agents[style].run(REQUEST)).output

    figures: script.Figures = {}
    DBOS.launch()
    try:
        for style in CODE:
            with SetWorkflowID(style), script.timed(figures, style):
                output = await workflow(style)
            calls = 1 + records + len(books.reminded)
            books.check(output)
            steps = await DBOS.list_workflow_steps_async(style)
            recorded = sum(step["function_name"].startswith("Books.") for step in steps)
            assert recorded == calls, f"DBOS recorded {recorded} of {calls} tool calls"
    finally:
        DBOS.destroy(destroy_registry=True)
    return figures


def job(store: str, records: int, durable: bool) -> script.Figures:
    books = Books(records)
    return asyncio.run(on_dbos(books, store, records) if durable else unsaved(books))


if __name__ == "__main__":
    script.main(job)
    # Python's shutdown sometimes aborts in PyGILState_Release here, after the work is done.
    sys.stdout.flush()
    os._exit(0)
