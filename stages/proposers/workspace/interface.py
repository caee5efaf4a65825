"""The reference for `ctx`, drawn from the classes that harness code is really handed."""

import ast
import inspect
import re
import sys
from collections.abc import Iterator
from functools import cache

import harness
from harness.context import Context, Memory, Tools
from harness.syntax import parse_source


@cache
def interface() -> str:
    """Python stubs: every public attribute, signature and docstring, with the type aliases that they use."""
    exported = [getattr(harness, name) for name in harness.__all__]
    named = [Context, Tools, Memory, *filter(inspect.isclass, exported)]
    classes = dict.fromkeys(
        base for one in named for base in one.__mro__ if base.__module__.startswith("harness.")
    )
    stubs = "\n\n".join("\n".join(_stub(one)) for one in classes)
    modules = dict.fromkeys(one.__module__ for one in classes)
    aliases = [line for module in modules for line in _aliases(inspect.getsource(sys.modules[module]), stubs)]
    return "\n".join([*aliases, "", stubs])


def _stub(owner: type) -> Iterator[str]:
    lines = inspect.getsource(owner).splitlines()
    definition = parse_source("\n".join(lines)).body[0]
    assert isinstance(definition, ast.ClassDef)
    yield from lines[: definition.lineno]
    for node in definition.body:
        if not isinstance(node, ast.FunctionDef):
            yield from lines[node.lineno - 1 : node.end_lineno]
        elif not node.name.startswith("_"):
            start = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)]) - 1
            first = node.body[0]
            yield from lines[start : first.end_lineno if ast.get_docstring(node) else first.lineno - 1]


def _aliases(source: str, stubs: str) -> Iterator[str]:
    for line in source.splitlines():
        if (alias := re.match(r"([A-Z][a-z]\w*) = ", line)) and re.search(rf"\b{alias[1]}\b", stubs):
            yield line
