"""Briefs, from the templates that are shipped and those that the user puts in their place."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path

import jinja2
import jinja2.meta

from harness import guard
from harness.answers.prompts import standard_prompt
from harness.errors import InputError
from harness.sandbox.host import MAX_CTX_CALLS
from harness.sandbox.wire import ALLOWED_MODULES
from harness.usage import DECLARED_FAMILIES
from stages.axes import FRAME_CHANGE, TEMPLATES
from stages.proposers.constraints import Constraints
from stages.proposers.workspace.archive import Archive, folder_of
from stages.proposers.workspace.files import clipped
from stages.proposers.workspace.folder import FRAMES_AT_ONCE, FRAMES_IN_ALL, MAX_NOTES_CHARS
from stages.proposers.workspace.interface import interface, outline
from stages.protocols import Brief, Edit, Nomination

SHIPPED = Path(__file__).parent / "templates"
_SUFFIX = ".md.j2"


@dataclass(frozen=True)
class TemplateVariables:
    """The variables of a template that differ from call to call."""

    terms: Constraints
    has_shell: bool
    archive: Archive
    brief: Brief | None = None
    nomination: Nomination | None = None
    avoid: Sequence[Edit] = ()
    notes: str | None = None  # None where no notes are kept
    earlier_notes: Mapping[str, str] = field(default_factory=dict)
    reasons: Sequence[str] = ()


class Briefs:
    """Raises InputError for a template that is misnamed, does not parse or uses an unknown variable."""

    def __init__(self, overrides: Path | None) -> None:
        self._environment = jinja2.Environment(
            loader=jinja2.FileSystemLoader([overrides, SHIPPED] if overrides else SHIPPED),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            auto_reload=False,
        )
        self._environment.filters |= {"quoted": _quoted, "folder": folder_of, "counted": _counted}
        self._environment.globals |= {
            "interface": interface(),
            "outline": outline(),
            "standard_prompt": standard_prompt,
            "counters": {name: family.counts for name, family in DECLARED_FAMILIES.items()},
            "guard": guard,
            "max_ctx_calls": MAX_CTX_CALLS,
            "modules": ALLOWED_MODULES,
            "template_axes": TEMPLATES,
            "frame_change": FRAME_CHANGE,
            "max_notes_chars": MAX_NOTES_CHARS,
            "frames_at_once": FRAMES_AT_ONCE,
            "frames_in_all": FRAMES_IN_ALL,
        }
        if overrides:
            self._check(overrides)

    def render(self, task: str, variables: TemplateVariables) -> str:
        with _blaming(task + _SUFFIX):
            text = self._environment.get_template(task + _SUFFIX).render(vars(variables))
        return text.encode(errors="replace").decode()  # JSON lets an agent write half a surrogate pair

    def _check(self, folder: Path) -> None:
        known = sorted(path.name for path in SHIPPED.glob(f"*{_SUFFIX}"))
        paths = sorted(folder.glob("*.j2"))
        if not paths or any(path.name not in known for path in paths):
            fault = next((f"{path} replaces no template" for path in paths if path.name not in known), None)
            raise InputError(
                f"proposer.templates: {fault or f'{folder} is not a folder of templates'}. "
                f"Copy files from {SHIPPED} and keep their names: {', '.join(known)}."
            )
        variables = {one.name for one in fields(TemplateVariables)} | {
            "slot",
            "axis",
        }  # these two in included files
        for path in paths:
            with _blaming(path.name):
                tree = self._environment.parse(path.read_text(encoding="utf-8"), path.name)
                own = {macro.name for macro in tree.find_all(jinja2.nodes.Macro)}
                own |= {name.name for name in tree.find_all(jinja2.nodes.Name) if name.ctx == "store"}
                if unknown := jinja2.meta.find_undeclared_variables(tree) - variables - own:
                    raise jinja2.UndefinedError(f"{min(unknown)!r} is undefined")


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except (jinja2.TemplateError, OSError, UnicodeDecodeError) as error:
        place = f"{name}, line {error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else name
        raise InputError(
            f"proposer.templates: {place}: {str(error).rstrip('.')}. "
            "Mend the template; docs/proposers.md lists the variables."
        ) from None


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def _quoted(text: str, limit: int = 1200) -> str:
    """On one line and in quotes, so that a model's words cannot pass for a part of the brief."""
    return json.dumps(clipped(text, limit), ensure_ascii=False)
