"""The `data` section of the config."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from harness.plugins import one_of
from harness.settings import Settings

# Each short name of `data.format`, and its class, which is imported only when it is used.
FORMATS = {
    "table": "toolkit.data.table:TableFormat",
    "videomme": "toolkit.data.benchmarks.videomme:VideoMme",
    "longvideobench": "toolkit.data.benchmarks.longvideobench:LongVideoBench",
    "ovobench": "toolkit.data.benchmarks.ovobench:OvoBench",
    "momentseeker": "toolkit.data.benchmarks.momentseeker:MomentSeeker",
}
DEMO = "demo"  # as `data.path`, it stands for the generated videos
AnswerNumbers = Literal["from_0", "from_1", "text"]


class DataSettings(Settings):
    format: Annotated[str, one_of(FORMATS)] = "table"
    path: Path | None = None
    videos: Path | None = None
    validation: float = Field(default=0.33, gt=0, lt=1)
    split_seed: int = 0
    answer_numbers: AnswerNumbers | None = None
    demo_videos: int = Field(default=16, ge=2, le=10_000)
    scorer: Annotated[str, one_of((), "function")] | None = None
    open: bool = False
