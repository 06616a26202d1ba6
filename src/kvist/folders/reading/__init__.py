"""Read and check a folder's files. Start at `folder.read_folder`.

The reader does not stop at the first fault. Each value carries its `Place`, where any check can
record a fault and go on, so `kvist check` lists them all with their files and lines.

`nodes` parses YAML, and `schema` checks its keys and types. `configs`, `tasks`, `prompts` and
`tools` read each kind of file. `importer` imports the folder's Python.

It may import `folders.contents`, `folders.hugin` and the layers below `kvist.folders`.
"""
