"""Burr, with its SQLite persister and no tracker."""

import script
from burr.core import ApplicationBuilder, State, action, default, when
from burr.core.persistence import SQLitePersister


@action(reads=["messages"], writes=["messages", "answered"])
def model(state: State) -> State:
    page = script.next_page(state["messages"][0]["text"], len(state["messages"]))
    if page is None:
        reply = {"role": "assistant", "text": script.ANSWER}
    else:
        reply = {"role": "assistant", "tool": "fetch", "arguments": {"page": page}}
    return state.append(messages=reply).update(answered=page is None)


@action(reads=["messages"], writes=["messages"])
def tools(state: State) -> State:
    text = script.fetch(**state["messages"][-1]["arguments"])
    return state.append(messages={"role": "tool", "text": text})


@action(reads=[], writes=[])
def end(state: State) -> State:
    return state


def loop(store: str, rounds: int) -> script.Figures:
    figures: script.Figures = {}
    with SQLitePersister(store) as persister:
        persister.initialize()
        app = (
            ApplicationBuilder()
            .with_actions(model, tools, end)
            .with_transitions(
                ("model", "end", when(answered=True)),
                ("model", "tools", default),
                ("tools", "model"),
            )
            .with_state(messages=[{"role": "user", "text": script.prompt(rounds)}])
            .with_entrypoint("model")
            .with_identifiers(app_id="0", partition_key="reader")
            .with_state_persister(persister)
            .build()
        )
        with script.timed(figures, "round_ms", per=rounds):
            app.run(halt_before=["end"])
    figures["disk_mb"] = script.disk_mb(store)

    with SQLitePersister(store) as persister:
        saved = persister.load("reader", "0", sequence_id=2 * rounds)["state"]["messages"]
    assert saved[-1]["text"] == script.ANSWER
    script.check((message["text"] for message in saved if message["role"] == "tool"), rounds)
    return figures


if __name__ == "__main__":
    script.main(loop)
