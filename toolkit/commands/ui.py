"""`ui`: MLflow's pages for the tracking store, on this machine only."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection

from harness.errors import InfrastructureError, InputError
from toolkit.tracking.store import Tracker

_HOST = "127.0.0.1"


@dataclass(frozen=True)
class UiResult:
    url: str
    page: str  # the table of runs that holds the newest search or evaluation


@contextmanager
def ui(port: int = 5000) -> Iterator[UiResult]:
    """Serve the tracking store while the block runs, which starts once the server answers.

    Port 0 stands for any free one.
    """
    if Tracker.uri().startswith(("http:", "https:")):
        raise InputError("MLFLOW_TRACKING_URI names a server, which has its own pages. Open that address.")
    tracker = Tracker(create=False)  # refuses a folder without a store, and mends a moved one
    runs, uri = tracker.top_runs(), tracker.opened_uri
    route = f"/#/experiments/{runs[-1].info.experiment_id}/runs" if runs else ""
    try:
        with socket.create_server((_HOST, port)) as probe:
            port = probe.getsockname()[1]
    except (OSError, OverflowError) as error:
        raise InputError(f"--port: {port} cannot be used ({error}). Give another, or 0 for any.") from None
    # Without its job runners and further workers, MLflow starts several times sooner.
    server = subprocess.Popen(
        [sys.executable, "-P", "-m", "mlflow", "ui", "--host", _HOST, "--port", str(port), "--workers", "1"],
        env={**os.environ, "MLFLOW_BACKEND_STORE_URI": uri, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        process_group=0,
    )
    try:
        while not _answers(port):
            if server.poll() is not None:
                raise InfrastructureError("MLflow's server did not start. Its messages are above.")
            time.sleep(0.1)
        yield UiResult(url := f"http://{_HOST}:{port}", url + route)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGTERM)
        server.wait()


def _answers(port: int) -> bool:
    connection = HTTPConnection(_HOST, port, timeout=5)
    try:
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()
