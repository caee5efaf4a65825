"""The host's side of `ctx` for one question: what every primitive is handed."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, TypeVar

from harness.answers.prompts import Kind
from harness.models import Picture, Vectors
from harness.primitives.declaration import PrimitiveFamily
from harness.runtime.answers import AnswerReader
from harness.runtime.dispatch import dispatch
from harness.runtime.executor_calls import ExecutorCalls, thin
from harness.runtime.services import Services
from harness.sandbox.host import HarnessError
from harness.settings import HarnessSettings
from harness.usage import Usage
from harness.video.clip import Clip

T = TypeVar("T")


class Session:
    """Keeps one question's budgets, and counts what it costs."""

    def __init__(
        self,
        services: Services,
        limits: HarnessSettings,
        max_frames: int | None,
        clip: Clip,
        question: str,
        options: Sequence[str],
        kind: Kind,
    ) -> None:
        self.services = services
        self.limits = limits
        self.clip = clip
        self.question = question
        self.options = list(options)
        self.kind = kind
        self.usage = Usage()
        self.calls = ExecutorCalls(services.executor, limits, max_frames, clip, self.usage)
        self.answers = AnswerReader(self.options, clip.duration_s, kind)
        self._states: dict[type, Any] = {}
        self._held_bytes = 0

    @property
    def context(self) -> dict[str, Any]:
        """The arguments of the harness's Context."""
        clip = {"n_frames": self.clip.n_frames, "duration": self.clip.duration_s}
        return {"question": self.question, "kind": self.kind, "options": list(self.options), **clip}

    @property
    def unreadable(self) -> bool:
        return self.answers.unreadable

    @cached_property
    def pool(self) -> list[int]:
        return self.clip.pool(self.limits.pool_fps, self.limits.pool_frames)

    def serve(self, name: str, arguments: dict[str, Any]) -> object:
        """Run a primitive for harness code. Raises BadCallError."""
        return dispatch(self, name, arguments)

    def model_for(self, family: PrimitiveFamily) -> Any:
        return self.services.models[family.role or "executor"]

    def count(self, family: PrimitiveFamily, amount: int = 1) -> None:
        vars(self.usage)[family.name] += amount

    def state(self, kind: type[T]) -> T:
        """This question's instance of a class, in which a family keeps things between its calls."""
        state: T = self._states.setdefault(kind, kind())
        return state

    def thin(self, frames: Iterable[T], count: int | None = None) -> list[T]:
        """At most `count` of them, evenly spaced; by default, as many as one call may take."""
        return thin(list(frames), self.limits.call_frames if count is None else count)

    def pictures(self, frames: Sequence[int], max_pixels: int | None = None) -> list[Picture]:
        return self.clip.pictures(frames, max_pixels or self.limits.max_pixels)

    def describe(self, frames: list[int], name: str, embed: Callable[[list[Picture]], Vectors]) -> Vectors:
        """A vector for each frame, cached under the name."""
        return self.clip.describe(frames, self.limits.max_pixels, self.services.signals, name, embed)

    def hold(self, size_bytes: int) -> None:
        """The sandbox's limit does not count what this process keeps for a harness until it has answered."""
        self._held_bytes += size_bytes
        if self._held_bytes > self.limits.memory_mb * 2**20:
            raise HarnessError(f"the frames that it read take over {self.limits.memory_mb} MB")

    def spend_tool_call(self) -> bool:
        """Whether the budget had one left."""
        allowed = self.usage.tool_calls < self.limits.tool_calls
        self.usage.tool_calls += allowed
        if not allowed:
            self.calls.held_back["harness.tool_calls", "emptied"] += 1
        return allowed
