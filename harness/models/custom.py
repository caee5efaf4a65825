"""A model of the user's own, whose class a `backend` setting names as "module:Name"."""

import inspect
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from harness.cache import content_key
from harness.errors import InputError, ToolkitError
from harness.models.weights import local_identity, sampled_digest
from harness.plugins import load_with_module, split_name
from harness.settings import ModelSettings


class CustomModel:
    """Passes every call on. Its identity also changes with the class's code, settings and model files."""

    def __init__(self, role: str, settings: ModelSettings) -> None:
        """Raises InputError if the class cannot be imported or called, or lacks a part of its Protocol."""
        _, module_name, name = split_name(settings.backend)
        self._place = f"{role}.backend: {module_name}:{name}"
        make, module = load_with_module(f"{role}.backend", settings.backend)
        with self._explaining(f"cannot be built from the {role}'s settings"):
            self._model = model = make(settings)
        protocol = resolve_name(settings.role.protocol)
        members = [one for one in vars(protocol) if not one.startswith("_")]
        if lacking := [one for one in members if one not in dir(model) and not hasattr(model, one)]:
            raise InputError(
                f"{self._place} lacks {', '.join(lacking)}. It must be a harness.models.{protocol.__name__}."
            )
        modules = [module, *map(inspect.getmodule, [make, *type(model).__mro__])]
        keys = [getattr(settings, key) for key in settings.role.exported if key != "backend"]
        path = Path(os.path.expanduser(settings.model or ""))
        has_files = bool(settings.model) and os.path.exists(path)  # noqa: PTH110
        self._content = content_key(name, _sources(modules), keys, has_files and sampled_digest(path))
        self._files = has_files and local_identity(path)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)

    @property
    def weights_identity(self) -> str:
        """As `identity`, but equal for copies of the model's files."""
        return content_key(self._content, str(getattr(self._model, "identity", None)))

    @property
    def identity(self) -> str:
        return content_key(self.weights_identity, self._files)

    def check(self) -> None:
        with self._explaining("failed its check"):
            self._model.check()

    @contextmanager
    def _explaining(self, what: str) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            cause = error if isinstance(error, ToolkitError) else f"{type(error).__name__}: {error}"
            raise InputError(f"{self._place} {what} ({cause}).") from error


def _sources(modules: list[Any]) -> list[str]:
    """The text of those that are neither Python's nor ours."""
    skipped = {"harness", *sys.stdlib_module_names}
    theirs = (one for one in modules if one and one.__name__.partition(".")[0] not in skipped)
    files = {Path(file) for one in theirs if (file := getattr(one, "__file__", None))}
    return sorted(file.read_bytes().replace(b"\r\n", b"\n").hex() for file in files if file.is_file())
