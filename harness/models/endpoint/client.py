"""The turns of a conversation with tools, as the `llm` proposer has them."""

import base64
import json
from collections.abc import Callable, Mapping
from typing import Any

from harness.models.endpoint.apis.base import Turn, TurnTokens
from harness.models.endpoint.apis.choice import ApiChoice, ApiName
from harness.models.endpoint.errors import CallError, GarbledError
from harness.models.endpoint.http_client import HttpClient
from harness.models.endpoint.retries import Hopeless, Tries, fails_check, is_final
from harness.models.endpoint.server import ServerSettings
from harness.video.picture import Picture

_REPLY_BYTES = 16 * 2**20
_DEEPEST = 36  # levels in a reply; one that Python can just read it could not always write again
_NOTHING = TurnTokens(0, 0)


class TurnBill:
    """Is asked before each try and told after it. This one allows everything."""

    def allowance(self) -> int | None:
        """The most tokens that the reply may have."""
        return None

    def settle(self, tokens: TurnTokens | None, limit: int | None) -> None:
        """Without `tokens`, the server may have charged for a reply of up to `limit` tokens."""


class ChatClient(HttpClient):
    """Requests and replies have the form of chat completions, whichever API carries them."""

    def __init__(self, settings: ServerSettings, section: str, needs: str, api: ApiName = "auto") -> None:
        super().__init__(settings, section, needs, connections=4)
        self._choice = ApiChoice(self._url, api)
        self._usual_headers = self._headers

    def check(self, request: Mapping[str, Any]) -> None:
        """Raises CallError, and for a wrong address or key at once."""
        self._complete(request, lambda: False, TurnBill(), fails_check)

    def complete(
        self, request: Mapping[str, Any], is_done: Callable[[], bool], bill: TurnBill | None = None
    ) -> Turn:
        """A reply that stays empty stands. Raises CallError.

        `is_done` says whether the model may have nothing left to say. A second empty reply then stands.
        """
        return self._complete(request, is_done, bill or TurnBill(), is_final)

    def _complete(
        self, request: Mapping[str, Any], is_done: Callable[[], bool], bill: TurnBill, hopeless: Hopeless
    ) -> Turn:
        retries = self._settings.retries
        # Among a search's thousands of calls, one series of tries is bound to fail, so there are two.
        tries, empties = Tries(retries, hopeless, series=2), 0
        while True:
            turn = tries.run(lambda: self._try(request, bill), self.rate_limiter.pause)
            has_content = turn.message.get("content") or turn.message.get("tool_calls") or turn.cut_off
            if has_content or empties == retries or (empties and is_done()):
                return turn
            empties += 1

    def _try(self, request: Mapping[str, Any], bill: TurnBill) -> Turn:
        """One try. It goes on for as long as refusals teach something, since they cost nothing."""
        not_found = None
        while True:
            api = self._choice.api
            try:
                return self._send(request, bill)
            except CallError as fault:
                refusal = str(fault) if fault.status_code in (400, 422) else ""
                if fault.status_code in (404, 405):  # the likeliest API says best what is missing
                    fault = not_found = not_found or fault
                is_ours = not request.get("max_tokens")
                if not (
                    self._choice.move_on(fault)
                    or (is_ours and api.lower_limit(refusal))
                    or api.adapt(refusal)
                ):
                    raise fault from None

    def _send(self, request: Mapping[str, Any], bill: TurnBill) -> Turn:
        api, fields = self._choice.api, dict(request)
        limit = api.limit(fields.pop("max_tokens", None), bill.allowance())
        self._url, self._headers = self._choice.url, api.headers(self._usual_headers)
        tokens: TurnTokens | None = None
        try:
            reply = self.post(json.dumps(api.write(fields, limit)).encode(), _REPLY_BYTES)
            counted = api.tokens(reply.get("usage"))
            tokens = None if counted == _NOTHING else counted
        except CallError as fault:
            if fault.unreachable or fault.no_access or (fault.status_code and not fault.timed_out):
                tokens = _NOTHING
            raise
        finally:
            bill.settle(tokens, limit)
        if not _is_shallow(reply, _DEEPEST):
            raise GarbledError
        turn = api.read(reply)
        self._choice.answered(reply)
        return turn


def _is_shallow(value: object, levels: int) -> bool:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return levels > 0 and all(_is_shallow(part, levels - 1) for part in parts)


def image_part(picture: Picture) -> dict[str, Any]:
    url = "data:image/jpeg;base64," + base64.b64encode(picture.jpeg).decode()
    return {"type": "image_url", "image_url": {"url": url}}
