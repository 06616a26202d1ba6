"""Loosely worded requests to tune the compiler on, for score_requests.py. Model-labelled."""

EVENTS: list[str] = []


def recordings(project: str) -> list[str]:
    """The names of the tracks in a project."""
    EVENTS.append(f"recordings {project}")
    return ["<R1>", "<R2>"]


def track_info(track: str) -> dict:
    """A track's details, with the fields bpm, key and lyrics."""
    EVENTS.append(f"track_info {track}")
    return {"bpm": 148 if "rush" in track.lower() else 92, "key": "F minor", "lyrics": "<lyrics>"}


def metronome(bpm: int) -> str:
    """Start a click at a tempo."""
    EVENTS.append(f"metronome {bpm}")
    return "clicking"


def export_track(track: str, file_format: str) -> str:
    """Render a track as mp3, wav or flac and return the file's path."""
    EVENTS.append(f"export_track {track} | {file_format}")
    return "<path>"


def upload(path: str) -> str:
    """Put a file online and return a link to share."""
    EVENTS.append(f"upload {path}")
    return "<link>"


def add_to_playlist(track: str, playlist: str) -> bool:
    """Add a track to a playlist."""
    EVENTS.append(f"add_to_playlist {track} | {playlist}")
    return True


def lyricist(prompt: str) -> str:
    """Writes lyrics and thinks up song titles."""
    EVENTS.append(f"lyricist {prompt}")
    return "<words>"


def engineer(prompt: str) -> str:
    """Gives advice on recording and mixing."""
    EVENTS.append(f"engineer {prompt}")
    return "<advice>"


TOOLS = [recordings, track_info, metronome, export_track, upload, add_to_playlist]
AGENTS = [lyricist, engineer]

CASES = [
    ("click at 104 pls", [([], ["metronome 104$"])]),
    (
        "I can never remember what key Paper Boats is in...",
        [([], ["track_info Paper Boats$", "say .*F minor"])],
    ),
    (
        "My Sunday playlist is missing Low Tide, would you mind fixing that?",
        [([], [r"add_to_playlist Low Tide \| Sunday( playlist)?$"])],
    ),
    ("Book me a dentist appointment for Tuesday.", []),
    (
        "Want to practise Northbound, so set the metronome to whatever its tempo is",
        [([], ["track_info Northbound$", "metronome 92$"])],
    ),
    (
        "I need a link I can send Sam to an mp3 of Glasshouse",
        [([], [r"export_track Glasshouse \| mp3$", "upload <path>$", "say .*<link>"])],
    ),
    (
        "Ask me for a track. Faster than 120 bpm belongs in the Workout playlist, "
        "anything else in Chill.",
        [
            (
                ["Gold Rush"],
                ["ask", "track_info Gold Rush$", r"add_to_playlist Gold Rush \| Workout$"],
            ),
            (["Ember"], ["ask", "track_info Ember$", r"add_to_playlist Ember \| Chill$"]),
        ],
    ),
    (
        "Export evrything in the Demos project as wav",
        [([], ["recordings Demos$", r"export_track <R1> \| wav$", r"export_track <R2> \| wav$"])],
    ),
    ("Can you delete the track Ember for good? It's awful", []),
    (
        "Pitch me titles for a song about leaving home, one at a time, and ask if I "
        "like it. Stop when I say yes.",
        [
            (["no", "yes"], ["lyricist .*leaving home", "ask", "lyricist", "ask"]),
            (["yes"], ["lyricist .*leaving home", "ask"]),
        ],
    ),
    (
        "Ugh, the vocals sound so muddy whenever the bass comes in. What do I do?",
        [([], ["engineer .*mudd", "say .*<advice>"])],
    ),
    (
        "Export time! Two things to ask me:\n"
        "1. which track\n"
        "2. which format\n"
        "Then export it and tell me where the file is.",
        [(["Ember", "flac"], ["ask", "ask", r"export_track Ember \| flac$", "say .*<path>"])],
    ),
]
