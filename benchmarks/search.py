"""The search strategies against each other, and against SG's paper.

python -m benchmarks.search [PART ...] [--results FILE]

All parts take about 30 CPU minutes. Witnesses are "different" if they are not in the same tenth of
every feature's range. "Cells" are those reached when the three features that most move the score
are each cut in ten. "Distance" is to the nearest real row, in features changed. SG gets the best of
50, 200, 1,000 and 5,000 samples in each case. Its paper publishes neither its preprocessing nor its
definition of confidence, so the paper's counts are only a guide.
"""

import argparse
import math
import time
from collections import Counter
from pathlib import Path
from statistics import geometric_mean, mean, median

import pandas as pd

import butfor
from benchmarks.nets import print_table
from benchmarks.searching.cases import all_cases
from benchmarks.searching.runs import SG_SIZES, Runs

SEEDS, TESTS, CALLS = 5, 1_000, 20_000

# THEMIS and SG. The paper has two codings of each of two tables; both stand beside ours.
PAPER = {
    "credit, logistic, sex": ("166; 44 of 598", "598; 420"),
    "credit, logistic, age": ("90", "359"),
    "census, logistic, race": ("70; 57", "175; 609"),
    "census, logistic, sex": ("1; 7", "462; 176"),
    "bank, logistic, age": ("0", "1"),
}
ABLATED = ("credit, logistic, sex", "credit, logistic, age", "census, logistic, sex")
ABLATIONS = {
    "SG": ("420", "359", "176"),
    "Seeds alone, clustered": ("56 of 500", "70", "20 of 500"),
    "Seeds alone, random": ("25 of 500", "46", "5 of 500"),
    "Random seeds, with search": ("310", "365", "195"),
    "No directed search": ("66 of 603", "70", "45 of 994"),
    "Undirected first": ("66 of 607", "18", "45"),
}


def _average(runs, field="found"):
    return mean(getattr(run, field) for run in runs)


def paper(runs, cases):
    """Witnesses in 1,000 tests."""
    lines = {}
    for case in cases:
        themis, sg = (runs.of(case, name, SEEDS, tests=TESTS) for name in ("THEMIS", "SG"))
        line = lines.setdefault(case.name, Counter())
        line.update(themis=_average(themis), sg=_average(sg))
        for run in sg:
            line.update({source: count / SEEDS for source, count in run.by_source.items()})
    for group in dict.fromkeys(case.group for case in cases):
        lines[f"Sum, {group}"] = sum((lines[c.name] for c in cases if c.group == group), Counter())
    lines["Sum, all"] = sum((lines[case.name] for case in cases), Counter())
    print_table(
        ("Case", "THEMIS", "SG", "Ratio", "Seed, directed, undirected", "Paper: THEMIS", "SG"),
        (
            (
                name,
                f"{line['themis']:,.1f}",
                f"{line['sg']:,.1f}",
                f"{line['sg'] / line['themis']:.2f}" if line["themis"] else "",
                ", ".join(f"{line[source]:.0f}" for source in ("seed", "directed", "undirected")),
                *PAPER.get(name, ("", "")),
            )
            for name, line in lines.items()
        ),
    )


def ablations(runs, cases):
    chosen = [case for name in ABLATED for case in cases if case.name == name]

    def cells(name, tests, published):
        for case, theirs in zip(chosen, published, strict=True):
            done = runs.of(case, name, SEEDS, tests=tests)
            made = _average(done, "tests")
            yield f"{_average(done):.0f}" + (f" of {made:.0f}" if made < TESTS else "")
            yield theirs

    lines = [(name, *cells(name, TESTS, published)) for name, published in ABLATIONS.items()]
    for name in ("Seeds alone, clustered", "Seeds alone, in order"):
        lines.append((f"{name}, 300 tests", *cells(name, 300, [""] * 3)))
    print_table(("", *(title for name in ABLATED for title in (name, "Paper"))), lines)


