"""vh-toolkit's Python API. Each command of the CLI is a thin call into one of these functions."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from harness.errors import InputError, ToolkitError

if TYPE_CHECKING:
    from toolkit.commands.analyze import analyze
    from toolkit.commands.compare import compare
    from toolkit.commands.evaluate import evaluate
    from toolkit.commands.evolve import evolve

__all__ = ["InputError", "ToolkitError", "analyze", "compare", "evaluate", "evolve"]


def __getattr__(name: str) -> Any:
    # The commands take seconds to import, which `--help` should not wait for.
    if name in __all__:
        return getattr(import_module(f"toolkit.commands.{name}"), name)
    raise AttributeError(f"module 'toolkit' has no attribute {name!r}")
