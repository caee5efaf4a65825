"""Each primitive, called from harness code in the real sandbox, on video with known content."""

import json

import pytest
from PIL import Image

from harness.models.executor import Reply
from harness.runtime import Runtime, Task
from harness.runtime.dry_run import stub_session, unconfined_context
from harness.sandbox.host import HarnessError
from harness.seeds import SEEDS, seed_source
from harness.settings import HarnessSettings, RuntimeSettings
from harness.video import pyav
from tests.support.scripted import COLOURS, OPTIONS, ScriptedModels, colour_at, harness, write_video

# Ten seconds at two frames a second. Blue starts at 5 s and red at 8 s.
FRAMES = ["grey"] * 10 + ["blue"] * 2 + ["grey"] * 4 + ["red"] * 4


@pytest.fixture
def models():
    return ScriptedModels()


@pytest.fixture
def run(tmp_path, models):
    video = write_video(tmp_path / "clip.mp4", FRAMES)

    def run(source, *, end_s=None, max_frames=None, video=video, question="Which colour?", **limits):
        settings = RuntimeSettings(cache={"dir": tmp_path / "cache"}, harness=limits)
        with Runtime(settings, max_frames, models.models) as runtime:
            return runtime.run(source, Task(video, question, OPTIONS, end_s))

    return run


@pytest.fixture
def value(run, models):
    """What an expression gives inside a harness, which passes it out in a prompt."""

    def value(expression, *before, **options):
        run(
            harness("import json", *before, f"ctx.ask_vlm(json.dumps({expression}))", "return 'A'"), **options
        )
        return json.loads(models.requests[-1].prompt)

    return value


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("[ctx.n_frames, ctx.duration, ctx.fps, ctx.letters]", [20, 10, 2, list("ABCD")]),
        ("ctx.uniform_indices(3)", [0, 9, 19]),
        ("[ctx.uniform_indices(n) for n in (1, 0, -1)]", [[9], [], []]),
        ("ctx.uniform_indices(99)", list(range(20))),
        ("[ctx.time_of(11), ctx.index_at(5.7), ctx.index_at(-1), ctx.index_at(99)]", [5.5, 11, 0, 19]),
        ("ctx.retrieve('something blue', 2)", [10, 11]),
        ("ctx.retrieve('red', 0)", []),
        ("ctx.relevance('blue')", [0] * 10 + [1] * 2 + [0] * 8),
        ("[ctx.tools.locate('red', range(17)).frame, ctx.tools.locate('green', range(20))]", [16, None]),
        ("[ctx.look('What?', [10]), ctx.agent('a judge', 'What?', n_frames=2)]", ["I see blue", "I see red"]),
        (
            "[ctx.vlm_answer(n_frames=2), ctx.vlm_answer(), ctx.vlm_answer(ctx.read_frames([11]))]",
            ["A", "C", "C"],
        ),
        ("[ctx.read_span('from 0:02 to 0:30'), ctx.read_span('never')]", [[2, 10], None]),
        ("[[s[0], s[-1]] for s in ctx.tools.shots()]", [[0, 9], [10, 11], [12, 15], [16, 19]]),
        ("ctx.tools.motion([8, 9, 10, 11])", [0, 0, 1, 0]),
        ("[ctx.tools.motion([]), ctx.tools.motion([3]), ctx.tools.similarity(0, [])]", [[], [0], []]),
        ("ctx.tools.similarity(10, [0, 11, 19])", [0, 1, 0]),
        (
            "[[d.frame, d.label] for d in ctx.tools.detect(range(9, 13), ['blue'])]",
            [[10, "blue"], [11, "blue"]],
        ),
        ("ctx.tools.detect([10], ['blue'], threshold=0.95)", []),
        ("[ctx.vlm_answer([10]), ctx.vlm_answer([10], options=['blue', 'red'])]", ["C", "A"]),
        ("round(ctx.vlm_scores([19])['A'], 2)", 0.85),
        (
            "[ctx.ask_vlm('What?', [19]), ctx.read_choice('It is blue.'), ctx.read_choice('?')]",
            ["I see red", "C", ""],
        ),
    ],
)
def test_what_a_primitive_returns(value, expression, expected):
    assert value(expression) == expected


def test_the_pool_has_its_rate_and_its_cap(value):
    assert value("ctx.pool_indices()", pool_fps=0.5) == [0, 4, 8, 12, 16]
    assert value("ctx.pool_indices()", pool_frames=2) == [0, 10]


