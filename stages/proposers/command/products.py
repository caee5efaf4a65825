"""The files that are read back after an agent's run, so that a resumed search need not run it again."""

from contextlib import suppress
from pathlib import Path

from stages.proposers.workspace.files import Files, WorkError
from stages.proposers.workspace.folder import NOTES

_MAX_FILES = 64


def products_in(folder: Path) -> dict[str, str]:
    """By path; a character stands for a byte."""
    files, paths, products = Files(folder), [NOTES], {}
    with suppress(WorkError):
        paths += [path for path in files.entries("out") if path.endswith((".py", ".json"))][:_MAX_FILES]
    for path in paths:
        with suppress(WorkError):
            products[path] = files.read(path).decode("latin-1")
    return products


def restore(folder: Path, products: dict[str, str]) -> None:
    """It changes nothing in the folder that they were taken from."""
    present = products_in(folder)
    for path in present.keys() - products.keys():
        (folder / path).unlink()
    for path, content in products.items() - present.items():
        Files(folder).write(path, content.encode("latin-1"))
