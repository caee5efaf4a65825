"""From settings to a proposer. Each back end is imported only when it is chosen."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from harness.errors import InputError
from harness.sandbox.host import Sandbox
from stages.proposers.builtin import BuiltinProposer
from stages.proposers.constraints import Constraints, Journal
from stages.proposers.settings import ProposerSettings
from stages.proposers.workspace.agent import Agent
from stages.proposers.workspace.briefs import Briefs
from stages.proposers.workspace.proposer import WorkspaceProposer
from stages.protocols import Proposer


def check_proposer(settings: ProposerSettings, private: Sequence[Path], *, confined: bool) -> None:
    """Raise InputError, before anything is spent, if the proposer cannot work.

    `private` holds the data, the caches and the tracking store. `confined` says whether the
    operating system confines harness code here.
    """
    if settings.backend == "builtin":
        return
    if not confined and not settings.allow_unconfined:
        raise InputError(
            f"proposer.backend: `{settings.backend}` runs code that a model wrote, and this system cannot "
            "confine it. Use Linux with libseccomp, or the builtin proposer, or set "
            "proposer.allow_unconfined=true to let that code run with your own rights."
        )
    Briefs(settings.templates)
    if settings.backend == "llm":
        from stages.proposers.llm import check_llm

        check_llm(settings)
    else:
        from stages.proposers.command import check_command

        check_command(settings, private)


@contextmanager
def open_proposer(settings: ProposerSettings, terms: Constraints, journal: Journal) -> Iterator[Proposer]:
    if settings.backend == "builtin":
        yield BuiltinProposer(terms)
        return
    with ExitStack() as stack:
        agent: Agent
        if settings.backend == "llm":
            from stages.proposers.llm import LlmAgent

            agent = stack.enter_context(closing(LlmAgent(settings, terms, journal)))
        else:
            from stages.proposers.command import CommandAgent

            agent = CommandAgent(settings, journal)
        sandbox = stack.enter_context(closing(Sandbox(terms.limits.cpu_s, terms.limits.memory_mb)))
        yield WorkspaceProposer(agent, settings, terms, journal, sandbox)
