"""A team that reads documents, and an agent that recalls what it found. See README.md."""

from pathlib import Path

from kvist import Agent, Budget, Environment

FOLDER = Path(__file__).parent / "documents"
DOCUMENTS = {path.stem.lower(): path for path in sorted(FOLDER.glob("*.txt"))}


def read_document(name: str) -> str:
    """Read a document by its name."""
    if name.lower() not in DOCUMENTS:
        raise ValueError(f"the documents are {', '.join(DOCUMENTS)}")
    return DOCUMENTS[name.lower()].read_text(encoding="utf-8")


researcher = Agent(
    "researcher",
    "Read the document that you are given, with read_document. Then call write_state with "
    "namespace 'findings', the document's name as the key, and as the value the sentences that "
    "answer the question. Then reply: Done.",
    tools=[read_document, "write_state"],
    namespaces={"findings": "rw"},
    description="Looks for an answer in one document. Give it the name and the question.",
)

lead = Agent(
    "lead",
    f"You lead a research team. The documents are: {', '.join(DOCUMENTS)}.\n"
    "1. Call researcher once for each document, all in one reply. "
    "Give each the name of its document and the question.\n"
    "2. Call read_state with namespace 'findings'.\n"
    "3. Call save_insight with an answer that holds the facts from all the findings.\n"
    "4. Reply with that answer.",
    tools=[researcher, "read_state", "save_insight"],
    namespaces={"findings": "r"},
    budget=Budget(calls=30),
)

librarian = Agent(
    "librarian",
    "Answer from long-term memory alone. Search it with query_artifacts, and read the best match "
    "with get_artifact_content. If nothing is found, say that you do not know.",
    tools=["query_artifacts", "get_artifact_content"],
    budget=Budget(calls=10),
)

env = Environment([lead, researcher, librarian])
