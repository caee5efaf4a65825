"""What is known of the executor's server, and a runtime that keeps to its cap on pictures."""

from typing import TypeVar

from harness.models.endpoint.dialect import ServerFacts
from harness.runtime import Outcome, Runtime, Task
from harness.sandbox.host import RefusalError
from harness.settings import RuntimeSettings

S = TypeVar("S", bound=RuntimeSettings)


def server_facts(runtime: Runtime) -> ServerFacts | None:
    """None unless the executor is a server."""
    return getattr(runtime.services.executor.executor, "server_facts", None)


def look_for_cap(frames: int, runtime: Runtime) -> None:
    if look := getattr(runtime.services.executor.executor, "look_for_cap", None):
        look(frames)


def within_cap(settings: S, facts: ServerFacts | None) -> S:
    if not (facts and facts.cap) or settings.harness.call_frames <= facts.cap.count:
        return settings
    limits = settings.harness.model_copy(update={"call_frames": facts.cap.count})
    return settings.model_copy(update={"harness": limits})


class CappedRuntime(Runtime):
    """The question that meets a cap begins again under it, so its answer is as if the cap had been known."""

    def run(self, source: str, task: Task) -> Outcome:
        while True:
            self.settings = before = within_cap(self.settings, server_facts(self))
            try:
                return super().run(source, task)
            except RefusalError:
                if within_cap(before, server_facts(self)) is before:
                    raise
