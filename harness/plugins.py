"""The user's own code, which a setting names as "[folder/]module:Name"."""

import importlib
import os
import sys
import uuid
from collections.abc import Collection
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import AfterValidator

from harness.errors import InputError


def is_plugin(name: str) -> bool:
    return ":" in name


def split_name(name: str) -> tuple[Path | None, str, str]:
    """The folder, if it names one, the module and the attribute of "[folder/]module[.py]:attribute"."""
    place, _, attribute = name.rpartition(":")
    folder, module = os.path.split(place.strip())
    return Path(folder) if folder else None, module.removesuffix(".py"), attribute.strip()


def anchored(name: str, beside: Path) -> str:
    """With its folder made absolute, unless it is a module that only the import path can have."""
    folder, module, attribute = split_name(name)
    home = (beside / os.path.expanduser(folder or "")).absolute()
    files = (home / (module.replace(".", "/") + end) for end in (".py", "/__init__.py"))
    return f"{home}/{module}:{attribute}" if module and (folder or any(map(os.path.isfile, files))) else name


def one_of(short_names: Collection[str], attribute: str = "Name") -> AfterValidator:
    """For a setting that takes one of these names, or the user's own code."""

    def check(name: str) -> str:
        _, module, found = split_name(name)
        if name not in short_names and not (module and found.isidentifier()):
            raise ValueError(f"write it as {''.join(f'{one}, ' for one in short_names)}module:{attribute}")
        return name

    return AfterValidator(check)


def load(setting: str, name: str) -> Any:
    """The class or function, after running its module. Raises InputError."""
    return load_with_module(setting, name)[0]


def load_with_module(setting: str, name: str) -> tuple[Any, ModuleType]:
    folder, module_name, attribute = split_name(name)
    place = f"{setting}: {module_name}:{attribute}"
    try:
        module = _import(folder, module_name)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"{place} cannot be imported ({type(error).__name__}: {error}). "
            "Put its file beside the config file or on the import path, with all that it imports."
        ) from None
    if not callable(found := getattr(module, attribute, None)):
        home = getattr(module, "__file__", None) or module_name
        raise InputError(f"{place}: {home} has no such function or class. Check its name.")
    return found, module


def _import(folder: Path | None, name: str) -> ModuleType:
    if folder is None:
        return importlib.import_module(name)
    # Inside a package of its own, the folder's `harness.py` or `analysis/` and ours cannot hide each other.
    # Its name is new each time, so that an edited file is read again.
    spec = ModuleSpec(f"plugin_{uuid.uuid4().hex[:8]}", None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    sys.modules[spec.name] = module_from_spec(spec)
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # for its neighbours; last, so that they hide nothing
    importlib.invalidate_caches()
    return importlib.import_module(f"{spec.name}.{name}")
