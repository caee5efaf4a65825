"""What is asked of the frozen model, whichever back end runs it."""

import json
import re
import threading
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import zip_longest
from typing import Any, Protocol

from harness.cache import Store, content_key
from harness.errors import InfrastructureError
from harness.models.metering import CallMeter
from harness.video.picture import Picture

TOP_TOKENS = 20  # the most alternatives that OpenAI-compatible servers list for a token

_CONTROL_TOKEN = re.compile(
    r"<(?=\|\w+\|>|(?:image|video|audio|global-img|fake_token_around_image|end_of_\w+|row_\d_col_\d)>)"
)
_KEPT_TOKENS = ("prompt_tokens", "output_tokens")
_REPLY_FORMAT = 2  # raised whenever a server's response is read differently, so that the cache starts afresh


@dataclass(frozen=True)
class Request:
    """One user turn: pictures, each after its label, then the prompt. Decoding is greedy.

    The pictures come first so that calls on the same frames share a key-value prefix.
    """

    shown: tuple[tuple[str, Picture], ...]
    prompt: str
    max_tokens: int

    @cached_property
    def prefix(self) -> str:
        """Equal for requests that show the same pictures under the same labels."""
        return content_key(*(label + picture.digest for label, picture in self.shown))

    def messages(self, image_part: Callable[[Picture], dict[str, Any]]) -> list[Any]:
        """The chat messages, with each picture in the form that the back end wants."""
        parts = []
        for label, picture in self.shown:
            if label:
                parts.append({"type": "text", "text": label})
            parts.append(image_part(picture))
        # A zero-width space keeps "<image>" in a question from being read as the model's own token.
        text = _CONTROL_TOKEN.sub("<\u200b", self.prompt).encode(errors="replace").decode()
        return [{"role": "user", "content": [*parts, {"type": "text", "text": text}]}]


@dataclass(frozen=True)
class Reply:
    text: str
    letters: dict[str, float]  # probabilities where the reply first gives a lone letter; empty if unknown
    # What it cost, where the back end says: `prompt_tokens`, `reused_tokens` (those of the prompt that a
    # prefix cache supplied) and `output_tokens`.
    tokens: dict[str, int] = field(default_factory=dict, compare=False)
    cut_off: bool = False  # by the limit on its tokens
    later_letters: list[dict[str, float]] = field(default_factory=list)  # at each further lone letter


class Executor(Protocol):
    """The frozen model. Its methods are called from many threads at once.

    It may also have any of the attributes that CachedExecutor gives a default for.
    """

    @property
    @abstractmethod
    def identity(self) -> str:
        """Equal only for executors that give the same replies."""

    def check(self) -> None:
        """Raise InputError if the model cannot be reached."""
        return

    @abstractmethod
    def complete(self, requests: Sequence[Request]) -> Iterable[Reply]:
        """A reply for each request. Raises InfrastructureError or RequestRefusedError."""

    def close(self) -> None:
        """Drop the work in flight and free the model."""
        return


@dataclass(frozen=True)
class StubExecutor(Executor):
    """Gives one reply to every request."""

    reply: Reply = field(default_factory=lambda: Reply("A", {}))
    identity = "stub"

    def complete(self, requests: Sequence[Request]) -> Iterable[Reply]:
        return [self.reply] * len(requests)


class CachedExecutor:
    """An executor that pays for each distinct request once."""

    def __init__(self, executor: Executor, store: Store) -> None:
        """If the store has a `meter`, every paid call goes through that."""
        self.executor = executor
        self.store = store
        self._meter: CallMeter | None = getattr(store, "meter", None)
        self._lock = threading.Lock()
        self._tally: Counter[str] = Counter()
        self.waiting = 0  # the threads that are in a call

    @property
    def identity(self) -> str:
        return self.executor.identity

    @property
    def weights_identity(self) -> str:
        """As `identity`, but equal on machines whose scores compare."""
        return str(getattr(self.executor, "weights_identity", None) or self.identity)

    @property
    def gives_probabilities(self) -> bool:
        """Known after `check`."""
        return getattr(self.executor, "gives_probabilities", True)

    @property
    def served_model(self) -> str | None:
        """The name that a server gives its model in its replies. Known after `check`."""
        return getattr(self.executor, "served_model", None)

    @property
    def reply_room(self) -> int:
        """The tokens that a reply may take beyond a request's `max_tokens`, to think. Known after `check`."""
        return getattr(self.executor, "reply_room", 0)

    @property
    def ask_replica(self) -> Callable[[str, Sequence[Request]], list[Reply | None]] | None:
        """Asks the server at one URL, past all caches. None unless the executor has such servers."""
        ask = getattr(self.executor, "ask_replica", None)
        return ask and (lambda url, requests: list(self._metered(partial(ask, url), requests)))

    def check(self) -> None:
        self.executor.check()

    def tally(self) -> Counter[str]:
        """The `calls` so far, the `paid_calls` among them that no cache answered, and those calls' tokens."""
        with self._lock:
            return self._tally.copy()

    def complete(self, requests: Sequence[Request]) -> list[Reply]:
        with self._lock:
            self._tally["calls"] += len(requests)
            self.waiting += 1
        try:
            return [Reply(**json.loads(blob)) for blob in self.store.map(requests, self._key, self._ask)]
        finally:
            with self._lock:
                self.waiting -= 1

    def ask_anew(self, request: Request) -> Reply:
        """Pay for a reply, past all caches."""
        with self._lock:
            self._tally["calls"] += 1
        (reply,) = self._pay_for([request])
        return reply

    def _pay_for(self, requests: Sequence[Request]) -> Iterator[Reply]:
        for request, reply in zip_longest(requests, self._metered(self.executor.complete, requests)):
            if request is None or not _is_sound(reply):
                raise InfrastructureError(
                    f"The executor must give one Reply for each request, with text and with probabilities "
                    f"from 0 to 1 in `letters`. It gave {reply!r:.200}."
                )
            with self._lock:
                self._tally.update(paid_calls=1, **reply.tokens)
            yield reply

    def _metered(
        self, send: Callable[[Sequence[Request]], Iterable[Any]], requests: Sequence[Request]
    ) -> Iterable[Any]:
        return self._meter.complete(send, requests, self.reply_room) if self._meter else send(requests)

    def _key(self, request: Request) -> str:
        return content_key(_REPLY_FORMAT, self.identity, request.prefix, request.prompt, request.max_tokens)

    def _ask(self, requests: list[Request]) -> Iterator[bytes]:
        for reply in self._pay_for(requests):
            # What a prefix cache supplied depends on the other calls of the moment, so it is not kept.
            tokens = {name: int(reply.tokens[name]) for name in _KEPT_TOKENS if name in reply.tokens}
            optional = {"tokens": tokens, "cut_off": reply.cut_off, "later_letters": reply.later_letters}
            fields = {name: value for name, value in optional.items() if value}
            yield json.dumps({"text": reply.text, "letters": reply.letters, **fields}, default=float).encode()


def _is_sound(reply: object) -> bool:
    """The executor may be the user's own. A sum of rounded probabilities can pass 1 by a little."""
    if not (isinstance(reply, Reply) and isinstance(reply.text, str)):
        return False
    return all(0 <= share < 1.1 for share in reply.letters.values())
