"""What a search rests on, and how a resumed one differs from it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from harness.cache import content_key
from harness.credentials import HIDDEN
from harness.errors import InputError
from harness.models.weights import sampled_digest
from harness.plugins import is_plugin
from harness.runtime.services import Models
from harness.settings import ROLES
from harness.video.clip import VideoLibrary
from stages.records import Proposal
from toolkit.config.loading import ConfigSource, Overrides, load_config
from toolkit.config.settings import Config
from toolkit.data.dataset import Dataset
from toolkit.data.questions import Question
from toolkit.evaluation.context import EvaluationContext
from toolkit.tracking.moved import rebased

Tree = dict[str, dict[str, Any]]  # a config as JSON

# These say where and how fast a search runs, not what it finds. The data is compared by its content.
_FREE = {
    "executor": "base_url api_key_env concurrency timeout_s retries device batch_size prefix_cache_mb",
    "proposer": "api base_url api_key_env timeout_s retries allow_unconfined ports env readable",
    "data": "path videos format scorer answer_numbers",
    "search": "race_storage",
}
_FREE_SECTIONS = ("cache", "cluster")
_CAPS = ("total_frames", "proposer_tokens", "hours", "dollars", "candidates")  # which may be raised
_ROW = attrgetter(
    "video", "text", "options", "answer", "spans", "end_s", "split", "category", "group", "facets"
)
_READER = 2
_NAMED = 3  # of the questions or videos that differ
_FIX = "Put that back to resume it, or leave out --resume to start a new search."


class SavedConfig(BaseModel):
    """A search's settings, and the working folder in which their paths were right."""

    folder: Path
    settings: Tree

    @classmethod
    def of(cls, config: Config) -> Self:
        return cls(folder=Path.cwd(), settings=config.model_dump(mode="json"))

    def here(self) -> Config:
        return Config.from_record(rebased(self.settings, self.folder, Path.cwd()))

    def changes_in(self, config: Config) -> Tree:
        before, now = (one.model_dump(mode="json") for one in (self.here(), config))
        changes = {name: {key: now[name][key] for key in _changed(before[name], now[name])} for name in now}
        return {name: keys for name, keys in changes.items() if keys}


def resumed_config(own: Config, source: ConfigSource | None, overrides: Overrides) -> Config:
    """A search's own under those given. Raises InputError if they would make it another search."""
    before = load_config(own)
    given = load_config(source).model_dump(mode="json", exclude_unset=True) if source else {}
    layer = {f"{section}.{key}": value for section, keys in given.items() for key, value in keys.items()}
    now = load_config(load_config(before, layer), overrides)
    unraised = now.model_dump(mode="json")
    unraised["search"] |= {cap: getattr(before.search, cap) for cap in raised_caps(before, now)}
    refuse(list(_changed_settings(before.model_dump(mode="json"), unraised)))
    return now


def raised_caps(before: Config, now: Config) -> list[str]:
    """The keys of `search` that are higher now, or unset."""
    return [
        cap
        for cap in _CAPS
        if (getattr(now.search, cap) or math.inf) > (getattr(before.search, cap) or math.inf)
    ]


class DataDigests(BaseModel):
    """Digests, from which a difference can be named."""

    fingerprint: str
    questions: dict[str, str]  # by id, in the table's order
    videos: dict[str, str]  # by name
    reader: int = 1  # raised by a release that reads a table, or draws its split, in another way

    @classmethod
    def of(cls, dataset: Dataset, library: VideoLibrary) -> Self:
        paths = {question.video: question.path for question in dataset.questions}
        return cls(
            fingerprint=dataset.fingerprint,
            questions={question.id: _row_digest(question) for question in dataset.questions},
            videos={name: library.open(path).digest[:16] for name, path in paths.items()},
            reader=_READER,
        )

    def is_read_anew(self, now: "DataDigests") -> bool:
        """Whether only the rows' contents differ, as this release can be the cause of."""
        is_same_table = list(self.questions) == list(now.questions) and self.videos == now.videos
        return self.reader < now.reader and is_same_table and self.questions != now.questions

    def has_other_scorer(self, now: "DataDigests") -> bool:
        """Given that `differences` finds nothing else."""
        return self.fingerprint != now.fingerprint and not self.is_read_anew(now)

    def differences(self, now: "DataDigests", *, any_scorer: bool = False) -> list[str]:
        if self.is_read_anew(now):
            return []
        kinds = {
            "Questions that are gone": [key for key in self.questions if key not in now.questions],
            "New questions": [key for key in now.questions if key not in self.questions],
            "Questions whose rows have changed": _changed(self.questions, now.questions),
            "Videos that were replaced": _changed(self.videos, now.videos),
        }
        if found := [f"{kind}: {_some(names)}." for kind, names in kinds.items() if names]:
            return found
        if list(self.questions) != list(now.questions):
            return ["The questions are in another order."]
        is_same = any_scorer or self.fingerprint == now.fingerprint
        return [] if is_same else ["The way that answers are scored has changed."]


