"""What a search has spent, and how many more candidates its caps pay for."""

import math
from collections.abc import Callable, Sequence

from stages.engine.batch import Entry
from stages.protocols import Batch, Evaluator
from stages.records import Evaluation
from stages.settings import SearchSettings

_RECENT = 15  # candidates, by whose cost the next ones are priced


class Budget:
    """It stands between the stages and the evaluator, to count frames whether or not a cache holds them."""

    def __init__(
        self,
        settings: SearchSettings,
        evaluator: Evaluator,
        tokens: Callable[[], float],
        seconds: Callable[[], float],
    ) -> None:
        self.question_ids = evaluator.question_ids
        self.frames = 0.0
        self._evaluator = evaluator
        self._tokens = tokens
        self._seconds = seconds
        self._started = seconds()
        caps = {name: getattr(settings, name) for name in ("total_frames", "proposer_tokens", "hours")}
        self.caps: dict[str, float] = {name: cap for name, cap in caps.items() if cap}
        self.limit: str | None = None  # the cap that left the least room, when that was last asked for
        self._marks = [(0, self.spent())]
        self._promised: list[Entry] = []

    def evaluate(self, batches: Sequence[Batch]) -> list[Evaluation]:
        parts = self._evaluator.evaluate(batches)
        self.frames += sum([usage.frames for part in parts for usage in part.usages.values()])
        return parts

    def spent(self) -> dict[str, float]:
        hours = (self._seconds() - self._started) / 3600
        return {"total_frames": self.frames, "proposer_tokens": self._tokens(), "hours": hours}

    def mark(self, n_evolved: int) -> None:
        """Book what was spent up to the end of a heat. The seeds' cost is no part of any price."""
        self._marks = [*(self._marks if n_evolved else ()), (n_evolved, self.spent())]
        self._promised.clear()

    def tightest(self) -> str:
        """The cap of which the largest share is spent."""
        spent = self.spent()
        return max(self.caps, key=lambda name: spent[name] / self.caps[name])

    def room(self) -> float:
        """The candidates that the rest pays for at the recent price; endless until there is a price."""
        spent = self.spent()
        n_now, now = self._marks[-1]
        n_then, then = next((m for m in reversed(self._marks) if m[0] <= n_now - _RECENT), self._marks[0])
        rooms = {
            name: (cap - spent[name]) * (n_now - n_then) / (now[name] - then[name])
            for name, cap in self.caps.items()
            if n_now > n_then and now[name] > then[name]
        }
        rooms |= {name: 0 for name, cap in self.caps.items() if spent[name] >= cap}
        self.limit = min(rooms, key=rooms.__getitem__, default=None)
        return rooms[self.limit] if self.limit else math.inf

    def can_finish(self, entry: Entry) -> bool:
        """Whether the cap on frames pays for its other questions, beside those of the rest of its heat."""
        self._promised = [one for one in self._promised if not (one is entry or one.stopped or one.failure)]
        self._promised.append(entry)
        owed = sum((len(self.question_ids) - len(one.scores)) * one.mean_frames for one in self._promised)
        return self.frames + owed <= self.caps.get("total_frames", math.inf)
