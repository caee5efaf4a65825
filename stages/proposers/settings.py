"""The `proposer` section of the config."""

from typing import Literal

from harness.settings import Settings


class ProposerSettings(Settings):
    backend: Literal["builtin"] = "builtin"
