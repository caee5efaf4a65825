"""The `detr` detector."""

import json
import re
from collections.abc import Sequence
from typing import Any

from harness.cache import content_key
from harness.models.detectors.base import Found
from harness.models.detectors.local import LOWEST_SCORE, LocalDetector
from harness.models.weights import choose_device, on_model_thread
from harness.video.picture import Picture

_OTHER_NAMES = {
    "person": "people|man|men|woman|women|child|children|boy|girl|kid|someone|somebody|pedestrian|worker",
    "car": "vehicle",
    "truck": "vehicle|lorry",
    "bus": "vehicle",
    "bicycle": "bike",
    "airplane": "plane",
    "couch": "sofa",
    "dining table": "table",
    "tv": "television|screen|monitor",
    "cell phone": "phone",
    "sports ball": "ball",
}


class DetrDetector(LocalDetector):
    """DETR knows the COCO classes only: a label finds the classes that it mentions.

    Its output does not depend on the labels, so each picture goes through it once.
    """

    def detect(self, pictures: Sequence[Picture], labels: Sequence[str]) -> list[list[Found]]:
        blobs = self._store.map(
            pictures,
            lambda picture: content_key(self._weights.identity, self._settings.short_side, picture.digest),
            lambda new: (on_model_thread(self._run, picture) for picture in new),
        )
        return [
            [
                Found(label, score, tuple(box))
                for name, score, box in json.loads(blob)
                if (label := next((label for label in labels if mentions(label, name)), None))
            ]
            for blob in blobs
        ]

    def _load(self) -> tuple[Any, Any]:
        side = self._settings.short_side
        size = {"shortest_edge": side, "longest_edge": 2 * side}
        model = self._weights.load("AutoModelForObjectDetection").to(choose_device(self._device)).eval()
        return self._weights.load("AutoImageProcessor", size=size), model

    def _run(self, picture: Picture) -> bytes:
        processor, model = self._parts
        outputs = model(**processor(picture.image(), return_tensors="pt").to(model.device))
        (found,) = processor.post_process_object_detection(outputs, threshold=LOWEST_SCORE)
        names = [model.config.id2label[number] for number in found["labels"].tolist()]
        rows = zip(names, found["scores"].tolist(), found["boxes"].clamp(0, 1).tolist(), strict=True)
        return json.dumps(list(rows)).encode()


def mentions(label: str, class_name: str) -> bool:
    """Whether a phrase such as "the two women" names a class such as "person"."""
    names = "|".join(filter(None, [re.escape(class_name), _OTHER_NAMES.get(class_name)]))
    return re.search(rf"\b(?:{names})(?:e?s)?\b", label, re.IGNORECASE) is not None
