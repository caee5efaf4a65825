"""How the plots look, and how they become pictures."""

import base64
import io
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart for the colour-blind.
STAGE_COLOURS = {
    "seed": "#555555",
    "baseline": "#999999",
    "warm": "#E69F00",
    "probe": "#56B4E9",
    "race": "#0072B2",
    "compose": "#CC79A7",
    "merge": "#009E73",
    "scale": "#F0E442",
    "brsi": "#0072B2",
}
INK, FAINT, CHAMPION = "#222222", "#BBBBBB", "#D55E00"
STAR: dict[str, Any] = {
    "marker": "*",
    "s": 190,
    "color": CHAMPION,
    "edgecolors": "white",
    "linewidths": 0.6,
    "zorder": 5,
}

_STYLE: dict[str, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#666666",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "legend.handletextpad": 0.3,
    "legend.columnspacing": 1.1,
    "text.parse_math": False,  # a name with dollar signs is a name
    "svg.hashsalt": "vh-toolkit",  # the same search gives the same bytes
    "svg.fonttype": "path",
}
_WIDTH_IN = 7.0  # the text width of a two-column paper


@dataclass(frozen=True)
class Plot:
    name: str
    caption: str
    url: str  # an SVG as data


def plot(name: str, caption: str, draw: Callable[[Axes], None], height_in: float = 3.1) -> Plot:
    with (
        style.context(["default", _STYLE]),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in another script shows boxes
        figure = Figure((_WIDTH_IN, height_in), layout="constrained")
        draw(axes := figure.subplots())
        if (labelled := axes.get_legend_handles_labels())[0]:
            figure.legend(*labelled, loc="outside upper center", ncols=min(len(labelled[0]), 9))
        figure.savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return Plot(name, caption, f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}")
