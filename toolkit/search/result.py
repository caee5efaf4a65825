"""What `evolve` returns, and tracks as a search's summary."""

from collections.abc import Sequence
from dataclasses import dataclass

from analysis.findings import gain
from analysis.records import Dropped
from toolkit.data.questions import Question
from toolkit.data.results import CategoryScore
from toolkit.search.spending import Spent


@dataclass(frozen=True)
class FinalStanding(gain.Standing):
    held_out: float
    held_out_failures: int  # crashes and refused calls; each counts as a wrong answer


@dataclass(frozen=True)
class Champion(FinalStanding):
    estimate: float | None  # of `held_out`, from validation alone
    forecast: tuple[float, float] | None  # the 90% interval for `held_out`, fixed before it was scored
    categories: dict[str, dict[str, CategoryScore]]  # on held-out


@dataclass(frozen=True)
class FinalComparison(gain.Comparison):
    against: FinalStanding
    matched: bool  # whether that is a simple seed at the champion's frames


@dataclass(frozen=True)
class Size:
    questions: int
    videos: int
    groups: int  # by which intervals are clustered; a video and its copies, where the data names none

    @classmethod
    def of(cls, questions: Sequence[Question]) -> "Size":
        return cls(
            len(questions),
            len({question.video for question in questions}),
            len({one.unit for one in questions}),
        )


@dataclass(frozen=True)
class EvolveResult:
    """Scores are in percent and gains in points."""

    run_id: str
    candidates: int  # evolved ones; the seeds come on top
    champion: Champion
    best_seed: FinalStanding
    comparisons: list[FinalComparison]  # with the best seed, then the simple seeds at the champion's frames
    majority: float | None  # the held-out score of the best constant answer; None only in some old summaries
    majority_validation: float | None
    validation: Size
    held_out: Size
    dropped: list[Dropped]  # which the sizes leave out
    seconds: float
    frame_cap: float | None  # `search.select_under_frames`
    warnings: list[str]  # reasons to doubt the gain, and steps that failed
    spent: list[Spent]  # by phase
    dollars: float | None = None  # what it paid, for all models; None without prices or counted tokens
