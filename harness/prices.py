"""What tokens cost."""

from collections.abc import Mapping

from pydantic import BaseModel, ConfigDict, NonNegativeFloat


class Price(BaseModel):
    """In dollars for a million tokens."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached_input: NonNegativeFloat | None = None  # unset, cached tokens cost as much as others

    def of(self, input_tokens: float, output_tokens: float, cached_tokens: float = 0) -> float:
        """The dollars for a call or for many. The cached tokens are among the input tokens."""
        cached = self.input if self.cached_input is None else self.cached_input
        read = (input_tokens - cached_tokens) * self.input + cached_tokens * cached
        return (read + output_tokens * self.output) / 1e6


def dollars_of(price: Price | None, tally: Mapping[str, float]) -> float | None:
    """For the paid calls of an executor's tally. None without a price, or if their tokens went uncounted."""
    read, written, reused = (tally.get(f"{kind}_tokens", 0) for kind in ("prompt", "output", "reused"))
    if price is None or (tally.get("paid_calls") and not read):
        return None
    return price.of(read, written, reused)