class Manifest(BaseModel):
    """As it was when the search began."""

    place: SavedConfig
    data: DataDigests
    models: dict[str, str]
    seeds: list[Proposal]  # those that the user named

    @classmethod
    def of(cls, context: EvaluationContext, given: Models | None, own_proposer: bool) -> Self:
        return cls(
            place=SavedConfig.of(context.config),
            data=DataDigests.of(context.dataset, context.runtime.videos),
            models=_models(context, given, own_proposer),
            seeds=context.harnesses,
        )

    def require_same(self, now: "Manifest") -> None:
        """An edited scorer passes here, since its marks are compared instead."""
        has_scorer = all(one.place.settings["data"]["scorer"] for one in (self, now))
        models = [
            f"{what} was {self.models[what]}, and is now {now.models[what]}."
            for what in _changed(self.models, now.models)
        ]
        refuse([*self.data.differences(now.data, any_scorer=has_scorer), *models])


def _models(context: EvaluationContext, given: Models | None, own_proposer: bool) -> dict[str, str]:
    """What is known of the models beyond their settings."""
    known = {"The proposer": "your own object" if own_proposer else "the one in the config"}
    for role in ROLES:
        own = getattr(given, role, None)
        known[f"The {role}"] = "your own object" if own else "the one in the config"
        if own:
            known[f"The identity of the {role}"] = str(getattr(own, "identity", None))
        else:
            known |= _weights(context, role)
    if folder := context.config.proposer.templates:
        known["The digest of proposer.templates"] = sampled_digest(folder)
    return known


def _weights(context: EvaluationContext, role: str) -> dict[str, str]:
    section, services = context.config.models[role], context.runtime.services
    if section.traits.is_server:
        return {"The model that the server names": name} if (name := context.served_model) else {}
    if context.config.cluster.address:
        return {}
    if is_plugin(section.backend):
        return {f"The digest of the {role}'s code and files": str(services.weights_identity(role))[:16]}
    if section.model and (path := Path(section.model).expanduser()).exists():
        return {f"The digest of the {role}'s files": sampled_digest(path)}
    if role == "executor":
        return {"The digest of the executor's commit and precision": services.executor.identity[:16]}
    commit = services.weights_identity(role)
    return {f"The digest of the {role}'s commit": commit[:16]} if commit else {}


def refuse(differences: Sequence[str]) -> None:
    if differences:
        raise InputError("\n- ".join(["This is not what the search began with:", *differences]) + f"\n{_FIX}")


def _row_digest(question: Question) -> str:
    return content_key(_ROW(question), *filter(None, [question.start_s]))[:16]


def _changed_settings(before: Tree, now: Tree) -> Iterator[str]:
    for section in before:
        for key in _changed(before[section], now[section]):
            is_hidden = HIDDEN in str(before[section][key])  # it held a secret, which must move elsewhere
            if not is_hidden and section not in _FREE_SECTIONS and key not in _FREE.get(section, "").split():
                yield f"{section}.{key} was {before[section][key]!r}, and is now {now[section][key]!r}."


def _changed(before: Mapping[str, object], now: Mapping[str, object]) -> list[str]:
    return [key for key, value in before.items() if now.get(key, value) != value]


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(map(repr, names[:_NAMED])) + more
