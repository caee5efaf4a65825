"""What holds for a proposer throughout a search."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from harness.answers.prompts import Kind
from harness.runtime.dry_run import ClipShape
from harness.settings import HarnessSettings
from harness.usage import FAMILIES
from harness.video.picture import Picture
from stages.engine.objective import Objective
from stages.settings import Feedback

T = TypeVar("T")

Viewer = Callable[[str, Sequence[float]], list[Picture]]  # an opaque question id and seconds → its frames


class ProposerLog(Protocol):
    """Where a proposer's work is tracked."""

    def transcribe(self, name: str, content: object) -> None:
        """Keep a dataclass, or lists and dicts of them."""

    def allowance(self, input_tokens: int) -> int | None:
        """The most tokens that the next call may write if it reads at most these; None for no cap.

        Its price is set aside until `spend` says what it took. If the cap does not pay for the call,
        this raises CapReachedError, which the proposer lets through.
        """

    def spend(self, input_tokens: int, output_tokens: int, cached_tokens: int = 0) -> None:
        """The cached tokens are among the input tokens."""

    def once(self, label: str, work: Callable[[], T]) -> T:
        """Do work that gives JSON data. A resumed search gets the same data without doing it again."""


@dataclass(frozen=True)
class Constraints:
    """Templates know it as `terms`."""

    limits: HarnessSettings
    max_frames: int | None = None  # for one question
    families: tuple[str, ...] = FAMILIES  # the search space; it lacks `perceive` where there is no detector
    kinds: tuple[Kind, ...] = ("choice",)  # of the questions, the most common first; grounding stands alone
    feedback: Feedback = "blindfolded"
    viewer: Viewer | None = None  # only with multimodal feedback
    seed: int = 0
    own_scorer: bool = False  # whether the user's function scores open questions
    probabilities: bool = True  # whether the executor gives option probabilities
    clip: ClipShape = field(default_factory=ClipShape)  # of the dry run: the median validation clip
    objective: Objective = field(default_factory=Objective)  # how the search ranks, and what it takes as cost

    @property
    def grounding(self) -> bool:
        return "grounding" in self.kinds

    @property
    def has_probabilities(self) -> bool:
        """Whether harnesses get any. Only a choice has them."""
        return self.probabilities and "choice" in self.kinds
