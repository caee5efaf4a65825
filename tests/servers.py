"""Real servers for tests. Each listens on 127.0.0.1 only, and ends with its `with` block."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import pytest

_START_S = 180


def require_program(name, *folders):
    """The program's path. Without it the test is skipped, or fails if VH_REQUIRE_PROGRAMS is set."""
    found = shutil.which(name, path=os.pathsep.join([*os.get_exec_path(), *map(str, folders)]))
    if not found:
        (pytest.fail if os.environ.get("VH_REQUIRE_PROGRAMS") else pytest.skip)(f"{name} is not installed")
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, what):
    deadline = time.monotonic() + _START_S
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {_START_S} s for {what}")
        time.sleep(0.05)


@contextmanager
def _process(command, log, **options):
    """Runs in the log's folder, in a process group of its own, which is killed at the end."""
    with log.open("w") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=log.parent,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            **options,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _wait_for(process, log, ready):
    wait_until(lambda: process.poll() is not None or ready(), log.stem)
    if process.poll() is not None:
        raise RuntimeError(f"{log.stem} ended:\n{log.read_text()}")


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def mlflow_server(folder, backend_uri=None):
    """The URL of a tracking server, which also serves the UI and keeps artifacts in `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    port, log = free_port(), folder / "mlflow.log"
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", port]
    command += ["--workers", 1, "--artifacts-destination", folder / "mlartifacts"]
    command += ["--backend-store-uri", backend_uri or f"sqlite:///{folder / 'mlflow.db'}"]
    light_and_offline = {
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
    }
    with _process(command, log, env=os.environ | light_and_offline) as process:
        _wait_for(process, log, lambda: _listens(port))
        yield f"http://127.0.0.1:{port}"
