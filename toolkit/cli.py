"""The commands. Each parses its arguments, calls one function of `toolkit` and shows the result."""

import dataclasses
import json
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, Literal, get_args

import click

import toolkit

_Split = Literal["validation", "held-out", "all"]
_SPLITS = click.Choice(get_args(_Split))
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
@click.option("--split", type=_SPLITS, default="validation", show_default=True)
@click.option("--predictions", type=click.Path(path_type=Path), help="Write each answer to this JSONL file.")
@_config("a run's own, else quickstart")
@_overrides
@_json
def evaluate(
    harness: str,
    split: _Split,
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
@click.option("--run-id", "run_ids", required=True, multiple=True, metavar="ID", help="A search. Repeats.")
@click.option("--report", type=click.Path(path_type=Path), metavar="FILE.html", help="Write the report here.")
@click.option("--gain", default=1.0, show_default=True, help="The true gain, in points, that power is about.")
@_json
def analyze(run_ids: tuple[str, ...], report: Path | None, gain: float, as_json: bool) -> None:
    """Tell how much of a search's gain is real, from MLflow alone."""
    _run(lambda _: toolkit.analyze(run_ids, gain=gain, report=report), as_json)


@main.command()
@click.argument("a")
@click.argument("b")
@click.option("--split", type=_SPLITS, help="[default: all that is tracked; validation for what is not]")
@_config("a run's own, else quickstart")
@_overrides
@_json
def compare(
    a: str, b: str, split: _Split | None, config: tuple[str, ...], overrides: tuple[str, ...], as_json: bool
) -> None:
    """Test harness B against A, and show the flipped questions and the code's diff."""
    _run(
        lambda progress: toolkit.compare(a, b, config or None, overrides, split=split, progress=progress),
        as_json,
    )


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
        from toolkit.terminal.show import show

        show(result)


def _is_mlflow_s(error: Exception) -> bool:
    """Told by its module, since importing MLflow's exceptions would slow every start."""
    return type(error).__module__.startswith("mlflow.")
