"""Running many prompts through a language model at once, unpadded, with shared prefixes computed once.

The new tokens of all sequences are laid end to end in one row. Only attention has to tell them
apart, and it reads each sequence's own keys and values.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from cachetools import LRUCache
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
        self._blocks: LRUCache[bytes, torch.Tensor] = LRUCache(cache_mb * 2**20, lambda block: block.nbytes)

    def cached_blocks(self, keys: Sequence[bytes]) -> int:
        """How many leading blocks need no computing."""
        return next((count for count, key in enumerate(keys) if key not in self._blocks), len(keys))

    def start(self, embeddings: torch.Tensor, keys: Sequence[bytes], max_new_tokens: int) -> Stream:
        """A stream whose memory already holds the cached part of the prompt."""
        config = self._decoder.config
        positions = len(embeddings) + max_new_tokens
        shape = (config.num_hidden_layers, 2, config.num_key_value_heads, positions, config.head_dim)
        memory = embeddings.new_empty(shape)
        cached = self.cached_blocks(keys)
        for number in range(cached):
            memory[:, :, :, number * BLOCK : (number + 1) * BLOCK] = self._blocks[keys[number]]
        return Stream(memory, embeddings[cached * BLOCK :], cached * BLOCK)

    def remember(self, stream: Stream, keys: Sequence[bytes]) -> None:
        """Keep a prompt's blocks. The last goes in first, so that prefixes are evicted from their ends."""
        for number in reversed(range(len(keys))):
            block = stream.memory[:, :, :, number * BLOCK : (number + 1) * BLOCK]
            if self._blocks.get(keys[number]) is None and block.nbytes <= self._blocks.maxsize:
                self._blocks[keys[number]] = block.clone()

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
