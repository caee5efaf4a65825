"""Parsing harness source from any thread."""

import ast
import threading

# In Python 3.11, two threads that parse at once can fail with "AST constructor recursion depth mismatch".
_PARSING = threading.Lock()


def parse_source(source: str) -> ast.Module:
    with _PARSING:
        return ast.parse(source)
