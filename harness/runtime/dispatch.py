"""How a call from harness code reaches its primitive, with its arguments checked."""

from collections.abc import Iterable, Sequence
from functools import cache, reduce
from operator import or_
from types import GenericAlias, UnionType
from typing import Annotated, Any, get_args, get_origin

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model

from harness.context import PRIMITIVES
from harness.primitives.declaration import Primitive, as_sent
from harness.sandbox.host import BadCallError


def dispatch(session: object, name: str, arguments: dict[str, Any]) -> object:
    if not (primitive := PRIMITIVES.get(name)):
        raise BadCallError("no such primitive")
    try:
        checked = _arguments_of(primitive).model_validate(arguments)
    except ValidationError as error:
        first = error.errors()[0]
        raise BadCallError(f"argument {first['loc'][0]!r}: {first['msg']}") from None
    return as_sent(primitive.function(session, **vars(checked)))


@cache
def _arguments_of(primitive: Primitive) -> type[BaseModel]:
    bounds: Any = primitive.bounds
    fields: dict[str, Any] = {
        one.name: (Annotated[_with_lists(one.annotation), Field(**bounds.get(one.name, {}))], ...)
        for one in primitive.parameters
    }
    return create_model("Arguments", __config__=ConfigDict(allow_inf_nan=False, extra="forbid"), **fields)


def _with_lists(annotation: Any) -> Any:
    """Any iterable crosses from the sandbox as a list."""
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is UnionType:
        return reduce(or_, map(_with_lists, inner))
    return GenericAlias(list, inner) if origin in (Iterable, Sequence) else annotation
