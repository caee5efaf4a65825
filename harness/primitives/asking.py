"""The `multiturn` and `roles` families: asking the executor, and reading its replies."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from harness.answers import spans
from harness.answers.prompts import standard_prompt
from harness.primitives.declaration import INDICES, PIXELS, PrimitiveFamily, primitive
from harness.primitives.records import Frames, View

if TYPE_CHECKING:
    from harness.models import Reply
    from harness.runtime.session import Session

MULTITURN = PrimitiveFamily("multiturn", "executor calls outside a role, after the first")
ROLES = PrimitiveFamily("roles", "executor calls in a role")

_SIZES = {"n_frames": {"ge": 0, "le": 16_384}, "max_pixels": PIXELS, "max_tokens": {"ge": 1, "le": 4096}}


@primitive(frames=INDICES, max_pixels=PIXELS)
def read_frames(session: "Session", frames: Iterable[int], max_pixels: int | None = None) -> list[View]:
    """The frames at a pixel budget of their own, so that one call can mix sizes."""
    if not (frames and session.spend_tool_call()):
        return []
    frames = session.thin(frames)
    # Counted before they are decoded, at a byte for each pixel, which a JPEG of noise comes close to.
    width, height = session.pictures(frames[:1], max_pixels)[0].image().size
    session.hold(len(frames) * width * height)
    return list(map(session.calls.keep, session.pictures(frames, max_pixels), frames))


@primitive()
def read_choice(session: "Session", reply: str) -> str:
    """The answer that a free reply settles on, as `vlm_answer` would give it."""
    return session.answers.read_text(reply)


@primitive()
def read_span(session: "Session", reply: str) -> tuple[float, float] | None:
    """The start and end, in seconds, that a reply or an answer gives."""
    return spans.read_span(reply, session.clip.duration_s)


@primitive(MULTITURN, ROLES, options={"min_length": 1, "max_length": 26}, **_SIZES)
def vlm_answer(
    session: "Session",
    frames: Frames | None,
    prompt: str | None,
    *,
    options: Sequence[str] | None = None,
    role: str | None = None,
    n_frames: int | None = None,
    max_pixels: int | None = None,
    max_tokens: int | None = None,
) -> tuple[str, dict[str, float]]:
    """The answer for `ctx.vlm_answer`, with the scores for `ctx.vlm_scores`."""
    options = options or session.options
    if prompt is None:
        prompt = standard_prompt(session.question, options, session.clip.duration_s, session.kind)
    shown = _select(session, frames, n_frames, session.limits.frames)
    reply = _call(session, shown, prompt, role, max_pixels, max_tokens or session.limits.answer_tokens)
    return session.answers.read_reply(reply, options) if reply else ("", {})


@primitive(MULTITURN, ROLES, **_SIZES)
def ask_vlm(
    session: "Session",
    prompt: str,
    frames: Frames | None = None,
    *,
    role: str | None = None,
    n_frames: int | None = None,
    max_pixels: int | None = None,
    max_tokens: int | None = None,
) -> str:
    """The model's free reply. With neither `frames` nor `n_frames` it sees only the prompt."""
    shown = _select(session, frames, n_frames, 0)
    reply = _call(session, shown, prompt, role, max_pixels, max_tokens or session.limits.note_tokens)
    if reply and reply.cut_off:
        session.answers.cut_off_texts.add(reply.text)
    return reply.text if reply else ""


def _select(session: "Session", frames: Frames | None, count: int | None, usual: int) -> Sequence[int | View]:
    if frames is None:
        return session.clip.uniform(usual if count is None else count)
    return list(frames) if count is None else session.thin(frames, count)


def _call(
    session: "Session",
    shown: Sequence[int | View],
    prompt: str,
    role: str | None,
    max_pixels: int | None,
    max_tokens: int,
) -> "Reply | None":
    prompt = prompt if role is None else f"You are {role}.\n{prompt}"
    if reply := session.calls.call(shown, prompt, max_tokens, max_pixels):
        if role is not None:
            session.count(ROLES)
        elif session.usage.calls - session.usage.roles > 1:
            session.count(MULTITURN)
    return reply
