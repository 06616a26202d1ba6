"""Loosely worded requests in a bicycle workshop, for score_requests.py. Model-labelled."""

EVENTS: list[str] = []


def job(number: int) -> dict[str, object]:
    """A repair job, with the fields owner, status and cost."""
    EVENTS.append(f"job {number}")
    status = "ready" if number == 31 else "waiting"
    return {"owner": f"<owner {number}>", "status": status, "cost": 180 if number == 31 else 45}


def open_jobs() -> list[int]:
    """Numbers of the jobs that are not closed."""
    EVENTS.append("open_jobs")
    return [31, 58]


def close_job(number: int) -> str:
    """Close a job."""
    EVENTS.append(f"close_job {number}")
    return "closed"


def on_shelf(part: str) -> int:
    """How many of a part we have."""
    EVENTS.append(f"on_shelf {part}")
    return 1 if "chain" in part.lower() else 73


def reorder(part: str, count: int) -> str:
    """Order a part from the supplier."""
    EVENTS.append(f"reorder {part}|{count}")
    return "ordered"


def notify(customer: str, text: str) -> str:
    """Message a customer."""
    EVENTS.append(f"notify {customer}|{text}")
    return "sent"


def mechanic(prompt: str) -> str:
    """Diagnoses faults and explains repairs."""
    EVENTS.append(f"mechanic {prompt}")
    return "<advice>"


def wordsmith(prompt: str) -> str:
    """Writes adverts, notices and polite letters."""
    EVENTS.append(f"wordsmith {prompt}")
    return "<draft>"


TOOLS = [job, open_jobs, close_job, on_shelf, reorder, notify]
AGENTS = [mechanic, wordsmith]

CASES = [
    ("got any brake pads in?", [([], ["on_shelf brake pads?$", "say .*73"])]),
    ("whose bike is job 58", [([], ["job 58$", "say .*<owner 58>"])]),
    ("we're low on inner tubes, get 30 more in", [([], [r"reorder inner tubes?\|30$"])]),
    ("14, 15 and 22 are all done, close them",
     [([], ["close_job 14$", "close_job 15$", "close_job 22$"])]),
    ("see if 31 is ready, and if so let the owner know they can pick it up",
     [([], ["job 31$", r"notify <owner 31>\|."])]),
    ("a customer's gears keep slipping on hills, what could that be?",
     [([], ["mechanic .*slip", "say .*<advice>"])]),
    ("what's still open", [([], ["open_jobs", "say .*58"])]),
    ("Count the chains. Under 5 and I want 10 more ordered, otherwise just give me the count",
     [([], ["on_shelf chains?$", r"reorder chains?\|10$"])]),
    ("close 40, but make sure with me before you do",
     [(["yes"], ["ask", "close_job 40$"]), (["no"], ["ask"])]),
    ("Morning! Could you run through the open jobs and tell me what each one costs? Cheers",
     [([], ["open_jobs", "job 31$", "job 58$", "say .*45"])]),
    ("I need an apology for the delay written up and sent to Noor",
     [([], ["wordsmith .*(delay|apolog)", r"notify Noor\|.*<draft>"])]),
    ("ask me for a job number and then show me where it's at",
     [(["58"], ["ask", "job 58$", "say .*waiting"])]),
    ("keep coming up with slogans for the spring sale till I tell you one's good",
     [(["no", "yes"], ["wordsmith", "ask"] * 2)]),
    ("two things: order 4 saddles, and tell Jun his bike wont be done til friday",
     [([], [r"reorder saddles?\|4$", r"notify Jun\|.*friday"])]),
    ("any open job that's ready, close it",
     [([], ["open_jobs", "job 31$", *["close_job 31$|job 58$"] * 2], "close_job 58")]),
    ("get the symptoms off me, run them by the mechanic, and have the answer made into a letter",
     [(["it squeaks"], ["ask", "mechanic .*squeaks", "wordsmith .*<advice>", "say .*<draft>"])]),
    ("if job 31 comes to more than 150, warn the owner about the price",
     [([], ["job 31$", r"notify <owner 31>\|."])]),
    ("print a receipt for job 31 on the till", []),
    ("put the kettle on", []),
    ("what time does the supplier close today?", []),
]  # fmt: skip
