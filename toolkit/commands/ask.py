"""`ask`: one new question about one new video."""

import logging
from collections.abc import Sequence
from pathlib import Path

from harness.errors import InputError
from harness.runtime.services import Models
from toolkit.config.loading import ConfigSource, Overrides
from toolkit.data import cells
from toolkit.data.options import read_options
from toolkit.data.questions import Question
from toolkit.evaluation.context import open_context
from toolkit.evaluation.deployed_settings import settings_for
from toolkit.evaluation.notes import budget_notes
from toolkit.evaluation.predicting import Prediction, answer_questions
from toolkit.progress import Progress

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
    with open_context(settings, (), [str(harness)], progress or Progress(), models, ([asked], ())) as context:
        results = answer_questions(context)
    for note in budget_notes({context.harnesses[0].name: results}):
        logger.warning("%s", note)
    return Prediction.of(results.answers[0])
