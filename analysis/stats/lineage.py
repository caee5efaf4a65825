"""How one harness came from another."""

import difflib


def diff(before: str, after: str, old_name: str = "candidate.py", new_name: str = "candidate.py") -> str:
    """A unified diff; empty if nothing changed."""
    lines = difflib.unified_diff(
        before.splitlines(), after.splitlines(), f"a/{old_name}", f"b/{new_name}", lineterm=""
    )
    return "".join(f"{line}\n" for line in lines)
