"""What the flow and the tree draw. They read the store only, and never load an app."""

from kvist.monitor.calls import Call, route
from kvist.monitor.pictures.flow import Flow, flow_of
from kvist.monitor.pictures.tree import Tree, tree_of


def flow(call: Call) -> Flow:
    record = call.session()
    return flow_of(call.store, record, call.number("until", record.length))


def tree(call: Call) -> Tree:
    row = call.backend.listing.row
    return tree_of(call.store, call.session(), lambda record: row(record)["status"])


ROUTES = [route("GET", "sessions/{id}/flow", flow), route("GET", "sessions/{id}/tree", tree)]
