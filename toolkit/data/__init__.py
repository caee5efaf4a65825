"""Questions, their videos and their gold answers. The names below are those that a data format needs."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from toolkit.data.formats import DataFormat, RowFormat
    from toolkit.data.questions import Question
    from toolkit.data.settings import DataSettings

__all__ = ["DataFormat", "DataSettings", "Question", "RowFormat"]


def __getattr__(name: str) -> Any:
    # Every command imports the settings, and not all of them should wait for the readers.
    if name in __all__:
        return getattr(import_module("toolkit.data.formats"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
