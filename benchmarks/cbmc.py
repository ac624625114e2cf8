"""`ask` beside CBMC, on generated C: `python -m benchmarks.cbmc [SEED]`, with `cbmc` on the path.

Each of four programs is asked whether its score can pass a threshold: with one input free or all,
and with a threshold that some input passes or that none does. The first is the best score in a
large sample, so that a witness is rare; the second lies a little above the true maximum.
"""

import ctypes
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import pairwise, product
from pathlib import Path

import numpy as np
from scipy.optimize import differential_evolution

import butfor
from benchmarks.ask import cpu_seconds
from benchmarks.nets import print_table
from tests.programs.subjects import question, write

SECONDS, SAMPLE, TOP = 15, 20_000, 100


def literal(values: np.ndarray) -> str:
    return "{" + ", ".join(literal(x) if np.ndim(x) else f"{x:.3f}f" for x in values) + "}"


def programs(rng: np.random.Generator) -> Iterator[tuple[str, int, str]]:
    """Yield the name, the count of inputs and the body of `float f(const float *x)`."""
    yield "loop", 3, f"""
        float owed = x[0];
        for (int month = 0; month < 12; month++) {{
          owed += owed * x[1] * {rng.uniform(0.0002, 0.0004):.5f}f;
          if (owed > x[2]) owed -= x[2] * 0.05f;
        }}
        return owed;"""  # fmt: skip
    yield "linear rule", 16, f"""
        static const float w[16] = {literal(rng.normal(size=16))};
        float score = 0;
        for (int i = 0; i < 16; i++) score += w[i] * x[i];
        return score;"""  # fmt: skip
    yield "network", 5, f"""
        static const float w[6][5] = {literal(rng.normal(size=(6, 5)))};
        static const float v[6] = {literal(rng.normal(size=6))};
        float score = 0;
        for (int j = 0; j < 6; j++) {{
          float unit = 0;
          for (int i = 0; i < 5; i++) unit += w[j][i] * x[i];
          if (unit > 0) score += v[j] * unit;
        }}
        return score;"""  # fmt: skip
    yield "table", 8, f"""
        static const float points[8][21] = {literal(rng.uniform(0, 10, size=(8, 21)))};
        float score = 0;
        for (int i = 0; i < 8; i++) score += points[i][(int)x[i] / 5];
        return score;"""  # fmt: skip


def thresholds(native, facts: np.ndarray, free: list[int], rng) -> tuple[float, float]:
    def score(values: np.ndarray) -> float:
        row = facts.copy()
        row[free] = values
        return native(row.ctypes.data_as(ctypes.c_void_p))

    scores = [score(row) for row in rng.uniform(0, TOP, (SAMPLE, len(free)))]
    best = -differential_evolution(lambda x: -score(x), [(0, TOP)] * len(free), rng=0).fun
    spread = max(max(scores) - min(scores), 1)
    return round(max(scores) - 0.002 * spread, 3), round(max(best, *scores) + 0.1 * spread, 3)


def with_cbmc(path: Path, facts: np.ndarray, free: list[int], cut: float) -> tuple[str, float]:
    frees = "".join(
        f"x[{i}] = nondet_float(); __CPROVER_assume(x[{i}] >= 0 && x[{i}] <= {TOP});" for i in free
    )
    main = f"""#include "{path.name}"
        float nondet_float(void);
        int main(void) {{ float x[] = {literal(facts)}; {frees}
          __CPROVER_assert(!(f(x) > {cut}f), "never"); }}"""
    command = ["cbmc", write(path.parent, "main.c", main), "--no-standard-checks"]
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    status = subprocess.run(
        command,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (SECONDS, SECONDS)),
    ).returncode
    seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    return {0: "no", 10: "yes"}.get(status, "unknown"), seconds


def compare(folder: Path, seed: int) -> Iterator[tuple]:
    rng = np.random.default_rng(seed)
    for name, count, body in programs(rng):
        path = write(folder, f"{name.split()[0]}.c", f"float f(const float *x) {{{body}\n}}\n")
        subprocess.run(["cc", "-shared", "-fPIC", path, "-o", f"{path}.so"], check=True)
        native = ctypes.CDLL(f"{path}.so").f
        native.restype = ctypes.c_float
        facts, cases, asked = rng.integers(20, 80, count).astype(np.float32), [], []
        for free, index in product(([1], list(range(count))), (0, 1)):
            cut = thresholds(native, facts, free, np.random.default_rng(seed))[index]
            cases.append((free, cut, ("yes", "no")[index]))
            ranges = [f"0 <= x[{i}] <= {TOP}" for i in free]
            asked.append(question("might", f"result > {cut}", [f"x[{i}]" for i in free], ranges))
        marks = [cpu_seconds()]

        def mark(progress, marks=marks) -> None:
            marks += [cpu_seconds()] * progress.stage.startswith("Asking")

        result = butfor.ask(path, asked, entry="f", facts={"x": facts}, progress=mark)
        compiling, *times = (end - start for start, end in pairwise([*marks, cpu_seconds()]))
        for (free, cut, truth), found, seconds in zip(cases, result.answers, times, strict=True):
            theirs, their_seconds = with_cbmc(path, facts, free, cut)
            assert {found.answer, theirs} <= {truth, "unknown"}, (name, free, cut)
            ours = found.answer if seconds < SECONDS else "unknown"
            yield name, len(free), truth, ours, seconds, compiling, theirs, their_seconds


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        butfor.ask(write(Path(scratch), "warm.c", "int f(void) { return 0; }"), entry="f")
        rows = list(compare(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 0))
    header = ("Program", "Free", "Truth", "butfor", "CPU s", "Compiling", "CBMC", "CPU s")
    print_table(header, [[f"{x:.2f}" if isinstance(x, float) else x for x in row] for row in rows])
    both = [row for row in rows if row[6] != "unknown"]
    print(f"butfor answers {sum(row[3] != 'unknown' for row in rows)}, and CBMC {len(both)}.")
    print(
        f"Of CBMC's, butfor answers {sum(row[3] != 'unknown' for row in both)}. Medians on those:"
    )
    for label, times in (
        ("butfor", [row[4] for row in both]),
        ("butfor, compiling for each question anew", [row[4] + row[5] for row in both]),
        ("CBMC", [row[7] for row in both]),
    ):
        print(f"  {label}: {statistics.median(times):.2f} s")
