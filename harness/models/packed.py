"""Running many prompts through a language model at once, unpadded, with shared prefixes computed once.

The new tokens of all sequences are laid end to end in one row. Only attention has to tell them
apart, and it reads each sequence's own keys and values.
"""

import hashlib
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.attention.bias import causal_lower_right
from transformers import AttentionInterface

ATTENTION = "vh_packed"
BLOCK = 16  # tokens; prefixes are shared in whole blocks


@dataclass
class Stream:
    """The state of one sequence."""

    memory: torch.Tensor  # [layer, key or value, head, position, channel]
    pending: torch.Tensor  # embeddings of the tokens that the next pass reads
    length: int = 0  # positions of `memory` that are filled


def block_keys(marks: Sequence[object]) -> list[bytes]:
    """A key for each whole block that depends on it and on all before it.

    A mark identifies a token's embedding. The last token is left out: it is needed for its logits.
    """
    keys, running = [], hashlib.sha256()
    for stop in range(BLOCK, len(marks), BLOCK):
        running.update(repr(marks[stop - BLOCK : stop]).encode())
        keys.append(running.digest())
    return keys


class PackedDecoder:
    """A causal language model with one-dimensional positions, and a bounded cache of prefixes."""

    def __init__(self, decoder: Any, head: torch.nn.Module, cache_mb: int) -> None:
        decoder.set_attn_implementation(ATTENTION)
        self._decoder = decoder
        self._head = head
        shape = self._shape(BLOCK)
        count = cache_mb * 2**20 // (shape.numel() * decoder.dtype.itemsize)
        # One allocation for all blocks: thousands of small ones would fragment the heap.
        self._blocks = torch.empty(count, *shape, dtype=decoder.dtype, device=decoder.device)
        self._slots: OrderedDict[bytes, int] = OrderedDict()  # the least recently used first

    def cached_blocks(self, keys: Sequence[bytes]) -> int:
        """How many leading blocks need no computing."""
        return next((count for count, key in enumerate(keys) if key not in self._slots), len(keys))

    def start(self, embeddings: torch.Tensor, keys: Sequence[bytes], max_new_tokens: int) -> Stream:
        """A stream whose memory already holds the cached part of the prompt."""
        memory = embeddings.new_empty(self._shape(len(embeddings) + max_new_tokens))
        cached = self.cached_blocks(keys)
        for key, block in zip(keys[:cached], memory.split(BLOCK, dim=3), strict=False):
            block.copy_(self._blocks[self._slots[key]])
        return Stream(memory, embeddings[cached * BLOCK :], cached * BLOCK)

    def remember(self, stream: Stream, keys: Sequence[bytes]) -> None:
        """Keep a prompt's blocks. The last goes in first, so that prefixes are evicted from their ends."""
        blocks = list(zip(keys, stream.memory.split(BLOCK, dim=3), strict=False))[: len(self._blocks)]
        for key, block in reversed(blocks):
            if key not in self._slots:
                full = len(self._slots) == len(self._blocks)
                self._slots[key] = self._slots.popitem(last=False)[1] if full else len(self._slots)
                self._blocks[self._slots[key]] = block
            self._slots.move_to_end(key)

    def advance(self, streams: Sequence[Stream]) -> torch.Tensor:
        """Read each stream's pending tokens, and return the logits of its next one."""
        embeddings = torch.cat([stream.pending for stream in streams])
        positions = [torch.arange(stream.length, stream.length + len(stream.pending)) for stream in streams]
        hidden = self._decoder(
            inputs_embeds=embeddings[None],
            position_ids=torch.cat(positions)[None].to(embeddings.device),
            use_cache=False,
            streams=streams,
        ).last_hidden_state[0]
        for stream in streams:
            stream.length += len(stream.pending)
        last = torch.tensor([len(stream.pending) for stream in streams]).cumsum(0) - 1
        logits: torch.Tensor = self._head(hidden[last]).float()
        return logits

    def _shape(self, positions: int) -> torch.Size:
        config = self._decoder.config
        return torch.Size(
            [config.num_hidden_layers, 2, config.num_key_value_heads, positions, config.head_dim]
        )


def _attend(
    layer: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: None,
    *,
    scaling: float,
    streams: Sequence[Stream],
    **_: object,
) -> tuple[torch.Tensor, None]:
    counts = [len(stream.pending) for stream in streams]
    news = torch.cat([key, value]).split(counts, dim=2)
    outputs = []
    for stream, queries, new in zip(streams, query.split(counts, dim=2), news, strict=True):
        count = queries.shape[2]
        memory = stream.memory[layer.layer_idx, :, :, : stream.length + count]
        memory[:, :, stream.length :] = new
        mask = causal_lower_right(count, stream.length + count) if count > 1 else None
        outputs.append(
            torch.nn.functional.scaled_dot_product_attention(
                queries, memory[:1], memory[1:], attn_mask=mask, scale=scaling, enable_gqa=True
            )
        )
    return torch.cat(outputs, dim=2).transpose(1, 2), None


AttentionInterface.register(ATTENTION, _attend)
