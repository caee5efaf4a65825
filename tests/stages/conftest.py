from contextlib import closing

import pytest

from harness.sandbox.host import Sandbox
from stages.proposers.constraints import Constraints
from stages.proposers.settings import ProposerSettings
from stages.proposers.workspace.proposer import WorkspaceProposer
from tests.support.agents import (
    LIMITS,
    Diary,
)
from tests.support.scribe import Scribe


@pytest.fixture(scope="module")
def hire():
    def hire(*attempts, templates=None, **constraints):
        agent, settings = Scribe(attempts), ProposerSettings(templates=templates, send_backs=2)
        return WorkspaceProposer(agent, settings, Constraints(LIMITS, **constraints), Diary(), sandbox), agent

    with closing(Sandbox(LIMITS.cpu_s, LIMITS.memory_mb)) as sandbox:
        yield hire
