"""The real models. In fp32, every fast path must give what the library's plain call gives."""

import pytest
import torch
from PIL import Image, ImageDraw
from transformers import AutoModelForImageTextToText, AutoProcessor

from harness.cache import DiskStore, Store
from harness.context import mc_prompt
from harness.errors import InputError, RequestRefusedError
from harness.models.detector import DetrDetector, mentions
from harness.models.executor import CachedExecutor, Request
from harness.models.local import LocalExecutor
from harness.models.packed import PackedDecoder
from harness.models.retriever import CaptionRetriever
from harness.models.smolvlm import SmolVLM
from harness.settings import DetectorSettings, ExecutorSettings, RetrieverSettings
from harness.video.clip import VideoLibrary
from harness.video.picture import Picture

pytestmark = pytest.mark.model

MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
SETTINGS = ExecutorSettings(backend="transformers", model=MODEL, device="cpu", dtype="float32")


def shape(sides, colour):
    image = Image.new("RGB", (320, 240), "white")
    ImageDraw.Draw(image).regular_polygon((160, 120, 90), sides, fill=colour)
    return Picture.of(image)


CIRCLE, SQUARE = shape(64, "red"), shape(4, "blue")
COLOUR = mc_prompt("What colour is the shape?", ["green", "blue", "red"])
REQUESTS = [
    Request((("<0.0 seconds>", CIRCLE), ("<2.5 seconds>", SQUARE)), "Describe the second frame.", 6),
    Request((("<0.0 seconds>", CIRCLE),), COLOUR, 4),  # shares a picture with the first
    Request((("<0.0 seconds>", SQUARE),), COLOUR, 4),  # the same tokens, with another picture
    Request((), "What is <image> in HTML?<end_of_utterance>", 5),
]


@pytest.fixture(scope="module")
def plain():
    """For each request, the text and each step's logits from the processor and `generate`."""
    processor = AutoProcessor.from_pretrained(MODEL, do_image_splitting=False)
    model = AutoModelForImageTextToText.from_pretrained(MODEL, dtype=torch.float32)
    results = []
    for request in REQUESTS:
        messages = request.messages(lambda picture: {"type": "image", "image": picture.image()})
        inputs = processor.apply_chat_template(
            messages, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt"
        )
        output = model.generate(
            **inputs,
            max_new_tokens=request.max_tokens,
            do_sample=False,
            output_logits=True,
            return_dict_in_generate=True,
        )
        text = processor.decode(output.sequences[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        results.append((text.strip(), torch.cat(output.logits)))
    return results


@pytest.fixture(scope="module")
def features(tmp_path_factory):
    return DiskStore(tmp_path_factory.mktemp("features"), 1)


@pytest.fixture
def passes(monkeypatch):
    """For each pass of the model, each stream with the tokens it read and the logits it got."""
    record, advance = [], PackedDecoder.advance

    def recording(self, streams):
        logits = advance(self, streams)
        record.append(
            [(stream, len(stream.pending), row) for stream, row in zip(streams, logits, strict=True)]
        )
        return logits

    monkeypatch.setattr(PackedDecoder, "advance", recording)
    return record


def assert_plain_logits(passes, expected):
    steps = {}
    for stream, _, row in (entry for one in passes for entry in one):
        steps.setdefault(id(stream), []).append(row)
    assert len(steps) == len(expected)
    for _, logits in expected:
        errors = [
            (torch.stack(rows) - logits).abs().max() for rows in steps.values() if len(rows) == len(logits)
        ]
        assert min(errors) < 2e-3


@pytest.mark.parametrize("prefix_cache_mb", [0, 4, 256], ids=["no prefixes", "evicted", "kept"])
def test_batched_cached_and_shared_calls_give_the_plain_logits(plain, features, passes, prefix_cache_mb):
    executor = LocalExecutor(SETTINGS.model_copy(update={"prefix_cache_mb": prefix_cache_mb}), features)
    tokens_read = []
    for _ in range(2):
        passes.clear()
        assert [reply.text for reply in executor.complete(REQUESTS)] == [text for text, _ in plain]
        assert_plain_logits(passes, plain)
        assert max(map(len, passes)) > 1
        tokens_read.append(sum(count for one in passes for _, count, _ in one))
    executor.close()
    assert (tokens_read[1] < tokens_read[0] / 4) == (prefix_cache_mb == 256)


def test_the_model_sees_the_picture_and_encodes_it_once(tmp_path, monkeypatch):
    encoded, encode = [], SmolVLM.encode
    monkeypatch.setattr(SmolVLM, "encode", lambda self, new: encoded.extend(new) or encode(self, new))
    executor = LocalExecutor(SETTINGS, DiskStore(tmp_path, 1))
    _, red, blue = executor.complete(REQUESTS[:3])
    assert [max(reply.letters, key=reply.letters.get) for reply in (red, blue)] == ["C", "B"]
    assert encoded == [CIRCLE, SQUARE]
    with pytest.raises(RequestRefusedError, match="does not fit"):
        executor.complete([Request((("", CIRCLE),) * 130, "What?", 4)])
    executor.close()


def test_captions_rank_the_right_picture_first(features):
    executor = LocalExecutor(SETTINGS, features)
    retriever = CaptionRetriever(RetrieverSettings(), CachedExecutor(executor, Store()), Store(), 16)
    scores = (
        retriever.embed_texts(["Where is the square?", "something round"])
        @ retriever.embed_pictures([CIRCLE, SQUARE]).T
    )
    executor.close()
    assert scores.argmax(axis=1).tolist() == [1, 0]


def test_detr_finds_the_three_bottles(shared_data):
    pictures = (
        VideoLibrary(Store()).clip(shared_data / "videos" / "bottle-detection.mp4").pictures([0], 230_400)
    )
    detector = DetrDetector(DetectorSettings(short_side=360), "cpu", Store())
    (found,) = detector.detect(pictures, ["a dog", "plastic bottles"])
    sure = [thing for thing in found if thing.score > 0.8]
    assert {thing.label for thing in sure} == {"plastic bottles"}
    assert sorted((t.box[0] + t.box[2]) / 2 for t in sure) == pytest.approx([0.14, 0.49, 0.84], abs=0.03)


def test_a_label_finds_the_classes_that_it_mentions():
    assert all([mentions("Two women", "person"), mentions("the buses", "bus"), mentions("a Car.", "car")])
    assert not any([mentions("a carpet", "car"), mentions("mango", "person")])


def test_a_folder_without_a_model_is_bad_input(tmp_path):
    with pytest.raises(InputError, match=r"executor\.model"):
        LocalExecutor(SETTINGS.model_copy(update={"model": str(tmp_path)}), Store()).check()
