"""Running a harness on one question: the primitives behind `ctx`, their budgets and their counters."""

from harness.runtime.runner import Outcome, Runtime, Task

__all__ = ["Outcome", "Runtime", "Task"]
