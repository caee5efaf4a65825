"""What the local executor needs of a vision-language architecture, and the part that all of them share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from harness.errors import RequestRefusedError
from harness.models.executor import Request
from harness.models.local.loading import load
from harness.models.weights import Weights
from harness.video.picture import Picture

Integers = NDArray[np.int64]

CLOSED = "The local model was shut down."


@dataclass(frozen=True)
class ImageTokens:
    """The tokens that take the place of the chat template's one image token."""

    before: Sequence[int]
    grid: tuple[int, int]  # image tokens down and across
    after: Sequence[int]


@dataclass(frozen=True)
class ImageSpan:
    """Where a picture's image tokens are in a prompt."""

    digest: str
    start: int
    grid: tuple[int, int]

    @property
    def stop(self) -> int:
        return self.start + self.grid[0] * self.grid[1]


@dataclass(frozen=True)
class Prompt:
    """A tokenised request."""

    token_ids: Integers
    places: Sequence[ImageSpan]
    positions: Integers  # [axis, token], for the prompt and the longest reply

    @property
    def size(self) -> int:
        """Its tokens with those of the longest reply."""
        return int(self.positions.shape[1])

    def marks(self) -> Integers:
        """The token ids, with a negative number that names the picture for each image token."""
        marks = self.token_ids.copy()
        for place in self.places:
            marks[place.start : place.stop] = ~(int(place.digest[:16], 16) >> 1)
        return marks


class VLM(ABC):
    """A model and its processor, taken apart so that each picture is encoded on its own, once.

    The decoder reads one row for each token: its embedding, then whatever the architecture adds to
    the token's state after each of the first layers, which is zero for text.
    `tokenize` and `prepare` do not touch the device, and any thread may call them.
    """

    def __init__(self, weights: Weights, device: str, dtype: torch.dtype) -> None:
        self.processor, self.model = load(weights, device, dtype)
        self.device: torch.device = self.model.device
        self.dtype = dtype
        self.closed = False  # pictures that still wait are then not encoded
        self.tokenizer = self.processor.tokenizer
        self.tokenizer.encode("")  # the first call changes its settings, which threads must not do at once
        self.stop_ids = set(torch.tensor(self.model.generation_config.eos_token_id).flatten().tolist())
        self.image_id: int = self.model.config.image_token_id
        self.max_positions: int = self.model.config.text_config.max_position_embeddings

    @property
    @abstractmethod
    def row_width(self) -> int:
        """How many numbers a row holds."""

    @abstractmethod
    def prepare(self, picture: Picture) -> Tensor:
        """The picture's pixels, decoded and resized."""

    @abstractmethod
    def encode(self, prepared: Sequence[Tensor]) -> Sequence[Tensor]:
        """For each picture, the rows of its image tokens."""

    @abstractmethod
    def layout(self, picture: Picture) -> ImageTokens: ...

    @abstractmethod
    def positions(self, n_tokens: int, places: Sequence[ImageSpan]) -> Integers:
        """The place of each token, as [axis, token]."""

    @abstractmethod
    def rotary(self, like: Tensor, positions: Tensor) -> Sequence[Tensor]:
        """The cosines and sines for these positions, as [1, token, channel]."""

    def memory_shape(self, n_tokens: int) -> torch.Size:
        """Of the keys and values of so many tokens: [layer, key or value, position, head, channel]."""
        config = self.model.config.text_config
        return torch.Size(
            [config.num_hidden_layers, 2, n_tokens, config.num_key_value_heads, config.head_dim]
        )

    def tokenize(self, request: Request) -> Prompt:
        messages = request.messages(lambda _: {"type": "image"})
        text = self.processor.apply_chat_template(messages, add_generation_prompt=True)
        pictures = (picture for _, picture in request.shown)
        token_ids: list[int] = []
        places = []
        for token_id in self.tokenizer.encode(text, add_special_tokens=False):
            if token_id == self.image_id:
                layout = self.layout(picture := next(pictures))
                places.append(
                    place := ImageSpan(picture.digest, len(token_ids) + len(layout.before), layout.grid)
                )
                token_ids += [*layout.before, *[token_id] * (place.stop - place.start), *layout.after]
            else:
                token_ids.append(token_id)
        size = len(token_ids) + request.max_tokens
        if size > self.max_positions:
            raise too_long(len(places), size, f"the model's {self.max_positions:,} positions")
        return Prompt(np.array(token_ids, np.int64), places, self.positions(size, places))


def too_long(n_frames: int, n_tokens: int, room: str) -> RequestRefusedError:
    text = f"a call of {n_frames} frames and {n_tokens:,} tokens does not fit in {room}"
    return RequestRefusedError(text, f"too large; frames: {n_frames}")
