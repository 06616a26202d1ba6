"""Kvist's agent with `run_python`, in memory or on a SQLite store that syncs every commit."""

import script
from books import REQUEST, Books
from ways import SCRIPTS, coder, outcome, tools_of

from kvist import Agent, Environment

CODE = {
    "in turn": SCRIPTS["by id"],
    "at once": """\
invoices = parallel(get_invoice(n) for n in invoice_ids())
due = [one["id"] for one in invoices if one["status"] == "open" and one["days_late"] > 30]
parallel(remind(n) for n in due)
print("Reminders sent:", len(due))""",
}


def job(store: str, records: int, durable: bool) -> script.Figures:
    figures: script.Figures = {}
    books = Books(records)
    for style, code in CODE.items():
        model = coder(f"{code}  # {records}")  # or the warm-up's checked script would be reused
        clerk = Agent("clerk", model=model, tools=[*tools_of(books, "by id"), "run_python"])
        with Environment([clerk], store=store if durable else None) as env:
            env.session()  # opens the store, which neither framework is timed for
            with script.timed(figures, style):
                result = env.session().call("clerk", REQUEST)
        books.check(outcome(result))
    return figures


if __name__ == "__main__":
    script.main(job)
