"""A real Dask scheduler and worker processes on the loopback address."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from distributed import Client

_QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
# So that a worker can import a benchmark's jobs.
_PATH = {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[1]), *sys.path[1:]])}


@dataclass
class Cluster:
    address: str
    scheduler: subprocess.Popen
    workers: list[subprocess.Popen]


@contextmanager
def start_cluster(folder: Path, workers: int = 2) -> Iterator[Cluster]:
    with ExitStack() as stack:

        def start(*arguments: str) -> subprocess.Popen:
            command = [sys.executable, "-m", "dask", *arguments]
            command += [
                "--host",
                "127.0.0.1",
                "--no-dashboard",
                "--dashboard-address",
                "127.0.0.1:0",
            ]
            started = subprocess.Popen(command, cwd=folder, env=os.environ | _PATH, **_QUIET)
            process = stack.enter_context(started)
            stack.callback(process.kill)
            return process

        described = folder / "scheduler.json"
        scheduler = start("scheduler", "--port", "0", "--scheduler-file", str(described))
        while not (described.exists() and described.read_text().rstrip().endswith("}")):
            if scheduler.poll() is not None:
                raise RuntimeError("The Dask scheduler did not start.")
            time.sleep(0.05)
        address = json.loads(described.read_text())["address"]
        started = [
            start("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(workers)
        ]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=120)
        yield Cluster(address, scheduler, started)