def calls(runs, cases):
    """Witnesses in 20,000 calls. A case's SG is the sample size that finds the most in it."""
    table = {}
    for case in cases:
        line = {n: runs.of(case, n, SEEDS, calls=CALLS) for n in ("auto", "AFT", "THEMIS")}
        sizes = [runs.of(case, f"SG, {size:,} samples", SEEDS, calls=CALLS) for size in SG_SIZES]
        table[case.name] = line | {"SG at its best size": max(sizes, key=_average)}
    _summarize(table)
    names = list(table[cases[0].name])
    print_table(
        ("Case", *(f"{name}: witnesses (cells)" for name in names)),
        (
            (case, *(f"{_average(r):,.0f} ({_average(r, 'cells'):.0f})" for r in line.values()))
            for case, line in table.items()
        ),
    )


def variations(runs, cases):
    """With one seed, on every third case: what scores and data are worth, and SG made thrifty."""
    names = ("auto", "auto, with scores", "auto, no data", "SG, 50 samples, lazy")
    _summarize({c.name: {n: runs.of(c, n, 1, calls=CALLS) for n in names} for c in cases[::3]})


def _summarize(table):
    def overall(name, field):
        return geometric_mean(_average(line[name], field) + 1 for line in table.values())

    def line_of(name):
        every = [run for line in table.values() for run in line[name]]
        first = median(run.first or math.inf for run in every)
        return (
            name,
            f"{overall(name, 'found'):,.0f}",
            f"{overall('auto', 'found') / overall(name, 'found'):.1f}",
            f"{overall(name, 'different'):,.0f}",
            f"{overall(name, 'cells'):.0f}",
            f"{first:,.0f}",
            sum(not run.found for run in every),
            f"{median(run.distance for run in every if run.found):.2f}",
        )

    header = ("Witnesses", "auto over it", "Different", "Cells", "Calls to first", "Runs with none")
    print_table(("Strategy", *header, "Distance"), map(line_of, next(iter(table.values()))))
    print()


def rare(runs, cases):
    print_table(
        ("Case", "Strategy", "Calls to the first witness, by seed"),
        (
            (case.name, name, ", ".join(f"{r.first:,}" if r.first else "none" for r in done))
            for case in cases
            if case.source in ("GC-4", "GC-5")
            for name in ("auto", "auto, no data", "THEMIS")
            for done in [runs.of(case, name, SEEDS, calls=CALLS)]
        ),
    )


def timing(_, cases):
    """The whole of `butfor.search`, on a function: from reading the table to the result."""

    def line(name, **budget):
        (case,) = (case for case in cases if case.name == name)
        model, schema = case.model(), case.variants.schema
        table = pd.DataFrame(case.rows, columns=schema.names)
        numbers = [
            {"name": f.name, "type": "integer", "min": f.low, "max": f.high}
            for f in schema.features
        ]
        arguments = {"protected": case.protected, "data": table, "schema": {"features": numbers}}

        def decide(frame):
            return model.decide(frame.to_numpy(float)).astype(int)

        butfor.search(decide, **arguments, strategy=budget["strategy"], tests=2)  # the imports
        model.times.clear()
        start = time.process_time()
        effort = butfor.search(decide, **arguments, **budget).search
        seconds = time.process_time() - start
        own = (seconds - model.seconds) / effort.calls * 1e3
        return name, effort.strategy, f"{effort.calls:,}", f"{seconds:.1f}", f"{own:.3f}"

    wide = ("credit, logistic, sex", "bank, MLP, age", "AC-4, sex", "GC-1, age")
    print_table(
        ("Case", "Strategy", "Calls", "CPU seconds", "Own ms for a call"),
        [
            *(line(name, strategy="auto", calls=CALLS) for name in wide),
            *(line(name, strategy="sg", tests=TESTS) for name in (*wide[:2], "AC-1, sex")),
        ],
    )


def main():
    parts = {part.__name__: part for part in (paper, ablations, calls, variations, rare, timing)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    parser.add_argument("--results", type=Path, help="keep each run here, and reuse those there")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part {unknown.pop()!r}")
    runs, cases = Runs(arguments.results), all_cases()
    for name in arguments.parts or parts:
        parts[name](runs, cases)
        print()


if __name__ == "__main__":
    main()
