"""What format 4 added to the app. It stands for a user's code, so never adapt it."""

from released import previewing_app

from kvist import KvistError, StubCompiler, tool
from kvist.compiler.protocol import PROBE

SCRIPT = "# kvist: script\narchive(order(orders()[0]['id'])['id'])"


@tool(read_only=True, untrusted=True)
def load_file(path: str) -> str:
    """A file that a customer sent."""
    return {"due.csv": "order,town\n41,Tromsø\n"}[path]


@tool(read_only=True)
def order(id: str) -> dict:
    """One order."""
    return {"id": id, "due": "2031-05-17"}


class Looking:
    def compile(self, source, context=None):
        self.seen = PROBE.get().look(source)
        if not self.seen.files:
            raise KvistError("there is no such file")
        PROBE.get().trial(program := StubCompiler().compile(SCRIPT))
        return program


def shop(store=None):
    env = previewing_app.shop(store)
    env.tools |= {"load_file": load_file, "order": order}
    return env
