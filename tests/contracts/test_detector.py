"""What every Detector does. To test your own, add it to the parameters of `detector`."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image

from harness.models import Picture
from harness.settings import ROLES
from tests.support.backends import EXAMPLES, SCRIPTED, opened
from tests.support.random_models import save_detr, save_grounding_dino

PICTURES = [
    Picture.of(Image.new("RGB", (96, 64 + n), name)) for n, name in enumerate(["red", "white", "black"])
]
LABELS = ["a red car", "the dog", "a light"]
WEIGHTS = {"grounding_dino": save_grounding_dino, "detr": save_detr}


@pytest.fixture(
    scope="module",
    params=[*ROLES["detector"].backends, SCRIPTED, f"{EXAMPLES}/my_detector:Lights"],
    ids=lambda name: name.rpartition(":")[2],
)
def detector(request, tmp_path_factory):
    save = WEIGHTS.get(request.param)
    model = save and str(save(tmp_path_factory.mktemp("weights")))
    section = {"backend": request.param, "model": model, "short_side": 96}
    with opened("detector", section, tmp_path_factory.mktemp("cache")) as detector:
        yield detector


def test_what_is_found_has_a_label_that_was_asked_for_a_score_and_a_box(detector, request):
    found = detector.detect(PICTURES, LABELS)
    assert len(found) == len(PICTURES)
    assert any(found) == (request.node.callspec.id != "none")
    assert json.dumps(found)  # plain numbers, which can cross to the sandbox
    for label, score, (left, top, right, bottom) in (thing for things in found for thing in things):
        assert label in LABELS
        assert 0 <= score <= 1
        assert 0 <= left <= right <= 1
        assert 0 <= top <= bottom <= 1


def test_what_a_picture_holds_depends_on_neither_its_batch_nor_other_threads(detector):
    with ThreadPoolExecutor(len(PICTURES)) as pool:
        alone = list(pool.map(lambda picture: detector.detect([picture], LABELS[:2])[0], PICTURES))
    assert detector.detect(PICTURES[::-1], LABELS[:2]) == alone[::-1]


def test_any_text_is_a_label(detector):
    assert len(detector.detect(PICTURES, ["", "(?", "汽车", "dog " * 300])) == len(PICTURES)
