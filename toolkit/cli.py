"""The commands. Each parses its arguments, calls one function of `toolkit` and shows the result."""

import dataclasses
import io
import json
import os
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout, suppress
from pathlib import Path
from typing import Any, Literal, get_args

import click

import toolkit
from harness.credentials import without_secrets
from toolkit.terminal.signals import EXIT_CODE, stoppable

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
_open = click.option(
    "--open", "is_open", is_flag=True, help="Without options, answer in words, not with a span."
)


def _config(default: str) -> Callable[[Any], Any]:
    text = f"The settings. Repeats, later over earlier.  [default: {default}]"
    return click.option("--config", multiple=True, metavar="PRESET_OR_FILE", help=text)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="vh-toolkit")
@click.pass_context
def main(context: click.Context) -> None:
    """Evolve harnesses for a frozen video-language model, and measure how much of the gain is real."""
    context.obj = context.with_resource(stoppable())
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale may lack a character of a result
        sys.stdout.reconfigure(errors="replace")


@main.command()
@click.option(
    "--resume", metavar="RUN_ID", help="Go on with a search that stopped: an id, a prefix or latest."
)
@_config("a resumed search's own, else quickstart")
@_overrides
@_json
def evolve(resume: str | None, config: tuple[str, ...], overrides: tuple[str, ...], as_json: bool) -> None:
    """Search for a better harness, and score it on held-out questions."""
    _run(
        lambda progress: toolkit.evolve(config or None, overrides, resume=resume, progress=progress), as_json
    )


@main.command()
@click.argument("harness")
@click.option("--split", type=_SPLITS, default="validation", show_default=True)
@click.option(
    "--predictions", type=click.Path(path_type=Path), help="Write each answer to this .csv or .jsonl file."
)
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


@main.command()
@_config("quickstart")
@_overrides
@_json
def check(config: tuple[str, ...], overrides: tuple[str, ...], as_json: bool) -> None:
    """Try the data, the models and the sandbox, and estimate a search."""
    _run(lambda progress: toolkit.check(config or None, overrides, progress=progress), as_json)


@main.command()
@click.argument("folder", default=".")
@_json
def init(folder: str, as_json: bool) -> None:
    """Write a commented config.yaml for the data in FOLDER."""
    _run(lambda _: toolkit.init(folder), as_json)


@main.command()
@_json
def runs(as_json: bool) -> None:
    """List the searches, the newest first."""
    _run(lambda _: toolkit.runs(), as_json)


@main.command()
@click.option(
    "--run-id", required=True, metavar="ID", help="A search or a candidate: an id, a prefix or latest."
)
@click.option("-o", "--output", default="champion.py", show_default=True, metavar="FILE.py")
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@_json
def export(run_id: str, output: str, force: bool, as_json: bool) -> None:
    """Write a champion to a file, with its scores and settings."""
    _run(lambda _: toolkit.export(run_id, output, force=force), as_json)


@main.command()
@click.argument("harness")
@click.argument("video")
@click.argument("question")
@click.option("--option", "options", multiple=True, metavar="TEXT", help="Repeats. With none, see --open.")
@_open
@_config("an exported file's or a run's own, else quickstart")
@_overrides
@_json
def ask(
    harness: str,
    video: str,
    question: str,
    options: tuple[str, ...],
    is_open: bool,
    config: tuple[str, ...],
    overrides: tuple[str, ...],
    as_json: bool,
) -> None:
    """Answer a QUESTION about a VIDEO with HARNESS."""
    overrides += ("data.open=true",) * is_open
    _run(
        lambda progress: toolkit.ask(
            harness, video, question, options, config or None, overrides, progress=progress
        ),
        as_json,
    )


@main.command()
@click.argument("harness")
@click.argument("table")
@click.option("-o", "--output", metavar="FILE", help="Write the answers to this .csv or .jsonl file.")
@click.option("--force", is_flag=True, help="Replace that file if it exists.")
@_open
@_config("an exported file's or a run's own, else quickstart")
@_overrides
@_json
def predict(
    harness: str,
    table: str,
    output: str | None,
    force: bool,
    is_open: bool,
    config: tuple[str, ...],
    overrides: tuple[str, ...],
    as_json: bool,
) -> None:
    """Answer a TABLE of unlabelled questions with HARNESS."""
    overrides += ("data.open=true",) * is_open
    _run(
        lambda progress: toolkit.predict(
            harness, table, config or None, overrides, output=output, force=force, progress=progress
        ),
        as_json,
    )


