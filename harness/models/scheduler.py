"""Continuous batching: requests join and leave the batch at every step of greedy decoding."""

from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field

import torch

from harness.errors import InfrastructureError
from harness.models.executor import TOP_TOKENS, Reply, letter_of, letter_probabilities
from harness.models.packed import PackedDecoder, Stream, block_keys
from harness.models.vlm import VLM, Prompt

_STEP_TOKENS = 1024  # a step takes no new prompt once it has this many tokens to read


@dataclass(eq=False)
class Generation:
    """A request on its way to a reply."""

    prompt: Prompt
    max_tokens: int
    keys: list[bytes]
    reply: Future[Reply] = field(default_factory=Future)
    token_ids: list[int] = field(default_factory=list)
    letters: dict[str, float] = field(default_factory=dict)
    reused_tokens: int = 0


class Scheduler:
    """Not thread-safe: all of it runs on the model thread."""

    def __init__(self, vlm: VLM, batch_size: int, prefix_cache_mb: int) -> None:
        self.decoder = PackedDecoder(vlm, prefix_cache_mb)
        self._vlm = vlm
        self._batch_size = batch_size
        self._shares_prefixes = prefix_cache_mb > 0
        self._waiting: deque[Generation] = deque()
        self._running: dict[Generation, Stream] = {}

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running)

    def add(self, prompt: Prompt, max_tokens: int) -> Future[Reply]:
        keys = block_keys(prompt.marks) if self._shares_prefixes else []
        self._waiting.append(generation := Generation(prompt, max_tokens, keys))
        return generation.reply

    @torch.inference_mode()
    def step(self) -> None:
        """One pass of the model, which gives every running request one more token."""
        try:
            self._admit()
            logits = self.decoder.advance(list(self._running.values()))
            for generation, row in zip(list(self._running), logits, strict=True):
                self._extend(generation, row)
        except Exception as error:  # whatever it is, the threads that wait for replies must hear of it
            self.abort(f"The local model failed: {error}. If memory ran out, lower executor.batch_size.")

    def abort(self, reason: str) -> None:
        for generation in [*self._waiting, *self._running]:
            generation.reply.set_exception(InfrastructureError(reason))
        self._waiting.clear()
        self._running.clear()

    def _admit(self) -> None:
        tokens = len(self._running)
        being_read: set[bytes] = set()
        for generation in list(self._waiting):
            if len(self._running) >= self._batch_size or tokens >= _STEP_TOKENS:
                break
            missing = generation.keys[self.decoder.cached_blocks(generation.keys) :]
            if missing and missing[0] in being_read:
                continue  # its prefix is in the cache one step from now
            being_read.update(missing)
            rows = self._vlm.embed(generation.prompt.token_ids, generation.prompt.features)
            stream = self.decoder.start(rows, generation.prompt.positions, generation.keys)
            generation.reused_tokens = stream.length
            self._waiting.remove(generation)
            self._running[generation] = stream
            tokens += len(stream.pending)

    def _extend(self, generation: Generation, logits: torch.Tensor) -> None:
        stream, decode = self._running[generation], self._vlm.tokenizer.decode
        if not generation.token_ids:
            self.decoder.remember(stream, generation.keys)
        token_id = int(logits.argmax())
        generation.token_ids.append(token_id)
        if not generation.letters and letter_of(decode([token_id])):
            logprobs, ids = logits.log_softmax(0).topk(TOP_TOKENS)
            tokens = [decode([other]) for other in ids.tolist()]
            generation.letters = letter_probabilities(zip(tokens, logprobs.tolist(), strict=True))
        if token_id in self._vlm.stop_ids or len(generation.token_ids) == generation.max_tokens:
            text = decode(generation.token_ids, skip_special_tokens=True).strip()
            del self._running[generation]
            tokens_used = {
                "prompt_tokens": len(generation.prompt.token_ids),
                "reused_tokens": generation.reused_tokens,
                "output_tokens": len(generation.token_ids),
            }
            generation.reply.set_result(Reply(text, generation.letters, tokens_used))
        else:
            stream.pending = self._vlm.embed([token_id])
