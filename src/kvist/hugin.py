"""For tools written for Hugin: import from here what they import from `gimle.hugin`."""
