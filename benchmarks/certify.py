"""Certified rates of the benchmark networks: their width, FairQuant's shares, cores and memory.

python -m benchmarks.certify width|shares|fairquant|cores|memory [--seconds N] [MODEL ...]
"""

import argparse
import math
import re
import resource
import statistics
import subprocess
import sys
import time

import numpy as np

from benchmarks.nets import DATA, Case, case, print_table, usual_cases
from butfor._core.certify.rate import Bounds, Refinement
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import open_workers

PROTOTYPE = DATA.parent / "prototype" / "run.py"
SHARES = {"GC-1": 88, "GC-3": 93, "AC-8": 94, "BM-4": 85, "GC-5": 99}
# The share that FairQuant certifies as fair, in percent, and its CPU seconds.
FAIRQUANT = {
    "GC-1": (32.7, 7.9), "GC-2": (42.2, 26.4), "GC-3": (58.4, 4.8), "GC-4": (99.65, 0.15),
    "GC-5": (99.80, 0.5), "AC-8": (66.5, 9.4),
}  # fmt: skip


class ProcessorBudget(Budget):
    """Counts CPU seconds, which other work on the machine distorts less than it does the clock."""

    def __init__(self, seconds: float) -> None:
        super().__init__(seconds)
        self._used = time.process_time()

    @property
    def elapsed(self) -> float:
        return time.process_time() - self._used


def usual(name: str) -> Case:
    return next(each for each in usual_cases() if each.model == name)


def certify(each: Case, seconds: float, cores: int = 1) -> Bounds:
    """Run for so many CPU seconds, lowering included. Loading the kernels is outside the budget."""
    subject = each.load(data=False)
    with open_workers(cores) as workers:
        Refinement(subject.model, subject.variants, Budget())
        budget = ProcessorBudget(seconds)
        return Refinement(subject.model, subject.variants, budget).run(budget, workers)


def peak_megabytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def matrix_peak() -> float:
    """Return the best rate of a float64 matrix product on one core, in GFLOP/s."""
    matrix, times = np.ones((1000, 1000)), []
    with open_workers(1):
        for _ in range(8):
            start = time.process_time()
            matrix @ matrix
            times.append(time.process_time() - start)
    return 2 / min(times)


def prototype_width(name: str, seconds: float) -> str:
    command = [sys.executable, "-B", str(PROTOTYPE), str(seconds), name]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return re.findall(r"width ([\d.]+)", printed)[0]


def width(options: argparse.Namespace) -> None:
    names, widths = options.models or [each.model for each in usual_cases()], []
    seconds = options.seconds or 30

    def row(name: str) -> list[object]:
        each = case(name, options.protected) if options.protected else usual(name)
        bounds, sampled = certify(each, seconds), each.sampled_rate
        error = 4 * math.sqrt(sampled / each.samples)
        widths.append(100 * (bounds.upper - bounds.lower))
        return [
            name,
            f"{100 * sampled:.4f}",
            f"{100 * bounds.lower:.3f} to {100 * bounds.upper:.3f}",
            f"{widths[-1]:.2f}",
            f"{bounds.boxes:,}",
            "yes" if bounds.lower - error <= sampled <= bounds.upper + error else "NO",
            *([prototype_width(name, seconds)] if options.prototype else []),
        ]

    header = ["Model", "Sampled, %", "Certified, %", "Width", "Boxes", "Consistent"]
    print_table(header + ["Prototype's width"] * options.prototype, map(row, names))
    print(f"\nMedian width {statistics.median(widths):.2f}; peak {matrix_peak():.0f} GFLOP/s.")


def shares(options: argparse.Namespace) -> None:
    def row(name: str) -> list[object]:
        bounds = certify(usual(name), options.seconds or 5)
        return [name, SHARES[name], f"{100 * (1 - bounds.upper):.3f}", peak_megabytes()]

    print_table(["Model", "Target, %", "Certified fair, %", "Peak MB"], map(row, SHARES))


def fairquant(_: argparse.Namespace) -> None:
    def row(name: str) -> list[object]:
        (share, seconds), subject = FAIRQUANT[name], usual(name).load(data=False)
        allowed = max(seconds / 10, 0.2)
        reached = 100 * (1 - certify(usual(name), allowed).upper)
        with open_workers(1) as workers:
            start = time.process_time()
            refinement = Refinement(subject.model, subject.variants, Budget())
            while 100 * (1 - (bounds := refinement.bounds).upper) < share and not bounds.finished:
                refinement.run(Budget(), workers, max_boxes=bounds.boxes + 1 + bounds.boxes // 4)
            taken = time.process_time() - start
        return [name, share, seconds, f"{taken:.3f}", f"{allowed:.2f}", f"{reached:.3f}"]

    header = ["Model", "FairQuant: fair, %", "Its seconds", "Ours, to that share", "Allowed"]
    print_table([*header, "Fair by then, %"], map(row, FAIRQUANT))


def cores(options: argparse.Namespace) -> None:
    """Time the same boxes on one core and on two, since a box's cost changes as a run goes on."""

    def speed(name: str, boxes: int, count: int) -> float:
        subject = usual(name).load(data=False)
        with open_workers(count) as workers:
            refinement = Refinement(subject.model, subject.variants, Budget())
            start = time.perf_counter()
            done = refinement.run(Budget(), workers, max_boxes=boxes).boxes
            return done / (time.perf_counter() - start)

    def row(name: str) -> list[object]:
        boxes = certify(usual(name), options.seconds or 4).boxes
        one, two = (speed(name, boxes, count) for count in (1, 2))
        return [name, f"{one:,.0f}", f"{two:,.0f}", f"{two / one:.2f}"]

    names = options.models or ["AC-8", "BM-4", "GC-1"]
    print_table(["Model", "Boxes a second, one core", "Two cores", "Ratio"], map(row, names))


def memory(options: argparse.Namespace) -> None:
    def row(name: str) -> list[object]:
        bounds = certify(usual(name), options.seconds or 600, options.cores)
        found = f"{100 * bounds.lower:.3f} to {100 * bounds.upper:.3f}"
        return [name, f"{time.process_time():.0f}", f"{bounds.boxes:,}", found, peak_megabytes()]

    header = ["Model", "CPU seconds", "Boxes", "Certified, %", "Peak MB"]
    print_table(header, map(row, options.models or ["BM-6"]))


def main() -> None:
    parts = {part.__name__: part for part in (width, shares, fairquant, cores, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("models", nargs="*", metavar="MODEL")
    parser.add_argument("--seconds", type=float)
    parser.add_argument("--protected", help="for width: as in expected.csv, such as race")
    parser.add_argument("--prototype", action="store_true", help="for width: run it too")
    parser.add_argument("--cores", type=int, default=2, help="for memory")
    options = parser.parse_intermixed_args()
    parts[options.part](options)


if __name__ == "__main__":
    main()
