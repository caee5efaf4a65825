"""What the summaries share."""

import re
from collections.abc import Sequence

from rich import box
from rich.table import Table
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(text: str) -> str:
    """Users' and models' text must not steer the terminal."""
    return _CONTROL.sub("\ufffd", text)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], *, left: int = 1, edges: bool = True
) -> Table:
    """The first `left` columns hold words, and the others figures. Its edges are blank lines."""
    made = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=edges)
    for place, heading in enumerate(headings):
        made.add_column(Text(plain(heading)), overflow="fold", justify="left" if place < left else "right")
    for row in rows:
        made.add_row(*(Text(plain(cell)) for cell in row))
    return made
