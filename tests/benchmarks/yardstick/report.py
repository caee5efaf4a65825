"""The table and the plot. A group is the results of one world, method and budget, by seed."""

import numpy as np
from scipy import stats

_COLUMNS = (
    "Method | Budget | Seeds | True gain | Over the first | Share of optimum | Frames | Proposals | "
    "Validation gap | Forecast error | Coverage | Width | Claims a gain"
)


def table(groups):
    """Markdown, a table for each world, with 95% intervals.

    "Over the first" is the gain less that of the first method at the same budget, paired by seed.
    """
    lines = []
    for world in dict.fromkeys(world for world, _, _ in groups):
        lines += [f"\n{world} (simulated)\n", f"| {_COLUMNS} |", "|---" * (_COLUMNS.count("|") + 1) + "|"]
        firsts = {}
        for (name, method, budget), results in groups.items():
            if name == world:
                cells = _cells(results, firsts.setdefault(budget, results))
                lines.append(f"| {method} | {_millions(budget)} | {' | '.join(cells)} |")
    return "\n".join(lines)


def _cells(results, first):
    column = {key: np.array([result[key] for result in results]) for key in results[0]}
    gain, held_out, forecast = column["gain"], column["held_out"], [""] * 3
    if results[0]["forecast"]:
        estimate, low, high = column["forecast"].T
        covered = (low <= held_out) & (held_out <= high)
        forecast = [_mean(abs(estimate - held_out)), _rate(covered), _mean(high - low)]
    return [
        str(len(results)),
        _mean(gain),
        "" if results is first else _mean(gain - [result["gain"] for result in first]),
        _mean(100 * gain / column["optimum"], ".0f") + "%" if column["optimum"].all() else "",
        _mean(column["frames"] / 1e6) + " M",
        _mean(column["proposals"], ".0f"),
        _mean(column["validation"] - held_out),
        *forecast,
        _rate(column["claimed"]),
    ]


def _millions(frames):
    return f"{frames / 1e6:.2f} M"


def _margin(values):
    return stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)


def _mean(values, form=".2f"):
    return f"{np.mean(values):{form}} ± {_margin(values):{form}}"


def _rate(flags):
    low, high = stats.binomtest(int(flags.sum()), len(flags)).proportion_ci(method="wilson")
    return f"{flags.mean():.0%} ({100 * low:.0f} to {100 * high:.0f})"


def plot(groups, path):
    """True gain against the frames spent: a panel for each world and a line for each method."""
    from matplotlib.figure import Figure

    worlds, methods = (list(dict.fromkeys(key[part] for key in groups)) for part in (0, 1))
    figure = Figure((7, 4.2 * len(worlds)), layout="constrained")
    for world, axes in zip(worlds, figure.subplots(len(worlds), squeeze=False).flat, strict=True):
        for method in methods:
            line = [groups[key] for key in sorted(groups) if key[:2] == (world, method)]
            frames = [np.mean([result["frames"] for result in results]) / 1e6 for results in line]
            gains = [[result["gain"] for result in results] for results in line]
            means, margins = list(map(np.mean, gains)), list(map(_margin, gains))
            axes.errorbar(frames, means, margins, marker="o", capsize=3, label=method)
        axes.set(
            title=f"{world} (simulated), with 95% intervals", xlabel="Frames shown on validation (millions)"
        )
        axes.set(ylabel="True gain over the best seed (points)", xlim=(0, None))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, fontsize="small")
    figure.savefig(path, dpi=120)
