"""Apps kept as folders of YAML and Python, in a superset of Hugin's format.

It may import `kvist.sessions` and the layers below that, but not `kvist.fleet`, `kvist.monitor` or
`kvist.environment`.

Start in `loading`. A load has two steps: `reading/` checks the files and returns the plain records
of `contents`, and `loading` builds Kvist's agents, tools and tasks from those. It gets help from
`templating`, `state_machines` and `hugin/`, which runs tools that were written for Hugin.
"""
