"""The harnesses that a search starts from. Each file stands alone, as any candidate does."""

import re
from pathlib import Path

SEEDS = tuple(sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py")))
SIMPLE_SEEDS = ("uniform", "clip_topk")  # one call each, so their cost can be set to any champion's


def seed_source(name: str, frames: int) -> str:
    """A seed's source with its `frame_budget` set."""
    source = (Path(__file__).parent / f"{name}.py").read_text(encoding="utf-8")
    return re.sub(r"frame_budget = \d+", f"frame_budget = {frames}", source, count=1)
