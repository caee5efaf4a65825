"""Learning a server's dialect from its replies to a few small calls.

A refusal costs nothing, so the first call asks for everything and the next ones give up what is refused.
"""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from PIL import Image

from harness.models.endpoint.chat import Completion
from harness.models.endpoint.dialect import LIMIT_NAMES, Dialect
from harness.models.endpoint.errors import CallError
from harness.models.executor import Request
from harness.video.picture import Picture

Ask = Callable[[Request, Dialect], Completion]  # raises CallError

GREETING = Request((("", Picture.of(Image.new("RGB", (64, 64), "red"))),), "Name the colour.", 4)

_WHOLE_REPLY = replace(GREETING, prompt="Name the colour in one word.", max_tokens=512)
_OFF: tuple[dict[str, Any], ...] = (
    {"chat_template_kwargs": {"enable_thinking": False}},
    {"reasoning_effort": "none"},
    {"reasoning": {"enabled": False}},
    {"thinking": {"type": "disabled"}},
)
_LOW = ({"reasoning_effort": "minimal"}, {"reasoning_effort": "low"})
_ROOMS = (4096, 1024)  # fixed steps, so that every check of one server gives the same requests
_USUAL_LEAST = 16
_FEW_ALTERNATIVES = 5
_UNSEEN_TOKENS = 16  # more than a reply's markers and end take


def learn_dialect(ask: Ask, start: Dialect) -> tuple[Dialect, Completion]:
    """The dialect, and a reply in it. Raises CallError if the server takes none."""
    dialect, greeting = _accepted(ask, start)
    # Only models that reason refuse the usual limit, and they may not think over so easy a question.
    if dialect.limit_name == start.limit_name and not _thinks(ask, dialect, greeting):
        return dialect, greeting
    if not re.search("think|reason", json.dumps(start.extra_body)):  # else the user has chosen
        refused = []
        for switch in _OFF:
            if not (reply := _taken(ask, _WHOLE_REPLY, off := replace(dialect, thinking=switch))):
                refused.append(switch)
            elif _is_direct(reply):
                # A model that has stopped thinking may take what it refused before.
                return _accepted(ask, replace(off, takes_temperature=True, alternatives=start.alternatives))
        if _OFF[1] in refused:  # else the field is ignored
            lower = (replace(dialect, thinking=switch) for switch in _LOW)
            dialect = next((one for one in lower if _taken(ask, GREETING, one)), dialect)
    for room in _ROOMS:
        if reply := _taken(ask, GREETING, roomy := replace(dialect, room=room)):
            return roomy, reply
    return dialect, greeting


def _accepted(ask: Ask, start: Dialect) -> tuple[Dialect, Completion]:
    """Gives up what a refusal names. What was given up on a guess is afterwards asked for again."""
    dialect, guessed = start, []
    while True:
        try:
            reply = ask(GREETING, dialect)
            break
        except CallError as fault:
            named, guesses = _concessions(fault, dialect)
            if not (named or guesses):
                raise
            name, value = (named or guesses)[0]
            dialect = replace(dialect, **{name: value})
            guessed.append(None if named else name)
    for doubtful in filter(None, guessed[:-1]):
        if better := _taken(ask, GREETING, again := replace(dialect, **{doubtful: getattr(start, doubtful)})):
            dialect, reply = again, better
    return dialect, reply


def _concessions(fault: CallError, dialect: Dialect) -> tuple[list[tuple[str, Any]], list[tuple[str, Any]]]:
    """Changes that the refusal points to, and changes to try if there are none. Each can be made once."""
    if fault.status_code not in (400, 403, 422, 500, 501):
        return [], []
    fewer = next((n for n in fault.numbers if 1 < n < dialect.alternatives), _FEW_ALTERNATIVES)
    least = next((n for n in fault.numbers if GREETING.max_tokens < n <= 256), _USUAL_LEAST)
    rename, no_logprobs = ("limit_name", LIMIT_NAMES[1]), ("alternatives", 0)
    no_temperature, longer = ("takes_temperature", False), ("least_tokens", max(least, dialect.least_tokens))
    signs = {
        LIMIT_NAMES[1]: rename,
        r"top_logprobs|logprobs of \d": ("alternatives", min(fewer, dialect.alternatives)),
        "log.?prob": no_logprobs,
        "temperature": no_temperature,
        r"max\w*tokens": longer,
    }
    named = [change for sign, change in signs.items() if re.search(sign, str(fault), re.I)]
    guesses: list[tuple[str, Any]] = [no_logprobs]
    if fault.status_code in (400, 422):
        guesses += [no_temperature, ("least_tokens", max(_USUAL_LEAST, dialect.least_tokens)), rename]

    def acts(change: tuple[str, Any]) -> bool:
        return replace(dialect, **dict([change])).fields(1) != dialect.fields(1)

    return list(filter(acts, named)), list(filter(acts, guesses))


def _thinks(ask: Ask, dialect: Dialect, greeting: Completion) -> bool:
    if greeting.has_thought or not greeting.reply.cut_off:
        return greeting.has_thought
    if not greeting.reply.text:  # all its tokens went unseen
        return True
    # A chat template may open the thought, and then only its end shows what it was.
    whole = _taken(ask, _WHOLE_REPLY, dialect)
    return bool(whole and whole.has_thought)


def _is_direct(completion: Completion) -> bool:
    """Some switches only hide the thought, whose tokens are still counted."""
    reply = completion.reply
    unseen = reply.tokens.get("output_tokens", 0) - len(reply.text.encode())
    return bool(reply.text) and not (completion.has_thought or reply.cut_off or unseen > _UNSEEN_TOKENS)


def _taken(ask: Ask, request: Request, dialect: Dialect) -> Completion | None:
    """None if the server refuses it. A fault that may pass teaches nothing, so it is raised."""
    try:
        return ask(request, dialect)
    except CallError as fault:
        if not fault.is_refusal:
            raise
    return None
