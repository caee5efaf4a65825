"""The whole config. Each section's keys are defined beside the code that they steer."""

from harness.settings import RuntimeSettings
from stages.proposers.settings import ProposerSettings
from stages.settings import SearchSettings
from toolkit.data.settings import DataSettings


class Config(RuntimeSettings):
    data: DataSettings = DataSettings()
    proposer: ProposerSettings = ProposerSettings()
    search: SearchSettings = SearchSettings()
