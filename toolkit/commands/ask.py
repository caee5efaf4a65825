"""`ask`: one new question about one new video."""

import logging
from collections.abc import Sequence
from pathlib import Path

from harness.errors import InputError
from harness.runtime.services import Models
from toolkit.config import ConfigSource, Overrides
from toolkit.data import cells
from toolkit.data.options import read_options
from toolkit.data.questions import Question
from toolkit.deployed_settings import settings_for
from toolkit.deployment import Prediction, answer_questions
from toolkit.notes import budget_notes
from toolkit.progress import Progress
from toolkit.workbench import open_workbench

logger = logging.getLogger(__name__)


def ask(
    harness: str | Path,
    video: str | Path,
    question: str,
    options: Sequence[str] = (),
    config: ConfigSource | None = None,
    overrides: Overrides = (),
    *,
    progress: Progress | None = None,
    models: Models | None = None,
) -> Prediction:
    """Choose among the options. Without any, answer in words if `data.open` is set, or else find a span.

    Without `config`, an exported file or a run id brings its own settings. Nothing is tracked.
    Raises InputError for bad input, and ToolkitError if the harness fails.
    """
    path = Path(video).expanduser().absolute()
    if not path.is_file():
        raise InputError(f"The video {video} is no file. Check its path.")
    if not question.strip():
        raise InputError("The question is empty. Give its text.")
    try:
        listed = options if isinstance(options, str) else list(options)
        choices = read_options({"options": listed}) if options else ()
    except cells.CellError:
        raise InputError("--option: give 2 to 26 options, each on its own and none empty.") from None
    settings = settings_for(str(harness), config, overrides)
    is_open = settings.data.open and not choices
    asked = Question("1", "ask", str(video), path, question.strip(), choices, "", "held-out", is_open=is_open)
    with open_workbench(settings, (), [str(harness)], progress or Progress(), models, ([asked], ())) as bench:
        sheet = answer_questions(bench)
    for note in budget_notes({bench.harnesses[0].name: sheet}):
        logger.warning("%s", note)
    return Prediction.of(sheet.answers[0])
