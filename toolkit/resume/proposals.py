"""A proposer that is never asked again for what it has given."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from pydantic import TypeAdapter

from harness.cache import content_key
from stages.axes import Charter
from stages.proposers.constraints import ProposerLog
from stages.protocols import Brief, Edit, Nomination, Proposer
from stages.records import Proposal

T = TypeVar("T")

_PROPOSALS = TypeAdapter(list[Proposal])
_CHARTERS = TypeAdapter(list[Charter])
_EDIT: TypeAdapter[Edit | None] = TypeAdapter(Edit | None)


class KeptProposals:
    """One that remembers earlier calls has `journal_state()`, giving JSON data, and `resume_from(state)`."""

    def __init__(self, proposer: Proposer, log: ProposerLog) -> None:
        self._proposer = proposer
        self._log = log

    def propose(self, brief: Brief) -> list[Proposal]:
        return self._once(f"propose for {_label(brief)}", _PROPOSALS, lambda: self._proposer.propose(brief))

    def nominate(self, nomination: Nomination) -> list[Charter]:
        asked = [one.name for one in nomination.pool], [axis.name for axis in nomination.templates]
        label = f"nominate #{content_key(asked)[:8]}"
        return self._once(label, _CHARTERS, lambda: self._proposer.nominate(nomination))

    def distil(self, brief: Brief, avoid: Sequence[Edit]) -> Edit | None:
        label = f"distil for {_label(brief)}, avoiding {len(avoid)}"
        return self._once(label, _EDIT, lambda: self._proposer.distil(brief, avoid))

    def _once(self, label: str, form: TypeAdapter[T], ask: Callable[[], T]) -> T:
        proposer: Any = self._proposer
        was_asked = False

        def work() -> tuple[object, object]:
            nonlocal was_asked
            was_asked = True
            given = form.dump_python(form.validate_python(ask()), warnings=False)
            return given, proposer.journal_state() if hasattr(proposer, "journal_state") else None

        given, state = self._log.once(label, work)
        if state is not None and not was_asked:
            proposer.resume_from(state)
        return form.validate_python(given)


def _label(brief: Brief) -> str:
    asked = (
        [candidate.name for candidate in brief.archive],
        list(brief.parents),
        brief.reference.name,
        [(slot.kind, slot.parent, slot.family) for slot in brief.slots],
        brief.charter and brief.charter.axis.name,
    )
    return f"{brief.stage} #{content_key(asked)[:8]}"
