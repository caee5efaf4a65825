"""From `proposer.backend` to a proposer. The code of `llm` and `command` is imported only when chosen."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import plugins
from harness.errors import InputError
from harness.sandbox.host import Sandbox
from stages.proposers.builtin import BuiltinProposer
from stages.proposers.constraints import Constraints, ProposerLog
from stages.proposers.settings import ProposerSettings
from stages.proposers.workspace.agent import Agent
from stages.proposers.workspace.briefs import Briefs
from stages.proposers.workspace.proposer import WorkspaceProposer
from stages.protocols import Proposer

_SETTING = "proposer.backend"
_METHODS = ("propose", "nominate", "distil")


@dataclass(frozen=True)
class ProposerBackend:
    open: Callable[[ProposerSettings, Constraints, ProposerLog], AbstractContextManager[Proposer]]
    check: Callable[[ProposerSettings, Sequence[Path]], object] = lambda settings, private: None
    is_agent: bool = False  # a model writes its code, from the briefs that the templates make


def check_proposer(settings: ProposerSettings, private: Sequence[Path], *, confined: bool) -> None:
    """Raise InputError, before anything is spent, if the proposer cannot work.

    `private` holds the data, the caches and the tracking store. `confined` says whether the
    operating system confines harness code here.
    """
    backend = _backend(settings)
    if backend.is_agent:
        if not confined and not settings.allow_unconfined:
            raise InputError(
                f"{_SETTING}: `{settings.backend}` runs code that a model wrote, and this system cannot "
                "confine it. Use Linux with libseccomp, or the builtin proposer, or set "
                "proposer.allow_unconfined=true to let that code run with your own rights."
            )
        Briefs(settings.templates)
    backend.check(settings, private)


def open_proposer(
    settings: ProposerSettings, constraints: Constraints, log: ProposerLog
) -> AbstractContextManager[Proposer]:
    return _backend(settings).open(settings, constraints, log)


def _backend(settings: ProposerSettings) -> ProposerBackend:
    return _USERS_OWN if plugins.is_plugin(settings.backend) else _BACKENDS[settings.backend]


def _check_llm(settings: ProposerSettings, private: Sequence[Path]) -> None:
    from stages.proposers.llm import check_llm

    check_llm(settings)


@contextmanager
def _open_llm(settings: ProposerSettings, constraints: Constraints, log: ProposerLog) -> Iterator[Proposer]:
    from stages.proposers.llm import LlmAgent

    with (
        closing(LlmAgent(settings, constraints, log)) as agent,
        _in_workspace(agent, settings, constraints, log) as proposer,
    ):
        yield proposer


def _check_command(settings: ProposerSettings, private: Sequence[Path]) -> None:
    from stages.proposers.command import check_command

    check_command(settings, private)


def _open_command(
    settings: ProposerSettings, constraints: Constraints, log: ProposerLog
) -> AbstractContextManager[Proposer]:
    from stages.proposers.command import CommandAgent

    return _in_workspace(CommandAgent(settings, log), settings, constraints, log)


@contextmanager
def _in_workspace(
    agent: Agent, settings: ProposerSettings, constraints: Constraints, log: ProposerLog
) -> Iterator[Proposer]:
    with closing(Sandbox(constraints.limits.cpu_s, constraints.limits.memory_mb)) as sandbox:
        yield WorkspaceProposer(agent, settings, constraints, log, sandbox)


def _own_class(settings: ProposerSettings) -> Any:
    """The user's class, if it has a proposer's methods and takes a proposer's arguments."""
    own = plugins.load(_SETTING, settings.backend)
    # A subclass of Proposer inherits empty methods.
    if missing := [name for name in _METHODS if getattr(own, name, None) in (None, getattr(Proposer, name))]:
        raise _unusable(settings, f"has no method {' or '.join(missing)}")
    try:
        inspect.signature(own).bind(settings, None)
    except (TypeError, ValueError) as error:
        raise _unusable(settings, f"cannot be called with (settings, constraints): {error}") from None
    return own


def _open_own(
    settings: ProposerSettings, constraints: Constraints, log: ProposerLog
) -> AbstractContextManager[Proposer]:
    own = _own_class(settings)
    try:
        return nullcontext(own(settings, constraints))
    except Exception as error:
        raise _unusable(settings, f"failed to start ({type(error).__name__}: {error})") from error


def _unusable(settings: ProposerSettings, problem: str) -> InputError:
    _, module, name = plugins.split_name(settings.backend)
    return InputError(
        f"{_SETTING}: {module}:{name} {problem}. Write it as a class like `Proposer` in stages/protocols.py."
    )


_BACKENDS = {
    "builtin": ProposerBackend(lambda settings, constraints, log: nullcontext(BuiltinProposer(constraints))),
    "llm": ProposerBackend(_open_llm, _check_llm, is_agent=True),
    "command": ProposerBackend(_open_command, _check_command, is_agent=True),
}
_USERS_OWN = ProposerBackend(_open_own, lambda settings, private: _own_class(settings))
