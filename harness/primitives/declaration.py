"""A primitive is one function, which runs on the host and takes the question's Session first.

Name it in one of the classes of `harness.context`, and it becomes a method that forwards its arguments
from the sandbox. Their checks, the counters, the guard and the reference all follow from the function.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, TypeVar, cast, get_args, get_origin

if TYPE_CHECKING:
    from harness.runtime.session import Session

P = ParamSpec("P")
R = TypeVar("R")
Bounds = Mapping[str, float]  # keywords of pydantic.Field

MIN_PIXELS = 32 * 32
INDICES: Bounds = {"max_length": 16_384}
PIXELS: Bounds = {"ge": MIN_PIXELS, "le": 10**9}


@dataclass(frozen=True)
class PrimitiveFamily:
    """Primitives that share a counter in Usage, by which a search tells its harnesses apart."""

    name: str
    counts: str  # what its counter counts, as proposers are told
    role: str | None = None  # of the model that they need besides the executor, as in `harness.settings`


@dataclass(frozen=True, eq=False)
class Primitive:
    function: Callable[..., Any]
    families: tuple[PrimitiveFamily, ...]
    bounds: Mapping[str, Bounds]  # by argument

    @property
    def parameters(self) -> list[inspect.Parameter]:
        """Those that a harness passes."""
        return list(inspect.signature(self.function).parameters.values())[1:]

    def __set_name__(self, owner: type, name: str) -> None:
        """Leave a real method in its place, so that a wrong call fails as any Python call does."""
        path = f"{owner.__name__}.{self.function.__name__}"
        bare = inspect.Signature([one.replace(annotation=one.empty) for one in self.parameters])
        passed = ", ".join(f"{one}={one}" for one in bare.parameters)
        scope = {"read": _reader(self.function.__annotations__["return"])}
        method = eval(f"lambda self, {str(bare)[1:-1]}: read(self._call({path!r}, {passed}))", scope)
        method.__name__, method.__qualname__, method.__doc__ = name, path, self.function.__doc__
        method._primitive = self
        setattr(owner, name, method)


def primitive(
    *families: PrimitiveFamily, **bounds: Bounds
) -> Callable[[Callable[Concatenate["Session", P], R]], Callable[Concatenate[Any, P], R]]:
    """Declare a primitive that counts towards these families, with bounds on the arguments that are named.

    Arguments are checked against the annotations, and an Iterable arrives as a list. Defaults must be
    literals. It may return JSON's values, tuples, a dataclass of those, or a list of such dataclasses.
    """
    return lambda function: cast(Any, Primitive(function, families, bounds))


def primitives_of(owner: type) -> dict[str, Primitive]:
    """By the name of the method, in the order of the class."""
    return {name: one._primitive for name, one in vars(owner).items() if hasattr(one, "_primitive")}


def as_sent(result: Any) -> object:
    """A primitive's result, with each dataclass as the list of its values."""
    if isinstance(result, list) and result and is_dataclass(result[0]):
        return list(map(as_sent, result))
    return list(vars(result).values()) if is_dataclass(result) else result


def _reader(annotation: Any) -> Callable[[Any], Any]:
    """What gives a result its annotated type again, after it has crossed as JSON."""
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is UnionType and inner[1:] == (NoneType,):
        read = _reader(inner[0])
        return lambda value: None if value is None else read(value)
    if origin is list and (read := _reader(inner[0])) is not _unchanged:
        return lambda values: list(map(read, values))
    if isinstance(annotation, type) and is_dataclass(annotation):
        reads = [_reader(field.type) for field in fields(annotation)]
        return lambda values: annotation(*[read(value) for read, value in zip(reads, values, strict=True)])
    return tuple if origin is tuple else _unchanged


def _unchanged(value: Any) -> Any:
    return value
