"""The Protocols of the models, and the records that they use. Each is imported when first asked for."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from harness.models.detectors.base import Detector, Found
    from harness.models.executor import Executor, Reply, Request
    from harness.models.retrievers.base import Retriever
    from harness.video.clip import Vectors
    from harness.video.picture import Picture

__all__ = ["Detector", "Executor", "Found", "Picture", "Reply", "Request", "Retriever", "Vectors"]


def __getattr__(name: str) -> object:
    if name in __all__:
        for home in (".executor", ".retrievers.base", ".detectors.base"):
            if name in (names := vars(import_module(home, __name__))):
                return names[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
