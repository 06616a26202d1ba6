"""What a store holds, as plain JSON that later releases can be held to."""

import dataclasses
from pathlib import Path

import msgspec

CLASS = "@"  # the key that tells an object with fields from a user's dict


def folder_of(version):
    return Path(__file__).with_name(f"format-{version}")


def plain(value):
    """Defaults are spelled out, since changing one would change what old entries mean."""
    if isinstance(value, msgspec.Struct):
        fields = value.__struct_fields__
    elif dataclasses.is_dataclass(value):
        fields = [field.name for field in dataclasses.fields(value)]
    elif isinstance(value, dict):
        return {key: plain(part) for key, part in value.items()}
    else:
        return list(map(plain, value)) if isinstance(value, list | tuple) else value
    return {CLASS: type(value).__name__} | {name: plain(getattr(value, name)) for name in fields}


def facts_of_session(session):
    yield from (("entry", entry) for entry in session.log)
    yield from (("turn", turn) for turn in session.history)
    yield from (("question", question) for question in session.questions)
    yield "scope", session.scope
    yield "state", session.state


def facts_of(env):
    """Rows of an owner, a kind of fact, and the fact."""
    for record in sorted(env.store.sessions(), key=lambda record: record.id):
        row = plain(record)
        del row["summary"]  # only a digest, which a release is free to make anew
        yield [record.id, "session", row]
        for kind, fact in facts_of_session(env.session(record.id)):
            yield [record.id, kind, plain(fact)]
    artifacts = env.store.artifacts()
    for artifact in artifacts.list(None):
        yield [artifact.id, "artifact", plain(artifact)]
        yield [artifact.id, "reviews", plain(artifacts.reviews(None, artifact.id))]


def without_new_fields(now, recorded):
    if isinstance(now, list) and isinstance(recorded, list) and len(now) == len(recorded):
        return list(map(without_new_fields, now, recorded))
    if isinstance(now, dict) and isinstance(recorded, dict):
        kept = [key for key in now if key in recorded or CLASS not in recorded]
        return {key: without_new_fields(now[key], recorded.get(key)) for key in kept}
    return now
