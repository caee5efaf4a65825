"""Sentences on what limited a result, which its score alone does not show."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping

from harness.models.endpoint.dialect import Dialect, ServerFacts
from toolkit.data.formats import data_format
from toolkit.data.results import Results
from toolkit.evaluation.context import EvaluationContext

_SUBTITLE_FILES = (".srt", ".vtt", ".ass")
_VIDEOS_LOOKED_AT = 50


def setup_notes(context: EvaluationContext) -> Iterator[str]:
    """What the data has and no harness gets, and what the executor does not give."""
    paths = list(dict.fromkeys(question.path for question in context.dataset.questions))[:_VIDEOS_LOOKED_AT]
    if (data := data_format(context.config.data.format)).has_subtitles:
        yield f"{data.title} has subtitles, and no harness reads them. Compare with scores without subtitles."
    elif any(path.with_suffix(suffix).is_file() for path in paths for suffix in _SUBTITLE_FILES):
        yield "Some videos have subtitles beside them, and no harness reads them. Only frames are used."
    if "choice" in context.dataset.kinds and not context.gives_probabilities:
        yield "The server gives no log-probabilities, so a harness sees only 1 and 0 for the options."
    if context.server:
        yield from _server_notes(context.server)


def _server_notes(facts: ServerFacts) -> Iterator[str]:
    """Where it differs from the usual."""
    dialect, usual = facts.dialect, Dialect()
    switch = json.dumps(dialect.thinking)
    needs = {
        f"its length limit as {dialect.limit_name}": dialect.limit_name != usual.limit_name,
        f"a limit of at least {dialect.least_tokens} tokens": dialect.least_tokens != usual.least_tokens,
        f"at most {dialect.alternatives} alternatives for a token": 0
        < dialect.alternatives
        < usual.alternatives,
        "no temperature of 0, so its answers may vary": not dialect.takes_temperature,
    }
    if found := [words for words, holds in needs.items() if holds]:
        yield f"The server takes {', and '.join(found)}."
    if dialect.room:
        lowered = f" Its effort is lowered with {switch}." if dialect.thinking else ""
        yield f"The model may think first, so a call may take {dialect.reply_room:,} more tokens.{lowered}"
    elif dialect.thinking:
        yield f"Thinking is turned off with {switch}. To choose otherwise, set executor.extra_body."
    if facts.cap:
        yield str(facts.cap)


def budget_notes(all_results: Mapping[str, Results]) -> Iterator[str]:
    """For each budget that held calls back, the first of these harnesses that ran into it."""
    found: dict[tuple[str, str], dict[str, float]] = {}
    for name, results in all_results.items():
        counts: Counter[tuple[str, str]] = Counter()
        for answer in results.answers:
            for setting, effect, count in answer.outcome.held_back:
                counts[setting, effect] += count
        for key, count in counts.items():
            found.setdefault(key, {})[name] = count / len(results.answers)
    for (setting, effect), means in sorted(found.items()):
        name, mean = next(iter(means.items()))
        others = f" It did so to {len(means) - 1} of the other harnesses too." if len(means) > 1 else ""
        yield f"{setting} {effect} {mean:.2g} of the calls of {name} on an average question.{others}"
