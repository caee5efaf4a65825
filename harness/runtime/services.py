"""The models and caches that all questions share."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any

from harness.cache import Caches, Store
from harness.fields import with_fields
from harness.models import Detector, Executor, Retriever
from harness.models.custom import CustomModel
from harness.models.executor import CachedExecutor
from harness.models.roles import Resources
from harness.settings import ROLES, RuntimeSettings


@dataclass(frozen=True)
@with_fields(ROLES, Any, None)
class Models:
    """Models to use in place of those that the settings name, one for each role."""

    executor: Executor | None = None
    retriever: Retriever | None = None
    detector: Detector | None = None


@dataclass(frozen=True)
class Services:
    """Each role's model is also an attribute, as in `services.detector`."""

    models: Mapping[str, Any]  # by role; each has `check`
    signals: Store

    @property
    def executor(self) -> CachedExecutor:
        executor: CachedExecutor = self.models["executor"]
        return executor

    def __getattr__(self, role: str) -> Any:
        if role not in ROLES:
            raise AttributeError(role)
        return self.models[role]

    def weights_identity(self, role: str) -> str | None:
        """What tells a role's weights from others, if its model can say. It may have to load them."""
        return getattr(self.models[role], "weights_identity", None)


def build_services(
    settings: RuntimeSettings, caches: Caches, given: Models, replies: Store, closing: ExitStack
) -> Services:
    """Raises InputError. Models whose Protocol has `close` are closed with `closing`."""
    models: dict[str, Any] = {}
    for name, role in ROLES.items():
        model = getattr(given, name) or _build(name, Resources(settings, caches, models))
        if hasattr(resolve_name(role.protocol), "close"):
            closing.callback(model.close)
        models[name] = CachedExecutor(model, replies) if name == "executor" else model
    return Services(models, caches.signals)


def _build(role: str, resources: Resources) -> Any:
    section = resources.settings.models[role]
    if backend := section.role.backends.get(section.backend):
        return resolve_name(backend.path).build(resources)
    return CustomModel(role, section)
