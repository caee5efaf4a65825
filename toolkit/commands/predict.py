"""`predict`: answers for a whole table of questions that have no gold."""

import csv
import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from harness.errors import InputError
from harness.runtime.services import Models
from toolkit.config import ConfigSource, Overrides
from toolkit.data.table import read_unlabelled
from toolkit.deployed_settings import settings_for
from toolkit.deployment import Prediction, answer_questions
from toolkit.outputs import destination
from toolkit.progress import Progress

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]")


@dataclass(frozen=True)
class PredictResult:
    questions: int
    unanswered: int  # the harness failed, or its answer cannot be read
    output: str | None
    predictions: list[Prediction]  # in the table's order


def predict(
    harness: str | Path,
    table: str | Path,
    config: ConfigSource | None = None,
    overrides: Overrides = (),
    *,
    output: str | Path | None = None,
    force: bool = False,
    progress: Progress | None = None,
    models: Models | None = None,
) -> PredictResult:
    """Answer each row of a table in the format of docs/data.md, whose gold, if any, is ignored.

    Videos are looked for beside the table, or in `data.videos`. `output` names a .csv or .jsonl file to
    write, which replaces another only with `force`. The settings are found as for `ask`. A failure on
    one row costs only that row.
    """
    table = Path(table).expanduser().absolute()
    if not table.is_file():
        raise InputError(f"The table {table} is no file. Check its path.")
    settings = settings_for(str(harness), config, overrides)
    if output is not None:
        output = destination("--output", output, ".csv", ".jsonl")
        tables = [one for one in (table, settings.data.path) if one and one.exists()]
        if output.exists() and any(map(output.samefile, tables)):
            raise InputError(f"--output: {output} holds the questions. Name another file.")
        if output.exists() and not force:
            raise InputError(f"--output: {output} exists. Name another file, or add --force to replace it.")
    questions, bad = read_unlabelled(table, settings.data.videos or table.parent, is_open=settings.data.open)
    rows = questions, [row.error for row in bad]
    found = answer_questions(str(harness), settings, rows, progress or Progress(), models)
    if output is not None:
        _write(output, found)
    unanswered = sum(one.prediction is None for one in found)
    return PredictResult(len(found), unanswered, None if output is None else str(output), found)


def _write(path: Path, predictions: Sequence[Prediction]) -> None:
    rows = list(map(asdict, predictions))
    if path.suffix.lower() == ".jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
        return
    # Excel takes a file for UTF-8 only if it starts with a BOM.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(field.name for field in fields(Prediction))
        writer.writerows(map(_cell, row.values()) for row in rows)


def _cell(value: object) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return "" if value in (None, {}) else json.dumps(value)
