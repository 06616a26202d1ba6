"""Apps kept as folders of YAML and Python, in a superset of the format that Hugin uses."""
