"""The `transformers` executor: the model runs in this process."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from functools import cached_property

import torch

from harness.cache import Store, content_key
from harness.errors import InfrastructureError, InputError
from harness.models.executor import Reply, Request
from harness.models.qwen3_vl import Qwen3VL
from harness.models.scheduler import Scheduler
from harness.models.smolvlm import SmolVLM
from harness.models.vlm import VLM
from harness.models.weights import MODEL_THREAD, Weights, choose_device, on_model_thread
from harness.settings import ExecutorSettings
from harness.video.picture import Picture

_ARCHITECTURES: dict[str, type[VLM]] = {"qwen3_vl": Qwen3VL, "smolvlm": SmolVLM, "idefics3": SmolVLM}
_CLOSED = "The local model was shut down."


class LocalExecutor:
    """Encodes each picture once, shares key-value prefixes, and batches the calls of all threads."""

    def __init__(self, settings: ExecutorSettings, features: Store) -> None:
        self._settings = settings
        self._features = features
        self._weights = Weights.find("executor.model", settings.model, settings.revision)
        self._device = choose_device(settings.device)
        self._dtype = _choose_dtype(settings.dtype, self._device)
        self._stepping = False
        self._closed = False
        self.identity = content_key(self._weights.identity, str(self._dtype))

    def check(self) -> None:
        on_model_thread(lambda: self._vlm)

    def complete(self, requests: Sequence[Request]) -> Iterable[Reply]:
        features = [self._features_of([picture for _, picture in request.shown]) for request in requests]
        return (reply.result() for reply in on_model_thread(self._enqueue, requests, features))

    def close(self) -> None:
        self._closed = True
        on_model_thread(self._unload)

    def _features_of(self, pictures: list[Picture]) -> list[bytes]:
        return self._features.map(pictures, lambda picture: self.identity + picture.digest, self._encode)

    def _encode(self, pictures: list[Picture]) -> Iterator[bytes]:
        # On a CPU one picture already fills the cores, and a batch would only cost memory.
        size = 1 if self._device == "cpu" else self._settings.batch_size or 16
        for start in range(0, len(pictures), size):
            yield from on_model_thread(lambda batch: self._vlm.encode(batch), pictures[start : start + size])

    # What follows runs on the model thread.

    @cached_property
    def _vlm(self) -> VLM:
        if self._closed:
            raise InfrastructureError(_CLOSED)
        if (architecture := self._weights.load("AutoConfig").model_type) not in _ARCHITECTURES:
            raise InputError(
                "executor.model: the transformers back end runs Qwen3-VL and SmolVLM models, and "
                f"{self._weights.name} is a {architecture}. "
                "Serve it, with vLLM for example, and set executor.backend to openai."
            )
        return _ARCHITECTURES[architecture](self._weights, self._device, self._dtype)

    @cached_property
    def _scheduler(self) -> Scheduler:
        cache_mb = self._settings.prefix_cache_mb
        return Scheduler(self._vlm, self._settings.batch_size or 16, 1024 if cache_mb is None else cache_mb)

    def _enqueue(self, requests: Sequence[Request], features: list[list[bytes]]) -> list[Future[Reply]]:
        prompts = list(map(self._vlm.tokenize, requests, features))
        replies = list(map(self._scheduler.add, prompts, [request.max_tokens for request in requests]))
        if not self._stepping:
            self._stepping = True
            MODEL_THREAD.submit(self._step)
        return replies

    def _step(self) -> None:
        # Each step is a task of its own, so new requests and other models get their turn in between.
        self._stepping = not self._closed and self._scheduler.busy
        if self._stepping:
            self._scheduler.step()
            MODEL_THREAD.submit(self._step)

    def _unload(self) -> None:
        vars(self).pop("_vlm", None)
        if scheduler := vars(self).pop("_scheduler", None):
            scheduler.abort(_CLOSED)


def _choose_dtype(name: str, device: str) -> torch.dtype:
    if name != "auto":
        return {"float32": torch.float32, "bfloat16": torch.bfloat16}[name]
    # A processor without bf16 instructions emulates them, several times slower than fp32.
    native = torch.cpu._is_avx512_bf16_supported() if device == "cpu" else device.startswith("cuda")
    return torch.bfloat16 if native else torch.float32
