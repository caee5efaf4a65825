"""Learning how many pictures of one call reach the model: from refusals, and from counts of prompt tokens."""

import logging
import math
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from PIL import Image

from harness.errors import RequestRefusedError
from harness.models.endpoint.dialect import PictureCap
from harness.models.endpoint.errors import CallError
from harness.models.endpoint.learning import GREETING
from harness.models.executor import Reply, Request
from harness.video.picture import Picture, fit

Count = Callable[[Request], int]  # sends it, and gives its prompt tokens or 0. Raises CallError

_SMALL_PIXELS = math.prod(GREETING.shown[0][1].image().size)
_WIDEST = 128  # small pictures in the call that looks for a cap
_WIDEST_TOKENS = 2**14  # which that call may cost
_GUESSED_TOKENS = 256  # of a small picture, where the server does not count them
_HINTS = 4  # numbers in a refusal that are tried as the cap

logger = logging.getLogger(__name__)


class PictureWatch:
    """Thread-safe. `cap` only ever falls."""

    def __init__(self, usual_pixels: int) -> None:
        self.cap: PictureCap | None = None
        self._usual_pixels = usual_pixels
        self._lock = threading.Lock()
        self._taken = 1  # the most pictures that a call has been answered with
        self._small_tokens = self._usual_tokens = 0  # of one picture; 0 where the server does not count them
        # By the pictures' size in powers of two, the share of the expected tokens that a whole call has had.
        self._shares: dict[int, float] = {}

    def check(self, count: Count, frames: int, tokens_of_one: int) -> None:
        """Try `frames` small pictures. Raises CallError if they fail for another cause than a cap."""
        with self._lock:
            self._taken = 1
            frames, tokens = self._widen(count, frames)
            if frames == 1 or not tokens_of_one:
                return
            if tokens > tokens_of_one:
                usual = Picture.of(Image.new("RGB", fit(16_000, 9_000, self._usual_pixels), "red"))
                with suppress(CallError):
                    self._small_tokens = max(0, count(_small(2)) - tokens_of_one)
                    beside = replace(GREETING, shown=(*GREETING.shown, ("", usual)))
                    self._usual_tokens = max(0, count(beside) - tokens_of_one)
                self._look_for_drops(count, frames, tokens)
            elif tokens == tokens_of_one and 0 < count(_small(0)) < tokens:
                self._lower(PictureCap(1, is_silent=True))

    def look_ahead(self, count: Count, frames: int) -> None:
        """Try as many small pictures, up to `frames`, as cost little. A higher cap is met later."""
        frames = min(frames, _WIDEST, _WIDEST_TOKENS // (self._small_tokens or _GUESSED_TOKENS))
        with self._lock, suppress(CallError):
            if not self.cap and frames > self._taken:
                self._look_for_drops(count, *self._widen(count, frames))

    def admit(self, request: Request) -> None:
        """Raises RequestRefusedError for a call beyond the cap."""
        if self.cap and len(request.shown) > self.cap.count:
            raise RequestRefusedError(str(self.cap), f"over {self.cap.count} pictures")

    def refused(self, count: Count, request: Request, fault: CallError) -> None:
        """Raises RequestRefusedError if it was for the number of its pictures."""
        with self._lock, suppress(CallError):
            self.admit(request)
            if fault.may_be_for_pictures and len(request.shown) > self._taken:
                self._widen(count, len(request.shown))
        self.admit(request)

    def answered(self, count: Count, request: Request, reply: Reply) -> None:
        """Raises RequestRefusedError if the model did not get all its pictures."""
        frames, tokens = len(request.shown), reply.tokens.get("prompt_tokens", 0)
        self._taken = max(self._taken, frames)
        if frames < 2 or not tokens or not self._small_tokens:
            return
        # Reading the size of every picture would slow down each call.
        if self._looks_whole(tokens, [_pixels(request.shown[-1][1])] * frames):
            return
        pixels = [_pixels(picture) for _, picture in request.shown]
        with self._lock:
            self.admit(request)
            if self._looks_whole(tokens, pixels):
                return
            if (arrived := _arrived(count, request, tokens)) == frames:
                self._shares[max(pixels).bit_length()] = (
                    0.9 * tokens / sum(map(self._expected_tokens, pixels))
                )
                return
            # Larger pictures fill the context sooner, which must not bind harnesses with the usual ones.
            if max(pixels) <= self._usual_pixels:
                self._lower(PictureCap(arrived, is_silent=True))
        raise RequestRefusedError(
            f"The server dropped {frames - arrived} of {frames} pictures. Raise its context length.",
            f"too large; frames: {frames}",
        )

    def _looks_whole(self, tokens: int, pixels: list[int]) -> bool:
        return tokens >= self._shares.get(max(pixels).bit_length(), 1) * sum(
            map(self._expected_tokens, pixels)
        )

    def _expected_tokens(self, pixels: int) -> float:
        return max(
            self._small_tokens * min(1, pixels / _SMALL_PIXELS),
            self._usual_tokens * pixels / self._usual_pixels,
        )

    def _widen(self, count: Count, frames: int) -> tuple[int, int]:
        """The most small pictures, up to `frames`, that the server takes, and that call's tokens."""
        tokens, too_many, hints = 0, frames + 1, [frames]
        while too_many - self._taken > 1:
            tried = next((n for n in hints if self._taken < n < too_many), (self._taken + too_many) // 2)
            try:
                tokens, self._taken = count(_small(tried)), tried
            except CallError as fault:
                if not fault.may_be_for_pictures:
                    raise
                too_many = tried
                hints = [n + more for n in fault.numbers[:_HINTS] for more in (0, 1)]
        if too_many <= frames:
            self._lower(PictureCap(too_many - 1))
        return too_many - 1, tokens

    def _look_for_drops(self, count: Count, frames: int, tokens: int) -> None:
        if 0 < tokens < frames * self._small_tokens and (
            (arrived := _arrived(count, _small(frames), tokens)) < frames
        ):
            self._lower(PictureCap(arrived, is_silent=True))

    def _lower(self, cap: PictureCap) -> None:
        if not self.cap or cap.count < self.cap.count:
            self.cap = cap
            logger.warning("%s", cap)


def _pixels(picture: Picture) -> int:
    return math.prod(picture.image().size)


def _small(frames: int) -> Request:
    return replace(GREETING, shown=GREETING.shown * frames)


def _arrived(count: Count, request: Request, tokens: int) -> int:
    """How many of its pictures are among its tokens. All are, unless one fewer gives as many tokens."""
    frames = len(request.shown)

    def with_last(kept: int) -> int:
        return count(replace(request, shown=request.shown[frames - kept :], max_tokens=GREETING.max_tokens))

    one = with_last(1)
    each = with_last(2) - one
    if tokens == one and with_last(0) < one:
        return 1
    if each <= 0 or (fitting := 1 + int((tokens - one) / each + 0.1)) >= frames:
        return frames
    return max(1, fitting) if with_last(frames - 1) == tokens else frames