def test_notes_are_cut_to_the_memory_budget(value):
    notes = [f"ctx.memory.note({text!r})" for text in ("abc", "defgh", "i")]
    assert value("ctx.memory.digest()", *notes, memory_chars=5) == "abc\nde"


def test_drawing_shows_the_right_pixels(run, models, tmp_path):
    image = Image.new("RGB", (640, 480), COLOURS["grey"])
    image.paste(COLOURS["green"], (320, 0, 640, 240))
    video = write_video(tmp_path / "corner.mp4", [image, Image.new("RGB", image.size, COLOURS["red"])])
    views = (
        "ctx.tools.crop(0, (0.5, 0, 1, 0.5)), ctx.tools.zoom(0, 4, (1, 0)), ctx.tools.montage([0, 1], 2), 0"
    )
    outcome = run(harness(f"return ctx.vlm_answer([{views}])"), video=video, max_pixels=160 * 120)
    labels, (crop, zoom, montage, whole) = zip(*models.requests[-1].shown, strict=True)
    assert {colour_at(view, x, y) for view in (crop, zoom) for x, y in ((0.1, 0.1), (0.9, 0.9))} == {"green"}
    assert zoom.image().size == whole.image().size == (160, 120)  # it is cut from the full frame
    assert [colour_at(montage, x, 0.2) for x in (0.1, 0.4, 0.8)] == ["grey", "green", "red"]
    assert labels[2:] == ("<0.0, 0.5 seconds>", "<0.0 seconds>")
    assert (outcome.usage.frames, outcome.usage.render) == (4, 3)


def test_end_hides_later_frames_from_every_primitive(run, value, models):
    everything = "[-5, *range(40)]"
    run(
        harness(
            "views = [ctx.tools.zoom(39), ctx.tools.crop(16, (0, 0, 1, 1))]",
            f"views.append(ctx.tools.montage({everything}))",
            f"ctx.tools.detect({everything}, ['red'])",
            f"ctx.agent('a judge', 'What?', {everything})",
            "ctx.ask_vlm('What?', ctx.retrieve('red', 99) + ctx.pool_indices() + [ctx.index_at(9)])",
            f"views += ctx.read_frames({everything}, 2000)",
            "ctx.look('What?', [17]), ctx.tools.locate('red', [18]), ctx.relevance('red'), ctx.vlm_answer()",
            "return ctx.vlm_answer(views + ctx.uniform_indices(99))",
        ),
        end_s=8,
    )
    spots = [(x / 8 + 0.06, y / 6 + 0.08) for x in range(8) for y in range(6)]
    seen = {colour_at(picture, *spot) for picture in models.pictures for spot in spots}
    assert "blue" in seen
    assert "red" not in seen
    signals = (
        "[ctx.n_frames, ctx.duration, ctx.time_of(19), len(ctx.tools.shots()), ctx.tools.motion([15, 19])]"
    )
    assert value(signals, end_s=8) == [16, 8, 7.5, 3, [0, 0]]
    assert value("ctx.tools.similarity(19, [15])", end_s=8) == [1]
    assert value("[ctx.n_frames, ctx.uniform_indices(4)]", end_s=0.01) == [1, [0]]


def test_counters(run):
    usage = run(
        harness(
            "frames = ctx.retrieve('blue', 3)",
            "ctx.tools.detect(frames, ['blue'])",
            "ctx.tools.shots()",
            "ctx.memory.note('four')",
            "ctx.agent('a critic', 'What?', frames)",
            "ctx.ask_vlm('What?')",
            "return ctx.vlm_answer([*frames, ctx.tools.zoom(0)])",
        )
    ).usage
    assert (usage.frames, usage.calls, usage.tool_calls, usage.memory_chars) == (7, 3, 4, 4)
    assert list(usage.families.values()) == [3, 1, 1, 3, 1, 1, 1]


