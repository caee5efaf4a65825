"""What every benchmark reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """Each field is text with its unit, as it goes into docs/results.md."""

    work: str
    ours: str
    baseline: str
    figure: str  # what the target is about: a ratio, a rate or a size
    target: str = ""
    met: bool | None = None  # None where there is no target


def show(rows):
    for row in rows:
        verdict = {True: " (met)", False: " (MISSED)", None: ""}[row.met]
        print(
            f"| {row.work} | {row.ours} | {row.baseline} | {row.figure} | {row.target}{verdict} |", flush=True
        )
