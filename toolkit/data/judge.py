"""The user's own function that scores open questions, `data.scorer`."""

import importlib
import inspect
import logging
import sys
import uuid
from collections.abc import Sequence
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from numbers import Real
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from harness.cache import Store, content_key
from harness.errors import InfrastructureError, InputError
from toolkit.data.settings import split_scorer

__all__ = ["Judge"]

_FORM = "Write it as `def score(prediction, answers, question)`, returning a number from 0 to 1."
_NO_ANSWER = "I cannot tell"

logger = logging.getLogger(__name__)


class Judge:
    """Calls the function once for each distinct prediction to a question. Making one runs the user's code."""

    def __init__(self, scorer: str) -> None:
        """Raises InputError if the function cannot be loaded."""
        folder, module_name, name = split_scorer(scorer)
        self._name = f"data.scorer: {module_name}:{name}"
        try:
            module = _import(folder, module_name)
        except (Exception, SystemExit) as error:
            raise InputError(
                f"{self._name} cannot be imported ({type(error).__name__}: {error}). "
                "Put its file beside the config file or on the import path, with all that it imports."
            ) from None
        home = getattr(module, "__file__", None)
        if not (home and callable(getattr(module, name, None))):
            raise InputError(f"{self._name}: {home or module_name} has no such function. {_FORM}")
        self._function = getattr(module, name)
        files = {home, getattr(inspect.getmodule(self._function), "__file__", None)}
        texts = sorted(Path(file).read_bytes().replace(b"\r\n", b"\n").hex() for file in files if file)
        self.fingerprint = content_key(name, texts)
        self._ask = cache(self._call)
        self.keep_in(Store())

    def keep_in(self, store: Store) -> None:
        """From now on the marks in the store stand, and new ones are added to it."""

        def mark(*case: Any) -> float:
            return float(store.get(content_key("mark", *case), lambda: b"%r" % self._ask(*case)))

        self._mark = cache(mark)

    def __call__(self, prediction: str, accepted: tuple[str, ...], question: str) -> float:
        """Raises InfrastructureError if the function fails: that says nothing about the prediction."""
        return self._mark(prediction, accepted, question)

    def check(self, accepted: tuple[str, ...], question: str) -> None:
        """Try a right and a useless prediction, so that a faulty scorer shows before anything is spent."""
        try:
            right, useless = (self(text, accepted, question) for text in (accepted[0], _NO_ANSWER))
        except InfrastructureError as error:
            raise InputError(str(error)) from None
        if right <= useless:
            logger.warning(
                "%s scores the accepted answer %r no higher than %r. Note that `answers` is a list.",
                *(self._name, accepted[0], _NO_ANSWER),
            )

    def _call(self, prediction: str, accepted: Sequence[str], question: str) -> float:
        case = f"on the prediction {prediction[:200]!r} to {question[:200]!r}"
        try:
            mark = self._function(prediction, list(accepted), question)
        except (Exception, SystemExit) as error:
            raise InfrastructureError(
                f"{self._name} raised {type(error).__name__} ({error}) {case}. {_FORM}"
            ) from error
        if not (isinstance(mark, Real | np.bool_) and 0 <= float(mark) <= 1):
            raise InfrastructureError(f"{self._name} returned {repr(mark)[:200]} {case}. {_FORM}")
        return float(mark)


def _import(folder: Path | None, name: str) -> ModuleType:
    if folder is None:
        return importlib.import_module(name)
    # Inside a package of its own, the folder's `harness.py` or `analysis/` and ours cannot hide each other.
    # Its name is new each time, so that an edited file is read again.
    spec = ModuleSpec(f"scorer_{uuid.uuid4().hex[:8]}", None, is_package=True)
    spec.submodule_search_locations = [str(folder)]
    sys.modules[spec.name] = module_from_spec(spec)
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # for its neighbours; last, so that they hide nothing
    importlib.invalidate_caches()
    return importlib.import_module(f"{spec.name}.{name}")
