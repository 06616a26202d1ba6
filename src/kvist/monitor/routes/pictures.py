"""To come."""

from starlette.routing import Route

ROUTES: list[Route] = []
