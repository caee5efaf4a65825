"""vh-toolkit's Python API. Each command of the CLI is a thin call into one of these functions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from toolkit.siblings import import_siblings

import_siblings()

from harness.errors import InputError, ToolkitError  # noqa: E402

if TYPE_CHECKING:
    from toolkit.commands.analyze import analyze
    from toolkit.commands.ask import ask
    from toolkit.commands.cache import cache
    from toolkit.commands.check import check
    from toolkit.commands.compare import compare
    from toolkit.commands.evaluate import evaluate
    from toolkit.commands.evolve import evolve
    from toolkit.commands.export import export
    from toolkit.commands.init import init
    from toolkit.commands.predict import predict
    from toolkit.commands.runs import runs
    from toolkit.commands.show import show
    from toolkit.commands.ui import ui

__all__ = [
    "InputError",
    "ToolkitError",
    "analyze",
    "ask",
    "cache",
    "check",
    "compare",
    "evaluate",
    "evolve",
    "export",
    "init",
    "predict",
    "runs",
    "show",
    "ui",
]


def __getattr__(name: str) -> Any:
    # The commands take seconds to import, which `--help` should not wait for.
    if name in __all__:
        return getattr(import_module(f"toolkit.commands.{name}"), name)
    raise AttributeError(f"module 'toolkit' has no attribute {name!r}")
