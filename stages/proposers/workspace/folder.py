"""The folder of one call to an agent, with the check and the frames that the agent may ask for."""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from stages.proposers.constraints import Constraints
from stages.proposers.workspace.files import Files, WorkError
from stages.proposers.workspace.tasks import ReviewedWork

T = TypeVar("T")

NOTES = "NOTES.md"
MAX_NOTES_CHARS = 8_000
FRAMES_AT_ONCE = 8
FRAMES_IN_ALL = 96


@dataclass
class FolderWorkspace(Generic[T]):
    folder: Path
    constraints: Constraints
    question_ids: Collection[str]
    read_back: Callable[[Files], ReviewedWork[T]]
    n_frames: int = 0

    def check(self) -> tuple[bool, str]:
        work = self.read_back(Files(self.folder))
        lines = [*work.remarks, *work.reasons]
        if self._has_long_notes():
            lines.append(f"{NOTES}: only its last {MAX_NOTES_CHARS:,} characters will be kept; shorten it")
        is_ready = not work.reasons
        return is_ready, "\n".join([*lines, "Ready." if is_ready else "Not ready: mend the above."])

    def is_flawless(self) -> bool:
        work = self.read_back(Files(self.folder))
        return not (work.reasons or work.has_warning or self._has_long_notes())

    def frames(self, question_id: str, seconds: Sequence[float]) -> str:
        viewer = self.constraints.viewer
        if viewer is None or self.constraints.feedback != "multimodal":
            return f"The {self.constraints.feedback} feedback level has no frames."
        if question_id not in self.question_ids:
            return "No question has that id; take one from a questions.tsv."
        if not 0 < len(seconds) <= FRAMES_AT_ONCE or not all(0 <= second < math.inf for second in seconds):
            return f"Give 1 to {FRAMES_AT_ONCE} times, in seconds from the start of the clip."
        if self.n_frames + len(seconds) > FRAMES_IN_ALL:
            return f"A round may see {FRAMES_IN_ALL} frames, and {FRAMES_IN_ALL - self.n_frames} are left."
        lines = []
        for second, picture in zip(seconds, viewer(question_id, seconds), strict=False):
            self.n_frames += 1
            path = f"frames/{self.n_frames:03}.jpg"
            try:
                Files(self.folder).write(path, picture.jpeg)
            except WorkError as error:
                return f"{error}."
            lines.append(f"{path} shows {question_id} at {second:g} s")
        return "\n".join(lines)

    def notes(self) -> str | None:
        """None if the file is gone or unreadable."""
        try:
            return Files(self.folder).text(NOTES)
        except WorkError:
            return None

    def _has_long_notes(self) -> bool:
        return len(self.notes() or "") > MAX_NOTES_CHARS
