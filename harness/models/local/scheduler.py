"""Continuous batching: requests join and leave the batch at every step of greedy decoding."""

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

import torch

from harness.errors import InfrastructureError
from harness.models.executor import TOP_TOKENS, Reply
from harness.models.local.budget import MemoryBudget
from harness.models.local.features import Features, Material
from harness.models.local.packed import PackedDecoder, Read, Stream
from harness.models.local.pool import BLOCK, KeyValuePool
from harness.models.local.replies import Said, reply_of, spell
from harness.models.local.vlm import VLM, Prompt

LONGEST_READ, SHORTEST_READ = 8192, 512  # tokens of one prompt in one pass, before and after shortages
_CALM_STEPS = 200  # passes without a shortage, after which reads double again


@dataclass(eq=False)
class Generation:
    """A request on its way to a reply."""

    prompt: Prompt
    material: Material
    keys: Sequence[bytes]  # of its prompt's blocks
    reply: Future[Reply] = field(default_factory=Future)
    said: list[Said] = field(default_factory=list)  # the reply's tokens
    reused_tokens: int = 0


class Scheduler:
    """Not thread-safe: all of it runs on one thread."""

    def __init__(self, vlm: VLM, features: Features, budget: MemoryBudget) -> None:
        self._decoder = PackedDecoder(vlm, features)
        self._vlm = vlm
        self._features = features
        self._budget = budget
        self._pool_tokens = budget.pool_tokens
        self._pool: KeyValuePool | None = None
        self._read_tokens = LONGEST_READ
        self._calm_steps = 0
        self._waiting: list[Generation] = []
        self._running: dict[Stream, Generation] = {}

    @property
    def busy(self) -> bool:
        return bool(self._waiting or self._running)

    def add(self, generation: Generation) -> None:
        self._waiting.append(generation)

    @torch.inference_mode()
    def step(self) -> None:
        """One pass of the model, which reads more of some prompts and gives the other requests a token."""
        try:
            self._pass()
        except torch.OutOfMemoryError as error:
            error.__traceback__ = None  # it holds the tensors of the pass
            self._make_room()
        except Exception as error:  # whatever it is, the threads that wait for replies must hear of it
            self.abort(f"The local model failed: {error}")

    def abort(self, reason: str) -> None:
        for generation in [*self._waiting, *self._running.values()]:
            generation.reply.set_exception(InfrastructureError(reason))
        self._waiting.clear()
        self._running.clear()
        self._pool, self._pool_tokens = None, self._budget.pool_tokens

    def _pass(self) -> None:
        pool = self._pool = self._pool or self._new_pool()
        if not (reads := self._plan(pool)):  # the next request is larger than a pool that had to shrink
            self._pool, self._pool_tokens = None, self._largest_request()
            return
        logits = self._decoder.advance(reads, pool.memory)
        rows = torch.stack([logits[stream] for stream, _ in reads])
        best, (logprobs, others) = rows.argmax(1), rows.log_softmax(1).topk(TOP_TOKENS)
        # Only here does the host wait for the device, and after it nothing can run out of memory.
        results = zip(reads, best.tolist(), others.tolist(), logprobs.tolist(), strict=True)
        for (stream, count), token_id, other_ids, other_logprobs in results:
            stream.length += count
            if not stream.unread:
                self._extend(pool, stream, token_id, dict(zip(other_ids, other_logprobs, strict=True)))
        self._calm_steps += 1
        if self._calm_steps % _CALM_STEPS == 0:
            self._read_tokens = min(2 * self._read_tokens, LONGEST_READ)

    def _new_pool(self) -> KeyValuePool:
        shape = self._vlm.memory_shape(-(-self._pool_tokens // BLOCK) * BLOCK)
        memory = torch.empty(shape, dtype=self._vlm.dtype, device=self._vlm.device)
        return KeyValuePool(memory, self._budget.cache_tokens // BLOCK)

    def _plan(self, pool: KeyValuePool) -> list[Read]:
        """Every running request goes on, and waiting ones join while there is room."""
        reads = [(stream, min(stream.unread, self._read_tokens)) for stream in self._running]
        room = min(self._budget.step_tokens, self._read_tokens) - sum(count for _, count in reads)
        being_read = {key for s, running in self._running.items() if not s.reply_ids for key in running.keys}
        # Those that are mostly cached go first, before the others can push their prefixes out.
        for generation in sorted(
            self._waiting, key=lambda g: not g.keys or g.keys[len(g.keys) // 2] not in pool
        ):
            if room <= 0 or len(self._running) >= self._budget.batch_size:
                break
            cached = pool.cached_blocks(generation.keys)
            missing = generation.keys[cached:]
            if missing and missing[0] in being_read:
                continue  # its prefix is about to be in the cache
            if (start := pool.hold(generation.prompt.size, generation.keys[:cached])) is None:
                break
            being_read.update(missing)
            generation.reused_tokens = cached * BLOCK
            stream = Stream(generation.prompt, generation.material, start, cached * BLOCK)
            self._waiting.remove(generation)
            self._running[stream] = generation
            reads.append((stream, min(stream.unread, self._read_tokens)))
            room -= reads[-1][1]
        return reads

    def _extend(self, pool: KeyValuePool, stream: Stream, token_id: int, logprobs: dict[int, float]) -> None:
        generation, tokenizer = self._running[stream], self._vlm.tokenizer
        if not stream.reply_ids:
            pool.remember(stream.start, generation.keys)
        stream.reply_ids.append(token_id)
        generation.said.append(spell(tokenizer, token_id, logprobs))
        if token_id in self._vlm.stop_ids or stream.length + 1 == stream.prompt.size:
            counts = len(stream.prompt.token_ids), generation.reused_tokens
            cut_off = token_id not in self._vlm.stop_ids
            reply = reply_of(tokenizer, stream.reply_ids, generation.said, *counts, cut_off=cut_off)
            pool.release(stream.start, stream.prompt.size)
            del self._running[stream]
            generation.reply.set_result(reply)

    def _make_room(self) -> None:
        """After memory ran out: shorter reads first, then a smaller pool, in which requests start again."""
        self._calm_steps = 0
        self._features.drop()
        if self._pool and self._read_tokens > SHORTEST_READ:
            self._read_tokens //= 2
        elif self._pool_tokens > (largest := self._largest_request()):
            self._pool, self._pool_tokens = None, max(largest, self._pool_tokens * 3 // 4)
            for generation in self._running.values():
                generation.said = []
            self._waiting[:0] = self._running.values()
            self._running.clear()
        else:
            # The request did fit when the model was loaded, so this is no fault of its harness.
            self.abort(
                f"The local model ran out of memory on {self._vlm.device}, even with one call at a time. "
                "Stop whatever else has taken that memory."
            )

    def _largest_request(self) -> int:
        return max(generation.prompt.size for generation in [*self._waiting, *self._running.values()])
