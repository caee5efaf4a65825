"""A harness as a list of mechanisms: written out as source, and read back from it."""

import ast
import json
from dataclasses import dataclass, replace

from harness.usage import Usage
from stages.proposers.builtin import mechanisms  # noqa: F401  (fills the register)
from stages.proposers.builtin.library import MECHANISMS, Mechanism, Step, Value

_CALLS: dict[Step, str] = {
    "select": "frames = {}(ctx, count{})",
    "refine": "frames = {}(ctx, frames{})",
    "note": "hint += {}(ctx, frames{})",
    "render": "frames = {}(ctx, frames{})",
    "read": "scores = {}(ctx, frames, hint{})",
    "review": "scores = {}(ctx, frames, hint, scores{})",
}
_AT_MOST_ONE = ("select", "render", "read")
_PLAIN = {"select": "evenly", "read": "read_once"}  # what a step that must be there falls back to

_TEMPLATE = """\
from harness import Context, Harness, View


class Evolved(Harness):
    def answer(self, ctx: Context) -> str:
        count = {count}
        hint = ""
        # Choose the frames.
{select}        # Refine the choice.
{refine}        # Add notes to the prompt.
{note}        # Redraw frames.
{render}        # Score the options.
{read}        # Revise the scores.
{review}        return max(scores, key=scores.get, default="")
"""


@dataclass(frozen=True)
class Part:
    """A mechanism with its settings."""

    mechanism: Mechanism
    settings: tuple[tuple[str, Value], ...]

    @classmethod
    def of(cls, name: str, **settings: Value) -> "Part":
        choices = MECHANISMS[name].settings
        return cls(
            MECHANISMS[name], tuple((key, settings.get(key, values[0])) for key, values in choices.items())
        )

    @property
    def name(self) -> str:
        return self.mechanism.name

    def call(self) -> str:
        texts = (
            (key, json.dumps(value) if isinstance(value, str) else value) for key, value in self.settings
        )
        return _CALLS[self.mechanism.step].format(
            self.name, "".join(f", {key}={text}" for key, text in texts)
        )


@dataclass(frozen=True)
class Recipe:
    count: int  # frames to select
    parts: tuple[Part, ...] = tuple(map(Part.of, _PLAIN.values()))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(part.name for part in self.parts)

    def with_part(self, new: Part) -> "Recipe":
        """Put a part in the place of one that it excludes, or else at the end of its step."""
        step = new.mechanism.step
        parts = [
            new if old.name == new.name or (old.mechanism.step == step and step in _AT_MOST_ONE) else old
            for old in self.parts
        ]
        if new not in parts:
            parts.append(new)
        return replace(
            self, parts=tuple(sorted(parts, key=lambda part: list(_CALLS).index(part.mechanism.step)))
        )

    def without(self, old: Part) -> "Recipe":
        if plain := _PLAIN.get(old.mechanism.step):
            return self.with_part(Part.of(plain))
        return replace(self, parts=tuple(part for part in self.parts if part != old))

    def source(self) -> str:
        lines = {
            step: "".join(f"        {part.call()}\n" for part in self.parts if part.mechanism.step == step)
            for step in _CALLS
        }
        return "\n\n".join(
            [_TEMPLATE.format(count=self.count, **lines), *(p.mechanism.source for p in self.parts)]
        )


def parse(source: str) -> Recipe | None:
    """The recipe of source that was written from one, or merged from such; None for other source."""
    count, parts = None, []
    answer = (node for node in ast.walk(ast.parse(source)) if getattr(node, "name", None) == "answer")
    for statement in getattr(next(answer, None), "body", []):
        match statement:
            case ast.Assign(targets=[ast.Name(id="count")], value=ast.Constant(value=int(number))):
                count = number
            case (ast.Assign() | ast.AugAssign()) as call if isinstance(call.value, ast.Call):
                if (name := ast.unparse(call.value.func)) not in MECHANISMS:
                    return None
                settings = {str(word.arg): ast.literal_eval(word.value) for word in call.value.keywords}
                parts.append(Part.of(name, **settings))
    return Recipe(count, tuple(parts)) if count and parts else None


def nearest_recipe(usage: Usage, default_frames: int) -> Recipe:
    """A recipe that does roughly what the counters of a harness, such as a seed, show it to do."""
    recipe = Recipe(max(1, round(usage.frames)) if usage.calls <= 1 else default_frames)
    stand_ins = {"retrieve": "best_matches", "perceive": "prefer_detections", "render": "zoom_in"}
    # One of these accounts for the extra passes.
    passes = {"roles": "debate", "memory": "frame_notes", "perceive": "", "multiturn": "second_look"}
    names = [name for family, name in stand_ins.items() if family in usage.families]
    names += [name for family, name in passes.items() if family in usage.families][:1]
    for name in filter(None, names):
        recipe = recipe.with_part(Part.of(name))
    return recipe
