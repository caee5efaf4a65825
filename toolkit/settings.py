"""Every config key. Those of the runtime are in `harness.settings`."""

from pathlib import Path
from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from harness.settings import RuntimeSettings, Settings, Url
from stages.plan import MIN_CANDIDATES, PAPER_CANDIDATES

DEMO = "demo"  # as `data.path`, it stands for the generated videos


class DataSettings(Settings):
    format: Literal["table"] = "table"
    path: Path | None = None
    videos: Path | None = None
    validation: float = Field(default=0.33, gt=0, lt=1)
    split_seed: int = 0
    demo_videos: int = Field(default=16, ge=2, le=10_000)


class ProposerSettings(Settings):
    backend: Literal["builtin"] = "builtin"


class SearchSettings(Settings):
    method: Literal["srsi"] = "srsi"
    seed: NonNegativeInt = 0
    candidates: int = Field(default=PAPER_CANDIDATES, ge=MIN_CANDIDATES)
    max_frames: PositiveInt | None = 256
    race_storage: Url = "sqlite:///optuna.db"


class Config(RuntimeSettings):
    data: DataSettings = DataSettings()
    proposer: ProposerSettings = ProposerSettings()
    search: SearchSettings = SearchSettings()
