"""Mechanisms that draw the chosen frames anew. Each shows as many pictures as it was given frames."""

from harness import Context, View
from stages.proposers.builtin.library import mechanism


@mechanism("render", "pixels", factor=(1.5, 2.5), height=(0.5, 0.8, 0.2), renders=(4, 8))
def zoom_in(ctx: Context, frames: list[int], factor: float, height: float, renders: int) -> list[int | View]:
    """Magnify some frames at a given height, where small things are otherwise lost."""
    step = max(1, len(frames) // renders)
    zoomed = {frame: ctx.tools.zoom(frame, factor, (0.5, height)) for frame in frames[::step][:renders]}
    return [zoomed.get(frame) or frame for frame in frames]


@mechanism("render", "pixels", margin=(0.15, 0.05))
def crop_to_detections(ctx: Context, frames: list[int], margin: float) -> list[int | View]:
    """Crop frames to the things that the question names."""
    crops: dict[int, View | None] = {}
    for found in ctx.tools.detect(frames, [ctx.question, *ctx.options]):
        if found.frame not in crops and len(crops) < 8:
            left, top, right, bottom = found.box
            box = (left - margin, top - margin, right + margin, bottom + margin)
            crops[found.frame] = ctx.tools.crop(found.frame, box)
    return [crops.get(frame) or frame for frame in frames]


@mechanism("render", "pixels", tiles=(9, 16, 4))
def with_overview(ctx: Context, frames: list[int], tiles: int) -> list[int | View]:
    """Give up one frame for a contact sheet of the whole clip."""
    sheet = ctx.tools.montage(ctx.uniform_indices(tiles))
    return [sheet, *frames[1:]] if sheet else [*frames]