def test_spent_budgets_give_nothing(run, value):
    assert value("[bool(ctx.tools.zoom(0)) for _ in range(3)]", renders=2) == [True, True, False]
    tools = (
        "[ctx.retrieve('red', 1), ctx.retrieve('red'), ctx.tools.shots(), ctx.tools.detect([19], ['red'])]"
    )
    assert value(tools, tool_calls=1) == [[16], [], [], []]
    outcome = run(harness("return ctx.vlm_answer([0]) and ctx.vlm_answer([19])"), calls=1)
    assert (outcome.prediction, outcome.empty, outcome.usage.calls) == (None, True, 1)
    assert value(
        "[ctx.vlm_answer(range(4)), ctx.vlm_answer(range(20)), ctx.vlm_answer([0])]", max_frames=6
    ) == ["A", "A", ""]
    assert run(harness("return ctx.vlm_answer(range(20))"), call_frames=5).usage.frames == 5


def test_an_unreadable_reply_is_wrong_but_not_empty(run, models):
    models.reply = lambda *_: Reply("I cannot tell.", {})
    outcome = run(seed_source("uniform", 4))
    assert (outcome.prediction, outcome.empty) == (None, False)


def test_probabilities_read_at_another_letter_are_dropped(run, models):
    models.reply = lambda *_: Reply("A man walks in, so the answer is C.", {"A": 0.9, "C": 0.1})
    outcome = run(seed_source("uniform", 4))
    assert (outcome.prediction, outcome.probabilities) == ("C", {})


def test_a_wrong_argument_names_itself_and_the_line(run):
    with pytest.raises(HarnessError, match=r"ValueError at line 6: .*'frames'"):
        run(harness("return ctx.vlm_answer(['first'])"))


def test_frames_are_decoded_once_and_calls_paid_once(run, models, monkeypatch):
    decoded, decode = [], pyav.decode
    monkeypatch.setattr(pyav, "decode", lambda *args: decoded.extend(args[2]) or decode(*args))
    for name in ("uniform", "clip_topk", "uniform", "clip_topk"):
        run(seed_source(name, 4))
    assert sorted(decoded) == list(range(20))
    assert len(models.requests) == 2


def test_a_replaced_video_is_read_anew(run, tmp_path):
    for colour, letter in (("green", "B"), ("yellow", "D")):
        video = write_video(tmp_path / "same name.mp4", [colour] * 4)
        assert run(seed_source("uniform", 2), video=video).prediction == letter


@pytest.mark.parametrize("name", SEEDS)
def test_each_seed_answers_with_its_families(run, name):
    families, frames = {
        "uniform": ("", 4),
        "dense_uniform": ("", 16),
        "block_center": ("", 4),
        "aks": ("retrieve", 8),
        "clip_topk": ("retrieve", 4),
        "reflect_loop": ("retrieve multiturn", 8),
        "tool_survey": ("retrieve multiturn perceive", 4),
        "debate_pair": ("retrieve multiturn roles", 20),
        "memo_multiturn": ("multiturn analyze memory", 6),
    }[name]
    outcome = run(seed_source(name, 4))
    assert outcome.prediction in ("A", "C")
    assert (list(outcome.usage.families), outcome.usage.frames) == (families.split(), frames)


def test_each_call_sets_its_frames_pixels_and_length(run, models):
    lines = "small = ctx.read_frames([0], 32 * 32)", "ctx.ask_vlm('What?', [*small, 1])"
    run(harness(*lines, "return ctx.vlm_answer(range(20), n_frames=3, max_pixels=48 * 36, max_tokens=5)"))
    mixed, thinned = ([(label, p.image().size) for label, p in request.shown] for request in models.requests)
    assert mixed == [("<0.0 seconds>", (36, 27)), ("<0.5 seconds>", (64, 48))]
    assert thinned == [(f"<{second} seconds>", (48, 36)) for second in (0.0, 5.0, 9.5)]
    assert [request.max_tokens for request in models.requests] == [64, 5]


@pytest.mark.parametrize(("blue", "expected"), [([40, 41], [40, 41]), ([40], [0, 40]), ([], [0, 32])])
def test_aks_dwells_on_a_peak_and_otherwise_covers_the_clip(run, models, tmp_path, blue, expected):
    video = write_video(tmp_path / "long.mp4", ["blue" if frame in blue else "grey" for frame in range(64)])
    run(seed_source("aks", 1), video=video, question="Where is blue?")
    assert [label for label, _ in models.requests[-1].shown] == [
        f"<{frame / 2} seconds>" for frame in expected
    ]


def test_shots_split_a_pool_that_is_longer_than_a_harness_may_pass():
    session = stub_session(HarnessSettings())
    session.pool = [0] * 16_384 + [299]
    assert list(map(len, unconfined_context(session).tools.shots(0.3))) == [16_384, 1]
