"""The user's own function that scores open questions, `data.scorer`."""

import inspect
import logging
from collections.abc import Sequence
from copy import copy
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from harness.cache import Store, content_key
from harness.errors import InfrastructureError, InputError
from harness.plugins import load_with_module, split_name

__all__ = ["Judge"]

_FORM = "Write it as `def score(prediction, answers, question)`, returning a number from 0 to 1."
_NO_ANSWER = "I cannot tell"

logger = logging.getLogger(__name__)


class Judge:
    """Calls the function once for each distinct prediction to a question. Making one runs the user's code."""

    def __init__(self, scorer: str) -> None:
        """Raises InputError if the function cannot be loaded."""
        _, module_name, name = split_name(scorer)
        self._name = f"data.scorer: {module_name}:{name}"
        self._function, module = load_with_module("data.scorer", scorer)
        files = {getattr(one, "__file__", None) for one in (module, inspect.getmodule(self._function))}
        texts = sorted(Path(file).read_bytes().replace(b"\r\n", b"\n").hex() for file in files if file)
        self.fingerprint = content_key(name, texts)
        self._mark = cache(self._call)

    def keeping_in(self, store: Store) -> "Judge":
        """A copy for which the marks in the store stand, and which adds new ones to it."""

        def mark(*case: Any) -> float:
            return float(store.get(content_key("mark", *case), lambda: b"%r" % self._mark(*case)))

        keeping = copy(self)
        keeping._mark = cache(mark)
        return keeping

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
