"""LangGraph with its SQLite checkpointer, as its tutorials set it up, or tuned for speed."""

import asyncio
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Annotated, Any, TypedDict

import script
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode, tools_condition

State = dict[str, Any]
NEVER = 10**9
FEWER_SYNCS = "PRAGMA synchronous = NORMAL"


def appended(messages: list, writes: list[list]) -> list:
    """Cheaper than LangGraph's own reducer, which also replaces and removes messages by id."""
    return messages + [message for write in writes for message in write]


class DeltaState(TypedDict):
    messages: Annotated[list, DeltaChannel(appended, snapshot_frequency=NEVER)]


def model(state: State) -> State:
    page = script.next_page(state["messages"][0].content, len(state["messages"]))
    if page is None:
        return {"messages": [AIMessage(script.ANSWER)]}
    call = {"name": "fetch", "args": {"page": page}, "id": f"call_{page}"}
    return {"messages": [AIMessage("", tool_calls=[call])]}


async def slow_model(state: State) -> State:
    await asyncio.sleep(script.CROWD_MODEL_SECONDS)
    return model(state)


def plain_tools(state: State) -> State:
    [call] = state["messages"][-1].tool_calls
    return {"messages": [ToolMessage(script.fetch(**call["args"]), tool_call_id=call["id"])]}


def builder(model: Callable[[State], Any], tuned: bool) -> StateGraph:
    graph = StateGraph(DeltaState if tuned else MessagesState)
    graph.add_node("model", model)
    graph.add_node("tools", plain_tools if tuned else ToolNode([script.fetch]))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    return graph


@contextmanager
def app(store: str, tuned: bool) -> Iterator[CompiledStateGraph]:
    with SqliteSaver.from_conn_string(store) as saver:
        saver.setup()
        if tuned:
            saver.conn.execute(FEWER_SYNCS)
        yield builder(model, tuned).compile(checkpointer=saver)


def thread(agent: int = 0, **place: str) -> dict[str, Any]:
    return {"configurable": {"thread_id": str(agent), **place}, "recursion_limit": NEVER}


def results(state: State) -> list[object]:
    return [message.content for message in state["messages"] if message.type == "tool"]


def loop(store: str, rounds: int, tuned: bool) -> script.Figures:
    figures: script.Figures = {}
    start = {"messages": [HumanMessage(script.prompt(rounds))]}
    with app(store, tuned) as graph, script.timed(figures, "round_ms", per=rounds):
        state = graph.invoke(start, thread(), durability="sync")
    figures["disk_mb"] = script.disk_mb(store)

    assert state["messages"][-1].content == script.ANSWER
    with app(store, tuned) as graph:
        script.check(results(graph.get_state(thread()).values), rounds)
    return figures


def crowd(store: str, agents: int, tuned: bool) -> script.Figures:
    figures: script.Figures = {}

    async def run_one(graph: CompiledStateGraph, agent: int) -> None:
        start = {"messages": [HumanMessage(script.prompt(script.CROWD_ROUNDS, agent))]}
        state = await graph.ainvoke(start, thread(agent), durability="sync")
        assert state["messages"][-1].content == script.ANSWER

    async def run_all() -> None:
        async with AsyncSqliteSaver.from_conn_string(store) as saver:
            await saver.setup()
            if tuned:
                await saver.conn.execute(FEWER_SYNCS)
            graph = builder(slow_model, tuned).compile(checkpointer=saver)
            with script.timed(figures, "crowd_seconds", per=1000):
                await asyncio.gather(*(run_one(graph, agent) for agent in range(agents)))

    asyncio.run(run_all())
    figures["crowd_mb"] = script.peak_mb()

    with app(store, tuned) as graph:
        for agent in range(agents):
            script.check(results(graph.get_state(thread(agent)).values), script.CROWD_ROUNDS, agent)
    return figures


def reopen(store: str, rounds: int, tuned: bool) -> script.Figures:
    """Open the thread that `loop` left, and fork it."""
    figures: script.Figures = {}
    with app(store, tuned) as graph, closing(sqlite3.connect(store, isolation_level=None)) as db:
        with script.timed(figures, "open_ms"):
            snapshot = graph.get_state(thread())
        script.check(results(snapshot.values), rounds)

        # Two checkpoints come before the first round, and each round adds two.
        ids = [id for (id,) in db.execute("SELECT checkpoint_id FROM checkpoints ORDER BY 1")]
        middle = thread(checkpoint_ns="", checkpoint_id=ids[1 + rounds // 2 * 2])
        with script.timed(figures, "fork_ms"):  # a plain copy is its cheapest fork
            fork = graph.update_state(middle, None, as_node="__copy__")
        with script.timed(figures, "open_fork_ms"):
            snapshot = graph.get_state(fork)
        assert snapshot.next == ("model",)
        script.check(results(snapshot.values), rounds // 2)

        # The fork is now the thread's head, and the next process is to open the whole thread.
        db.execute("DELETE FROM checkpoints WHERE checkpoint_id > ?", [ids[-1]])
    return figures


if __name__ == "__main__":
    script.main(loop, crowd, reopen)
