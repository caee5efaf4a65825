"""Run benchmarks and print one Markdown table. Each gets a process of its own, so none warms another up.

Usage: python -m tests.benchmarks [NAME ...]   (with no name, every module here that defines `rows`)
"""

import subprocess
import sys
from pathlib import Path

_HEADER = "| Work | Ours | Baseline | Figure | Target |\n|---|---|---|---|---|"


def benchmarks(folder):
    """Told by their text, since importing them all would take many seconds."""
    return sorted(path.stem for path in folder.glob("*.py") if "\ndef rows(" in path.read_text("utf-8"))


def run(package, folder, names):
    """Print the rows as they come. A benchmark that fails does not stop the others."""
    known = benchmarks(folder)
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"There is no benchmark named {', '.join(unknown)}. Choose from {', '.join(known)}.")
    print(_HEADER, flush=True)
    failed = []
    for name in names or known:
        done = subprocess.run([sys.executable, "-m", f"{package}.{name}"], stdout=subprocess.PIPE, text=True)
        for line in done.stdout.splitlines():
            print(line, file=sys.stdout if line.startswith("| ") else sys.stderr, flush=True)
        if done.returncode:
            failed.append(name)
    if failed:
        sys.exit(f"These benchmarks failed: {', '.join(failed)}.")


if __name__ == "__main__":
    run(__package__, Path(__file__).parent, sys.argv[1:])
