"""The `open_clip` retriever."""

import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar

from harness.cache import Store, content_key
from harness.models.retrievers.base import stack
from harness.models.roles import Resources
from harness.models.weights import choose_device, local_identity, on_model_thread, unusable
from harness.settings import RetrieverSettings
from harness.video.clip import Vectors
from harness.video.picture import Picture

T = TypeVar("T")

_BATCH = 64
_QUERY_CHARS = 4096  # far more than the model reads; the tokeniser is slow on very long words
_FIX = (
    "Give ViT-B-32 or ViT-L-14-336 where huggingface.co can be reached, ARCHITECTURE:TAG, "
    "ARCHITECTURE:CHECKPOINT_FILE, or a folder that holds open_clip_config.json and the weights."
)


class _Clip(NamedTuple):
    model: Any
    preprocess: Any
    tokenizer: Any
    device: str
    identity: str


class OpenClipRetriever:
    """CLIP's two encoders in fp32. A query is cut to the model's context, 77 tokens for OpenAI's."""

    def __init__(self, settings: RetrieverSettings, device: str, store: Store) -> None:
        self._name = settings.model_name
        self._device = device
        self._store = store
        self._loaded: _Clip | None = None

    @classmethod
    def build(cls, resources: Resources) -> Self:
        return cls(resources.settings.retriever, resources.settings.executor.device, resources.caches.signals)

    @property
    def identity(self) -> str:
        return self._clip.identity

    @property
    def weights_identity(self) -> str:
        return self.identity

    def check(self) -> None:
        on_model_thread(self._load_once)

    def embed_pictures(self, pictures: Sequence[Picture]) -> Vectors:
        # Cached one by one, so that equal pictures get equal vectors whichever batch they are in.
        clip = self._clip
        return self._embed(
            pictures,
            lambda picture: content_key(clip.identity, "picture", picture.digest),
            lambda picture: clip.preprocess(picture.image()),
            clip.model.encode_image,
        )

    def embed_texts(self, texts: Sequence[str]) -> Vectors:
        clip = self._clip
        return self._embed(
            [text[:_QUERY_CHARS].encode(errors="replace").decode() for text in texts],
            lambda text: content_key(clip.identity, "text", text),
            lambda text: clip.tokenizer([text])[0],
            clip.model.encode_text,
        )

    def _embed(
        self, items: Sequence[T], key: Callable[[T], str], prepare: Callable[[T], Any], encoder: Any
    ) -> Vectors:
        import torch

        device = self._clip.device

        def encode(new: list[T]) -> Iterator[bytes]:
            for start in range(0, len(new), _BATCH):
                # Prepared on the caller's thread, while the model serves other questions.
                inputs = torch.stack([prepare(item) for item in new[start : start + _BATCH]])
                vectors = on_model_thread(
                    lambda batch: encoder(batch.to(device), normalize=True).cpu(), inputs
                )
                yield from (vector.tobytes() for vector in vectors.numpy())

        return stack(self._store.map(items, key, encode))

    @property
    def _clip(self) -> _Clip:
        return self._loaded or on_model_thread(self._load_once)

    def _load_once(self) -> _Clip:
        if self._loaded is None:
            device = choose_device(self._device)
            try:
                self._loaded = _load(self._name, device)
            except Exception as error:  # open_clip passes on the errors of the hub and of each file format
                raise unusable("retriever.model", self._name, error, _FIX) from error
        return self._loaded


def _load(name: str, device: str) -> _Clip:
    import open_clip

    architecture, _, tag = name.partition(":")
    tag, quick_gelu = tag or "openai", False
    if (folder := Path(os.path.expanduser(name))).is_dir():
        architecture, pretrained, weights = f"local-dir:{folder}", None, local_identity(folder)
    elif published := open_clip.get_pretrained_cfg(architecture, tag):
        # open_clip only warns when an architecture's activation is not the one its weights were trained with.
        quick_gelu = published.get("quick_gelu", False)
        # The hub's cache names each file by the digest of its content.
        pretrained, weights = tag, Path(open_clip.download_pretrained(published)).resolve().name
    elif (file := Path(os.path.expanduser(tag))).is_file():
        pretrained, weights = str(file), local_identity(file)
    else:
        raise ValueError(f"it is no folder, and open_clip has no weights {tag!r} for {architecture!r}")
    model, preprocess = open_clip.create_model_from_pretrained(
        architecture, pretrained, device=device, force_quick_gelu=quick_gelu
    )
    tokenizer = open_clip.get_tokenizer(architecture)
    return _Clip(model.eval(), preprocess, tokenizer, device, content_key(architecture, weights))