@main.command()
@click.argument("run_id")
@click.argument("question_id")
@click.option("--page", metavar="FILE.html", help="Also write it here, with the pictures.")
@_config("the run's own")
@_overrides
@_json
def show(
    run_id: str,
    question_id: str,
    page: str | None,
    config: tuple[str, ...],
    overrides: tuple[str, ...],
    as_json: bool,
) -> None:
    """Show the frames, prompts, replies and gold behind one answer."""
    _run(
        lambda progress: toolkit.show(
            run_id, question_id, config or None, overrides, page=page, progress=progress
        ),
        as_json,
    )


@main.command()
@click.option("--port", default=5000, show_default=True, help="On 127.0.0.1; 0 takes any free one.")
@click.option("--browser/--no-browser", default=True, help="Open it, if this is a terminal.")
@_json
def ui(port: int, browser: bool, as_json: bool) -> None:
    """Serve MLflow's pages on this machine, until Ctrl-C."""

    def start(_: object) -> object:
        server = stack.enter_context(toolkit.ui(port))
        if browser and sys.stdout.isatty():
            click.launch(server.page)
        return server

    # The server must not outlive the command.
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        _run(start, as_json)
        while True:  # signal.pause() would miss a signal that another thread takes
            time.sleep(0.5)


@main.command()
@click.option("--prune", is_flag=True, help="Drop frames, features and signals, the oldest first.")
@click.option("--keep-gb", default=0.0, show_default=True, help="How much of each store --prune keeps.")
@click.option("--replies", is_flag=True, help="Prune the model's replies too, which were paid for.")
@_config("default")
@_overrides
@_json
def cache(
    prune: bool,
    keep_gb: float,
    replies: bool,
    config: tuple[str, ...],
    overrides: tuple[str, ...],
    as_json: bool,
) -> None:
    """Show what the caches hold, or prune them."""
    _run(
        lambda _: toolkit.cache(
            config or "default", overrides, prune=prune, keep_gb=keep_gb, replies=replies
        ),
        as_json,
    )


def _run(command: Callable[[Any], Any], as_json: bool) -> None:
    from toolkit.terminal.live import LiveProgress

    try:
        with redirect_stdout(sys.stderr), LiveProgress() as progress:  # some libraries print
            result = command(progress)
    except BaseException as error:
        # A library that is interrupted, or a terminal that is gone, can make another error of the stop.
        if isinstance(error, KeyboardInterrupt) or click.get_current_context().obj.is_set():
            with suppress(OSError):
                click.echo(_with_notes("Interrupted.", error), err=True)
            # Everything has been closed. A normal exit would wait for a stalled server or a model's pass.
            os._exit(EXIT_CODE)
        if not isinstance(error, toolkit.ToolkitError | OSError) and not _is_a_store_s(error):
            raise
        message = _with_notes(_cause(error), error)
        click.echo(f"Error: {message}", err=True)
        if as_json:
            click.echo(json.dumps({"error": message}))
        sys.exit(2 if isinstance(error, toolkit.InputError) else 1)
    if as_json:
        click.echo(json.dumps(dataclasses.asdict(result), allow_nan=False))
    else:
        from toolkit.terminal import show as views

        views.show(result)


def _cause(error: BaseException) -> str:
    """A database's own words, since those that MLflow and Optuna wrap them in can hide a full disk."""
    root = error
    while _is_a_store_s(root) and root.__cause__ and _is_a_store_s(root.__cause__):
        root = root.__cause__
    return str(error) if root is error else f"The database of MLflow or of Optuna failed: {root}"


def _with_notes(message: str, error: BaseException) -> str:
    return without_secrets("\n".join([message, *getattr(error, "__notes__", ())]))


def _is_a_store_s(error: BaseException) -> bool:
    """Told by its module, since importing their exceptions would slow every start."""
    return type(error).__module__.partition(".")[0] in ("mlflow", "optuna", "sqlalchemy", "sqlite3")
