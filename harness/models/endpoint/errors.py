"""The ways in which a call to an OpenAI-compatible server fails, and what each one means."""

import json
import re
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from urllib3.exceptions import ConnectTimeoutError, ProxyError, ReadTimeoutError, SSLError

LONGEST_LIMIT_S = 3600  # a server that takes no call for longer than this is not waited for

_TEXT_CHARS = 8000
_GISTS = {
    "a content filter": re.compile(r"content.(filter|policy|management)|moderation|safety|flagged", re.I),
    "too large": re.compile(r"HTTP 413|too (large|long|many)|at most \d|(context|model).len", re.I),
}
# Neither "quota" nor "billing" is enough: Gemini uses both for a limit that ends within the minute.
_SPENT = re.compile(
    r"insufficient.(quota|balance|credit|funds)|credit balance|out of credits|used all available credits"
    r"|billing.(hard.limit|not.active)|spend(ing)? limit|budget (has been )?exceeded|quotaId\W+\w*PerDay",
    re.I,
)
_CONTEXT_FULL = re.compile(r"(context|model).(len|size|window)", re.I)
_CUT_OFF = re.compile(r"could not finish the message because max_tokens", re.I)
_NUMBER = re.compile(r"(?<![\w.-])(?<!HTTP )(?<!code.: )(?<!code.:)\d{1,6}(?![.-]?\w)")
_OVERLOADED = re.compile(r"overload|busy|capacity|high demand|too many|rate.?limit|queue|slow.?down", re.I)
_NAMED_STATUSES = {
    429: re.compile(r"rate.?limit|too many requests|resource.exhausted|insufficient.quota", re.I),
    529: re.compile(r"overload", re.I),
    401: re.compile(r"invalid.api.key|authentication|unauthori[sz]ed", re.I),
    400: re.compile(r"invalid.request|context.length|content.(filter|policy)", re.I),
}


class CallError(Exception):
    """A call brought no reply."""

    status_code = 0
    retry_after_s: float | None = None  # how long the server asks us to wait
    final = False  # the server understood, and said no
    unavailable = False  # the server is away, which is never the request's fault
    unreachable = False  # no connection to it could be made
    may_be_load = False  # other calls may have caused it
    timed_out = False
    rate_limited = False  # the server asks for fewer calls; it counts as no try
    spent = False  # a quota is used up, and waiting will not help
    waited_out = False  # a rate limit has lasted for LONGEST_LIMIT_S
    no_access = False  # the key, the address or the certificate is wrong, whatever the request

    @property
    def gist(self) -> str:
        """The cause in our own words, since a server's may quote the question."""
        if self.timed_out:
            return "too slow"
        other = f"HTTP {self.status_code}" if self.status_code else "no usable reply"
        return next((gist for gist, words in _GISTS.items() if words.search(str(self))), other)

    @property
    def is_refusal(self) -> bool:
        """Whether the server said no to something in the request."""
        return self.status_code in (400, 403, 413, 422)

    @property
    def is_cut_off(self) -> bool:
        """OpenAI may send this in place of a reply whose tokens all went on thinking."""
        return self.status_code == 400 and bool(_CUT_OFF.search(str(self)))

    @property
    def may_be_for_pictures(self) -> bool:
        """For their number, that is. How many fill the context depends on their size."""
        is_named = self.status_code == 500 and "image" in str(self).lower()
        is_other = _CONTEXT_FULL.search(str(self)) or self.names_a_quota or self.gist == "a content filter"
        return (self.status_code in (400, 422) or is_named) and not is_other

    @property
    def numbers(self) -> list[int]:
        """Those in the server's words, among which may be the limit that was passed."""
        return list(map(int, _NUMBER.findall(str(self))))

    @property
    def names_a_quota(self) -> bool:
        """Some servers say so under another status, but there the words may be quoted from the request."""
        return self.spent or bool(_SPENT.search(str(self)))


class GarbledError(CallError):
    def __init__(self) -> None:
        super().__init__("its reply is no chat completion")


class NoResponseError(CallError):
    may_be_load = True

    def __init__(self, reason: Exception) -> None:
        self.unavailable = self.unreachable = isinstance(reason, ConnectTimeoutError | ProxyError)
        self.timed_out = isinstance(reason, ReadTimeoutError) or "timed out" in str(reason)
        late = self.timed_out and not self.unavailable
        cause = reason.original_error if isinstance(reason, ProxyError) else reason
        self.final = self.no_access = isinstance(cause, SSLError) and "certificate" in str(cause).lower()
        super().__init__("no reply came in time" if late else str(cause.__cause__ or cause))


class StatusError(CallError):
    def __init__(self, status: int, text: str, headers: Mapping[str, str]) -> None:
        is_redirect = status in range(300, 400)
        text = (
            f"it redirects to {headers.get('Location', 'no address')}" if is_redirect else text[:_TEXT_CHARS]
        )
        super().__init__(f"HTTP {status}: {text}")
        self.status_code = status
        self.retry_after_s = _retry_after_s(headers)
        # OpenAI answers 429 to a request that is larger than a whole minute's allowance.
        limited = status in (429, 529) and "too large" not in text.lower()
        # A bare 503 is more often a gateway whose server has gone.
        limited |= status == 503 and ("Retry-After" in headers or bool(_OVERLOADED.search(text)))
        is_long = limited and (self.retry_after_s or 0) > LONGEST_LIMIT_S
        self.spent = status == 402 or is_long or (status == 429 and self.names_a_quota)
        self.rate_limited = limited and not self.spent
        self.no_access = is_redirect or status in (401, 407)
        self.final = (status < 500 and status not in (408, 409, 429)) or status == 501 or self.spent
        self.unavailable = status == 503
        self.may_be_load = status in (408, 429, 502, 503, 504)
        self.timed_out = status in (408, 504)


def raise_inner_error(body: dict[str, Any], headers: Mapping[str, str]) -> None:
    """A gateway that has already sent the status 200 puts a later error in the body."""
    choices = body.get("choices")
    choice = choices[0] if isinstance(choices, list) and choices and isinstance(choices[0], dict) else {}
    if not (error := body.get("error") or choice.get("error") or (body.get("object") == "error" and body)):
        return
    text = json.dumps(error, ensure_ascii=False)
    codes = [str(error.get(name)) for name in ("code", "status")] if isinstance(error, dict) else []
    statuses = [int(code) for code in codes if re.fullmatch("[45][0-9][0-9]", code)]
    statuses += [status for status, words in _NAMED_STATUSES.items() if words.search(text)]
    raise StatusError(next(iter(statuses), 500), text, headers)


def _retry_after_s(headers: Mapping[str, str]) -> float | None:
    for name, unit_s in (("Retry-After-Ms", 0.001), ("Retry-After", 1)):
        if (value := headers.get(name, "").strip()).replace(".", "", 1).isdecimal():
            return float(value) * unit_s
    if (until := _timestamp(headers.get("Retry-After", ""))) is None:
        return None
    return max(0, until - (_timestamp(headers.get("Date", "")) or time.time()))  # the two clocks may differ


def _timestamp(date: str) -> float | None:
    try:
        return float(mktime_tz(parts)) if (parts := parsedate_tz(date)) else None
    except (ValueError, OverflowError):
        return None
