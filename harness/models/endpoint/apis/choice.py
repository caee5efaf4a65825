"""Which API a server is spoken to in: by its address at first, and then by its replies."""

import re
from typing import Any, Literal

from urllib3.util import Url

from harness.models.endpoint.apis.base import Api
from harness.models.endpoint.apis.chat_completions import ChatCompletions
from harness.models.endpoint.apis.messages import Messages
from harness.models.endpoint.apis.responses import Responses
from harness.models.endpoint.errors import CallError

ApiName = Literal["auto", "chat", "responses", "messages"]

_OPENAI = re.compile(r"(.+\.)?api\.openai\.com|.+\.openai\.azure\.com")
_ASKS_FOR_RESPONSES = re.compile(r"v1/responses|responses (api|endpoint)", re.I)


class ApiChoice:
    def __init__(self, chat_url: Url, name: ApiName) -> None:
        self._base_url = chat_url._replace(path=str(chat_url.path).removesuffix(ChatCompletions.path))
        apis = {api.name: api for api in (ChatCompletions(), Responses(), Messages())}
        self.api: Api = apis.pop(_by_address(self._base_url) if name == "auto" else name)
        self._untried = apis if name == "auto" else {}
        self._answering: Api | None = None  # the latest that gave a reply
        self._first = self.api

    @property
    def url(self) -> Url:
        """Anthropic's own clients take an address without /v1, and add it."""
        path = self._base_url.path or ""
        lacks_version = isinstance(self.api, Messages) and not path.endswith("/v1")
        return self._base_url._replace(path=path + "/v1" * lacks_version + self.api.path)

    def answered(self, reply: dict[str, Any]) -> None:
        """Anthropic's layer for chat completions, which has no cache, shows in the ids of its replies."""
        self._answering = self.api
        if str(reply.get("id")).startswith("msg_"):
            self.api = self._untried.pop("messages", self.api)

    def move_on(self, fault: CallError) -> bool:
        """Whether the fault shows that another API is worth a try."""
        if "responses" in self._untried and fault.final and _ASKS_FOR_RESPONSES.search(str(fault)):
            self.api = self._untried.pop("responses")
            return True
        if fault.status_code not in (404, 405) or self.api is self._answering:
            return False
        if self._answering or self._untried:
            self.api = self._answering or self._untried.pop(next(iter(self._untried)))
            return True
        self.api = self._first
        return False


def _by_address(url: Url) -> str:
    if url.host == "api.anthropic.com" or "anthropic" in (url.path or "").split("/")[-2:]:
        return "messages"
    return "responses" if _OPENAI.fullmatch(url.host or "") else "chat"
