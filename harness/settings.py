"""The settings of the runtime. Field defaults are the paper's where it gives one."""

import json
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from harness.answers.prompts import Kind
from harness.credentials import bare_url, holds_secret, is_key
from harness.models.roles import Backend, Role, Traits
from harness.plugins import one_of
from harness.prices import Price
from harness.primitives.declaration import MIN_PIXELS
from harness.usage import DECLARED_FAMILIES

Decoder = Literal["pyav", "decord"]


class Settings(BaseModel):
    """A section of the config. Unknown keys are errors."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
    )


def _holds_no_secret(url: str) -> str:
    if bare_url(url) != url:
        raise ValueError(
            "the config is tracked, so a URL may hold no password, key or query but api-version; put a "
            "server's key in the variable that api_key_env names, and a database's password in PGPASSWORD"
        )
    return url


def _is_http(url: str) -> str:
    with suppress(ValueError):  # the parser's message would quote part of the URL
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    raise ValueError("write it in full, as in http://127.0.0.1:8000/v1")


def _is_variable(name: str) -> str:
    if not name.isidentifier() or is_key(name):
        raise ValueError("give the name of an environment variable, not the key itself")
    return name


def as_list(value: object) -> list[object]:
    """A list, one value, or a list that was typed as one string, as `--set` gives it: "a,b" or "[a, b]"."""
    if not isinstance(value, str):
        return list(value) if isinstance(value, list | tuple | set) else [] if value is None else [value]
    text = value.strip()
    items = (text[1:].removesuffix("]") if text.startswith("[") else text).split(",")
    return [item for one in items if (item := one.strip(" '\""))]


def _replica_list(value: object) -> str:
    """One form for a URL and a list of them."""
    urls = [str(url) for item in as_list(value) for url in as_list(item)] or [""]
    return ",".join(dict.fromkeys(_is_http(_holds_no_secret(url)) for url in urls))


def _is_extra_body(body: dict[str, Any]) -> dict[str, Any]:
    try:
        plain: dict[str, Any] = json.loads(json.dumps(body, allow_nan=False))
    except (TypeError, ValueError):
        raise ValueError("give only what JSON can hold") from None
    if holds_secret(plain):
        raise ValueError(
            "the config is tracked, so it may hold no secret; put a key in the variable of api_key_env"
        )
    if ours := [name for name in ("messages", "model", "stream", "n") if name in plain]:
        raise ValueError(f"the toolkit decides a request's {ours[0]!r}; remove that field")
    for name in ("max_tokens", "max_completion_tokens"):
        if (limit := plain.get(name)) is not None and (type(limit) is not int or limit < 1):
            raise ValueError(f"give {name} as a whole number above 0, or as null")
    return plain


ExtraBody = Annotated[dict[str, Any], AfterValidator(_is_extra_body)]
Url = Annotated[str, AfterValidator(_holds_no_secret)]
HttpUrl = Annotated[Url, AfterValidator(_is_http)]
Variable = Annotated[str, AfterValidator(_is_variable)]


class ModelSettings(Settings):
    """The section of one model. As a field of RuntimeSettings, it makes its role one of ROLES."""

    role: ClassVar[Role]

    backend: str
    model: str | None = None

    @property
    def traits(self) -> Traits:
        return self.role.backends.get(self.backend, Backend(self.backend)).traits

    @property
    def model_name(self) -> str:
        """The model that is set, or else the back end's own; empty where it has none."""
        return self.model or self.role.backends.get(self.backend, Backend(self.backend)).model


class ExecutorSettings(ModelSettings):
    role: ClassVar[Role] = Role(
        protocol="harness.models.executor:Executor",
        stub="harness.models.executor:StubExecutor",
        backends={
            "openai": Backend("harness.models.endpoint.executor:EndpointExecutor", Traits(is_server=True)),
            "transformers": Backend("harness.models.local.executor:LocalExecutor"),
        },
        exported=("backend", "model", "revision", "dtype", "base_url"),
    )

    backend: Annotated[str, one_of(role.backends)] = "openai"
    model: str = "Qwen/Qwen3-VL-8B-Instruct"
    revision: str | None = None
    concurrency: PositiveInt = 64
    price: Price | None = None

    base_url: Annotated[str, BeforeValidator(_replica_list)] = "http://127.0.0.1:8000/v1"
    api_key_env: Variable | None = None
    timeout_s: PositiveFloat = 600
    retries: NonNegativeInt = 6
    extra_body: ExtraBody | None = None

    device: str = "auto"
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    batch_size: PositiveInt | None = None
    prefix_cache_mb: NonNegativeInt | None = None

    @property
    def replicas(self) -> list[str]:
        """The servers that `base_url` names. All must run the same model."""
        return self.base_url.split(",")


