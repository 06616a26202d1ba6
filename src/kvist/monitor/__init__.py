"""The web monitor: a JSON API over a store, and the page that uses it.

It may import `kvist.sessions` and the layers below that, but not `kvist.fleet`, `kvist.folders` or
`kvist.cli`.

Start in `server`, which puts the app together. A request passes `security`, and `api` hands it to a
handler in `routes/`. Handlers share the caches in `backend`, and run sessions through `runner`. The
page is plain JavaScript with no build step, and starts at `page/main.js`.
"""
