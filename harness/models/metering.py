"""The executor's paid calls under a cap on dollars."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from math import ceil
from typing import TYPE_CHECKING, TypeVar

from harness.bill import Bill
from harness.prices import Price

if TYPE_CHECKING:
    from harness.models.executor import Request

R = TypeVar("R")
Size = tuple[int, int]

_AT_ONCE = 16  # of one thread's requests
_TEMPLATE_TOKENS = 100  # that a server puts around a prompt
_MARGIN = 1.1  # on the tokens of a picture whose size has been seen
_NEW_SIZE = 4  # on those of another, which a model may cut into more tiles
_FIRST_TOKENS = 3000, 6000  # for a picture, and for each 512 pixels square of it, before any reply


class CallMeter:
    """Bounds a call's text by its bytes, and its pictures by the tokens of earlier ones."""

    def __init__(self, bill: Bill, price: Price, known: Iterable[Sequence[int]] = (), tries: int = 1) -> None:
        """`known` holds the width, the height and the tokens of pictures that were sent before.

        `tries` is how often the executor sends a call before it takes an empty reply.
        """
        self._tries = tries
        self._bill = bill
        self._price = price
        self._lock = threading.Lock()
        self._picture_tokens: dict[Size, float] = {(width, height): n for width, height, n in known}
        self._surprise = 0.0  # the most tokens that a server has counted beyond our bound

    def complete(
        self, send: Callable[[Sequence["Request"]], Iterable[R]], requests: Sequence["Request"], room: int
    ) -> Iterator[R]:
        """`room` is what a reply may take beyond `max_tokens`. Raises CapReachedError.

        A call that fails, or whose tokens go uncounted, stays charged at its bound.
        """
        for start in range(0, len(requests), _AT_ONCE):
            part = requests[start : start + _AT_ONCE]
            sizes = [[picture.image().size for _, picture in request.shown] for request in part]
            reads = list(map(self._most_read, part, sizes))
            mosts = [
                self._price.of(read, request.max_tokens + room)
                for request, read in zip(part, reads, strict=True)
            ]
            with self._bill.calling(sum(mosts)):
                for reply, shown, read, most in zip(send(part), sizes, reads, mosts, strict=False):
                    tokens = getattr(reply, "tokens", {})
                    if counted := tokens.get("prompt_tokens"):
                        self._learn(shown, counted, read)
                        written, reused = (tokens.get(f"{k}_tokens", 0) for k in ("output", "reused"))
                        self._bill.correct(self._price.of(counted, written, min(reused, counted)) - most)
                    elif getattr(reply, "text", None) == "" and not getattr(reply, "cut_off", False):
                        self._bill.correct((self._tries - 1) * most)
                    yield reply

    def _most_read(self, request: "Request", sizes: Sequence[Size]) -> float:
        text = request.prompt + "".join(label for label, _ in request.shown)
        with self._lock:
            by_size = {size: self._most_for(size) for size in set(sizes)}
            pictures = sum(by_size[size] for size in sizes)
            return _TEMPLATE_TOKENS + len(text.encode(errors="replace")) + pictures + self._surprise

    def _most_for(self, size: Size) -> float:
        known, (width, height) = self._picture_tokens, size
        if size in known:
            return _MARGIN * known[size]
        if not known:
            return _FIRST_TOKENS[0] + _FIRST_TOKENS[1] * ceil(width / 512) * ceil(height / 512)
        largest = max(known, key=lambda one: one[0] * one[1])
        return _NEW_SIZE * known[largest] * max(1, width * height / (largest[0] * largest[1]))

    def _learn(self, sizes: Sequence[Size], counted: int, most: float) -> None:
        with self._lock:
            if counted > most:
                self._surprise += counted - most
            if len(set(sizes)) == 1:
                each = counted / len(sizes)  # with a share of the text
                self._picture_tokens[sizes[0]] = min(each, self._picture_tokens.get(sizes[0], each))
