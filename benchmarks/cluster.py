"""The serial share of work on a Dask cluster, and from it a projection to 100 workers.

python -m benchmarks.cluster simulated|real [--workers N] [--seconds N]

The client's and the scheduler's processor time is serial, since there is one of each. Only the
workers' time divides. `simulated` certifies on a real cluster whose workers wait as long as each
box would take, so they need no cores. `real` runs whole commands, and needs a core for each worker.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import psutil
from distributed import Client

import butfor
from benchmarks.certify import certify, usual
from benchmarks.dask_cluster import Cluster, start_cluster
from benchmarks.nets import case, print_table
from benchmarks.simulated import SimulatedBounder, start_up
from butfor._core.certify.rate import Refinement
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import open_workers

PROJECTED = 100
FINDINGS = {"verdict", "data", "rate", "witnesses", "groupings"}


def processor_seconds(cluster: Cluster) -> np.ndarray:
    """Return the time used so far by the client, the scheduler and all the workers."""
    processes = [psutil.Process(process.pid) for process in (cluster.scheduler, *cluster.workers)]
    scheduler, *workers = (sum(process.cpu_times()[:2]) for process in processes)
    return np.array([time.process_time(), scheduler, sum(workers)])


def line(name: str, used: np.ndarray, remark: str) -> list[str]:
    serial = used[:2].sum() / used.sum()
    speedup = 1 / (serial + (1 - serial) / PROJECTED)
    return [name, *(f"{part:.1f}" for part in used), f"{serial:.1%}", f"{speedup:.0f}", remark]


def simulated(cluster: Cluster, seconds: float) -> Iterator[list[str]]:
    with Client(cluster.address, set_as_default=False) as client:  # start-up is left out
        client.run(start_up)
        client.run_on_scheduler(start_up)
    for name in ("AC-4", "AC-8"):  # slow boxes, and quick ones
        subject = usual(name).load(data=False)
        real = Refinement(subject.model, subject.variants, Budget()).partition.bounder
        bounder = SimulatedBounder(real, 3 / certify(usual(name), 3).boxes)
        with (
            patch("butfor._core.certify.rate.choose_bounder", return_value=bounder),
            open_workers(scheduler=cluster.address) as workers,
        ):
            refinement = Refinement(subject.model, subject.variants, Budget())
            before = processor_seconds(cluster)
            boxes = refinement.run(Budget(seconds), workers).boxes
            used = processor_seconds(cluster) - before
        used[2] = boxes * bounder.seconds
        busy = used[2] / seconds / len(cluster.workers)
        yield line(f"Certifying {name}", used, f"{boxes:,} boxes; workers {busy:.0%} busy")


def real(cluster: Cluster, seconds: float) -> Iterator[list[str]]:
    audited, located = case("AC-4", "sex").files | {"data": None}, case("BM-4", "age").files
    timed = f"Audit of AC-4, {seconds:g} s"  # whose result depends on the machine
    jobs = {
        "Audit of AC-4, 200,000 boxes": lambda **where: butfor.audit(
            **audited, protected="sex", boxes=200_000, **where
        ).model_dump(include=FINDINGS),
        timed: lambda **where: butfor.audit(**audited, protected="sex", seconds=seconds, **where),
        "All mutants of BM-4": lambda **where: butfor.locate(**located, **where).layers,
    }
    butfor.audit(**audited, protected="sex", boxes=2000, scheduler=cluster.address)  # start-up
    for name, job in jobs.items():
        before = processor_seconds(cluster)
        remote = job(scheduler=cluster.address)
        used = processor_seconds(cluster) - before
        same = "" if name == timed else "equals local" if job() == remote else "DIFFERS from local"
        yield line(name, used, same)


def main() -> None:
    parts = {"simulated": (simulated, 8), "real": (real, 2)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--workers", type=int)
    parser.add_argument("--seconds", type=float, default=30.0)
    options = parser.parse_args()
    part, usual_workers = parts[options.part]
    header = ["Work", "Client, s", "Scheduler, s", "Workers, s", "Serial share"]
    with (
        TemporaryDirectory() as folder,
        start_cluster(Path(folder), options.workers or usual_workers) as cluster,
    ):
        lines = part(cluster, options.seconds)
        print_table([*header, f"Projected speedup on {PROJECTED}", "Remark"], lines)


if __name__ == "__main__":
    main()
