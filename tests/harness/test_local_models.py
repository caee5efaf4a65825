"""The real models. In fp32, every fast path must give what the library's plain call gives."""

from contextlib import closing

import pytest
from PIL import Image, ImageDraw

from harness.answers.prompts import mc_prompt
from harness.cache import DiskStore, Store
from harness.errors import InputError, RequestRefusedError
from harness.models.detectors.detr import DetrDetector, mentions
from harness.models.executor import CachedExecutor, Request
from harness.models.local import LocalExecutor
from harness.models.local.executor import FAST_PATHS
from harness.models.local.smolvlm import SmolVLM
from harness.models.retrievers.caption import CaptionRetriever
from harness.models.retrievers.open_clip import OpenClipRetriever
from harness.settings import DetectorSettings, ExecutorSettings, RetrieverSettings
from harness.video.clip import VideoLibrary
from harness.video.picture import Picture
from tests.support.plain_calls import plain_results, record_passes, record_pictures, tokens_read_twice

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
    return plain_results(MODEL, REQUESTS, do_image_splitting=False)


@pytest.fixture(scope="module")
def features(tmp_path_factory):
    return DiskStore(tmp_path_factory.mktemp("features"), 1)


@pytest.fixture
def passes(monkeypatch):
    return record_passes(monkeypatch)


@pytest.mark.parametrize("prefix_cache_mb", [0, 4, 256], ids=["no prefixes", "evicted", "kept"])
def test_batched_cached_and_shared_calls_give_the_plain_logits(plain, features, passes, prefix_cache_mb):
    executor = LocalExecutor(SETTINGS.model_copy(update={"prefix_cache_mb": prefix_cache_mb}), features)
    tokens_read = tokens_read_twice(executor, REQUESTS, plain, passes, 2e-3)
    executor.close()
    assert (tokens_read[1] < tokens_read[0] / 4) == (prefix_cache_mb == 256)


def test_the_model_sees_the_picture_and_encodes_it_once(tmp_path, monkeypatch):
    encoded = record_pictures(monkeypatch, SmolVLM)
    executor = LocalExecutor(SETTINGS, DiskStore(tmp_path, 1))
    _, red, blue = executor.complete(REQUESTS[:3])
    assert [max(reply.letters, key=reply.letters.get) for reply in (red, blue)] == ["C", "B"]
    assert encoded == [CIRCLE, SQUARE]
    with pytest.raises(RequestRefusedError, match="does not fit"):
        executor.complete([Request((("", CIRCLE),) * 130, "What?", 4)])
    executor.close()


def test_the_general_path_gives_what_the_fast_one_gives(features, monkeypatch):
    with closing(LocalExecutor(SETTINGS, features)) as executor:
        fast = list(executor.complete(REQUESTS[1::2]))
    monkeypatch.delitem(FAST_PATHS, "smolvlm")
    with closing(LocalExecutor(SETTINGS, Store())) as executor:
        general = list(executor.complete(REQUESTS[1::2]))
    assert max(general[0].letters, key=general[0].letters.get) == "C"
    for one, other in zip(fast, general, strict=True):
        assert (one.text, one.cut_off) == (other.text, other.cut_off)
        assert one.tokens | {"reused_tokens": 0} == other.tokens
        assert one.letters == pytest.approx(other.letters, abs=1e-3)


def test_captions_rank_the_right_picture_first(features):
    executor = LocalExecutor(SETTINGS, features)
    retriever = CaptionRetriever(
        RetrieverSettings(backend="caption"), CachedExecutor(executor, Store()), Store(), 16
    )
    scores = (
        retriever.embed_texts(["Where is the square?", "something red"])
        @ retriever.embed_pictures([CIRCLE, SQUARE]).T
    )
    executor.close()
    assert scores.argmax(axis=1).tolist() == [1, 0]


def test_clip_ranks_the_right_video_first(shared_data):
    retriever = OpenClipRetriever(RetrieverSettings(), "cpu", Store())
    try:
        retriever.check()
    except InputError as error:
        if "download" not in str(error):
            raise
        pytest.skip("CLIP's weights do not download here")
    clips = [
        VideoLibrary(Store()).clip(shared_data / "videos" / f"{name}-detection.mp4")
        for name in ("bottle", "car")
    ]
    pictures = [CIRCLE, SQUARE, *(clip.pictures([clip.index_at(6.5)], 230_400)[0] for clip in clips)]
    queries = ["a red circle", "a blue square", "bottles of water", "cars on a road, seen from above"]
    scores = retriever.embed_texts(queries) @ retriever.embed_pictures(pictures).T
    assert scores.argmax(axis=1).tolist() == [0, 1, 2, 3]


def test_detr_finds_the_three_bottles(shared_data):
    pictures = (
        VideoLibrary(Store()).clip(shared_data / "videos" / "bottle-detection.mp4").pictures([0], 230_400)
    )
    detector = DetrDetector(DetectorSettings(backend="detr", short_side=360), "cpu", Store())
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
