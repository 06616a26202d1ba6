"""Routes for the flow and tree diagrams. They only read the store."""

from kvist.monitor.api import ApiCall, route
from kvist.monitor.diagrams.flow import Flow, flow_of
from kvist.monitor.diagrams.tree import Tree, tree_of


def flow(call: ApiCall) -> Flow:
    record = call.session()
    return flow_of(call.store, record, call.number("until", record.length))


def tree(call: ApiCall) -> Tree:
    row = call.backend.index.row
    return tree_of(call.store, call.session(), lambda record: row(record)["status"])


ROUTES = [route("GET", "sessions/{id}/flow", flow), route("GET", "sessions/{id}/tree", tree)]
