"""The whole config. Each section's keys are defined beside the code that they steer."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from harness.settings import RuntimeSettings, Settings, Url
from stages.plan import MIN_CANDIDATES, PAPER_CANDIDATES
from stages.proposers.settings import ProposerSettings
from toolkit.data.settings import DataSettings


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
