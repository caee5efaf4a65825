"""The `llm` proposer's agent: a tool loop over a server's API."""

import json
from contextlib import closing
from typing import Any

from harness.errors import InfrastructureError, InputError
from harness.models.endpoint.apis.base import Message
from harness.models.endpoint.client import ChatClient
from harness.models.endpoint.errors import CallError
from harness.models.endpoint.server import SECRET_CHARS
from stages.proposers.billing import LoggedTurnBill, OutOfMoneyError
from stages.proposers.constraints import Constraints, ProposerLog
from stages.proposers.settings import ProposerSettings
from stages.proposers.workspace.agent import AgentStoppedError, Workspace
from stages.proposers.workspace.conversation import Conversation
from stages.proposers.workspace.toolbox import Toolbox, as_json_object, schemas

_CALLS_A_TURN = 24
_RESULT_CHARS = (400, 24_000)  # the least and the most that one result is given
_CUT_OFFS = 3  # in a row, after which the agent stops
_LAST_TURNS = 5
_TEXTS = ("content", "reasoning_content", "reasoning")
_CUT_OFF_CHARS = 2000  # that are kept of each
_CUT_OFF = (
    "Your reply was cut off at the limit on its length, and none of its tool calls ran. "
    "Think less at a time, and make smaller calls: `copy` a file and `edit` it."
)


def check_llm(settings: ProposerSettings) -> None:
    """Raise InputError unless the endpoint takes a request with tools."""
    if not settings.model:
        raise InputError("proposer.model: the llm proposer needs a model. Set it to the name that is served.")
    with closing(_server(settings)) as server:
        try:
            server.check(_greeting(settings))
        except CallError as error:
            kind = InfrastructureError if error.spent or error.waited_out else InputError
            raise kind(server.problem(error)) from None


class LlmAgent:
    has_shell = False

    def __init__(self, settings: ProposerSettings, constraints: Constraints, log: ProposerLog) -> None:
        self._settings = settings
        self._frames = constraints.feedback == "multimodal" and constraints.viewer is not None
        self._log = log
        self._server = _server(settings)

    def work(self, workspace: Workspace, brief: str) -> None:
        conversation = Conversation(brief, self._settings.context_chars)
        try:
            self._converse(conversation, workspace)
        finally:
            self._log.transcribe("llm", self._without_key(conversation.transcript))

    def close(self) -> None:
        self._server.close()

    def _converse(self, conversation: Conversation, workspace: Workspace) -> None:
        toolbox, cut_offs = Toolbox(workspace), 0
        for turns_left in reversed(range(self._settings.turns)):
            reply, is_cut_off = self._log.once("turn", lambda: self._ask(conversation, workspace))
            if isinstance(reply, str):
                raise AgentStoppedError(reply if is_cut_off else f"the server refused its brief: {reply}")
            cut_offs = cut_offs + 1 if is_cut_off else 0
            if is_cut_off:
                conversation.add([_start_of(reply), {"role": "user", "content": _CUT_OFF}])
                if cut_offs == _CUT_OFFS:
                    raise AgentStoppedError(
                        f"{_CUT_OFFS} replies in a row were cut off at the limit on their length "
                        "(proposer.max_tokens, or the server's own)"
                    )
            elif not reply.get("tool_calls"):
                conversation.add([reply])
                return
            else:
                results = _run_calls(reply, toolbox, conversation.room)
                if turns_left <= _LAST_TURNS:
                    results[-1]["content"] += f"\n[Turns left: {turns_left}. Finish the files in out/.]"
                conversation.add([reply, *results], toolbox.pictures)
                toolbox.pictures = []
                if toolbox.has_finished:
                    return
        raise AgentStoppedError(f"all {self._settings.turns} turns were used (proposer.turns)")

    def _ask(self, conversation: Conversation, workspace: Workspace) -> tuple[Message | str, bool]:
        """The reply and whether it was cut off, or in place of a reply why there is none.

        That is a refusal of even the brief alone or, with True, the cap on dollars.
        """
        while True:
            request = _request(self._settings, conversation.messages, frames=self._frames)
            try:
                turn = self._server.complete(
                    request, lambda: workspace.check()[0], LoggedTurnBill(self._log, request)
                )
                break
            except OutOfMoneyError:
                return "what is left of search.dollars pays for no further turn", True
            except CallError as error:
                # Servers word "too long" and "no images" in many ways, so any refusal is met with less.
                is_refusal = error.status_code in (400, 413, 422, 429) and not (
                    error.spent or error.waited_out
                )
                if is_refusal and conversation.shrink():
                    continue
                if is_refusal and self._takes_a_greeting():
                    return self._server.diagnose(error), False
                raise InfrastructureError(f"proposer: {self._server.diagnose(error)}") from None
        reply = turn.message
        if not reply.get("tool_calls"):
            reply.pop("tool_calls", None)
        return {"content": "", **reply, "role": "assistant"}, turn.cut_off

    def _takes_a_greeting(self) -> bool:
        try:
            greeting = _greeting(self._settings)
            self._server.complete(greeting, lambda: True, LoggedTurnBill(self._log, greeting))
        except OutOfMoneyError:
            return True
        except CallError:
            return False
        return True

    def _without_key(self, transcript: list[Message]) -> object:
        key = self._server.api_key
        text = json.dumps(transcript)
        return json.loads(text.replace(json.dumps(key)[1:-1], "[key]") if len(key) >= SECRET_CHARS else text)


def _start_of(reply: Message) -> Message:
    """Of one that was cut off. It has no calls, so it needs no signed thinking."""
    start = {name: str(text)[:_CUT_OFF_CHARS] for name, text in reply.items() if name in _TEXTS}
    return {**start, "role": "assistant", "content": start["content"] + " [cut off]"}


def _run_calls(reply: Message, toolbox: Toolbox, room: int) -> list[Message]:
    """A result for each call. The reply's calls are made well-formed in place."""
    n_dropped = len(reply["tool_calls"][_CALLS_A_TURN:])
    calls = [call if isinstance(call, dict) else {} for call in reply["tool_calls"][:_CALLS_A_TURN]]
    limit = max(_RESULT_CHARS[0], min(_RESULT_CHARS[1], room // (2 * len(calls))))
    results = []
    toolbox.start_turn(may_finish=not n_dropped)
    for number, call in enumerate(calls):
        function = call["function"] if isinstance(call.get("function"), dict) else {}
        name, given = str(function.get("name") or "unnamed"), function.get("arguments") or "{}"
        arguments = given if isinstance(given, str) else json.dumps(given)
        call["id"] = call.get("id") or f"call{number:05}"
        call |= {"type": "function", "function": {"name": name, "arguments": as_json_object(arguments)}}
        content = toolbox.call(name, arguments, limit)
        results.append({"role": "tool", "tool_call_id": call["id"], "content": content})
    if n_dropped:
        results[-1]["content"] += f"\n[{n_dropped} further calls did not run: make {_CALLS_A_TURN} at most.]"
    reply["tool_calls"] = calls
    return results


def _server(settings: ProposerSettings) -> ChatClient:
    return ChatClient(settings, "proposer", "tool calls", settings.api)


def _greeting(settings: ProposerSettings) -> dict[str, Any]:
    return _request(settings, [{"role": "user", "content": "Reply with the word: ready"}], frames=False)


def _request(settings: ProposerSettings, messages: list[Message], *, frames: bool) -> dict[str, Any]:
    return {
        "model": settings.model,
        "messages": messages,
        "tools": schemas(frames=frames),
        "max_tokens": settings.max_tokens,
        "reasoning_effort": settings.reasoning_effort,
    }
