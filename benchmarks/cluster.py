"""The serial share of an audit on a Dask cluster, and from it a projection to 100 workers.

The client's and the scheduler's processor time is serial, since there is one of each. Only the
workers' time divides.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

import butfor
from benchmarks.dask_cluster import Cluster, start_cluster
from benchmarks.nets import case, print_table

WORKERS = 100
TIMED = "Audit of AC-4, 30 s"  # whose result depends on the machine
FINDINGS = {"verdict", "data", "rate", "witnesses", "groupings"}


def processor_seconds(cluster: Cluster) -> list[float]:
    """Return the time used so far by the client, the scheduler and all the workers."""
    processes = [psutil.Process(each.pid) for each in (cluster.scheduler, *cluster.workers)]
    scheduler, *workers = (sum(process.cpu_times()[:2]) for process in processes)
    return [time.process_time(), scheduler, sum(workers)]


def lines(cluster: Cluster) -> Iterator[tuple[str, ...]]:
    audited, located = case("AC-4", "sex"), case("BM-4", "age")
    jobs = {
        "Audit of AC-4, 40,000 boxes": lambda **where: butfor.audit(
            **audited.files | {"data": None}, protected="sex", boxes=40_000, **where
        ).model_dump(include=FINDINGS),
        TIMED: lambda **where: butfor.audit(
            **audited.files | {"data": None}, protected="sex", seconds=30, **where
        ),
        "All mutants of BM-4": lambda **where: butfor.locate(**located.files, **where).layers,
    }
    butfor.audit(**audited.files, protected="sex", boxes=500, scheduler=cluster.address)  # start-up
    for name, job in jobs.items():
        before = processor_seconds(cluster)
        remote = job(scheduler=cluster.address)
        client, scheduler, workers = (
            b - a for a, b in zip(before, processor_seconds(cluster), strict=True)
        )
        serial = (client + scheduler) / (client + scheduler + workers)
        speedup = 1 / (serial + (1 - serial) / WORKERS)
        figures = (f"{seconds:.1f}" for seconds in (client, scheduler, workers))
        yield (
            name,
            *figures,
            f"{serial:.1%}",
            f"{speedup:.1f}",
            "" if name == TIMED else "yes" if job() == remote else "NO",
        )


if __name__ == "__main__":
    header = "Work", "Client, s", "Scheduler, s", "Workers, s", "Serial share"
    with TemporaryDirectory() as folder, start_cluster(Path(folder)) as running:
        print_table((*header, f"Projected speedup on {WORKERS}", "Equals local"), lines(running))
