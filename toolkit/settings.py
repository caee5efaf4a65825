"""The whole config. Each section's keys are defined beside the code that they steer."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, PositiveFloat

from harness.settings import RuntimeSettings, Settings, Url
from stages.proposers.settings import ProposerSettings
from stages.settings import SearchSettings
from toolkit.data.settings import DataSettings


def _is_scheduler(address: str) -> str:
    parts = urlsplit(address if "://" in address else f"tcp://{address}")
    if parts.scheme in ("http", "https") or not parts.hostname or not parts.port:
        raise ValueError("give the Dask scheduler's address, as in tcp://127.0.0.1:8786")
    return address


class ClusterSettings(Settings):
    """Defined here, so that one machine imports nothing of `toolkit.cluster`."""

    address: Annotated[Url, AfterValidator(_is_scheduler)] | None = None
    wait_s: PositiveFloat = 60
    cache_dir: str | None = None  # text, since each worker expands it


class Config(RuntimeSettings):
    data: DataSettings = DataSettings()
    proposer: ProposerSettings = ProposerSettings()
    search: SearchSettings = SearchSettings()
    cluster: ClusterSettings = ClusterSettings()
