"""The audit of the benchmark networks, against the figures of a separate evaluator."""

import math
import sys
import time
from collections.abc import Iterator

import butfor
from benchmarks.nets import Case, cases, print_table, usual_cases


def agreement(case: Case, seconds: float = 3) -> tuple[object, ...]:
    result = butfor.audit(**case.files, protected=case.protected, seconds=seconds)
    rate, theirs = result.rate, case.sampled_rate
    variance = theirs * (1 - theirs)
    apart = abs(rate.estimate - theirs) / math.sqrt(
        variance / case.samples + variance / rate.samples
    )
    slack = 4 * math.sqrt(variance / case.samples)
    consistent = rate.lower - slack <= theirs <= rate.upper + slack
    agrees = abs(result.data.flipped - case.rows_flipped) <= 2 and apart <= 4 and consistent
    return (
        *(case.model, case.protected, result.data.flipped, case.rows_flipped),
        *(f"{100 * share:.4f}" for share in (rate.estimate, theirs)),
        f"{apart:.1f}",
        f"{100 * rate.lower:.4f} to {100 * rate.upper:.4f}",
        "yes" if agrees and result.data.rows == case.rows else "NO",
    )


def first_witnesses() -> Iterator[tuple[object, ...]]:
    """Audit with no table, so that the witness must be found in the domain."""
    for case in usual_cases():
        files, runs = {**case.files, "data": None}, []
        for seed in range(10):
            start = time.perf_counter()
            result = butfor.audit(
                **files, protected=case.protected, seconds=0.3, seed=seed, workers=1
            )
            runs.append((result.verdict == "unfair", time.perf_counter() - start))
        yield case.model, sum(found for found, _ in runs), f"{max(took for _, took in runs):.2f}"


if __name__ == "__main__":
    butfor.demo(seconds=0.5)  # start-up: imports, and the compiled kernels
    if sys.argv[1:] == ["witnesses"]:
        print_table(("Model", "Seeds with a witness, of 10", "Longest audit, s"), first_witnesses())
    else:
        header = "Model", "Protected", "Flipped", "Expected", "Estimate, %", "Expected, %"
        header += "Standard errors apart", "Certified, %", "Agrees"
        print_table(header, map(agreement, cases()))
