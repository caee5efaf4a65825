"""The `memory` family: notes that last for one question."""

from typing import TYPE_CHECKING

from harness.primitives.declaration import PrimitiveFamily, primitive

if TYPE_CHECKING:
    from harness.runtime.session import Session

MEMORY = PrimitiveFamily("memory", "notes written")


class _Notes(list[str]):
    """Those of one question."""


@primitive(MEMORY)
def note(session: "Session", text: str) -> None:
    """Keep a note, cut to what is left of the memory budget."""
    if kept := text.strip()[: session.limits.memory_chars - int(session.usage.memory_chars)]:
        session.state(_Notes).append(kept)
        session.count(MEMORY)
        session.usage.memory_chars += len(kept)


@primitive()
def digest(session: "Session") -> str:
    """All the notes, a line each."""
    return "\n".join(session.state(_Notes))
