"""Where a command keeps what it pays for, so that a later process finds it."""

from collections.abc import Sequence

from harness.cache import Store
from toolkit.data.questions import Question
from toolkit.evaluation.local_runner import Runner


class PaidWork:
    """This one leaves everything to the cache. `Unfinished` and a search's journal keep more."""

    revision: str | None = None  # names a server's weights in the cache, where the config does not

    @property
    def is_replaying(self) -> bool:
        """Whether the answers that come in now are old ones, whose speed says nothing of the time left."""
        return False

    def replies(self, cache: Store) -> Store:
        return cache

    def answers(self, runner: Runner, questions: Sequence[Question]) -> Runner:
        return runner
