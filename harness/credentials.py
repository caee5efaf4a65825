"""Recognising keys and passwords, which are never tracked and never shown."""

import os
import re

HIDDEN = "***"

# Up to the last @, since URL parsers end a password at a /, ?, # or @ that was not escaped.
_LOGIN = re.compile(r"(?is)^(?!sqlite)([\w+.-]+://|)(.*)@")
_QUERY = re.compile(r"(?is)[?#].*|\bpassword\s*=.*")
_API_VERSION = re.compile(r"\?api-version=(\d{4}-\d\d-\d\d(-preview)?|preview|latest|v1)")
_KEY_FIELD = re.compile(r"(?i)api.?key|secret|password|authorization|credential|^(access.|auth.|api.)?token$")
_KEY_VARIABLE = re.compile(r"(?i)API_?KEY|TOKEN$|SECRET|PASSWORD$")
_KEY_WORD = r"(?:api[-_]?key|token|secret|password)"
_KEY_FLAG = re.compile(rf"(?i)--?[\w-]*{_KEY_WORD}")
_SHORTEST_KEY = 16  # a shorter value, such as EMPTY or postgres, is also a word of ordinary texts
# What each matches after its first group is a secret. A value that starts with $ or / only says where one is.
_IN_TEXT = (
    re.compile(r"""(\w://[^\s/:@'"]*:)(?!\d+(?:/[^\s@]*)?,)[^\s]+(?=@)"""),
    re.compile(r"(https?://)[^\s/:@]+(?=@)"),
    re.compile(r"(\b)(?:sk-|xai-|hf_|gsk_|ghp_|AIza)(?=[\w-]*[A-Za-z0-9]{16})[\w-]+"),
    re.compile(rf"""(?i)({_KEY_WORD}["']?(?:=|(?<=["']): ?)["']?|\bBearer )(?![$/~])[^\s"'&]{{8,}}"""),
    re.compile(rf"""(?i)(--(?:\w+-){{0,3}}{_KEY_WORD} +["']?)(?![$/~-])[^\s"']+"""),
)


def bare_url(url: str) -> str:
    """Without a password or any query but api-version. A database's user stays; in HTTP that is a key."""
    if login := _LOGIN.match(url):
        scheme, user = login[1], login[2].partition(":")[0]
        url = scheme + ("" if scheme.lower().startswith("http") else f"{user}@") + url[login.end() :]
    if url.startswith("sqlite"):
        return url.partition("?")[0]
    return _QUERY.sub(lambda query: query[0] if _API_VERSION.fullmatch(query[0]) else "", url)


def bare_urls(urls: str) -> str:
    """The same for HTTP URLs with commas between them."""
    return ",".join(map(bare_url, re.split(r",(?=https?://)", urls)))


def is_key(name: str) -> bool:
    """Whether what should be the name of a variable is rather its value."""
    if name in os.environ:
        return False
    is_random = any(not (run.isupper() and run.isalpha()) for run in re.findall(r"[A-Za-z0-9]{20,}", name))
    return is_random or name in _own_keys()


def holds_secret(value: object) -> bool:
    """Whether JSON has a field that is named for a secret, or a text that looks like one."""
    if isinstance(value, dict):
        return any(_KEY_FIELD.search(name) or holds_secret([name, part]) for name, part in value.items())
    if isinstance(value, list):
        return any(map(holds_secret, value))
    return isinstance(value, str) and without_secrets(value) != value


def without_own_keys(text: str) -> str:
    """For any text, a user's or a model's: only the keys in this process's environment are replaced."""
    for key in _own_keys():
        text = text.replace(key, HIDDEN)
    return text


def without_secrets(text: str) -> str:
    """For messages and command lines: all that looks like a secret is replaced too."""
    for pattern in _IN_TEXT:
        text = pattern.sub(rf"\1{HIDDEN}", text)
    return without_own_keys(text)


def bare_command(words: list[str]) -> list[str]:
    return [
        HIDDEN
        if _KEY_FLAG.fullmatch(before) and not word.startswith(("-", "$", "/"))
        else without_secrets(word)
        for before, word in zip(["", *words], words, strict=False)
    ]


def _own_keys() -> list[str]:
    values = (os.environ.get(name, "").strip() for name in os.environ if _KEY_VARIABLE.search(name))
    return [value for value in values if len(value) >= _SHORTEST_KEY and not value.startswith("/")]
