"""Scripts through the front door."""

from textwrap import dedent

from kvist import Runtime, ScriptedIO, Session


def script(code):
    """Line 1 is the mark, so a line of `code` has the number that it seems to have in a test."""
    return "# kvist: script\n" + dedent(code).removeprefix("\n")


class Person(ScriptedIO):
    def __init__(self, answers=()):
        super().__init__(list(answers))
        self.heard = []

    def say(self, text):
        self.heard.append(text)


def session_with(*tools, agents=(), answers=(), scope=None):
    return Session(runtime=Runtime(list(agents), list(tools), Person(answers), scope))


def heard(session):
    return session.runtime.io.heard


def of_kind(session, kind):
    return [entry for entry in session.log if entry.kind == kind]
