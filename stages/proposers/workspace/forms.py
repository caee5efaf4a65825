"""The JSON that an agent declares its work in."""

import json
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, ValidationError

from stages.proposers.workspace.files import Files, WorkError, clipped

_Word = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=64)]
_Sentence = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]
_Points = Annotated[float, Field(ge=-100, le=100)]


class _Form(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class _Idea(_Form):
    hypothesis: _Sentence
    mechanisms: tuple[_Word, ...] = Field(min_length=1, max_length=16)


class CandidateForm(_Idea):
    name: _Word
    parent: _Sentence


class EditForm(_Idea):
    drawn_from: list[_Sentence]
    expected_pp: _Points


class AxisForm(_Form):
    """The test of a free-form axis: the fields of `Axis` but its name."""

    model_config = ConfigDict(extra="forbid")

    covers: _Sentence
    families: tuple[_Word, ...]
    also: tuple[_Word, ...] = ()
    frames: Literal["keep", "change"]
    needs_family: bool


class CharterForm(_Form):
    axis: _Sentence
    mechanism: _Sentence
    rationale: _Sentence
    first_edit: _Sentence
    refutation: _Sentence
    predicted_pp: _Points
    test: AxisForm | None = None


F = TypeVar("F", bound=_Form)


def read_json(files: Files, path: str) -> object:
    try:
        return json.loads(files.text(path))
    except (ValueError, RecursionError) as error:
        raise WorkError(f"{path} is not valid JSON, or is cut off: {error}") from None


def parsed(form: type[F], content: object, place: str) -> F:
    try:
        return form.model_validate(content)
    except ValidationError as error:
        raise WorkError(f"{place}: {explained(error)}") from None


def explained(error: ValidationError) -> str:
    problems = (": ".join([*map(str, one["loc"]), one["msg"]]) for one in error.errors()[:6])
    return clipped("; ".join(problems), 800)
