"""A search as MLflow holds it. A score is NaN where its question was not asked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from analysis.stats.intervals import Array
from analysis.stats.ranking import best_first
from analysis.stats.verdicts import (
    PairedGain,
    Verdict,
    answered,
    clustered_noise,
    common_verdict,
    paired_gain,
    percent,
)

Control = Literal["no_frames", "other_video"]
Unit = Literal["video", "group"]

# What a question costs a harness, wherever harnesses are ranked, matched or plotted by cost.
COST_METRIC = "mean_frames"  # of its MLflow run, and the field of its `Standing`
COST_UNIT = "frames"


@dataclass(frozen=True, eq=False)
class HarnessRecord:
    """A harness: a seed, an evolved candidate, or a simple seed at the champion's frames."""

    run_id: str
    name: str
    stage: str  # "baseline" for a seed at the champion's frames
    status: Literal["scored", "stopped", "failed"]
    seen: Array  # on validation, as far as the search asked
    validation: Array  # the same, or all of it if the audit completed it
    held_out: Array
    frames: float = 0  # shown for a question, on average
    cost: float = 0  # of a question, in COST_UNIT
    tokens: float | None = None  # read and written for a question, cached or not
    dollars: float | None = None  # for those tokens
    unreadable_share: float = 0  # on validation
    families: Mapping[str, float] = field(default_factory=dict)  # those in use, with their mean counters
    parent: str | None = None  # run ids
    reference: str | None = None
    axis: str | None = None
    off_axis: bool = False
    slot: str | None = None
    mechanisms: str = ""
    hypothesis: str = ""
    source: str = ""
    controls: Mapping[Control, Array] = field(default_factory=dict)  # on held-out

    @cached_property
    def score(self) -> float:
        """In percent, on the validation questions that it has answered."""
        return percent(self.validation)

    @cached_property
    def held_out_score(self) -> float | None:
        """In percent, if it answered all of held-out."""
        return percent(self.held_out) if answered(self.held_out).all() else None


@dataclass(frozen=True)
class SplitRecord:
    """The questions of one split."""

    texts: Sequence[str]
    units: NDArray[np.str_]  # one name for a video, its copies and its group
    majority: float | None = None  # the score of the best constant answer, in percent

    def gain(self, reference: Array, scores: Array) -> PairedGain:
        """Paired on the questions that both answered."""
        both = answered(reference, scores)
        return paired_gain(reference[both], scores[both], self.units[both].tolist())


@dataclass(frozen=True)
class Dropped:
    """A question that no harness can be asked. It is in no score, and in no `SplitRecord`."""

    id: str
    split: str
    video: str
    reason: str


@dataclass(frozen=True)
class Reuse:
    """Earlier runs in the tracking store that scored some of a search's held-out questions."""

    searches: int = 0
    evaluations: int = 0


@dataclass(frozen=True, eq=False)
class SearchRecord:
    run_id: str
    name: str
    state: Literal["running", "finished", "interrupted"]
    method: str
    feedback: str
    seed: int
    default_frames: int
    families: Sequence[str]
    data: str  # the fingerprint of its videos, questions and split
    validation: SplitRecord
    held_out: SplitRecord
    harnesses: Mapping[str, HarnessRecord]  # by run id, in the order they were made
    frame_cap: float | None = None  # on the mean frames of the harnesses that the champion was chosen from
    champion_id: str | None = None
    matched: Sequence[str] = ()  # the run ids of the simple seeds at the champion's frames
    forecast: tuple[float, float] | None = None
    audited: Sequence[str] = ()  # the run ids of the random sample, once all of it is scored
    flagged_axes: frozenset[str] = frozenset()
    edits: Mapping[str, str] = field(default_factory=dict)  # the axis behind each letter of the lattice
    cells: Mapping[str, str] = field(default_factory=dict)  # the name of each cell's candidate
    reuse: Reuse = Reuse()
    dropped: Sequence[Dropped] = ()
    unit: Unit = "video"  # what to call its units
    notes: Sequence[str] = ()  # sentences on what limited the search
    dollars: float | None = None  # what it has paid, if its models have prices

    @cached_property
    def evolved(self) -> list[HarnessRecord]:
        """Without the failed."""
        candidates = [one for one in self.harnesses.values() if one.stage not in ("seed", "baseline")]
        return [one for one in candidates if one.status != "failed"]

    @cached_property
    def seeds(self) -> list[HarnessRecord]:
        return ranked([one for one in self.harnesses.values() if one.stage == "seed"])

    @cached_property
    def contenders(self) -> list[HarnessRecord]:
        """The fully scored seeds and candidates, best first."""
        return ranked([*self.seeds, *self.evolved])

    @cached_property
    def audit_sample(self) -> list[HarnessRecord]:
        return [self.harnesses[run_id] for run_id in self.audited]

    @property
    def best_seed(self) -> HarnessRecord:
        return self.seeds[0]

    @property
    def champion(self) -> HarnessRecord | None:
        """Once it has been scored on held-out."""
        harness = self.harnesses.get(self.champion_id or "")
        return harness if harness and harness.held_out_score is not None else None

    @property
    def leader(self) -> HarnessRecord:
        """The champion or, until the search has chosen, the validation best."""
        return self.harnesses.get(self.champion_id or "") or self.contenders[0]

    @cached_property
    def verdicts(self) -> dict[HarnessRecord, Verdict]:
        """As the search saw them."""
        return {one: common_verdict(self.reference_of(one).seen, one.seen) for one in self.evolved}

    def clustered_noise(self, harness: HarnessRecord) -> float:
        """Of a fully scored candidate's verdict."""
        return clustered_noise(self.reference_of(harness).seen, harness.seen, self.validation.units.tolist())

    def reference_of(self, harness: HarnessRecord) -> HarnessRecord:
        return self.harnesses[str(harness.reference)]

    def ancestry(self, harness: HarnessRecord) -> list[HarnessRecord]:
        """From its seed to itself."""
        line = [harness]
        while parent := self.harnesses.get(line[-1].parent or ""):
            line.append(parent)
        return line[::-1]


def ranked(harnesses: Sequence[HarnessRecord]) -> list[HarnessRecord]:
    """The fully scored, best first."""
    return best_first((one for one in harnesses if one.status == "scored"), lambda one: one.cost)
