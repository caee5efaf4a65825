"""Three-way merge of edits to one source. Each edit's lines appear in the result byte for byte."""

import ast
import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from harness.syntax import parse_source

_KEPT = 64  # sources; a cycle merges the same few in many ways
_DEFINITION = re.compile(r"(?:def|class) (\w+)")
_BRANCHES = (
    ast.If,
    ast.IfExp,
    ast.For,
    ast.While,
    ast.comprehension,
    ast.BoolOp,
    ast.ExceptHandler,
    ast.match_case,
)


class _Hunk(NamedTuple):
    start: int  # the base's lines from start to stop give way to `lines`
    stop: int
    lines: tuple[str, ...]


def merge(base: str, edited: Sequence[str]) -> str | None:
    """The base with every version's changes; None if two change one line, or add one name, differently.

    Lines that two versions insert at the same place are both kept, in the order of the versions.
    """
    distinct = dict.fromkeys(hunk for version in edited for hunk in _hunks(base, version))
    hunks = sorted(distinct, key=lambda hunk: (hunk.start, hunk.stop))
    if any(later.start < earlier.stop for earlier, later in pairwise(hunks)):
        return None
    lines = _lines(base)
    for hunk in reversed(hunks):
        lines[hunk.start : hunk.stop] = hunk.lines
    # Two edits that each add a helper of one name would both end up calling the later one.
    old = _definitions(base)
    added = {item for version in edited for item in _definitions(version).items() if item[0] not in old}
    return "".join(lines) if len(added) == len({name for name, _ in added}) else None


def collide(base: str, one: str, other: str) -> bool:
    """Whether two edited versions of the base cannot be merged."""
    return merge(base, [one, other]) is None


def merged_tags(base: Sequence[str], edited: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """The base's mechanisms that no version drops, and those that any adds."""
    return tuple(sorted(set(base).intersection(*edited) | set().union(*edited).difference(base)))


@lru_cache(maxsize=_KEPT)
def _definitions(source: str) -> dict[str, str]:
    """The code of each name that the module or one of its classes binds."""
    try:
        statements = list(parse_source(source).body)
    except SyntaxError:
        return {}
    statements += [inner for outer in statements if isinstance(outer, ast.ClassDef) for inner in outer.body]
    named = {}
    for statement in statements:
        match statement:
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                named[name] = ast.dump(statement)
            case ast.Assign(targets=[target]) | ast.AnnAssign(target=target):
                names = (
                    node.id
                    for node in ast.walk(target)
                    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
                )
                named |= dict.fromkeys(names, ast.dump(statement))
    return named


def excess(base: str, edited: Sequence[str], cell: str) -> str | None:
    """Why a cell is more than the base with its edits; None if it is not."""
    try:
        ours, theirs, *parts = map(_complexity, (cell, base, *edited))
    except SyntaxError:
        return "its edits do not make valid Python together"
    for kind in ("branches", "constants"):
        if ours[kind] > theirs[kind] + sum(max(0, part[kind] - theirs[kind]) for part in parts):
            return f"it has more {kind} than the backbone and its edits"
    if any(restructures(base, version) for version in edited):
        return "one of its edits rewrites most of the backbone"
    return None


def restructures(base: str, edited: str) -> bool:
    """Whether under half of the base's lines of code survive, however they are indented."""
    before, after = (Counter(filter(None, map(str.strip, _lines(source)))) for source in (base, edited))
    return (before & after).total() < before.total() / 2


@lru_cache(maxsize=_KEPT)
def _complexity(source: str) -> Counter[str]:
    return Counter(
        "branches" if isinstance(node, _BRANCHES) else "constants" if isinstance(node, ast.Constant) else ""
        for node in ast.walk(parse_source(source))
    )


def added_lines(base: str, edited: str) -> int:
    """How many lines of code are new or changed."""
    return sum(bool(line.strip()) for hunk in _hunks(base, edited) for line in hunk.lines)


@lru_cache(maxsize=_KEPT)
def _hunks(base: str, edited: str) -> list[_Hunk]:
    lines = _lines(edited)
    matcher = SequenceMatcher(None, _in_context(_lines(base)), _in_context(lines), autojunk=False)
    return [
        _Hunk(start, stop, tuple(lines[first:last]))
        for tag, start, stop, first, last in matcher.get_opcodes()
        if tag != "equal"
    ]


def _lines(source: str) -> list[str]:
    return [line + "\n" for line in source.removesuffix("\n").split("\n")]


def _in_context(lines: Sequence[str]) -> list[tuple[str, str]]:
    """Pair each line with its top-level definition, which also owns the blank lines above it.

    Otherwise a new function would be matched with an old one wherever they share a line.
    """
    owners: list[str] = []
    for number, line in enumerate(lines):
        if definition := _DEFINITION.match(line):
            while number and not lines[number - 1].strip():
                number -= 1
            owners[number:] = [definition[1]] * (len(owners) - number + 1)
        else:
            owners.append(owners[-1] if owners else "")
    return list(zip(owners, lines, strict=True))
