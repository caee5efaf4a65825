"""Writes docs/reference.md from the code. `make docs` runs it."""

import subprocess
import sys

from harness import guard
from harness.sandbox.wire import ALLOWED_MODULES
from stages.proposers.workspace.interface import interface
from tests.docs.pages import DOCS

PAGE = DOCS / "reference.md"
_TEXT = """\
# Harness reference

`make docs` generates this page from the code. [Writing a harness](harnesses.md) is the guide.

## What a file may hold

| | |
|---|---|
| Imports | `harness`, {modules} |
| Characters | {guard.MAX_SOURCE_CHARS:,} in the file, and {guard.MAX_STRING_CHARS:,} in one string |
| Strings in one literal | {guard.MAX_STRINGS_IN_LITERAL} |

## The interface

The `answer` method receives a `Context` as `ctx`. Proposers get these signatures as `interface.pyi`.

```python
{interface}
```
"""


def reference():
    modules = ", ".join(f"`{name}`" for name in ALLOWED_MODULES if name != "harness")
    text = _TEXT.format(modules=modules, guard=guard, interface=interface())
    formatter = [sys.executable, "-m", "ruff", "format", "--stdin-filename", PAGE]
    return subprocess.check_output(formatter, input=text, encoding="utf-8")


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
