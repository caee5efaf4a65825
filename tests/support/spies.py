"""What a search shows its proposer and its user."""

from dataclasses import replace

from harness.settings import HarnessSettings
from stages.proposers.builtin import BuiltinProposer
from stages.proposers.constraints import Constraints
from tests.support.scripted import harness
from toolkit.terminal.show import show

LEAKER = harness("raise type(ctx.question, (KeyError,), {})(ctx.question, ctx.options)")
MARKER = "xyzzy"


class Spy(BuiltinProposer):
    """Keeps all that it is told, and tries once to get a question out through a crash."""

    def __init__(self):
        super().__init__(Constraints(HarnessSettings(frames=4), 256))
        self.told = []

    def propose(self, brief):
        self.told.append(brief)
        proposals = super().propose(brief)
        if brief.stage == "warm":
            proposals[0] = replace(proposals[0], name="leaker", source=LEAKER)
        return proposals

    def nominate(self, nomination):
        self.told.append(nomination)
        return super().nominate(nomination)

    def distil(self, brief, avoid):
        self.told.append((brief, avoid))
        return super().distil(brief, avoid)


def printed(result, capsys):
    show(result)
    return " ".join(capsys.readouterr().out.split())
