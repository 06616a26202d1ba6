"""The web page and its JSON routes."""
