"""The `none` detector, which finds nothing."""

from collections.abc import Sequence
from typing import Self

from harness.models.detectors.base import Detector, Found
from harness.models.roles import Resources
from harness.video.picture import Picture


class NoDetector(Detector):
    @classmethod
    def build(cls, resources: Resources) -> Self:
        return cls()

    def detect(self, pictures: Sequence[Picture], labels: Sequence[str]) -> list[list[Found]]:
        return [[] for _ in pictures]
