"""The harnesses that a search starts from. Each file stands alone, as any candidate does."""

import re
from pathlib import Path

SEEDS = (
    "uniform",
    "clip_topk",
    "reflect_loop",
    "tool_survey",
    "debate_pair",
    "memo_multiturn",
    "dense_uniform",
)
SIMPLE_SEEDS = ("uniform", "clip_topk")  # one call each, so their cost can be set to any champion's


def starting_seeds(*, detection: bool) -> list[str]:
    """The six seeds of a search."""
    return [name for name in SEEDS if name != ("dense_uniform" if detection else "tool_survey")]


def seed_source(name: str, frames: int) -> str:
    """A seed's source with its `frame_budget` set."""
    source = (Path(__file__).parent / f"{name}.py").read_text(encoding="utf-8")
    return re.sub(r"frame_budget = \d+", f"frame_budget = {frames}", source, count=1)
