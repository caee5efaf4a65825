"""The replies here are model-labelled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.answers.spans import best_iou, read_span, span_text

seconds = st.integers(0, 100_000).map(lambda milliseconds: milliseconds / 1000)
spans = st.tuples(seconds, seconds).map(sorted).map(tuple)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("[12.5, 30]", (12.5, 30)),
        ("[[61.0, 68.5], [80, 90]]", (61, 68.5)),
        ("12.5 - 30.0 seconds", (12.5, 30)),
        ("From <12.5 seconds> to <30.0 seconds>.", (12.5, 30)),
        ("It happens between 3s and 9s.", (3, 9)),
        ("**00:12**–**01:05**", (12, 65)),
        ("0:00:10 until 0:01:00.5", (10, 60.5)),
        ('{"start": 4, "end": 8.5}', (4, 8.5)),
        ('```json\n{\n  "start_time": 4,\n  "end_time": 8\n}\n```', (4, 8)),
        ("It starts at 4 seconds and ends at 8 seconds.", (4, 8)),
        ("Start: 4.0\nEnd: 8.0", (4, 8)),
        ("The 2 men appear at 1-2 s, but the answer is [40, 50]. I hope that answers it.", (40, 50)),
        ("<think>maybe 1 to 2</think>[5, 6]", (5, 6)),
        ("maybe 1 to 2</think>[5, 6]", (5, 6)),
        ("<thinking>maybe 1 to 2</thinking>[5, 6]", (5, 6)),
        ("[5, 6]\nQuestion: And then?\nAnswer: [7, 8]", (5, 6)),
        ("[90, 500]", (90, 100)),
        ("[-1.5, 20]", (0, 20)),
        ("12 -20", (12, 20)),
        ("- Start: 12.5\n- End: 20", (12.5, 20)),
        ("In frame 3 it starts at 12.5 seconds and ends at approximately 20 seconds", (12.5, 20)),
        ("It begins at 12.5 and finishes at 20.", (12.5, 20)),
        ("[12.5 seconds] - [20 seconds]", (12.5, 20)),
        ("from 1 minute 10 seconds to 1.5 minutes", (70, 90)),
        ("[30, 12]", None),
        ("At 12 seconds.", None),
        ("<think>maybe 1 to 2", None),
        ("", None),
    ],
)
def test_reading(reply, expected):
    assert read_span(reply, 100) == expected


@given(spans)
def test_a_span_survives_its_text(span):
    assert read_span(span_text(span), 100) == span


def test_iou_is_against_the_best_gold_span():
    assert best_iou((10, 20), [(0, 11), (15, 25), (40, 50)]) == pytest.approx(1 / 3)
    assert best_iou((10, 20), [(20, 30)]) == best_iou((5, 5), [(5, 5)]) == 0


@given(spans, spans)
def test_iou_is_symmetric_and_a_share(one, other):
    assert 0 <= best_iou(one, [other]) == best_iou(other, [one]) <= 1
