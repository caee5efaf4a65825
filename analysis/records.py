"""A search as the ledger holds it. A score is NaN where its question was not asked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from analysis.stats.intervals import Array
from analysis.stats.ranking import best_first
from analysis.stats.verdicts import PairedGain, Verdict, clustered_noise, paired_gain, verdict

Control = Literal["no_frames", "other_video"]
Unit = Literal["video", "group"]


@dataclass(frozen=True, eq=False)
class Entry:
    """A harness: a seed, an evolved candidate, or a simple seed at the champion's frames."""

    run_id: str
    name: str
    stage: str  # "baseline" for a seed at the champion's frames
    status: Literal["scored", "stopped", "failed"]
    seen: Array  # on validation, as far as the search asked
    validation: Array  # the same, or all of it if the audit completed it
    held_out: Array
    frames: float = 0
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
class Side:
    """The questions of one split."""

    texts: Sequence[str]
    units: NDArray[np.str_]  # one name for a video, its copies and its group
    majority: float | None = None  # the score of the best constant answer, in percent

    def gain(self, reference: Array, scores: Array, among: NDArray[np.bool_] | bool = True) -> PairedGain:
        """Paired on the questions that both answered."""
        both = answered(reference, scores) & among
        return paired_gain(reference[both], scores[both], self.units[both].tolist())


@dataclass(frozen=True)
class Dropped:
    """A question that no harness can be asked. It is in no score, and in no `Side`."""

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
    validation: Side
    held_out: Side
    entries: Mapping[str, Entry]  # by run id, in the order they were made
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

    @cached_property
    def evolved(self) -> list[Entry]:
        """Without the failed."""
        return [
            e for e in self.entries.values() if e.stage not in ("seed", "baseline") and e.status != "failed"
        ]

    @cached_property
    def seeds(self) -> list[Entry]:
        return ranked([entry for entry in self.entries.values() if entry.stage == "seed"])

    @cached_property
    def contenders(self) -> list[Entry]:
        """The fully scored seeds and candidates, best first."""
        return ranked([*self.seeds, *self.evolved])

    @property
    def champion(self) -> Entry | None:
        """Once it has been scored on held-out."""
        entry = self.entries.get(self.champion_id or "")
        return entry if entry and entry.held_out_score is not None else None

    @property
    def leader(self) -> Entry:
        """The champion or, until the search has chosen, the validation best."""
        return self.entries.get(self.champion_id or "") or self.contenders[0]

    @cached_property
    def verdicts(self) -> dict[Entry, Verdict]:
        """As the search saw them."""
        return {entry: common_verdict(self.reference_of(entry).seen, entry.seen) for entry in self.evolved}

    def clustered_noise(self, entry: Entry) -> float:
        """Of a fully scored candidate's verdict."""
        return clustered_noise(self.reference_of(entry).seen, entry.seen, self.validation.units.tolist())

    def reference_of(self, entry: Entry) -> Entry:
        return self.entries[str(entry.reference)]


def answered(*scores: Array) -> NDArray[np.bool_]:
    """The questions that all of them answered."""
    mask: NDArray[np.bool_] = ~np.isnan(sum(scores))
    return mask


def percent(scores: Array) -> float:
    return 100 * float(scores[answered(scores)].mean())


def common_verdict(reference: Array, scores: Array) -> Verdict:
    both = answered(reference, scores)
    return verdict(reference[both], scores[both])


def ranked(entries: Sequence[Entry]) -> list[Entry]:
    """The fully scored, best first."""
    return best_first(entry for entry in entries if entry.status == "scored")
