"""One module for each part of the API. Each lists its handlers in `ROUTES`."""
