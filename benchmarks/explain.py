"""What an explanation reaches in a few seconds, on one core.

python -m benchmarks.explain [--seconds N | --boxes N] [MODEL ...]
"""

import argparse
import time

from benchmarks.nets import print_table, usual_cases
from benchmarks.trees import MODELS
from butfor._core.fairness.explaining.explain import explain
from butfor._core.fairness.findings import Findings
from butfor._core.loading.vetting import vet
from butfor._core.results.evidence import Rate
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.context import Context
from butfor._core.runtime.executor import open_workers

_USUAL = ["GC-1", "AC-1", "AC-4", "BM-6", "logistic", "lightgbm-depth-3", "xgboost"]


def _rate(rate: Rate) -> str:
    estimate = "none" if rate.estimate is None else f"{100 * rate.estimate:.2f}"
    return f"{estimate} ({100 * rate.lower:.2f} to {100 * rate.upper:.2f})"


def measure(name: str, seconds: float | None, boxes: int | None) -> list[str]:
    networks = {case.model: case for case in usual_cases()}
    subject = vet(networks[name].load() if name in networks else MODELS[name]("sex"), Budget(), 0)
    findings = Findings(subject)
    with open_workers(1) as workers:
        explain(findings, Context(Budget(), workers, boxes=0))  # loads the kernels
        start, in_all = time.process_time(), boxes and 5 * boxes  # of which it takes a fifth
        explain(findings, Context(budget := Budget(seconds), workers, boxes=in_all))
    found = findings.parts["explanation"]
    rule, change = next(iter(found.rules), None), found.largest_change
    data = rule and rule.data
    limit = "none" if change is None or change.upper is None else f"{change.upper:.3f}"
    return [
        name,
        f"{100 * data.all_flipped / data.all_people:.2f}" if data else "",
        _rate(found.population.rate) if found.population else "",
        _rate(rule.rate) if rule else "",
        f"{data.flipped:,} of {data.people:,}" if data else "",
        f"{change.found:.3f} ({limit})" if change else "",
        f"{budget.elapsed:.1f} ({time.process_time() - start:.1f})",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help="a network, or one of trees.py")
    parser.add_argument("--seconds", type=float)
    parser.add_argument("--boxes", type=int)
    asked = parser.parse_args()
    header = [
        "Model",
        "Table, %",
        "Population, %",
        "First rule, %",
        "Its rows",
        "Change",
        "Seconds (CPU)",
    ]
    names = asked.models or _USUAL
    print_table(header, (measure(name, asked.seconds, asked.boxes) for name in names))


if __name__ == "__main__":
    main()
