"""Dollars as text."""

import math


def dollars_text(dollars: float) -> str:
    """In cents, or with three significant digits below a dollar."""
    places = 2 - math.floor(math.log10(dollars)) if 0 < dollars < 1 else 2
    return f"${dollars:,.{places}f}"
