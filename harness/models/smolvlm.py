"""The SmolVLM architecture: every picture has the same number of tokens, and positions only count."""

from collections.abc import Sequence
from functools import cached_property

import torch

from harness.models.vlm import VLM
from harness.video.picture import Picture


class SmolVLM(VLM):
    @cached_property
    def row_width(self) -> int:
        return int(self.model.config.text_config.hidden_size)

    def picture_rows(self, pictures: Sequence[Picture]) -> Sequence[torch.Tensor]:
        """Splitting, which would make up to 17 pictures of one, is off."""
        images = [[picture.image()] for picture in pictures]
        inputs = self.processor.image_processor(images, do_image_splitting=False, return_tensors="pt")
        return list(self.model.get_image_features(**inputs.to(self.model.device)).pooler_output)

    def picture_ids(self, picture: Picture) -> list[int]:
        return self._unsplit_ids

    def positions(self, token_ids: Sequence[int], pictures: Sequence[Picture]) -> torch.Tensor:
        return torch.arange(len(token_ids))[None]

    def decoder_inputs(self, rows: torch.Tensor, positions: torch.Tensor) -> dict[str, object]:
        return {"inputs_embeds": rows[None], "position_ids": positions}

    @cached_property
    def _unsplit_ids(self) -> list[int]:
        text = self.processor.replace_image_token({"rows": [[0]], "cols": [[0]]}, 0)
        return list(self.tokenizer.encode(text, add_special_tokens=False))
