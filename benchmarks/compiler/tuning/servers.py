"""Loosely worded requests to tune the compiler on, for score_requests.py. Model-labelled."""

EVENTS: list[str] = []


def server_status(host: str) -> dict:
    """A server's health, with the fields load and state."""
    EVENTS.append(f"server_status {host}")
    return {"load": 93 if host == "web-2" else 12, "state": f"<state of {host}>"}


def restart_server(host: str) -> str:
    """Restart a server."""
    EVENTS.append(f"restart_server {host}")
    return "restarted"


def open_tickets() -> list[str]:
    """Titles of the open support tickets."""
    EVENTS.append("open_tickets ")
    return ["<T1>", "<T2>"]


def post_message(channel: str, text: str) -> str:
    """Post a message in a chat channel."""
    EVENTS.append(f"post_message {channel}|{text}")
    return "posted"


def read_log(service: str) -> str:
    """The latest lines of a service's log."""
    EVENTS.append(f"read_log {service}")
    return f"<log of {service}>"


def analyst(prompt: str) -> str:
    """Explains errors and suggests fixes."""
    EVENTS.append(f"analyst {prompt}")
    return "<analysis>"


def drafter(prompt: str) -> str:
    """Writes announcements and replies."""
    EVENTS.append(f"drafter {prompt}")
    return "<draft>"


TOOLS = [server_status, restart_server, open_tickets, post_message, read_log]
AGENTS = [analyst, drafter]

CASES = [
    (
        "is web-2 ok? if load is above 80 restart it",
        [([], ["server_status web-2$", "restart_server web-2$"])],
    ),
    (
        "check db1, db2 and db3 and tell me what state they're in",
        [
            (
                [],
                [
                    "server_status db1$",
                    "server_status db2$",
                    "server_status db3$",
                    "say .*<state of db3>",
                ],
            )
        ],
    ),
    (
        "I want to restart a server - ask which one and make sure I really mean it",
        [(["db1", "yes"], ["ask", "ask", "restart_server db1$"]), (["db1", "no"], ["ask", "ask"])],
    ),
    (
        "for every open ticket get the analyst to suggest a fix and show me",
        [
            (
                [],
                [
                    "open_tickets",
                    "analyst .*<T1>",
                    "say .*<analysis>",
                    "analyst .*<T2>",
                    "say .*<analysis>",
                ],
            )
        ],
    ),
    ("post in #ops that the deploy is finished", [([], ["post_message #?ops\\|.*deploy"])]),
    (
        "have the drafter write an apology for the outage, show me, and only "
        "if I approve post it to #news",
        [
            (
                ["yes"],
                ["drafter .*apolog", "say .*<draft>", "ask", "post_message #?news\\|.*<draft>"],
            ),
            (["no"], ["drafter .*apolog", "say .*<draft>", "ask"]),
        ],
    ),
    (
        "Can you find out the load on api-1 and let #infra know what it is? thanks!",
        [([], ["server_status api-1$", "post_message #?infra\\|.*12"])],
    ),
    (
        "billing keeps crashing. grab its log and have the analyst explain",
        [([], ["read_log billing$", "analyst .*<log of billing>", "say .*<analysis>"])],
    ),
    ("renew the TLS certificate for shop.example.com", []),
    ("anything open right now? list the tickets", [([], ["open_tickets", "say .*<T2>"])]),
    (
        "The analyst should go over the nginx log, then the drafter turns that "
        "into a status update for the team channel",
        [
            (
                [],
                [
                    "read_log nginx$",
                    "analyst .*<log of nginx>",
                    "drafter .*<analysis>",
                    "post_message #?team\\|.*<draft>",
                ],
            )
        ],
    ),
    ("bounce cache-3", [([], ["restart_server cache-3$"])]),
]
