"""Grounding DINO against the library's plain call, tiny with random weights."""

import shutil

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from harness.cache import DiskStore, Store
from harness.errors import InputError
from harness.models.detectors.grounding_dino import GroundingDinoDetector
from harness.settings import DetectorSettings
from harness.video.picture import Picture
from tests.support.random_models import save_grounding_dino

PICTURES = [
    Picture.of(Image.fromarray(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)))
    for shape in [(90, 160), (120, 100)]
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_grounding_dino(tmp_path_factory.mktemp("grounding_dino"))


def detector_of(folder, store=None):
    settings = DetectorSettings(backend="grounding_dino", model=str(folder), short_side=96)
    return GroundingDinoDetector(settings, "cpu", store or Store())


@pytest.fixture(scope="module")
def plain(folder):
    processor = transformers.AutoProcessor.from_pretrained(folder)
    model = transformers.AutoModelForZeroShotObjectDetection.from_pretrained(folder)

    @torch.inference_mode()
    def plain(picture, phrases):
        """Rows of a label, a score and a box. `phrases` maps each label to the text that the model reads."""
        inputs = processor(picture.image(), text=list(phrases.values()), return_tensors="pt")
        outputs = model(**inputs)
        owners = [None]
        for label, text in phrases.items():
            owners += [label] * len(processor.tokenizer.tokenize(text)) + [None]
        outputs.logits[0, :, [n for n, owner in enumerate([*owners, None]) if owner is None]] = -torch.inf
        (found,) = processor.post_process_grounded_object_detection(outputs, threshold=0)
        labels = [owners[token] for token in outputs.logits[0].argmax(dim=1)]
        rows = zip(labels, found["scores"].tolist(), found["boxes"].clamp(0, 1).tolist(), strict=True)
        return [row for row in rows if row[1] > 0.05]

    return plain


def assert_same(found, expected):
    assert expected
    assert [thing.label for thing in found] == [label for label, _, _ in expected]
    numbers = [(thing.score, *thing.box) for thing in found]
    np.testing.assert_allclose(numbers, [(score, *box) for _, score, box in expected], atol=1e-5)


def test_boxes_and_scores_are_the_plain_ones_under_the_callers_labels(folder, plain):
    labels = ["A Red car", "dogs"]
    for picture, found in zip(PICTURES, detector_of(folder).detect(PICTURES, labels), strict=True):
        assert_same(found, plain(picture, {label: label for label in labels}))
        assert {thing.label for thing in found} == set(labels)


def test_labels_may_be_any_text(folder, plain):
    labels = ["", "Mr. Smith?", "...", "[SEP] the\ncat \ud800", "汽车", "mr smith"]
    (found,) = detector_of(folder).detect(PICTURES[:1], labels)
    assert_same(found, plain(PICTURES[0], {labels[1]: "mr smith", labels[3]: "the cat"}))
    assert detector_of(folder).detect(PICTURES, ["", "?"]) == [[], []]


def test_labels_beyond_the_text_limit_get_passes_of_their_own(folder, plain):
    full, rest, endless = ["a red car", "the red dogs", "mr smith the cat"], "cats", "a dog " * 300
    (found,) = detector_of(folder).detect(PICTURES[:1], [*full, rest, endless])
    passes = [{label: label for label in full}, {rest: rest}, {endless: "a dog " * 6 + "a"}]
    assert_same(found, [row for phrases in passes for row in plain(PICTURES[0], phrases)])


def test_results_are_cached_by_picture_and_labels(folder, tmp_path, monkeypatch):
    seen, image = [], Picture.image
    monkeypatch.setattr(Picture, "image", lambda picture: seen.append(picture) or image(picture))
    detector = detector_of(folder, DiskStore(tmp_path, 1))
    (first,) = detector.detect(PICTURES[:1], ["cat"])
    assert detector.detect(PICTURES, ["cat"])[0] == first
    assert {thing.label for thing in detector.detect(PICTURES[:1], ["dog"])[0]} == {"dog"}
    assert seen == [*PICTURES, PICTURES[0]]


def test_weights_that_cannot_be_loaded_are_bad_input(folder, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    (tmp_path / "model.safetensors").write_text("no weights")
    with pytest.raises(InputError, match=r"detector\.model.*cannot be loaded"):
        detector_of(tmp_path).check()
    transformers.BertConfig().save_pretrained(tmp_path)
    with pytest.raises(InputError, match="is a bert, not a Grounding DINO"):
        detector_of(tmp_path).check()


def test_the_default_model_follows_the_back_end():
    assert DetectorSettings(backend="grounding_dino").model_name.startswith("IDEA-Research/grounding-dino")
    assert DetectorSettings(backend="detr").model_name == "facebook/detr-resnet-50"
