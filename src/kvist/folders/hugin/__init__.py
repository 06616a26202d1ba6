"""Tools written for Hugin, run as Kvist tools."""
