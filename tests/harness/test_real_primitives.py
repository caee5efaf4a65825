"""The primitives that rest on a model, from harness code, with the real models on real footage."""

import json

import pytest

from harness.errors import InputError
from harness.runtime import Runtime, Task
from tests.support.scripted import harness
from toolkit.config.loading import load_config

pytestmark = pytest.mark.model

# A white car crosses from 5 to 8 s. A red one and a silver one pass each other from 15 to 19 s.
OPTIONS = ("green", "red", "yellow", "purple")


@pytest.fixture(scope="module")
def value(shared_data, tmp_path_factory):
    overrides = {
        "cache.dir": tmp_path_factory.mktemp("cache"),
        "retriever.backend": "open_clip",
        "detector.short_side": 432,
    }
    with Runtime(load_config("quickstart", {**overrides, "harness.pool_fps": 1})) as runtime:

        def value(*lines, end_s=None):
            *before, expression = lines
            source = harness("import json", *before, f"ctx.ask_vlm(json.dumps({expression}), max_tokens=1)")
            task = Task(
                shared_data / "videos" / "car-detection.mp4", "What colour is the car?", OPTIONS, end_s
            )
            return json.loads(runtime.run(source, task).exchanges[-1].prompt)

        yield value


def test_clip_finds_the_red_car_unless_it_is_hidden(value):
    try:
        value("ctx.relevance('a road')", end_s=1)
    except InputError:
        pytest.skip("CLIP's weights cannot be downloaded here")
    best = "ctx.time_of(ctx.retrieve('a red car', 1)[0])"
    assert 15 <= value(best) <= 19
    assert 4 <= value(best, end_s=12) <= 8
    peak = "scores.index(max(scores))"
    assert 15 <= value("scores = ctx.relevance('a red car')", peak) <= 19


def test_the_detector_finds_the_bottle_to_look_at(shared_data, tmp_path):
    lines = [
        "bottle = ctx.tools.locate('the bottle', [ctx.index_at(20)])",
        "name = ctx.look('What object is this? Answer in a few words.', [bottle.frame], bottle.box)",
        "ctx.ask_vlm(f'{(bottle.box[0] + bottle.box[2]) / 2:.1f} {name}', max_tokens=1)",
    ]
    with Runtime(load_config("quickstart", {"cache.dir": tmp_path})) as runtime:
        outcome = runtime.run(
            harness(*lines), Task(shared_data / "videos" / "bottle-detection.mp4", "?", OPTIONS)
        )
    centre, name = outcome.exchanges[-1].prompt.split(" ", 1)
    assert (centre, "bottle" in name.lower()) == ("0.8", True)


def test_the_executor_reads_a_crop_in_every_kind_of_call(value):
    scores, in_role, words = value(
        "red = [ctx.tools.crop(ctx.index_at(17), (0.45, 0.1, 0.85, 0.9))]",
        "words = ctx.agent('a witness', ctx.question, red)",
        "[ctx.vlm_scores(red), ctx.vlm_answer(red, role='a witness'), words]",
    )
    assert (max(scores, key=scores.get), in_role, "red" in words.lower()) == ("B", "B", True)
