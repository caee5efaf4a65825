"""The `data` section of the config."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from harness.settings import Settings

DEMO = "demo"  # as `data.path`, it stands for the generated videos


class DataSettings(Settings):
    format: Literal["table", "videomme", "longvideobench", "ovobench", "momentseeker"] = "table"
    path: Path | None = None
    videos: Path | None = None
    validation: float = Field(default=0.33, gt=0, lt=1)
    split_seed: int = 0
    demo_videos: int = Field(default=16, ge=2, le=10_000)
