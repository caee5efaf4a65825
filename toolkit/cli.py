"""The commands. Each parses its arguments, calls one function of `toolkit` and shows the result."""

import dataclasses
import json
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, Literal

import click

import toolkit

_overrides = click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="Override a setting, as in search.seed=1. Repeats.",
)
_json = click.option("--json", "as_json", is_flag=True, help="Print the result as one JSON object.")


def _config(default: str) -> Callable[[Any], Any]:
    text = f"The settings. Repeats, later over earlier.  [default: {default}]"
    return click.option("--config", multiple=True, metavar="PRESET_OR_FILE", help=text)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="vh-toolkit")
def main() -> None:
    """Evolve harnesses for a frozen video-language model, and measure how much of the gain is real."""


@main.command()
@_config("quickstart")
@_overrides
@_json
def evolve(config: tuple[str, ...], overrides: tuple[str, ...], as_json: bool) -> None:
    """Search for a better harness, and score it on held-out questions."""
    _run(lambda progress: toolkit.evolve(config or "quickstart", overrides, progress=progress), as_json)


@main.command()
@click.argument("harness")
@click.option(
    "--split", type=click.Choice(["validation", "held-out", "all"]), default="validation", show_default=True
)
@click.option("--predictions", type=click.Path(path_type=Path), help="Write each answer to this JSONL file.")
@_config("a run's own, else quickstart")
@_overrides
@_json
def evaluate(
    harness: str,
    split: Literal["validation", "held-out", "all"],
    predictions: Path | None,
    config: tuple[str, ...],
    overrides: tuple[str, ...],
    as_json: bool,
) -> None:
    """Score HARNESS: a seed's name, a .py file or a run id."""
    _run(
        lambda progress: toolkit.evaluate(
            harness, config or None, overrides, split=split, predictions=predictions, progress=progress
        ),
        as_json,
    )


@main.command()
@click.option("--run-id", "run_ids", required=True, multiple=True, metavar="ID", help="The search.")
@_json
def analyze(run_ids: tuple[str, ...], as_json: bool) -> None:
    """Recompute a search's noise, power and transfer from MLflow."""
    if len(run_ids) > 1:
        raise click.UsageError("analyze takes one search: give --run-id once.")
    _run(lambda _: toolkit.analyze(run_ids[0]), as_json)


def _run(command: Callable[[Any], Any], as_json: bool) -> None:
    from toolkit.terminal.live import LiveProgress

    try:
        with redirect_stdout(sys.stderr), LiveProgress() as progress:  # some libraries print
            result = command(progress)
    except KeyboardInterrupt:
        # Everything has been closed. A normal exit would wait for requests that a stalled server holds.
        click.echo("Interrupted.", err=True)
        os._exit(130)
    except Exception as error:
        if not isinstance(error, toolkit.ToolkitError | OSError) and not _is_mlflow_s(error):
            raise
        click.echo(f"Error: {error}", err=True)
        if as_json:
            click.echo(json.dumps({"error": str(error)}))
        sys.exit(2 if isinstance(error, toolkit.InputError) else 1)
    if as_json:
        click.echo(json.dumps(dataclasses.asdict(result), allow_nan=False))
    else:
        from toolkit.terminal.summaries import show

        show(result)


def _is_mlflow_s(error: Exception) -> bool:
    """Told by its module, since importing MLflow's exceptions would slow every start."""
    return type(error).__module__.startswith("mlflow.")
