"""The leak guard: a reading of harness source before it runs.

It stops code that could memorise the questions or reach beyond `ctx`, and says why. Reading cannot
catch everything; the sandbox is what makes files, sockets and keys unreachable.
"""

import ast
from collections.abc import Iterator
from functools import lru_cache

from harness.context import NAMESPACES
from harness.sandbox.wire import ALLOWED_MODULES
from harness.syntax import parse_source

MAX_SOURCE_CHARS = 100_000
MAX_STRING_CHARS = 4_000
MAX_STRINGS_IN_LITERAL = 12

_FORBIDDEN = {
    name: reason
    for reason, names in {
        "touches files, the network or logs": "open print breakpoint os sys codecs builtins socket logging",
        "runs or finds code by name": "eval exec getattr setattr globals locals vars __import__ __builtins__",
        "hashes text": "hash hashlib __hash__ crc32 md5 sha1 sha256",
        "names an identity handle": "video_path video_id video_name question_id sample_id qid task_type",
    }.items()
    for name in names.split()
}
_INTERFACE = {
    path: {name for name in [*vars(owner), *owner.__annotations__] if not name.startswith("_")}
    for path, owner in NAMESPACES.items()
}


def violations(source: str) -> list[str]:
    """Why the source may not run, a line each; empty if it may."""
    return list(_violations(source))


@lru_cache(maxsize=256)  # a source is checked again for each part of the questions
def _violations(source: str) -> list[str]:
    if len(source) > MAX_SOURCE_CHARS:
        return [f"the file is over {MAX_SOURCE_CHARS:,} characters; a harness is a short program"]
    try:
        tree = parse_source(source)
    except SyntaxError as error:
        return [f"line {error.lineno or 1}: not valid Python: {error.msg}"]
    except (ValueError, RecursionError, MemoryError):
        return ["the file is not valid Python, or is nested too deeply"]
    found = {
        (getattr(node, "lineno", 0), problem)
        for node in ast.walk(tree)
        for rule in (_imports, _names, _tables)
        for problem in rule(node)
    }
    problems = [f"line {line}: {problem}" for line, problem in sorted(found)]
    if (count := len(_harness_classes(tree))) != 1:
        problems.append(f"the file defines {count} subclasses of Harness; it must define exactly one")
    return problems


def _harness_classes(tree: ast.Module) -> list[str]:
    names: list[str] = []
    for node in tree.body:
        if isinstance(node, ast.ClassDef) and {"Harness", *names} & {
            _path(base).split(".")[-1] for base in node.bases
        }:
            names.append(node.name)
    return names


def _imports(node: ast.AST) -> Iterator[str]:
    modules = []
    if isinstance(node, ast.Import):
        modules = [alias.name for alias in node.names]
    elif isinstance(node, ast.ImportFrom):
        modules = ["." * node.level + (node.module or "")]
    for module in modules:
        if module not in ALLOWED_MODULES:
            yield f"imports {module}; a harness may import only {', '.join(ALLOWED_MODULES)}"


def _names(node: ast.AST) -> Iterator[str]:
    name = getattr(node, "id", None) or getattr(node, "attr", None)
    if isinstance(node, ast.alias):
        name = node.name
    if name in _FORBIDDEN:
        yield f"`{name}` {_FORBIDDEN[name]}; remove it"
    elif isinstance(node, ast.Attribute):
        owner = _path(node.value)
        if owner in _INTERFACE and node.attr not in _INTERFACE[owner]:
            yield f"{owner} has no `{node.attr}`; it has {', '.join(sorted(_INTERFACE[owner]))}"
        elif _is_private(node.attr, owner):
            yield f"`{node.attr}` reaches into another object's internals; use its public names"


def _path(node: ast.expr) -> str:
    """The text of an expression such as `ctx` or `ctx.tools`; nothing for longer ones."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=ast.Name(id=name), attr=attribute):
            return f"{name}.{attribute}"
    return ""


def _is_private(attribute: str, owner: str) -> bool:
    if attribute.startswith("__"):
        return attribute not in ("__init__", "__getitem__", "__name__")
    return attribute.startswith("_") and owner not in ("self", "cls")


def _tables(node: ast.AST) -> Iterator[str]:
    if isinstance(node, ast.Constant) and isinstance(node.value, str | bytes):
        if len(node.value) > MAX_STRING_CHARS:
            yield f"a string of over {MAX_STRING_CHARS:,} characters could be an answer key; shorten it"
    elif isinstance(node, ast.List | ast.Tuple | ast.Set | ast.Dict):
        strings = sum(
            isinstance(part, ast.Constant) and isinstance(part.value, str) for part in ast.walk(node)
        )
        if strings > MAX_STRINGS_IN_LITERAL:
            yield f"a literal of over {MAX_STRINGS_IN_LITERAL} strings could be an answer key; shorten it"
