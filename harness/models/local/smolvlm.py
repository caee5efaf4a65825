"""The SmolVLM architecture: every picture has the same number of tokens, and positions only count."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from harness.models.local.attention import to_device
from harness.models.local.vlm import VLM, ImageSpan, ImageTokens, Integers
from harness.video.picture import Picture


class SmolVLM(VLM):
    @cached_property
    def row_width(self) -> int:
        return int(self.model.config.text_config.hidden_size)

    def prepare(self, picture: Picture) -> Tensor:
        """Splitting, which would make up to 17 pictures of one, is off. The picture is then a full square."""
        inputs = self.processor.image_processor(
            picture.image(), do_image_splitting=False, return_tensors="pt"
        )
        pixels: Tensor = inputs["pixel_values"][0].to(self.dtype)
        return pixels

    def encode(self, prepared: Sequence[Tensor]) -> Sequence[Tensor]:
        pixels = to_device(torch.stack(list(prepared)), self.device)
        return list(self.model.get_image_features(pixels).pooler_output)

    def layout(self, picture: Picture) -> ImageTokens:
        return self._unsplit

    def positions(self, n_tokens: int, places: Sequence[ImageSpan]) -> Integers:
        return np.arange(n_tokens)[None]

    def rotary(self, like: Tensor, positions: Tensor) -> Sequence[Tensor]:
        return tuple(self.model.get_decoder().rotary_emb(like, positions))

    @cached_property
    def _unsplit(self) -> ImageTokens:
        text = self.processor.replace_image_token({"rows": [[0]], "cols": [[0]]}, 0)
        token_ids = self.tokenizer.encode(text, add_special_tokens=False)
        first, count = token_ids.index(self.image_id), token_ids.count(self.image_id)
        return ImageTokens(token_ids[:first], (1, count), token_ids[first + count :])
