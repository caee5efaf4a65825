"""The whole config. Each section's keys are defined beside the code that they steer."""

from collections.abc import Mapping
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, PositiveFloat

from harness.credentials import bare_command, bare_url, bare_urls, is_key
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
    """Defined here, so that one machine imports nothing of `toolkit.evaluation.cluster`."""

    address: Annotated[Url, AfterValidator(_is_scheduler)] | None = None
    wait_s: PositiveFloat = 60
    cache_dir: str | None = None  # text, since each worker expands it


class Config(RuntimeSettings):
    data: DataSettings = DataSettings()
    proposer: ProposerSettings = ProposerSettings()
    search: SearchSettings = SearchSettings()
    cluster: ClusterSettings = ClusterSettings()

    @classmethod
    def from_record(cls, tree: Mapping[str, Mapping[str, Any]]) -> Self:
        """Settings as a run or a journal holds them, less any secret that an earlier release let in."""
        return cls.model_validate(
            {name: {key: _bare(key, value) for key, value in keys.items()} for name, keys in tree.items()}
        )


def _bare(key: str, value: Any) -> Any:
    match key, value:
        case "base_url", str():
            return bare_urls(value)
        case "race_storage" | "address", str():
            return bare_url(value)
        case "api_key_env", str() if is_key(value):
            return None
        case "env", list():
            return [name for name in value if not is_key(name)]
        case "command", list():
            return bare_command(value)
    return value
