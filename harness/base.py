"""The class that every harness extends."""

from harness.context import Context


class Harness:
    """Decides which frames a frozen model sees and how it reasons. Each question gets a new instance."""

    def answer(self, ctx: Context) -> str | tuple[float, float]:
        """Return the chosen option's letter or text; for grounding, a span as text or (start, end)."""
        raise NotImplementedError("a harness must define answer(self, ctx)")
