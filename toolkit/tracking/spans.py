"""MLflow Tracing for the champion. A trace costs 30 ms, which is why candidates get tables instead."""

import random
from collections.abc import Sequence

from toolkit.data.questions import Question
from toolkit.scoring import Scorer
from toolkit.tracking.store import Span, Tracker

_SAMPLE = 10


def trace_champion(
    tracker: Tracker, run_id: str, name: str, source: str, scorer: Scorer, validation: Sequence[Question]
) -> None:
    """The replies come from the cache, so a span holds a call's content and not its duration."""
    sample = random.Random(0).sample(validation, min(_SAMPLE, len(validation)))
    for answer in sorted(scorer.transcripts(source, sample), key=lambda answer: answer.question.id):
        question = answer.question
        whole = Span(
            name,
            {
                "question": question.text,
                "options": question.options,
                "video": question.video,
                "id": question.id,
            },
            {
                "prediction": answer.outcome.prediction,
                "gold": question.answer or question.spans,
                "score": answer.score,
            },
        )
        calls = [
            Span(f"call {number}", {"frames": list(call.shown), "prompt": call.prompt}, {"reply": call.reply})
            for number, call in enumerate(answer.outcome.exchanges, 1)
        ]
        tracker.log_trace(run_id, whole, calls)
