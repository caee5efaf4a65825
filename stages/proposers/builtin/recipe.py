"""A harness as a list of mechanisms: written out as source, and read back from it."""

import ast
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

from harness.answers.prompts import Kind
from harness.syntax import parse_source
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

    @property
    def needs_probabilities(self) -> bool:
        """Whether, without them, it does nothing, or nothing that its usual settings do not."""
        key = self.mechanism.weighing
        retuned = key is not None and dict(self.settings)[key] != self.mechanism.settings[key][0]
        return self.mechanism.needs_probabilities or retuned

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
        # Two edits that each add a drawing must collide, since one cannot redraw the other's pictures.
        lines["render"] = lines["render"] or "        # They are shown as they are.\n"
        return "\n\n".join(
            [_TEMPLATE.format(count=self.count, **lines), *(p.mechanism.source for p in self.parts)]
        )


def parse(source: str) -> Recipe | None:
    """The recipe of source that was written from one, or merged from such; None for other source."""
    count, parts = None, []
    answer = (node for node in ast.walk(parse_source(source)) if getattr(node, "name", None) == "answer")
    for statement in getattr(next(answer, None), "body", []):
        match statement:
            case ast.Assign(targets=[ast.Name(id="count")], value=ast.Constant(value=int(number))):
                count = number
            case (ast.Assign() | ast.AugAssign()) as call if isinstance(call.value, ast.Call):
                if (name := ast.unparse(call.value.func)) not in MECHANISMS:
                    return None
                try:
                    settings = {str(word.arg): ast.literal_eval(word.value) for word in call.value.keywords}
                except ValueError:
                    return None
                parts.append(Part.of(name, **settings))
    return Recipe(count, tuple(parts)) if count and parts else None


def nearest_recipe(usage: Usage, default_frames: int, kinds: Sequence[Kind]) -> Recipe:
    """A recipe with the families that the counters of a harness, such as a seed, show it to use."""
    recipe = Recipe(max(1, round(usage.frames)) if usage.calls <= 1 else default_frames)
    notes = min(8, max(1, round(usage.memory)))
    stand_ins = [  # each with the families that it accounts for; the more specific first
        (
            "analyze memory multiturn retrieve",
            [Part.of("shot_notes", notes=notes), Part.of("retrieve_if_unsure")],
        ),
        ("analyze memory multiturn", [Part.of("shot_notes", notes=notes)]),
        ("perceive multiturn retrieve", [Part.of("surveyed_matches")]),
        (
            "roles multiturn",
            [Part.of("debate")]
            if MECHANISMS["debate"].suits(kinds)
            else [Part.of("witness_reports"), Part.of("second_look")],
        ),
        ("memory multiturn", [Part.of("frame_notes", notes=notes)]),
        ("analyze memory", [Part.of("shot_timeline")]),
        ("retrieve", [Part.of("best_matches")]),
        ("multiturn", [Part.of("second_look")]),
        ("roles", [Part.of("read_in_role")]),
        ("perceive", [Part.of("prefer_detections")]),
        ("render", [Part.of("zoom_in")]),
        ("analyze", [Part.of("replace_repeats")]),
    ]
    unexplained = set(usage.families)
    for families, parts in stand_ins:
        if set(families.split()) <= unexplained:
            unexplained -= set(families.split())
            recipe = reduce(Recipe.with_part, parts, recipe)
    return recipe
