"""A scripted agent for the fixture `hire`, and files for it to write."""

import os

from stages.axes import TEMPLATES, Charter
from tests.support.agents import (
    ANSWER,
    RETRIEVE,
    candidate,
    declared,
)
from tests.support.scripted import harness

BASE = candidate()
SOUND = {"out/1.py": harness(RETRIEVE, "frames.sort()", ANSWER), "out/1.json": declared()}
CHARTERS = {axis.name: Charter(axis, "m", "r", "f", "r", 1) for axis in TEMPLATES}
UNIFORM = "frames = ctx.uniform_indices(8)"


class Scribe:
    """An agent whose every attempt is a dict of files, or a function of the workspace. The last repeats."""

    has_shell = True

    def __init__(self, attempts):
        self.attempts = list(attempts)
        self.briefs = []

    def work(self, workspace, brief):
        self.briefs.append(brief)
        self.folder = workspace.folder
        attempt = self.attempts.pop(0) if len(self.attempts) > 1 else self.attempts[0]
        for path, content in (attempt(workspace) or {} if callable(attempt) else attempt).items():
            (workspace.folder / path).write_text(content)


def written(*lines, **fields):
    return {"out/1.py": harness(*lines), "out/1.json": declared(**fields)}


def shown(hire, brief, **constraints):
    """The files that an agent finds."""
    found = {}

    def look(workspace):
        paths = filter(os.path.isfile, workspace.folder.rglob("*"))
        found.update({str(path.relative_to(workspace.folder)): path.read_text() for path in paths})
        return SOUND

    hire(look, **constraints)[0].propose(brief)
    return found