class RetrieverSettings(ModelSettings):
    role: ClassVar[Role] = Role(
        protocol="harness.models.retrievers.base:Retriever",
        stub="harness.models.retrievers.base:StubRetriever",
        backends={
            "open_clip": Backend("harness.models.retrievers.open_clip:OpenClipRetriever", model="ViT-B-32"),
            "caption": Backend(
                "harness.models.retrievers.caption:CaptionRetriever",
                model="sentence-transformers/all-MiniLM-L6-v2",
            ),
        },
    )

    backend: Annotated[str, one_of(role.backends)] = "open_clip"


class DetectorSettings(ModelSettings):
    role: ClassVar[Role] = Role(
        protocol="harness.models.detectors.base:Detector",
        stub="harness.models.detectors.base:StubDetector",
        backends={
            "grounding_dino": Backend(
                "harness.models.detectors.grounding_dino:GroundingDinoDetector",
                model="IDEA-Research/grounding-dino-base",
            ),
            "detr": Backend("harness.models.detectors.detr:DetrDetector", model="facebook/detr-resnet-50"),
            "none": Backend("harness.models.detectors.none:NoDetector", Traits(has_model=False)),
        },
        exported=("backend", "model", "short_side"),
    )

    backend: Annotated[str, one_of(role.backends)] = "none"
    short_side: int = Field(default=800, ge=64)


class VideoSettings(Settings):
    decoder: Decoder = "pyav"


class CacheSettings(Settings):
    dir: Path = Field(default_factory=lambda: Path(os.path.expanduser("~/.cache/vh-toolkit")))
    replies_gb: PositiveFloat = 2
    frames_gb: PositiveFloat = 20
    features_gb: PositiveFloat = 10
    signals_gb: PositiveFloat = 20


class HarnessSettings(Settings):
    """What a harness gets by default, and what it may spend on one question."""

    frames: int = Field(default=16, ge=1, le=4096)
    max_pixels: int = Field(default=230_400, ge=MIN_PIXELS)
    answer_tokens: PositiveInt = 16
    note_tokens: PositiveInt = 64
    pool_fps: PositiveFloat = 4
    pool_frames: PositiveInt = 4096

    call_frames: PositiveInt = 768
    calls: PositiveInt = 12
    tool_calls: NonNegativeInt = 60
    renders: NonNegativeInt = 12
    memory_chars: NonNegativeInt = 900
    cpu_s: PositiveInt = 10
    memory_mb: int = Field(default=512, ge=128)

    def for_kinds(self, kinds: Collection[Kind]) -> "HarnessSettings":
        """With the defaults of these kinds of question for whatever was not set."""
        defaults = {"answer_tokens": 32} if "open" in kinds else {}
        if "grounding" in kinds:
            defaults = {"frames": 32, "max_pixels": 151_200, "answer_tokens": 64, "call_frames": 256}
        return HarnessSettings.model_validate(defaults | self.model_dump(exclude_unset=True))


class RuntimeSettings(Settings):
    executor: ExecutorSettings = ExecutorSettings()
    retriever: RetrieverSettings = RetrieverSettings()
    detector: DetectorSettings = DetectorSettings()
    video: VideoSettings = VideoSettings()
    harness: HarnessSettings = HarnessSettings()
    cache: CacheSettings = Field(default_factory=CacheSettings)

    @property
    def models(self) -> dict[str, ModelSettings]:
        """The section of each role."""
        return {name: getattr(self, name) for name in ROLES}

    @property
    def families_without_model(self) -> dict[str, str]:
        """The families of primitives that can find nothing, each with the role that no model fills."""
        empty = [role for role, section in self.models.items() if not section.traits.has_model]
        return {name: role for name, one in DECLARED_FAMILIES.items() for role in empty if one.role == role}


ROLES: dict[str, Role] = {
    name: field.default.role
    for name, field in RuntimeSettings.model_fields.items()
    if isinstance(field.default, ModelSettings)
}
