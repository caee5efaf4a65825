"""Run methods on worlds, and print the table."""

import json
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from pathlib import Path

import click
from threadpoolctl import threadpool_limits

from harness.errors import ToolkitError
from tests.benchmarks.yardstick.report import plot, table
from tests.benchmarks.yardstick.trials import RIVALS, Trial, check, run
from tests.support.world.worlds import REPORT_WORLDS, TUNE_WORLDS, WORLDS, seeds_of

_SETS = {"tune": TUNE_WORLDS, "report": REPORT_WORLDS}
_FIXED = {*RIVALS, "paper"}  # their results do not change with the product
_POSITIVE = click.FloatRange(0, min_open=True)


def collect(trials, path, jobs=1, reuse=False):
    """Each trial's result. New ones are appended to the file, where a later line overrides an earlier."""
    records = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
    kept = {Trial(**record["trial"]): record["result"] for record in records}
    results = {t: kept[t] for t in trials if t in kept and (reuse or t.method in _FIXED)}
    missing = [trial for trial in trials if trial not in results]
    path.parent.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(jobs, initializer=threadpool_limits, initargs=(1,)) as pool:
        for trial, result in zip(missing, pool.map(run, missing), strict=True):
            results[trial] = result
            with path.open("a") as file:
                file.write(json.dumps({"trial": asdict(trial), "result": result}) + "\n")
    return results


@click.command(context_settings={"show_default": True})
@click.argument("methods", nargs=-1)
@click.option(
    "--world", "worlds", type=click.Choice([*_SETS, *WORLDS]), multiple=True, default=["tune_calibrated"]
)
@click.option("--seeds", type=click.IntRange(2, 10_000), default=30, help="How many.")
@click.option(
    "--share", "shares", type=_POSITIVE, multiple=True, help="A budget, as a share of paper's. [default: 1]"
)
@click.option("--frames", type=_POSITIVE, multiple=True, help="A budget in frames.")
@click.option("--jobs", type=click.IntRange(1), default=1, help="Processes.")
@click.option(
    "--results",
    "path",
    type=click.Path(dir_okay=False, path_type=Path),
    default=".yardstick_cache/results.jsonl",
)
@click.option("--reuse", is_flag=True, help="Take every kept result, not only the rivals' and paper's.")
@click.option("--plot", "picture", type=click.Path(dir_okay=False), help="Draw gain against cost here.")
def main(methods, worlds, seeds, shares, frames, jobs, path, reuse, picture):
    """Each of METHODS is a rival (brsi, best_of_n, gepa, openevolve) or a preset, then any overrides,
    as in "default search.candidates=50". With none: paper, default and the rivals."""
    methods = methods or ("paper", "default", *RIVALS)
    shares = shares or (() if frames else (1,))
    trials = dict.fromkeys(
        Trial(method, world, seed, round(budget))
        for name in worlds
        for world in _SETS.get(name, [name])
        for budget in (*frames, *(share * WORLDS[world].budget for share in shares))
        for method in methods
        for seed in seeds_of(world, seeds)
    )
    try:
        for method in methods:
            check(method)
    except (ToolkitError, ValueError) as error:
        raise click.UsageError(str(error)) from None
    results, groups = collect(trials, path, jobs, reuse), defaultdict(list)
    for trial in trials:
        groups[trial.world, trial.method, trial.budget].append(results[trial])
    click.echo(table(groups))
    if picture:
        plot(groups, picture)


if __name__ == "__main__":
    main()
