"""Adds `ctx.tools.ocr`, with a model and a family of its own, to a copy of the package."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import harness
from tests.support.scripted import harness as source_of
from tests.support.scripted import write_video

NEW_FILES = {
    "primitives/reading.py": '''
from collections.abc import Iterable
from dataclasses import dataclass

from harness.primitives.declaration import INDICES, PrimitiveFamily, primitive

READ = PrimitiveFamily("read", "frames read", role="ocr")


@dataclass(frozen=True)
class Line:
    start: float
    text: str


@primitive(READ, frames=INDICES)
def ocr(session: "Session", frames: Iterable[int]) -> list[Line]:
    """What is written on the frames."""
    session.count(READ, len(frames))
    texts = session.model_for(READ).read(session.pictures(frames))
    return [Line(session.clip.time_of(frame), text) for frame, text in zip(frames, texts)]
''',
    "models/ocr.py": """
from typing import Protocol


class TextReader(Protocol):
    def check(self): ...
    def read(self, pictures): ...


class StubReader(TextReader):
    def read(self, pictures):
        return ["stub"] * len(pictures)


class SizeReader(TextReader):
    @classmethod
    def build(cls, resources):
        return cls()

    def read(self, pictures):
        return [str(picture.image().size) for picture in pictures]
""",
}
SECTION = """class OcrSettings(ModelSettings):
    role: ClassVar[Role] = Role(
        protocol="harness.models.ocr:TextReader",
        stub="harness.models.ocr:StubReader",
        backends={
            "auto": Backend("harness.models.ocr:SizeReader"),
            "none": Backend("harness.models.ocr:StubReader", Traits(has_model=False)),
        },
    )

    backend: Annotated[str, one_of(role.backends)] = "auto"


"""
INSERTIONS = [  # a file, the text before which it goes, and the new text
    ("settings.py", "class VideoSettings", SECTION),
    ("settings.py", "    video: VideoSettings", "    ocr: OcrSettings = OcrSettings()\n"),
    ("context.py", "from harness.primitives.declaration", "from harness.primitives import reading\n"),
    ("context.py", "    crop = ", "    ocr = reading.ocr\n"),
]
PROBE = """
import json, sys
from pathlib import Path

from harness.guard import violations
from harness.runtime import Runtime, Task
from harness.runtime.dry_run import dry_run
from harness.runtime.services import Models
from harness.settings import ROLES, RuntimeSettings
from harness.usage import FAMILIES
from stages.proposers.workspace.interface import interface

source, settings = sys.argv[1], RuntimeSettings(cache={"dir": "cache"})
with Runtime(settings, models=Models(ocr=None)) as runtime:
    outcome = runtime.run(source, Task(Path("a.mp4"), "What?", (), is_open=True))
facts = {
    "violations": violations(source),
    "answer": outcome.prediction,
    "counted": [outcome.usage.families, dry_run(source, settings.harness, None, kind="open").families],
    "declared": ["read" in FAMILIES, ROLES["ocr"].exported],
    "without": RuntimeSettings(ocr={"backend": "none"}).families_without_model,
}
print(json.dumps([facts, interface()]))
"""


def test_a_primitive_with_a_model_takes_two_new_files_and_edits_two(tmp_path):
    package = Path(harness.__file__).parent
    copy = shutil.copytree(package, tmp_path / "harness")
    for name, text in NEW_FILES.items():
        (copy / name).write_text(text)
    for name, before, text in INSERTIONS:
        (copy / name).write_text((copy / name).read_text().replace(before, text + before, 1))
    write_video(tmp_path / "a.mp4", ["red", "blue"])
    source = source_of("line = ctx.tools.ocr(range(2))[1]", "return f'{line.text} at {line.start}'")
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}{os.pathsep}{package.parent}"}
    output = subprocess.check_output([sys.executable, "-c", PROBE, source], cwd=tmp_path, env=environment)
    facts, interface = json.loads(output)
    assert facts == {
        "violations": [],
        "answer": "(64, 48) at 0.5",
        "counted": [{"read": 2}, {"read": 2}],
        "declared": [True, ["backend", "model"]],
        "without": {"perceive": "detector", "read": "ocr"},
    }
    assert 'def ocr(self, frames: Iterable[int]) -> list[Line]:\n        """What is written' in interface
    assert "class Line:" in interface
