"""What the `llm` proposer's calls may take under a cap on dollars, and what they took."""

import json
import math
from collections.abc import Mapping
from typing import Any

from harness.models.endpoint.apis.base import CACHE_WRITE_PRICE, TurnTokens
from harness.models.endpoint.client import TurnBill
from stages.proposers.constraints import ProposerLog
from stages.proposers.workspace.conversation import n_pictures

_LEAST_TURN = 2048  # tokens; a reply with fewer would be paid for and cut off
_PICTURE_TOKENS = 5000
_FRAMING_TOKENS = 1000  # what a server puts around the tools and the messages


class OutOfMoneyError(Exception):
    """What is left under the cap pays for no further turn."""


class LoggedTurnBill(TurnBill):
    def __init__(self, log: ProposerLog, request: Mapping[str, Any]) -> None:
        self._log = log
        self._most_read = _most_tokens(request)
        self._least = min(_LEAST_TURN, request.get("max_tokens") or _LEAST_TURN)
        self._allowed: int | None = None

    def allowance(self) -> int | None:
        self._allowed = self._log.allowance(self._most_read)
        if self._allowed is not None and self._allowed < self._least:
            self._log.spend(0, 0)  # which frees what was set aside
            raise OutOfMoneyError
        return self._allowed

    def settle(self, tokens: TurnTokens | None, limit: int | None) -> None:
        """Under a cap, a call whose price is unknown counts as the most that it can have taken."""
        if tokens is None:
            tokens = TurnTokens(0, 0) if self._allowed is None else TurnTokens(self._most_read, limit or 0)
        self._log.spend(tokens.read, tokens.written, tokens.cached)


def _most_tokens(request: Mapping[str, Any]) -> int:
    """No token is shorter than a byte."""
    sizes = (
        n_pictures(message) * _PICTURE_TOKENS or len(json.dumps(message)) for message in request["messages"]
    )
    return math.ceil(CACHE_WRITE_PRICE * (_FRAMING_TOKENS + len(json.dumps(request["tools"])) + sum(sizes)))
