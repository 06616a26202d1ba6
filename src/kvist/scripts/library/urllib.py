"""`urllib`, for `urllib.parse` alone."""

from kvist.scripts.library import urllib_parse as parse  # noqa: F401
