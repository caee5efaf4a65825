"""`analyze` as a user types it, on searches of the paper's size with simulated answers.

Making twelve searches takes minutes, so they are kept in the user's cache folder.
"""

import os
import subprocess
import sys
import time
from contextlib import chdir
from pathlib import Path

from harness.settings import CacheSettings
from tests.benchmarks.rows import Row, show
from tests.support import puppet
from tests.support.programs import mlflow_server
from toolkit.tracking.store import FORMAT_VERSION

FOLDER = CacheSettings().dir / "benchmarks" / f"analyze-{FORMAT_VERSION}"


def searches(count=12):
    FOLDER.mkdir(parents=True, exist_ok=True)
    with chdir(FOLDER):
        if not (done := Path("searches.txt")).exists():
            puppet.write_questions(450, 2250)
            done.touch()
        while len(run_ids := done.read_text().split()) < count:
            result = puppet.evolve(
                {"search.method": ("srsi", "brsi")[len(run_ids) % 2], "search.seed": len(run_ids)}
            )
            done.write_text("\n".join([*run_ids, result.run_id]))
    return run_ids[:count]


def seconds(run_ids, *options, **environment):
    command = [
        Path(sys.executable).with_name("vh-toolkit"),
        "analyze",
        *(f"--run-id={one}" for one in run_ids),
    ]
    started = time.monotonic()
    subprocess.run(
        [*command, *options], cwd=FOLDER, env=os.environ | environment, check=True, capture_output=True
    )
    return time.monotonic() - started


def rows():
    run_ids, found = searches(), []
    with mlflow_server(FOLDER / "server", f"sqlite:///{FOLDER / 'mlflow.db'}") as url:
        for work, some, limit in (("one search", run_ids[:1], 5), ("twelve searches", run_ids, 30)):
            plain, with_report = seconds(some), seconds(some, "--report=report.html")
            served = seconds(some, MLFLOW_TRACKING_URI=url)
            detail = f"{with_report:.1f} s with the report, {served:.1f} s with runs from a server"
            found.append(Row(f"`analyze`, {work}", detail, "", f"{plain:.1f} s", f"{limit} s", plain < limit))
    return found


if __name__ == "__main__":
    show(rows())
