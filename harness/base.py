"""The class that every harness extends."""

from harness.context import Context


class Harness:
    """Decides which frames a frozen model sees and how it reasons. Each question gets a new instance."""

    def answer(self, ctx: Context) -> str:
        """Return the letter, or the text, of the chosen option."""
        raise NotImplementedError("a harness must define answer(self, ctx)")
