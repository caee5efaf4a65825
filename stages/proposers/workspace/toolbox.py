"""The tools of an agent that has no shell. Each docstring is what the model is told of its tool."""

import inspect
import json
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Annotated, Any, TypeVar

from pydantic import Field, ValidationError, create_model

from harness.video.picture import Picture
from stages.proposers.workspace.agent import Workspace
from stages.proposers.workspace.files import MAX_FILE_BYTES, Files, WorkError, clipped, parts_of
from stages.proposers.workspace.folder import NOTES
from stages.proposers.workspace.forms import explained

F = TypeVar("F", bound=Callable[..., str])
_Count = Annotated[int, Field(ge=1)]  # Gemini refuses a schema with exclusiveMinimum

_EXCERPT_CHARS = 300
_MAX_PICTURE_BYTES = 2**24
_TOOLS: dict[str, tuple[Callable[..., str], Any]] = {}  # each with the model of its arguments


def tool(method: F) -> F:
    _, *parameters = inspect.signature(method).parameters.values()
    fields: dict[str, Any] = {
        one.name: (one.annotation, ... if one.default is one.empty else one.default) for one in parameters
    }
    name = method.__name__.rstrip("_")
    _TOOLS[name] = method, create_model(name, **fields)
    return method


def schemas(*, frames: bool) -> list[dict[str, Any]]:
    return [
        {
            "type": "function",
            "function": {
                "name": name,
                "description": inspect.getdoc(method),
                "parameters": _untitled(arguments.model_json_schema()),
            },
        }
        for name, (method, arguments) in _TOOLS.items()
        if frames or name != "frames"
    ]


def _untitled(schema: dict[str, Any]) -> dict[str, Any]:
    """Titles only repeat the names."""
    return {
        key: _untitled(one) if isinstance(one, dict) else one for key, one in schema.items() if key != "title"
    }


class Toolbox:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._files = Files(workspace.folder)
        self._limit = 0
        self.pictures: list[Picture] = []  # asked for, and not yet shown
        self.has_finished = False  # by the latest call
        self._may_finish = True

    def start_turn(self, *, may_finish: bool) -> None:
        self._may_finish = may_finish

    def call(self, name: str, arguments: str, limit: int) -> str:
        """The result, or what was wrong with the call, in at most `limit` characters."""
        self._limit, self.has_finished = limit, False
        try:
            if name not in _TOOLS:
                raise WorkError(f"there is no tool {name!r}; use those that you were given")
            method, model = _TOOLS[name]
            return clipped(method(self, **vars(model.model_validate_json(arguments or "{}"))), limit)
        except ValidationError as error:
            result = f"Error: the arguments must be a JSON object that fits the tool: {explained(error)}."
        except WorkError as error:
            result = f"Error: {error}."
        self._may_finish = False  # the model must see what failed
        return clipped(result, limit)

    @tool
    def list_(self, path: str = ".") -> str:
        """List a folder of the workspace."""
        return self._page(self._files.entries(path), "leaderboard.tsv names every candidate")

    @tool
    def read(self, path: str, line: _Count = 1, lines: _Count = 1000) -> str:
        """Read `lines` lines of a text file, from line number `line` on."""
        wanted = islice(self._lines(path), min(line - 1, 10**9), min(line - 1 + lines, 10**9))
        return self._page(wanted, "read on from line {next}", line)

    @tool
    def search(self, text: str, path: str = ".", file_name: str = "") -> str:
        """Find literal text, in any case, in a file or under a folder. Gives path:line: excerpt.

        `file_name` keeps to files whose name ends so, such as "harness.py" or "questions.tsv".
        """
        paths = (one for one in self._files.walk(path) if one.endswith(file_name) and one[-4:] != ".jpg")
        hits = (
            f"{one}:{number}: {line[max(0, at - _EXCERPT_CHARS // 3) :][:_EXCERPT_CHARS]}"
            for one in paths
            for number, line in enumerate(self._lines(one), 1)
            if (at := line.lower().find(text.lower())) >= 0
        )
        return self._page(hits, "narrow the search")

    @tool
    def write(self, path: str, content: str) -> str:
        """Create or replace a file under out/."""
        parts = parts_of(path)
        if parts != [NOTES] and (len(parts) != 2 or parts[0] != "out"):
            raise WorkError(f"only files directly in out/, and {NOTES}, can be written")
        if len(content) > MAX_FILE_BYTES:
            raise WorkError(f"a file may have {MAX_FILE_BYTES:,} characters at most")
        self._files.write(path, content)
        return f"Wrote {path}."

    @tool
    def copy(self, source: str, path: str) -> str:
        """Copy a file, such as a parent's harness.py, to a path under out/."""
        return self.write(path, self._files.text(source))

    @tool
    def edit(self, path: str, old: str, new: str) -> str:
        """In a file under out/, replace `old`, which must occur exactly once, with `new`."""
        content = self._files.text(path)
        if (count := content.count(old)) != 1:
            raise WorkError(f"`old` occurs {count} times in {path}; quote one place exactly, with its spaces")
        return self.write(path, content.replace(old, new))

    @tool
    def check(self, finish: bool = False) -> str:
        """Check out/ against the brief, the guard and a dry run. With `finish`, stop if all is well."""
        self.has_finished = finish and self._may_finish and self._workspace.is_flawless()
        return self._workspace.check()[1]

    @tool
    def notes(self, content: str) -> str:
        """Replace NOTES.md, your only memory in later rounds."""
        return self.write(NOTES, content)

    @tool
    def frames(self, question_id: str, seconds: list[float]) -> str:
        """See a question's clip at some times, given in seconds."""
        report = self._workspace.frames(question_id, seconds)
        paths = [line.split()[0] for line in report.splitlines() if line.startswith("frames/")]
        self.pictures += [Picture(self._files.read(path, _MAX_PICTURE_BYTES)) for path in paths]
        return report

    def _lines(self, path: str) -> Iterator[str]:
        with self._files.opened(path) as file:
            for line in file:
                yield line.decode(errors="replace").rstrip("\n")

    def _page(self, lines: Iterable[str], advice: str, first: int = 1) -> str:
        """As many whole lines as fit, and how to get the rest."""
        kept: list[str] = []
        room = self._limit - 80
        for line in lines:
            if kept and len(line) >= room:
                kept.append(f"[There is more: {advice.format(next=first + len(kept))}.]")
                break
            kept.append(clipped(line, room))
            room -= len(line) + 1
        return "\n".join(kept) or "[Nothing.]"


def as_json_object(arguments: str) -> str:
    """Some servers refuse a conversation that holds a call with malformed arguments."""
    try:
        return arguments if isinstance(json.loads(arguments), dict) else "{}"
    except (ValueError, RecursionError):
        return "{}"
