"""Our packages have common names, and Python looks beside the user's script first."""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path


def import_siblings() -> None:
    """Import the packages that were installed with this one, whatever else has their names."""
    for name in ("harness", "analysis", "stages"):
        spec = PathFinder.find_spec(name, [str(Path(__file__).parents[1])])
        assert spec and spec.loader and spec.origin
        if (module := sys.modules.get(name)) is None:
            module = sys.modules[name] = module_from_spec(spec)
            spec.loader.exec_module(module)
        elif Path(module.__file__ or "").resolve() != Path(spec.origin).resolve():
            raise ImportError(
                f"vh-toolkit has a package called {name}, but this program has already imported "
                f"{module!r}. Rename that file or folder."
            )
