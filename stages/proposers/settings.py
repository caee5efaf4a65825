"""The `proposer` section of the config."""

import shlex
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from harness.credentials import bare_command
from harness.models.endpoint.apis.choice import ApiName
from harness.plugins import one_of
from harness.prices import Price
from harness.settings import HttpUrl, Settings, Variable, as_list

BACKENDS = ("builtin", "llm", "command")


def _as_a_shell(value: object) -> object:
    return shlex.split(value or "") if isinstance(value, str | None) else value


def _holds_no_key(command: list[str]) -> list[str]:
    for place, (word, bare) in enumerate(zip(command, bare_command(command), strict=True), 1):
        if word != bare:
            raise ValueError(
                f"its word {place} looks like a key or a password, and the config is tracked; "
                "put that in an environment variable, and list the variable in proposer.env"
            )
    return command


_Port = Annotated[int, Field(ge=1, le=65_535)]
_Place = Annotated[Path, AfterValidator(Path.expanduser)]


class ProposerSettings(Settings):
    backend: Annotated[str, one_of(BACKENDS)] = "builtin"

    templates: Path | None = None
    send_backs: NonNegativeInt = 3
    timeout_s: PositiveFloat = 1800  # for one reply of `llm`, or one run of `command`
    allow_unconfined: bool = False

    model: str | None = None
    price: Price | None = None
    base_url: HttpUrl = "https://api.openai.com/v1"
    api: ApiName = "auto"
    api_key_env: Variable | None = None
    retries: NonNegativeInt = 6
    turns: PositiveInt = 60
    context_chars: int = Field(default=300_000, ge=40_000)
    max_tokens: PositiveInt | None = None
    reasoning_effort: str | None = None

    command: Annotated[list[str], BeforeValidator(_as_a_shell), AfterValidator(_holds_no_key)] = Field(
        default=[]
    )
    ports: Annotated[list[_Port], BeforeValidator(as_list)] = Field(default=[443])
    env: Annotated[list[Variable], BeforeValidator(as_list)] = Field(default=[])
    readable: Annotated[list[_Place], BeforeValidator(as_list)] = Field(default=[])
