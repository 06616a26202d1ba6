"""The monitor's views of a session, asked for in this process, with no server."""

from types import SimpleNamespace
from urllib.parse import urlencode

import msgspec
from starlette.requests import Request

from kvist.monitor.api import ApiCall
from kvist.monitor.backend import Backend
from kvist.monitor.routes import compare, sessions
from kvist.sessions.hosting import HostedApp


class Views:
    """Each method gives its route's reply, as JSON text."""

    def __init__(self, store):
        self.backend = Backend(HostedApp(store, None, {"app": "none"}, {}, False), "store")

    def entry(self, id, seq, **query):
        return self._get(sessions.entry, query, id=id, seq=str(seq))

    def entries(self, id, **query):
        return self._get(sessions.entries, query, id=id)

    def flow(self, id, **query):
        return self._get(sessions.flow, query, id=id)

    def tree(self, id):
        return self._get(sessions.tree, {}, id=id)

    def compare(self, id, other, **query):
        return self._get(compare._comparison, query, id=id, other=other)

    def _get(self, handler, query, **path):
        app = SimpleNamespace(state=SimpleNamespace(backend=self.backend))
        scope = {"type": "http", "app": app, "path_params": path}
        request = Request(scope | {"query_string": urlencode(query).encode()})
        return msgspec.json.encode(handler(ApiCall(request)))
