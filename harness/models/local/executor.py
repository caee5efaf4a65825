"""Loading the replicas, and handing each call to one of them."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import wait
from typing import Self, TypeVar

import torch

from harness.cache import Store, content_key
from harness.errors import InfrastructureError, InputError
from harness.models.executor import Reply, Request
from harness.models.local.budget import fit, usable_bytes
from harness.models.local.features import DeviceFeatures, Features, StoredFeatures
from harness.models.local.general import GeneralReplica
from harness.models.local.loading import model_type_of
from harness.models.local.qwen3_vl import Qwen3VL
from harness.models.local.replica import ModelReplica, Replica
from harness.models.local.router import Router
from harness.models.local.smolvlm import SmolVLM
from harness.models.local.vlm import CLOSED, VLM
from harness.models.roles import Resources
from harness.models.weights import MODEL_THREAD, Weights, choose_devices, on_model_thread
from harness.settings import ExecutorSettings

T = TypeVar("T")

FAST_PATHS: dict[str, type[VLM]] = {"qwen3_vl": Qwen3VL, "smolvlm": SmolVLM, "idefics3": SmolVLM}
CLOSING_S = 2  # a pass on a busy CPU, or loading, can take minutes and cannot be interrupted


class LocalExecutor:
    """On a fast path it encodes each picture once, shares key-value prefixes and batches calls."""

    def __init__(self, settings: ExecutorSettings, features: Store) -> None:
        self._settings = settings
        self._store = features
        self._weights = Weights.find("executor.model", settings.model, settings.revision)
        self._devices = choose_devices(settings.device)
        self._dtype = _choose_dtype(settings.dtype, self._devices)
        self._router = Router(len(self._devices))
        self._replicas: Sequence[Replica] = []
        self._closed = False
        self.identity = content_key(self._weights.identity, str(self._dtype))
        self.weights_identity = f"{self._weights.content[:12]} in {str(self._dtype).removeprefix('torch.')}"

    @classmethod
    def build(cls, resources: Resources) -> Self:
        return cls(resources.settings.executor, resources.caches.features)

    def check(self) -> None:
        on_model_thread(self._load_once)

    def complete(self, requests: Sequence[Request]) -> Iterable[Reply]:
        replicas = self._replicas or on_model_thread(self._load_once)
        numbers = [self._router.assign(request) for request in requests]
        try:
            generations = [replicas[n].prepare(request) for n, request in zip(numbers, requests, strict=True)]
            for number in set(numbers):
                replicas[number].submit([g for n, g in zip(numbers, generations, strict=True) if n == number])
            wait([generation.reply for generation in generations])
        finally:
            for number, request in zip(numbers, requests, strict=True):
                self._router.finish(number, request)
        return (generation.reply.result() for generation in generations)

    def close(self) -> None:
        """Work that has begun ends by itself, and the model is freed after it."""
        self._closed = True
        closing = [replica.close() for replica in self._replicas]
        wait([*closing, MODEL_THREAD.submit(self._unload)], CLOSING_S)
        torch.cuda.empty_cache()

    # What follows runs on the model thread.

    def _load_once(self) -> Sequence[Replica]:
        if self._closed:
            raise InfrastructureError(CLOSED)
        if not self._replicas:
            architecture = FAST_PATHS.get(model_type_of(self._weights))
            replicas = self._fast_replicas(architecture) if architecture else self._load(GeneralReplica)
            if self._closed:
                raise InfrastructureError(CLOSED)
            self._replicas = replicas
        return self._replicas

    def _load(self, kind: Callable[[Weights, str, torch.dtype], T]) -> list[T]:
        """A copy on each device."""
        copies = []
        for device in self._devices:
            try:
                copies.append(kind(self._weights, device, self._dtype))
            except torch.OutOfMemoryError as error:
                raise InputError(
                    f"executor.device: the weights of {self._weights.name} do not fit in the free memory "
                    f"of {device}. Free it, name other devices, or use a smaller model."
                ) from error
        return copies

    def _fast_replicas(self, architecture: type[VLM]) -> Sequence[Replica]:
        vlms = self._load(architecture)
        devices = [vlm.device for vlm in vlms]
        shares = {device: usable_bytes(device) // devices.count(device) for device in devices}
        return [self._replica(vlm, shares[vlm.device]) for vlm in vlms]

    def _replica(self, vlm: VLM, size_bytes: int) -> ModelReplica:
        token_bytes = vlm.memory_shape(1).numel() * self._dtype.itemsize
        budget = fit(self._settings, vlm.device, size_bytes, token_bytes, vlm.max_positions)
        features: Features = StoredFeatures(vlm, self._store, self.identity)
        if budget.feature_bytes:
            features = DeviceFeatures(vlm, budget.feature_bytes)
        return ModelReplica(vlm, features, budget)

    def _unload(self) -> None:
        self._replicas = []


def _choose_dtype(name: str, devices: Sequence[str]) -> torch.dtype:
    if name != "auto":
        return {"float32": torch.float32, "bfloat16": torch.bfloat16}[name]
    # A processor without bf16 instructions emulates them, several times slower than fp32.
    native = all(
        torch.cpu._is_avx512_bf16_supported() if device == "cpu" else device.startswith("cuda")
        for device in devices
    )
    return torch.bfloat16 if native else torch.float32
