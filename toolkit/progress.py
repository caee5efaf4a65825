"""What a command tells its caller while it runs."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the display should be up before the slow imports begin
    from stages.protocols import Status
    from stages.records import Candidate


class Progress:
    """Ignores everything. Override what you want to hear of."""

    def doing(self, activity: str) -> None:
        """Work has begun that is no round of the search."""

    def resumed(self, seconds: float) -> None:
        """The search had run for this long before it stopped."""

    def started(self, run_id: str) -> None:
        """The search has a run in MLflow."""

    def round(self, status: "Status") -> None:
        """A round of candidates is about to be evaluated."""

    def expect(self, answers: int) -> None:
        """About this many answers are still needed before the command ends."""

    def answered(self, done: int, total: int) -> None:
        """Of the answers that are being worked on together, `done` are in."""

    def recorded(self, candidate: "Candidate") -> None:
        """A candidate has been scored and tracked."""
