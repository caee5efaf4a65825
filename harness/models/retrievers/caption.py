"""The `caption` retriever."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

from harness.cache import Store, content_key
from harness.models.executor import CachedExecutor, Request
from harness.models.retrievers.base import stack
from harness.models.roles import Resources
from harness.models.weights import Weights, on_model_thread
from harness.settings import RetrieverSettings
from harness.video.clip import Vectors
from harness.video.picture import Picture

_CAPTION_PROMPT = "What does this image show? Answer in a few words."


class CaptionRetriever:
    """The executor captions each picture once, and a small text encoder ranks the captions.

    Captions are an index of the video, like CLIP's features, so no question is charged for them.
    """

    def __init__(
        self, settings: RetrieverSettings, executor: CachedExecutor, store: Store, tokens: int
    ) -> None:
        self._settings = settings
        self._executor = executor
        self._store = store
        self._tokens = tokens

    @classmethod
    def build(cls, resources: Resources) -> Self:
        settings, executor = resources.settings, resources.models["executor"]
        return cls(settings.retriever, executor, resources.caches.signals, settings.harness.note_tokens)

    @cached_property
    def identity(self) -> str:
        return content_key(self._weights.identity, self._executor.identity, _CAPTION_PROMPT, self._tokens)

    @property
    def weights_identity(self) -> str:
        return self._weights.identity

    def check(self) -> None:
        on_model_thread(lambda: self._encoder)

    def embed_pictures(self, pictures: Sequence[Picture]) -> Vectors:
        requests = [Request((("", picture),), _CAPTION_PROMPT, self._tokens) for picture in pictures]
        return self.embed_texts([reply.text for reply in self._executor.complete(requests)])

    def embed_texts(self, texts: Sequence[str]) -> Vectors:
        blobs = self._store.map(
            texts,
            lambda text: content_key(self._weights.identity, text),
            lambda new: on_model_thread(self._encode, new),
        )
        return stack(blobs)

    @cached_property
    def _weights(self) -> Weights:
        return Weights.find("retriever.model", self._settings.model_name)

    @cached_property
    def _encoder(self) -> tuple[Any, Any]:
        return self._weights.load("AutoTokenizer"), self._weights.load("AutoModel").float().eval()

    def _encode(self, texts: list[str]) -> list[bytes]:
        """The mean of each text's token states, at unit length."""
        tokenizer, model = self._encoder
        inputs = tokenizer(texts, padding=True, truncation=True, return_tensors="pt")
        sums = (model(**inputs).last_hidden_state * inputs["attention_mask"][..., None]).sum(dim=1)
        return [(row / row.norm()).numpy().tobytes() for row in sums]
