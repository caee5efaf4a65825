"""The `perceive` family: finding things in frames."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from harness.primitives.declaration import INDICES, PrimitiveFamily, primitive
from harness.primitives.records import Detection

if TYPE_CHECKING:
    from harness.models import Detector
    from harness.runtime.session import Session

PERCEIVE = PrimitiveFamily("perceive", "frames searched by the detector", role="detector")

_MOST_DETECTIONS = 1000


@primitive(PERCEIVE, frames=INDICES, labels={"max_length": 64})
def detect(
    session: "Session", frames: Iterable[int], labels: Iterable[str], threshold: float = 0.5
) -> list[Detection]:
    """Find the named things in the frames, best first."""
    if not (frames and labels and session.spend_tool_call()):
        return []
    frames = session.thin(sorted(set(map(session.clip.clamp, frames))))
    session.count(PERCEIVE, len(frames))
    detector: Detector = session.model_for(PERCEIVE)
    found = zip(frames, detector.detect(session.pictures(frames), list(labels)), strict=True)
    sure = [
        Detection(frame, label, float(score), (float(left), float(top), float(right), float(bottom)))
        for frame, things in found
        for label, score, (left, top, right, bottom) in things
        if score >= threshold
    ]
    return sorted(sure, key=lambda one: -one.score)[:_MOST_DETECTIONS]
