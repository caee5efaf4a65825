"""What a model's section of the settings declares: its role, and the back ends that can fill it.

Classes are named as "module:Name", so that reading the settings imports no model's libraries.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.cache import Caches
    from harness.settings import RuntimeSettings


@dataclass(frozen=True)
class Traits:
    """What the rest of the program must know of a back end. The user's own class has the defaults."""

    is_server: bool = False  # it calls `base_url`, which is quick to check and does not name its weights
    has_model: bool = True  # without one, the primitives that need it find nothing


@dataclass(frozen=True)
class Backend:
    path: str  # of a class whose `build` takes the Resources
    traits: Traits = Traits()
    model: str = ""  # unless the settings name another


@dataclass(frozen=True)
class Role:
    protocol: str  # the path of what every back end implements
    stub: str  # the path of the class that stands in for it in a dry run
    backends: dict[str, Backend]  # by short name
    exported: tuple[str, ...] = ("backend", "model")  # the keys that decide its results


@dataclass(frozen=True)
class Resources:
    """What a bundled back end is built from."""

    settings: "RuntimeSettings"
    caches: "Caches"
    models: Mapping[str, Any]  # by role, those that come earlier in the settings
