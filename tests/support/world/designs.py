"""A simulated harness: a frame count and some mechanisms, written as source with one line for each."""

import ast
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from harness.usage import FAMILIES, Usage

MIN_FRAMES, MAX_FRAMES = 4, 256  # the most is on all passes together
N_VARIANTS = 64
DOSES = (1, 2, 4)

MECHANISMS = tuple(f"{family}_{letter}" for family in FAMILIES for letter in "abc")
FAMILY = {name: name.rpartition("_")[0] for name in MECHANISMS}
# Further passes over the same frames, which cost and show nothing new. The `_a` ones give the seeds' costs.
REREADS = {"multiturn_a": 1, "multiturn_b": 1, "roles_a": 4, "roles_b": 1, "memory_a": 2.5}

HEAD = "from harness import Harness\n\n\nclass Simulated(Harness):\n"
TAIL = "\n    def answer(self, ctx):\n        return ctx.vlm_answer(ctx.uniform_indices(self.frames))\n"


class Part(NamedTuple):
    """One way of writing a mechanism."""

    variant: int = 0
    dose: int = 2
    fitted: tuple[int, ...] = ()  # the validation questions that it was written to get right


class _SharedUsage(Usage):
    """One object stands for every question, so its families are worked out once."""

    @cached_property
    def families(self):
        return super().families


@dataclass(frozen=True)
class Design:
    frames: int = 16  # in one pass
    lines: tuple[Part | None, ...] = (None,) * len(MECHANISMS)

    @cached_property
    def parts(self):
        return {name: part for name, part in zip(MECHANISMS, self.lines, strict=True) if part}

    @cached_property
    def passes(self):
        return 1 + sum(REREADS.get(name, 0) for name in self.parts)

    @property
    def seen(self):
        """The distinct frames that it shows."""
        return min(self.frames, int(MAX_FRAMES / self.passes))

    @cached_property
    def usage(self):
        counters = dict.fromkeys(FAMILIES, 0.0)
        for name, part in self.parts.items():
            counters[FAMILY[name]] += part.dose
        counters["retrieve"] = float(self.seen if counters["retrieve"] else 0)
        calls = 1 + counters["multiturn"] + counters["roles"]
        return _SharedUsage(frames=float(self.seen * self.passes), calls=calls, **counters)

    @cached_property
    def source(self):
        rows = zip(MECHANISMS, self.lines, strict=True)
        body = "".join(f"    {name} = {part and tuple(part)}\n" for name, part in rows)
        return f"{HEAD}    frames = {self.frames}\n{body}{TAIL}"

    def with_parts(self, **changes):
        """None takes a mechanism out."""
        return replace(self, lines=tuple(map((self.parts | changes).get, MECHANISMS)))

    def with_frames(self, frames):
        return replace(self, frames=max(MIN_FRAMES, min(round(frames), int(MAX_FRAMES / self.passes))))


@lru_cache(4096)
def parse(source):
    frames, *rows = source.removeprefix(HEAD).splitlines()[: 1 + len(MECHANISMS)]
    return Design(int(frames.partition("=")[2]), tuple(map(_part, rows)))


@lru_cache(4096)
def _part(row):
    value = ast.literal_eval(row.partition("=")[2].strip())
    return value and Part(*value)


def _seed(*names):
    return Design().with_parts(**dict.fromkeys(names, Part()))


SEEDS = {
    "uniform": _seed(),
    "clip_topk": _seed("retrieve_a"),
    "reflect_loop": _seed("retrieve_a", "multiturn_a"),
    "tool_survey": _seed("retrieve_a", "perceive_a"),
    "debate_pair": _seed("retrieve_a", "roles_a"),
    "memo_multiturn": _seed("retrieve_a", "memory_a"),
}
