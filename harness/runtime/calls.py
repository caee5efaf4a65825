"""How a call from harness code reaches a method of the host, with its arguments checked."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import ConfigDict, Field, ValidationError, validate_call

from harness.sandbox.host import BadCallError
from harness.settings import MIN_PIXELS

F = TypeVar("F", bound=Callable[..., Any])

Indices = Annotated[list[int], Field(max_length=16_384)]
Count = Annotated[int, Field(ge=0, le=16_384)]
Tokens = Annotated[int, Field(ge=1, le=4096)]
Pixels = Annotated[int, Field(ge=MIN_PIXELS, le=10**9)]

_PRIMITIVES: dict[str, Callable[..., Any]] = {}


def primitive(method: F) -> F:
    """Let harness code call a method, with its arguments checked against the annotations."""
    _PRIMITIVES[method.__name__] = validate_call(config=ConfigDict(allow_inf_nan=False))(method)
    return method


class Callee:
    """An object whose methods marked `primitive` serve harness code."""

    def serve(self, name: str, arguments: dict[str, Any]) -> object:
        if name not in _PRIMITIVES:
            raise BadCallError("no such primitive")
        try:
            return _PRIMITIVES[name](self, **arguments)
        except ValidationError as error:
            first = error.errors()[0]
            raise BadCallError(f"argument {first['loc'][0]!r}: {first['msg']}") from None
