"""One search of one case, measured, and kept in a file so that a benchmark can go on later."""

import json
import time
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.searching import aft
from butfor._core.runtime.budget import Budget
from butfor._core.search import auto, sg, themis
from butfor._core.search.nearest import RealRows
from butfor._core.search.oracle import Oracle
from butfor._core.search.strategies import run_to_end
from butfor._core.search.tester import Tester

SG_SIZES = (50, 200, 1_000, 5_000)
_MEASURED = 300  # witnesses of a run whose distance is taken


def _sg(**settings):
    return partial(sg.run, settings=sg.SG(**settings))


# Under a budget of tests, `lazy` changes nothing but the calls, and so the time that this takes.
_by_tests = partial(_sg, lazy=True)
_seeds_alone = partial(_by_tests, directed=False, undirected=False)
STRATEGIES = {
    "auto": auto.run,
    "auto, with scores": auto.run,
    "auto, no data": auto.run,
    "THEMIS": themis.run,
    "AFT": aft.run,
    **{f"SG, {size:,} samples": _sg(samples=size) for size in SG_SIZES},
    "SG, 50 samples, lazy": _sg(samples=50, lazy=True),
    "SG": _by_tests(),
    "Seeds alone, clustered": _seeds_alone(),
    "Seeds alone, in order": _seeds_alone(seeds="ordered"),
    "Seeds alone, random": _seeds_alone(seeds="random"),
    "Random seeds, with search": _by_tests(seeds="random"),
    "No directed search": _by_tests(directed=False),
    "Undirected first": _by_tests(undirected_first=True),
}


@dataclass(frozen=True)
class Run:
    tests: int
    found: int
    calls: int
    by_source: dict[str, int]
    cells: int  # of the three most influential features, each cut in ten
    different: int  # cells of all the features that are not protected
    first: int | None  # calls to the first witness
    distance: float | None  # median, to the nearest real row
    own_seconds: float  # of CPU, the model's aside


class Runs:
    def __init__(self, path: Path | None):
        self._path = path
        lines = path.read_text().splitlines() if path and path.exists() else []
        self._known = {tuple(key): Run(**run) for key, run in map(json.loads, lines)}

    def of(self, case, strategy, seeds, *, tests=None, calls=None):
        runs = []
        for seed in range(seeds):
            if (key := (case.name, strategy, seed, tests, calls)) not in self._known:
                self._known[key] = _measure(case, strategy, seed, tests, calls)
                if self._path:
                    with self._path.open("a") as file:
                        print(json.dumps([key, asdict(self._known[key])]), file=file)
            runs.append(self._known[key])
        return runs


@cache
def _real_rows(case):
    return RealRows(case.variants, case.rows)


def _measure(case, strategy, seed, tests, calls):
    model = case.model()
    answers = Oracle(model, Budget(), calls, scores=strategy == "auto, with scores")
    data = None if strategy == "auto, no data" else case.rows
    tester = Tester(answers, case.variants, rows=data, seed=seed, tests=tests)
    start = time.process_time()
    run_to_end(STRATEGIES[strategy], tester)
    own_seconds = time.process_time() - start - model.seconds
    rows = np.array([find.row for find in tester.finds]).reshape(-1, case.rows.shape[1])
    distances = _real_rows(case).nearest(rows[:: len(rows) // _MEASURED + 1])[1]
    sources = [find.source for find in tester.finds]
    free = [index for index in range(rows.shape[1]) if index not in case.variants.protected]
    return Run(
        tests=tester.tests,
        found=len(rows),
        calls=model.calls,
        by_source={source: sources.count(source) for source in set(sources)},
        cells=case.cells(rows, case.influential),
        different=case.cells(rows, free),
        first=tester.finds[0].calls if len(rows) else None,
        distance=float(np.median(distances)) if len(rows) else None,
        own_seconds=own_seconds,
    )
