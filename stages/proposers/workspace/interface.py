"""The reference for `ctx`, drawn from the classes that harness code is really handed."""

import ast
import inspect
import re
import sys
from collections.abc import Iterator
from dataclasses import is_dataclass
from functools import cache
from textwrap import indent
from typing import get_args

import harness
from harness.answers import prompts
from harness.context import NAMESPACES, PRIMITIVES
from harness.primitives import records
from harness.primitives.declaration import Primitive, primitives_of
from harness.syntax import parse_source

_COLUMNS = 110


@cache
def interface() -> str:
    """Python stubs: every public attribute, signature and docstring, with the type aliases that they use."""
    exported = [getattr(harness, name) for name in harness.__all__]
    results = [one.function.__annotations__["return"] for one in PRIMITIVES.values()]
    returned = [part for result in results for part in (result, *get_args(result)) if is_dataclass(part)]
    named = [*NAMESPACES.values(), *filter(inspect.isclass, [*exported, *returned])]
    classes = dict.fromkeys(
        base for one in named for base in one.__mro__ if base.__module__.startswith("harness.")
    )
    stubs = "\n\n".join("\n".join(_stub(one)) for one in classes)
    modules = dict.fromkeys([records, prompts, *(sys.modules[one.__module__] for one in classes)])
    aliases = [line for module in modules for line in _aliases(inspect.getsource(module), stubs)]
    # Those that build on the classes come last.
    aliases.sort(key=lambda line: any(one.__name__ in line for one in classes))
    return "\n".join([*aliases, "", stubs])


@cache
def outline() -> str:
    """The names in `ctx`, with the parameters of its methods: enough to see what a harness can do."""
    owners = {owner.__name__: name for name, owner in NAMESPACES.items()}
    return "\n".join(
        f"- `{owners[node.name]}`: {', '.join(filter(None, map(_in_short, node.body)))}"
        for node in parse_source(interface()).body
        if isinstance(node, ast.ClassDef) and node.name in owners
    )


def _in_short(node: ast.stmt) -> str | None:
    if isinstance(node, ast.FunctionDef):
        return f"{node.name}({', '.join(one.arg for one in node.args.args[1:])})"
    return ast.unparse(node.target) if isinstance(node, ast.AnnAssign) else None


def _stub(owner: type) -> Iterator[str]:
    lines = inspect.getsource(owner).splitlines()
    definition = parse_source("\n".join(lines)).body[0]
    assert isinstance(definition, ast.ClassDef)
    yield from lines[: definition.lineno]
    primitives = primitives_of(owner)
    for node in definition.body:
        if isinstance(node, ast.Assign) and (name := ast.unparse(node.targets[0])) in primitives:
            yield from () if name.startswith("_") else _method(name, primitives[name])
        elif not isinstance(node, ast.FunctionDef):
            yield from lines[node.lineno - 1 : node.end_lineno]
        elif not node.name.startswith("_"):
            start = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)]) - 1
            first = node.body[0]
            yield from lines[start : first.end_lineno if ast.get_docstring(node) else first.lineno - 1]


def _method(name: str, primitive: Primitive) -> Iterator[str]:
    """Its function's signature and docstring, laid out as a method."""
    source = inspect.getsource(primitive.function)
    function = parse_source(source).body[0]
    assert isinstance(function, ast.FunctionDef)
    docstring = function.body[0]
    header = "\n".join(source.splitlines()[function.lineno - 1 : docstring.lineno - 1])
    parameters, _, result = re.sub(r'def \w+\((\s*)\w+: "Session"', r"\1self", header).rpartition(")")
    line = f"def {name}({' '.join(parameters.split())}){result}"
    fits = len(line) + 4 <= _COLUMNS and not parameters.endswith(",\n")
    yield indent(line if fits else f"def {name}({parameters}){result}", " " * 4)
    yield indent("\n".join(source.splitlines()[docstring.lineno - 1 : docstring.end_lineno]), " " * 4)


def _aliases(source: str, stubs: str) -> Iterator[str]:
    for line in source.splitlines():
        if (alias := re.match(r"([A-Z][a-z]\w*) = ", line)) and re.search(rf"\b{alias[1]}\b", stubs):
            yield line
