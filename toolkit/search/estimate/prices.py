"""From counts of work to calls, tokens, dollars and hours."""

from dataclasses import dataclass

from harness.prices import Price
from toolkit.config.settings import Config
from toolkit.search.estimate.answers import Amounts
from toolkit.search.estimate.proposer import TOKENS_A_SECOND
from toolkit.search.estimate.trial import CHARS_A_TOKEN, SMALL, Footage, TrialRates

_TRACKING_S = 0.15  # for a candidate, in a local MLflow store


@dataclass(frozen=True)
class Cost:
    calls: int  # that no cache answers
    tokens: int | None  # read and written; None if the model does not count them
    dollars: float | None  # None without a price
    hours: float

    @classmethod
    def of(
        cls, price: Price | None, calls: float, read: float, written: float, cached: float, seconds: float
    ) -> "Cost":
        tokens = None if calls and not read else round(read + written)
        dollars = price.of(read, written, min(cached, read)) if price and tokens is not None else None
        return cls(round(calls), tokens, dollars, seconds / 3600)


@dataclass(frozen=True)
class Tariff:
    config: Config
    rates: TrialRates
    footage: Footage
    answer_s: float  # this machine's time for an answer that makes no call
    speed_up: float  # how many times as many calls run at once in a search as in the trial
    frames: float  # in all the videos

    def parts(self, work: Amounts) -> dict[str, Cost]:
        return {
            "executor": self._executor(work),
            "retriever": self._retriever(work),
            "proposer": self._proposer(work),
            "other": self._other(work),
        }

    def hours(self, work: Amounts) -> tuple[float, float]:
        """If the models and this machine work side by side, and if they take turns."""
        executor, retriever, proposer, other = (part.hours for part in self.parts(work).values())
        is_server = self.config.executor.traits.is_server
        waiting = is_server * work["waits"] * self.rates.small_picture.seconds / 3600
        shares = (executor + retriever, other, waiting)
        return proposer + max(shares), proposer + sum(shares)

    def _executor(self, work: Amounts) -> Cost:
        rates, text, calls = self.rates, self.rates.text, work["calls"]
        picture = max(rates.shown.read - text.read, 0) / rates.frames
        # Some models spend the same on every picture, and others go by its pixels.
        by_size = min(max(rates.new_picture.read - rates.small_picture.read, 0) / (1 - SMALL), picture)
        shown, first = (
            work[f"{which}shown"] * (picture - by_size) + work[f"{which}size"] * by_size
            for which in ("", "first_")
        )
        longer = (work["chars"] - calls * rates.prompt_chars) / CHARS_A_TOKEN
        read = text.read and calls * text.read + longer + shown
        cached = (shown - first) * min(rates.shown_again.cached / (picture * rates.frames or 1), 1)
        notes = work["note_limits"] / self.config.harness.note_tokens
        written = (calls - work["notes"]) * rates.shown.written + notes * rates.note.written

        picture_s, again_s = (
            max(probe.seconds - text.seconds, 0) / rates.frames for probe in (rates.shown, rates.shown_again)
        )
        encoded = self.footage.pictures_among(min(work["encoded"], self.frames))
        seconds = (
            calls * text.seconds
            + work["first_shown"] * picture_s
            + (work["shown"] - work["first_shown"]) * again_s
            + encoded * max(rates.new_picture.seconds - text.seconds - picture_s, 0)
            + notes * max(rates.note.seconds - text.seconds - again_s, 0)
        )
        return Cost.of(self.config.executor.price, calls, read, written, cached, seconds / self.speed_up)

    def _retriever(self, work: Amounts) -> Cost:
        """Its calls, if it makes any, are captions by the executor."""
        count, each = self.footage.pictures_among(work["pool_embedded"]), self.rates.retriever
        # It was tried on fewer pictures than the executor, which may have left a server idle.
        seconds = each.seconds
        if each.calls and self.config.executor.traits.is_server:
            seconds = (
                min(seconds, max(self.rates.new_picture.seconds, self.rates.note.seconds)) / self.speed_up
            )
        price = self.config.executor.price
        return Cost.of(price, count * each.calls, count * each.read, count * each.written, 0, count * seconds)

    def _proposer(self, work: Amounts) -> Cost:
        calls, read, written, cached = (
            work[f"proposer_{one}"] for one in ("calls", "read", "written", "cached")
        )
        return Cost.of(self.config.proposer.price, calls, read, written, cached, written / TOKENS_A_SECOND)

    def _other(self, work: Amounts) -> Cost:
        """Decoding, the detector, harness code and tracking."""
        seconds = (
            min(work["decoded"], self.frames) * self.footage.seek_s
            + work["pool_decoded"] * self.footage.pool_s
            + self.footage.pictures_among(min(work["detected"], self.frames)) * self.rates.detector.seconds
            + (work["answers"] + work["ctx_calls"]) * self.answer_s
            + work["candidates"] * _TRACKING_S
        )
        return Cost(0, 0, None, seconds / 3600)
