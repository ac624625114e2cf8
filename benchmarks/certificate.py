"""What a certificate costs: the bounds with and without one, its size, and the time to check it.

python -m benchmarks.certificate [--seconds N] [MODEL ...]
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.nets import print_table, usual_cases
from benchmarks.trees import MODELS
from butfor._core.checker.certificate import read_certificate
from butfor._core.checker.examination import examine
from butfor._core.fairness.certificates import builder
from butfor._core.fairness.options import Options
from butfor._core.fairness.pipeline import Stage, run
from butfor._core.fairness.plans import TAKE_TURNS
from butfor._core.fairness.provers import BranchAndBound, Outcome
from butfor._core.graph.model import GraphModel
from butfor._core.loading.problem import Problem
from butfor._core.loading.vetting import vet
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.context import Context
from butfor._core.runtime.executor import Workers, open_workers

_MODELS = ("AC-1", "AC-4", "AC-8", "BM-3", "GC-1", "xgboost", "lightgbm-depth-3")
_HEADER = ("Model", "Without, %", "With, %", "Ratio", "Boxes", "File, MB", "Check, CPU s")


def subject_of(name: str) -> Problem:
    if name in MODELS:
        return MODELS[name]("sex")
    return next(each for each in usual_cases() if each.model == name).load(data=False)


def measure(name: str, seconds: float, workers: Workers, path: Path) -> tuple[str, ...]:
    """Give the last stage of an audit the same time with a certificate and without."""
    subject = vet(subject_of(name), Budget(), seed=0)
    assert isinstance(subject.model, GraphModel)
    bound = Stage(BranchAndBound())
    without = run(subject, [bound], Context(Budget(seconds), workers)).certified
    plan = [*TAKE_TURNS, Stage(builder.write)]
    context = Context(Budget(seconds), workers)
    signed = run(subject, plan, context, Options(certificate=path)).certified

    start = time.process_time()
    certificate = read_certificate(path)
    found = examine(certificate, subject.model, subject.variants, Budget(), workers)
    checking = time.process_time() - start
    if not (found.rate and signed.lower <= found.rate[0] and found.rate[1] <= signed.upper):
        raise SystemExit(f"The certificate of {name} did not pass: {found}")
    size = f"{path.stat().st_size / 1e6:.1f}"
    spans = _span(without), _span(signed), f"{_width(signed) / _width(without):.2f}"
    return name, *spans, f"{len(certificate):,}", size, f"{checking:.1f}"


def _width(bounds: Outcome) -> float:
    return 100 * (bounds.upper - bounds.lower)


def _span(bounds: Outcome) -> str:
    return f"{100 * bounds.lower:.3f} to {100 * bounds.upper:.3f} ({_width(bounds):.3g})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=_MODELS)
    parser.add_argument("--seconds", type=float, default=3.0)
    given = parser.parse_args()
    in_cpu_time = patch("time.monotonic", time.process_time)  # so that other work does not count
    with in_cpu_time, TemporaryDirectory() as folder, open_workers(1) as workers:
        path = Path(folder) / "certificate.npz"
        print_table(_HEADER, (measure(name, given.seconds, workers, path) for name in given.models))


if __name__ == "__main__":
    main()
