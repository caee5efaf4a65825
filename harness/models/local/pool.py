"""One allocation for all keys and values: those of running sequences, and in between the cached prefixes."""

import hashlib
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from harness.models.local.attention import to_device

BLOCK = 16  # tokens; prefixes are shared in whole blocks
_COPY_BYTES = 2**26  # about the most that a copy takes beside the pool


def block_keys(marks: NDArray[np.int64]) -> list[bytes]:
    """A key for each whole block that depends on it and on all before it.

    A mark identifies a token's embedding. The last token is left out: it is needed for its logits.
    """
    keys, running = [], hashlib.sha256()
    for block in marks[: (len(marks) - 1) // BLOCK * BLOCK].reshape(-1, BLOCK):
        running.update(block.tobytes())
        keys.append(running.digest())
    return keys


class KeyValuePool:
    """A sequence holds a run of blocks, which attention reads in place.

    When it ends, the blocks of its prompt stay where they are, until the space is needed or a sequence
    with the same prefix moves them into its own run.
    """

    def __init__(self, memory: torch.Tensor, cache_blocks: int) -> None:
        self.memory = memory  # [layer, key or value, position, head, channel]
        self._blocks = memory.unflatten(2, (-1, BLOCK))
        self._cache_blocks = cache_blocks
        count = self._blocks.shape[2]
        self._held = np.zeros(count, bool)
        self._used = np.zeros(count, np.int64)  # when a cached block was last wanted; 0 for any other
        self._clock = 0
        self._slots: dict[bytes, int] = {}
        self._keys: dict[int, bytes] = {}

    @property
    def tokens(self) -> int:
        return len(self._held) * BLOCK

    def __contains__(self, key: bytes) -> bool:
        return key in self._slots

    def cached_blocks(self, keys: Sequence[bytes]) -> int:
        """How many leading blocks need no computing."""
        return next((count for count, key in enumerate(keys) if key not in self._slots), len(keys))

    def hold(self, tokens: int, cached: Sequence[bytes]) -> int | None:
        """The first position of a run that begins with these cached blocks; None if it has to wait."""
        size, held = _blocks_for(tokens), int(self._held.sum())
        # Running sequences leave the cache half of the pool, unless one alone needs more.
        if held and held + size > len(self._held) - min(self._cache_blocks, len(self._held) // 2):
            return None
        sources = [self._slots[key] for key in cached]
        worth = self._used.copy()
        worth[sources] = 0
        free = np.flatnonzero(_window_sums(self._held, size) == 0)
        if not len(free):
            return None
        first = int(free[_window_sums(worth, size)[free].argmin()])  # where the least and oldest is lost
        self._forget(first + np.flatnonzero(self._used[first : first + size]))
        self._copy(sources, first)
        self._held[first : first + size] = True
        self.remember(first * BLOCK, cached)
        return first * BLOCK

    def remember(self, start: int, keys: Sequence[bytes]) -> None:
        """Offer the leading blocks of a run to later sequences, in place of any older copies."""
        self._forget([self._slots[key] for key in keys if key in self._slots])
        slots = range(start // BLOCK, start // BLOCK + len(keys))
        self._slots.update(zip(keys, slots, strict=True))
        self._keys.update(zip(slots, keys, strict=True))
        self._clock += 1
        self._used[slots.start : slots.stop] = self._clock

    def release(self, start: int, tokens: int) -> None:
        self._held[start // BLOCK : start // BLOCK + _blocks_for(tokens)] = False
        idle = np.flatnonzero((self._used > 0) & ~self._held)
        if (excess := len(idle) - self._cache_blocks) > 0:
            # The oldest go first, and a prefix goes from its end.
            self._forget(idle[np.lexsort((-idle, self._used[idle]))[:excess]])

    def _copy(self, sources: list[int], first: int) -> None:
        if sources == list(range(first, first + len(sources))):
            return
        index = to_device(torch.tensor(sources), self.memory.device)
        # As wide numbers, which copy faster. The run may overlap its sources, so they are gathered first.
        blocks = self._blocks.flatten(3).view(torch.int64)
        for layers in blocks.split(max(1, _COPY_BYTES // (len(sources) * blocks[0, :, 0].nbytes))):
            layers[:, :, first : first + len(sources)] = layers.index_select(2, index)

    def _forget(self, slots: Sequence[int] | NDArray[np.intp]) -> None:
        for slot in slots:
            del self._slots[self._keys.pop(slot)]
        self._used[slots] = 0


def _blocks_for(tokens: int) -> int:
    return -(-tokens // BLOCK)


def _window_sums(values: NDArray[np.bool_] | NDArray[np.int64], size: int) -> NDArray[np.int64]:
    sums: NDArray[np.int64] = np.concatenate([[0], values.cumsum()])
    return sums[size:] - sums[:-size]
