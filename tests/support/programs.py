"""Real servers for tests. Each listens on 127.0.0.1 only, and ends with its `with` block."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import pytest

_START_S = 180
_ROOT = str(Path(__file__).parents[2])  # from which workers import the scripted models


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
def time_limit(seconds):
    """Fails the test where it stands, so that one that hangs shows where."""
    before = signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"it took over {seconds} s"))
    signal.alarm(seconds)
    try:
        yield
    finally:
        signal.alarm(0)
        signal.signal(signal.SIGALRM, before)


@contextmanager
def _process(command, log, **options):
    """Runs in the log's folder, and in the tests' process group, so that what ends them ends it too."""
    with log.open("w") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            cwd=log.parent,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            **options,
        )
    try:
        yield process
    finally:
        if process.poll() is None:
            for child in psutil.Process(process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    child.kill()
            process.kill()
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


@contextmanager
def postgresql():
    """The URL of a server, which lacks the password and a database's name, and that password.

    Its databases are `mlflow` and `optuna`.
    """
    import psycopg

    programs = Path(require_program("initdb", *Path("/usr/lib/postgresql").glob("*/bin"))).resolve().parent
    # It refuses to run as root, and another user cannot enter pytest's folders.
    user = {"user": "nobody", "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
    port, password = free_port(), secrets.token_hex()
    url = f"postgresql://vh@127.0.0.1:{port}"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "password").write_text(password)
        if user:
            for path in (folder, folder / "password"):
                shutil.chown(path, "nobody")
        create = [programs / "initdb", "-D", "data", "-U", "vh", "--pwfile", "password", "--no-sync"]
        create += ["--auth", "scram-sha-256", "--encoding", "UTF8", "--no-locale"]
        subprocess.run(create, cwd=folder, check=True, stdout=subprocess.DEVNULL, **user)
        command = [programs / "postgres", "-D", "data", "-F", "-h", "127.0.0.1", "-p", port, "-k", ""]
        log = folder / "postgresql.log"
        with _process(command, log, **user) as process:
            try:
                ping = psycopg.pq.PGconn.ping
                _wait_for(process, log, lambda: ping(url.encode()) == psycopg.pq.Ping.OK)
                with psycopg.connect(f"{url}/postgres", password=password, autocommit=True) as connection:
                    for database in ("mlflow", "optuna"):
                        connection.execute(f"CREATE DATABASE {database}")
                yield url, password
            finally:
                process.send_signal(signal.SIGQUIT)  # so that it frees its shared memory
                process.wait()


class DaskCluster:
    """A scheduler's `address`, and a `client` of it."""

    def __init__(self, folder, stack):
        from distributed import Client

        self._folder, self._stack = folder, stack
        self.address = f"tcp://127.0.0.1:{(port := free_port())}"
        self.workers = {}  # name → process
        self.scheduler, log = self._start("scheduler", ["scheduler", "--port", port], {})
        _wait_for(self.scheduler, log, lambda: _listens(port))
        self.client = stack.enter_context(Client(self.address, set_as_default=False))

    def add_workers(self, *names, **environment):
        """Start one-thread workers, each in a working folder of its name, and wait until they join."""
        options = ["--nthreads", 1, "--memory-limit", 0, "--no-nanny", "--local-directory", "."]
        for name in names:
            arguments = ["worker", self.address, "--name", name, *options]
            self.workers[name], _ = self._start(name, arguments, {"PYTHONPATH": _ROOT} | environment)
        wait_until(lambda: set(names) <= set(self.addresses()), "the workers")

    def kill(self, *names):
        """With SIGKILL. It does not wait for the scheduler to notice."""
        for name in names:
            self.workers.pop(name).kill()

    def addresses(self):
        workers = self.client.scheduler_info()["workers"].items()
        return {facts["name"]: address for address, facts in workers if facts["status"] == "running"}

    def _start(self, name, arguments, environment):
        (folder := self._folder / name).mkdir(parents=True)
        # Without a dashboard each process still serves its health over HTTP.
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command, log = [sys.executable, "-m", "dask", *arguments, *local], folder / f"{name}.log"
        return self._stack.enter_context(_process(command, log, env=os.environ | environment)), log


@contextmanager
def dask_cluster(folder, *workers):
    """A DaskCluster with the workers named."""
    with ExitStack() as stack:
        cluster = DaskCluster(folder, stack)
        cluster.add_workers(*workers)
        yield cluster
