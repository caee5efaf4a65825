"""What answers that have not been asked for yet would cost, with no cache."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass

from PIL import Image

from harness.errors import InputError, RequestRefusedError
from harness.models.executor import Request
from harness.runtime.dry_run import ClipShape, stub_session
from harness.sandbox.host import HarnessError, Sandbox
from harness.usage import Tokens, Usage
from harness.video.picture import Picture
from toolkit.data.questions import Question
from toolkit.data.results import Results
from toolkit.evaluation.agreement import spread
from toolkit.evaluation.context import EvaluationContext
from toolkit.search.billing import FREE, checks_cost

Jobs = Sequence[tuple[str, Sequence[Question]]]  # sources, each with its questions

_SAMPLED = 8  # clips, for the size of their frames
_LABEL = "<100.0 seconds>"
_INSTRUCTIONS = 50  # tokens in a prompt, beside the question
_CHARS_A_TOKEN = 3
_CAPTION_TOKENS = 24
_UNSURE = 0.4  # so that a seed takes every path that it has


@dataclass(frozen=True)
class Rates:
    """In dollars, from two calls on blank pictures."""

    frame: float = 0
    call: float = 0  # an answer, without its frames
    note: float = 0  # what a further call may write on top
    caption: float = 0
    checks: float = 0
    reply: float = 0  # what a long one has set aside, beyond its cost

    @property
    def spare(self) -> float:
        """For resuming once, and for the bound of the last call."""
        return self.checks + self.reply


def measure(context: EvaluationContext) -> tuple[Rates, list[tuple[int, int, int]]]:
    """The rates, and what CallMeter has learnt. Raises InputError if tokens are not counted."""
    config, executor = context.config, context.runtime.services.executor
    price, limits = config.executor.price or FREE, config.harness
    if not price.of(1, 1):
        return Rates(checks=checks_cost(config, Tokens())), []
    size = max(_frame_sizes(context), key=lambda size: size[0] * size[1], default=(64, 64))
    shown = ((_LABEL, Picture.of(Image.new("RGB", size, "red"))),)
    one, two = (
        executor.ask_anew(Request(shown * count, "Name the colour.", limits.answer_tokens)).tokens
        for count in (1, min(2, limits.frames))
    )
    if not (one.get("prompt_tokens") and two.get("prompt_tokens")):
        raise InputError(
            "search.dollars: the executor's replies do not say how many tokens they took, so the bill "
            "cannot be kept. Unset search.dollars, and cap search.total_frames instead."
        )
    first = Tokens(one["prompt_tokens"], one.get("output_tokens", 0))
    frame = two["prompt_tokens"] - first.input if two["prompt_tokens"] > first.input else first.input
    questions = context.dataset.questions
    chars = sum(len(question.text) + sum(map(len, question.options)) for question in questions)
    text = max(first.input - frame, 0) + _INSTRUCTIONS + chars / len(questions) / _CHARS_A_TOKEN
    written = max(first.output, executor.reply_room / 4)  # a real question takes more thought
    rates = Rates(
        frame=price.of(frame, 0),
        call=price.of(text, written),
        note=price.of(limits.note_tokens, limits.note_tokens),
        caption=price.of(first.input, written + min(_CAPTION_TOKENS, limits.note_tokens)),
        checks=checks_cost(config, first),
        reply=price.of(4 * first.input + _CHARS_A_TOKEN * text, limits.note_tokens + executor.reply_room),
    )
    return rates, [(*size, one["prompt_tokens"])]


def _frame_sizes(context: EvaluationContext) -> Iterator[tuple[int, int]]:
    for question in spread(context.dataset.questions, _SAMPLED):
        with suppress(RequestRefusedError):
            yield context.clip(question).pictures([0], context.config.harness.max_pixels)[0].image().size


class Quotes:
    def __init__(self, context: Callable[[], EvaluationContext], rates: Rates) -> None:
        """`context` gives the search's own, which loses the questions that cannot be asked."""
        self._context = context
        self.rates = rates

    def question(self, source: str, frames: float = 0) -> float:
        """By its answers on validation. With none, it is taken for one call on that many frames."""
        results = self._results(source)
        if (known := results.mean_dollars(self._context().config.executor.price)) is not None:
            return known
        return self.of_usage(results.usage if results.answers else Usage(frames, 1))

    def frames(self, source: str) -> float:
        return results.usage.frames if (results := self._results(source)).answers else 0

    def rest(self, source: str, questions: Sequence[Question], frames: float = 0) -> float:
        """For those of the questions that it has not answered."""
        n_answered = len(self._context().scorer.results(source, questions).answers)
        return (len(questions) - n_answered) * self.question(source, frames)

    def jobs(self, jobs: Jobs) -> float:
        """A control that shows no frames pays for its calls alone."""
        total = 0.0
        for source, questions in jobs:
            if any(question.blind for question in questions):
                usage = self._results(source).usage
                total += len(questions) * self.of_usage(Usage(0, usage.calls))
            else:
                total += self.rest(source, questions)
        return total

    def of_usage(self, usage: Usage) -> float:
        rates = self.rates
        return usage.frames * rates.frame + usage.calls * rates.call + max(usage.calls - 1, 0) * rates.note

    def captions(self, questions: Sequence[Question], done: Sequence[Question] = ()) -> float:
        """The `caption` retriever's, for the clips of these questions and not of the others."""
        context = self._context()
        if context.config.retriever.backend != "caption":
            return 0
        limits, known = context.config.harness, {(one.path, one.start_s, one.end_s) for one in done}
        clips = {(one.path, one.start_s, one.end_s): one for one in questions}
        new = (context.clip(one) for key, one in clips.items() if key not in known)
        return self.rates.caption * sum(len(clip.pool(limits.pool_fps, limits.pool_frames)) for clip in new)

    def untried(self, sources: Sequence[str], clip: ClipShape) -> float:
        """For a question to each, from a dry run. The user's own seeds are among them, so it is confined."""
        context, total = self._context(), 0.0
        limits, most = context.config.harness, context.config.search.max_frames
        with closing(Sandbox(limits.cpu_s, limits.memory_mb)) as sandbox:
            for source in sources:
                session = stub_session(limits, confidence=_UNSURE, kind=context.dataset.kinds[0], clip=clip)
                with suppress(HarnessError):
                    sandbox.run(source, session.context, session.serve)
                frames = session.usage.frames
                total += self.of_usage(Usage(min(frames, most or frames), session.usage.calls))
        return total

    def _results(self, source: str) -> Results:
        context = self._context()
        return context.scorer.results(source, context.dataset.side("validation"))
