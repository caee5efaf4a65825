"""The `data` section of the config."""

import os
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from harness.settings import Settings

DEMO = "demo"  # as `data.path`, it stands for the generated videos
AnswerNumbers = Literal["from_0", "from_1", "text"]


def split_scorer(scorer: str) -> tuple[Path | None, str, str]:
    """The folder, if it names one, the module and the function of "[folder/]module[.py]:function"."""
    place, _, function = scorer.rpartition(":")
    folder, module = os.path.split(place.strip())
    return Path(folder) if folder else None, module.removesuffix(".py"), function.strip()


def anchor_scorer(scorer: str, beside: Path) -> str:
    """With its folder made absolute, unless it is a module that only the import path can have."""
    folder, module, function = split_scorer(scorer)
    home = (beside / os.path.expanduser(folder or "")).absolute()
    files = (home / (module.replace(".", "/") + end) for end in (".py", "/__init__.py"))
    return f"{home}/{module}:{function}" if module and (folder or any(map(os.path.isfile, files))) else scorer


def _is_scorer(scorer: str) -> str:
    _, module, function = split_scorer(scorer)
    if not (module and function.isidentifier()):
        raise ValueError("write it as module:function, as in scoring:score for scoring.py")
    return scorer


class DataSettings(Settings):
    format: Literal["table", "videomme", "longvideobench", "ovobench", "momentseeker"] = "table"
    path: Path | None = None
    videos: Path | None = None
    validation: float = Field(default=0.33, gt=0, lt=1)
    split_seed: int = 0
    answer_numbers: AnswerNumbers | None = None
    demo_videos: int = Field(default=16, ge=2, le=10_000)
    scorer: Annotated[str, AfterValidator(_is_scorer)] | None = None
    open: bool = False
