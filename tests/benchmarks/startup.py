"""How long `vh-toolkit --help` takes, beside a Python that does nothing: the median of 11 runs.

Usage: python -m tests.benchmarks.startup
"""

import subprocess
import sys
import timeit
from pathlib import Path
from statistics import median

from tests.benchmarks.rows import Row, show


def rows() -> list[Row]:
    ours = seconds(Path(sys.executable).with_name("vh-toolkit"), "--help")
    bare = seconds(sys.executable, "-c", "pass")
    return [
        Row(
            "`--help`",
            f"{ours:.2f} s",
            f"{bare:.2f} s for Python alone",
            f"{ours:.2f} s",
            "0.3 s",
            ours < 0.3,
        )
    ]


def seconds(*command):
    return median(
        timeit.repeat(lambda: subprocess.run(command, check=True, capture_output=True), number=1, repeat=11)
    )


if __name__ == "__main__":
    show(rows())
