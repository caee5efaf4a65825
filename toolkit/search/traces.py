"""MLflow Tracing for the champion. A trace costs 30 ms, which is why candidates get tables instead.

Spans go straight to the store. MLflow's own tracer is one for the process: it keeps to the first store
that it saw, or to wherever the caller's program sends its traces.
"""

import json
import random
import time
from collections.abc import Sequence

from mlflow.entities import Span, TraceInfo, TraceLocation, TraceState
from mlflow.tracing.client import TracingClient

from harness.cache import content_key
from toolkit.data.questions import Question
from toolkit.data.results import Answer
from toolkit.evaluation.scoring import Scorer
from toolkit.tracking.store import Row, Tracker

_SAMPLE = 10
_PREVIEW_CHARS = 900


def trace_champion(
    tracker: Tracker, run_id: str, source: str, scorer: Scorer, validation: Sequence[Question]
) -> None:
    """The replies come from the cache, so a span holds a call's content and no duration."""
    sample = random.Random(0).sample(validation, min(_SAMPLE, len(validation)))
    run, client = tracker.run(run_id).info, TracingClient()
    for answer in sorted(scorer.transcripts(source, sample), key=lambda answer: answer.question.id):
        # A resumed search writes the same traces again, not further ones.
        trace_id, now_ns = f"tr-{content_key(run_id, answer.question.id)[:32]}", time.time_ns()
        info = TraceInfo(
            trace_id,
            TraceLocation.from_experiment_id(run.experiment_id),
            request_time=now_ns // 10**6,
            state=TraceState.OK,
            execution_duration=0,
            request_preview=answer.question.text[:_PREVIEW_CHARS],
            response_preview=f"{answer.outcome.prediction}, scoring {answer.score:g}",
            trace_metadata={"mlflow.sourceRun": run_id},
            tags={"mlflow.traceName": run.run_name},
        )
        client.start_trace(info)
        client.log_spans(run.experiment_id, _spans(trace_id, now_ns, run.run_name, answer))


def _spans(trace_id: str, now_ns: int, name: str, answer: Answer) -> list[Span]:
    """One for the question, and under it one for each call."""

    def span(number: int, name: str, kind: str, inputs: Row, outputs: Row) -> Span:
        attributes = {
            "traceRequestId": trace_id,
            "spanType": kind,
            "spanInputs": inputs,
            "spanOutputs": outputs,
        }
        return Span.from_dict(
            {
                "name": name,
                "trace_id": trace_id,
                "span_id": f"{number + 1:016x}",
                "parent_span_id": f"{1:016x}" if number else None,
                "start_time_unix_nano": now_ns + 1000 * number,
                "end_time_unix_nano": now_ns + 1000 * number,
                "status": {"code": "STATUS_CODE_OK"},
                "attributes": {f"mlflow.{key}": json.dumps(value) for key, value in attributes.items()},
            }
        )

    question = answer.question
    asked = {
        "question": question.text,
        "options": question.options,
        "video": question.video,
        "id": question.id,
    }
    given = {
        "prediction": answer.outcome.prediction,
        "gold": question.answer or question.spans,
        "score": answer.score,
    }
    return [
        span(0, name, "AGENT", asked, given),
        *(
            span(
                number,
                f"call {number}",
                "LLM",
                {"frames": call.shown, "prompt": call.prompt},
                {"reply": call.reply},
            )
            for number, call in enumerate(answer.outcome.exchanges, 1)
        ),
    ]
