"""The `grounding_dino` detector, which finds whatever a phrase describes."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from harness.cache import content_key
from harness.errors import InputError
from harness.models.detectors.base import Found
from harness.models.detectors.local import LOWEST_SCORE, LocalDetector
from harness.models.weights import choose_device, on_model_thread
from harness.video.picture import Picture

_LONG_SIDE = 1333 / 800  # of the short side, as in training


class _Caption(NamedTuple):
    """The text of one pass, "a cat. a dog.", without its first and last special token."""

    token_ids: list[int]
    spans: dict[str, slice]  # where each label is, counting that first token


class GroundingDinoDetector(LocalDetector):
    """A box goes to the label that holds its best token, and has that token's score.

    Labels are told apart by their places in the text, since decoded tokens do not spell the caller's words.
    """

    def detect(self, pictures: Sequence[Picture], labels: Sequence[str]) -> list[list[Found]]:
        stem = content_key(self._weights.identity, self._settings.short_side, list(labels))
        blobs = self._store.map(
            pictures, lambda picture: stem + picture.digest, lambda new: self._run(new, labels)
        )
        return [[Found(label, score, tuple(box)) for label, score, box in json.loads(blob)] for blob in blobs]

    def _run(self, pictures: list[Picture], labels: Sequence[str]) -> Iterator[bytes]:
        captions = on_model_thread(self._captions, labels)
        for picture in pictures:
            found = [thing for caption in captions for thing in on_model_thread(self._find, picture, caption)]
            yield json.dumps(found).encode()

    # What follows runs on the model thread.

    def _load(self) -> tuple[Any, Any]:
        if (architecture := self._weights.load("AutoConfig").model_type) != "grounding-dino":
            raise InputError(
                f"detector.model: {self._weights.name} is a {architecture}, not a Grounding DINO. "
                "Unset it, or change detector.backend."
            )
        model = self._weights.load("AutoModelForZeroShotObjectDetection")
        return self._weights.load("AutoProcessor"), model.float().to(choose_device(self._device)).eval()

    def _captions(self, labels: Sequence[str]) -> list[_Caption]:
        """As many as the labels need, since the model drops text beyond its limit without a word."""
        processor, model = self._parts
        tokenizer, room = processor.tokenizer, model.config.max_text_len - 2
        stop, question_mark = tokenizer.convert_tokens_to_ids([".", "?"])
        # The model ends a phrase at either mark, and an unknown word describes nothing.
        unwanted = {stop, question_mark, *tokenizer.all_special_ids}
        phrases: dict[tuple[int, ...], str] = {}
        for label in labels:
            ids = tokenizer.encode(label.encode(errors="ignore").decode().lower(), add_special_tokens=False)
            if phrase := [token_id for token_id in ids if token_id not in unwanted][: room - 1]:
                phrases.setdefault(tuple(phrase), label)
        captions: list[_Caption] = []
        for words, label in phrases.items():
            if not captions or len(captions[-1].token_ids) + len(words) + 1 > room:
                captions.append(_Caption([], {}))
            start = 1 + len(captions[-1].token_ids)
            captions[-1].spans[label] = slice(start, start + len(words))
            captions[-1].token_ids.extend([*words, stop])
        return captions

    def _find(self, picture: Picture, caption: _Caption) -> list[Found]:
        import torch
        from transformers.image_transforms import center_to_corners_format

        processor, model = self._parts
        side = self._settings.short_side
        size = {"shortest_edge": side, "longest_edge": round(side * _LONG_SIDE)}
        inputs = processor.image_processor(picture.image(), size=size, return_tensors="pt")
        ids = [processor.tokenizer.cls_token_id, *caption.token_ids, processor.tokenizer.sep_token_id]
        outputs = model(**inputs.to(model.device), input_ids=torch.tensor([ids], device=model.device))
        by_label = torch.stack([outputs.logits[0, :, span].amax(dim=1) for span in caption.spans.values()])
        scores, best = by_label.sigmoid().max(dim=0)
        boxes = center_to_corners_format(outputs.pred_boxes[0]).clamp(0, 1)
        labels = list(caption.spans)
        rows = zip(best.tolist(), scores.tolist(), boxes.tolist(), strict=True)
        return [
            Found(labels[number], score, tuple(box)) for number, score, box in rows if score > LOWEST_SCORE
        ]
