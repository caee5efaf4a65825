"""What the detectors of `transformers` share."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, Self

from harness.cache import Store
from harness.models.roles import Resources
from harness.models.weights import Weights, on_model_thread
from harness.settings import DetectorSettings

LOWEST_SCORE = 0.05


class LocalDetector(ABC):
    """A detector of `transformers`, loaded when it is first needed."""

    def __init__(self, settings: DetectorSettings, device: str, store: Store) -> None:
        self._settings = settings
        self._device = device
        self._store = store

    @classmethod
    def build(cls, resources: Resources) -> Self:
        return cls(resources.settings.detector, resources.settings.executor.device, resources.caches.signals)

    def check(self) -> None:
        on_model_thread(lambda: self._parts)

    @property
    def weights_identity(self) -> str:
        return self._weights.identity

    @cached_property
    def _weights(self) -> Weights:
        return Weights.find("detector.model", self._settings.model_name)

    @cached_property
    def _parts(self) -> tuple[Any, Any]:
        return self._load()

    @abstractmethod
    def _load(self) -> tuple[Any, Any]:
        """The processor and the model."""
