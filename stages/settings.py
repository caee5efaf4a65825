"""The `search` section of the config."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from harness.settings import Settings, Url, as_list
from harness.usage import FAMILIES, Family
from stages.axes import Axis
from stages.plan import MIN_CANDIDATES, MIN_CYCLE, PAPER_CANDIDATES, Plan

Feedback = Literal["blindfolded", "trace", "multimodal"]
ParentRule = Literal["none", "champion", "random", "clade_ucb"]
Families = Annotated[tuple[Family, ...], BeforeValidator(as_list)]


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
    total_frames: PositiveInt | None = None
    proposer_tokens: PositiveInt | None = None
    hours: PositiveFloat | None = None
    dollars: PositiveFloat | None = None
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
    opening: int | None = Field(default=30, ge=MIN_CANDIDATES)
    cycle: int | None = Field(default=120, ge=MIN_CYCLE)
    scale: NonNegativeInt = 12
    frame_price: float = Field(default=5, ge=0, le=100)
    race_storage: Url = "sqlite:///optuna.db"

    parents: ParentRule = "none"

    @property
    def feedback_level(self) -> Feedback:
        return self.feedback or ("multimodal" if self.method == "brsi" else "blindfolded")

    @property
    def n_opening(self) -> int:
        """The budget that WARM to COMPOSE are planned for. It has room for every given axis."""
        n_axes = len(self.given_axes or ())
        sizes = range(self.opening or self.candidates, self.candidates)
        return next((size for size in sizes if Plan.of(size).axes >= n_axes), self.candidates)

    @property
    def n_scaled(self) -> int:
        """The candidates of SCALE, which needs room beyond the opening and a free choice of frames."""
        wanted = self.method == "srsi" and self.select_under_frames is None
        return self.scale if wanted and self.n_opening + self.scale <= self.candidates else 0

    @property
    def price_pp(self) -> float:
        """The points that a doubling of cost must earn. It is 0 unless SCALE can add frames afterwards."""
        return self.frame_price if self.n_scaled else 0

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
