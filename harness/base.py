"""The class that every harness extends."""

from harness.context import Context


class Harness:
    """Decides which frames a frozen model sees and how it reasons. Each question gets a new instance."""

    def answer(self, ctx: Context) -> str | float | tuple[float, float]:
        """Return the answer in the form that `ctx.kind` asks for.

        "choice": an option's letter or text. "open": text or a number. "grounding": a span, as text
        or as (start, end).
        """
        raise NotImplementedError("a harness must define answer(self, ctx)")
