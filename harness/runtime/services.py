"""The models and caches that all questions share."""

from dataclasses import dataclass

from harness.cache import Caches, Store
from harness.models.detectors.base import Detector, DetrDetector, NoDetector
from harness.models.detectors.grounding_dino import GroundingDinoDetector
from harness.models.executor import CachedExecutor, Executor
from harness.models.retrievers.base import CaptionRetriever, Retriever
from harness.models.retrievers.open_clip import OpenClipRetriever
from harness.settings import RuntimeSettings


@dataclass(frozen=True)
class Models:
    """Models to use in place of those that the settings name."""

    executor: Executor | None = None
    retriever: Retriever | None = None
    detector: Detector | None = None


@dataclass(frozen=True)
class Services:
    executor: CachedExecutor
    retriever: Retriever
    detector: Detector
    signals: Store


def build_services(settings: RuntimeSettings, caches: Caches, given: Models) -> Services:
    executor = CachedExecutor(given.executor or _executor(settings, caches), caches.replies)
    retriever = given.retriever or _retriever(settings, caches, executor)
    return Services(executor, retriever, given.detector or _detector(settings, caches), caches.signals)


def _executor(settings: RuntimeSettings, caches: Caches) -> Executor:
    # Each back end takes seconds to import, and needs nothing of the other.
    if settings.executor.backend == "openai":
        from harness.models.endpoint.executor import EndpointExecutor

        return EndpointExecutor(settings.executor, settings.harness.frames)
    from harness.models.local import LocalExecutor

    return LocalExecutor(settings.executor, caches.features)


def _retriever(settings: RuntimeSettings, caches: Caches, executor: CachedExecutor) -> Retriever:
    if settings.retriever.backend == "open_clip":
        return OpenClipRetriever(settings.retriever, settings.executor.device, caches.signals)
    return CaptionRetriever(settings.retriever, executor, caches.signals, settings.harness.note_tokens)


def _detector(settings: RuntimeSettings, caches: Caches) -> Detector:
    if settings.detector.backend == "none":
        return NoDetector()
    detector = DetrDetector if settings.detector.backend == "detr" else GroundingDinoDetector
    return detector(settings.detector, settings.executor.device, caches.signals)
