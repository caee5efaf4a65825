"""The `search` section of the config."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from harness.settings import Settings, Url
from harness.usage import FAMILIES, Family
from stages.axes import Axis
from stages.plan import MIN_CANDIDATES, PAPER_CANDIDATES, Plan
from stages.proposers.terms import Feedback

ParentRule = Literal["none", "champion", "random", "clade_ucb"]
Families = Annotated[tuple[Family, ...], BeforeValidator(lambda value: as_list(value))]


def as_list(value: object) -> object:
    """A list that was typed as one string, as `--set` gives it: "a,b" or "[a, b]"."""
    if isinstance(value, str):
        return [item.strip() for item in value.strip("[] ").split(",") if item.strip()]
    return value


class GivenAxis(Settings):
    """An axis of the user's own."""

    name: str = Field(pattern=r"^[\w-]{1,40}$")
    covers: str
    families: Families = ()
    frames: Literal["keep", "change"] = "keep"

    def axis(self) -> Axis:
        return Axis(self.name, self.covers, self.families, frames=self.frames, needs_family=False)


class SearchSettings(Settings):
    method: Literal["srsi", "brsi"] = "srsi"
    seed: NonNegativeInt = 0
    candidates: int = Field(default=PAPER_CANDIDATES, ge=MIN_CANDIDATES)
    max_frames: PositiveInt | None = 256
    seeds: tuple[str, ...] | None = Field(default=None, min_length=1)
    families: Families = Field(default=FAMILIES, min_length=1)
    feedback: Feedback | None = None
    seed_can_win: bool = True
    select_under_frames: PositiveFloat | None = None
    stop_alpha: float | None = Field(default=0.02, gt=0, lt=0.5)
    audit: NonNegativeInt = 20

    warm_up: Literal["audited", "free"] = "audited"
    axes: Literal["fixed", "proposer", "given"] = "fixed"
    given_axes: tuple[GivenAxis, ...] | None = None
    race_storage: Url = "sqlite:///optuna.db"

    parents: ParentRule = "none"

    @property
    def feedback_level(self) -> Feedback:
        return self.feedback or ("multimodal" if self.method == "brsi" else "blindfolded")

    @model_validator(mode="after")
    def _every_setting_takes_effect(self) -> Self:
        names = [axis.name for axis in self.given_axes or ()]
        if (self.axes == "given") != bool(names) or len(names) == 1 or len(set(names)) < len(names):
            raise ValueError("set axes to `given` together with two or more given_axes of different names")
        if len(names) > (most := Plan.of(self.candidates).axes):
            raise ValueError(f"{self.candidates} candidates have room for {most} given_axes; drop some")
        if self.method == "srsi" and self.parents != "none":
            raise ValueError("parents is a setting of BRSI; set method to brsi")
        if self.method == "brsi" and (self.warm_up, self.axes) != ("audited", "fixed"):
            raise ValueError("warm_up and axes are settings of SRSI; set method to srsi")
        return self
