"""The largest change in the margin of a tree ensemble: butfor beside Veritas, on one core.

python -m benchmarks.largest_change [--seconds N] [MODEL ...]

It needs the `benchmarks` extra. The models are XGBoost's, on the published Adult and bank tables
with each category as a number, so that both tools search the same domain. Veritas (Devos, Meert and
Davis, ICML 2021) is given the difference of two copies of the ensemble, which suits it far better
than the copies side by side. Building that is its set-up, which is written in Python here. Neither
tool's time includes reading the model.
"""

import argparse
import math
import time
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
import veritas
from xgboost import XGBClassifier

from benchmarks.nets import DATA, print_table
from benchmarks.trees import raw_table
from butfor._core.certify.change.largest import bound_change, change_bounder
from butfor._core.graph.trees import TreeEnsemble
from butfor._core.loading.load import load
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import open_workers

# Trees, depth and learning rate.
_SHAPES = ((100, 4, 0.3), (100, 6, 0.3), (100, 8, 0.3), (500, 6, 0.1))
MODELS = {
    f"{table}-{shape[0]}x{shape[1]}": (table, *shape)
    for table in ("adult", "bank")
    for shape in _SHAPES
}
_PROTECTED = {"adult": "sex", "bank": "age"}
_FOCUS = 0.8, 1.0  # Veritas's default, and plain best first. It is credited with the better run.


class Figures(NamedTuple):
    found: float
    upper: float
    set_up: float  # in CPU seconds
    search: float

    def shown(self) -> list[str]:
        found = f"{self.found:.3f}" if self.found else "none"
        return [f"{found} to {self.upper:.3f}", f"{self.set_up:.3f}", f"{self.search:.3f}"]


@cache
def numbered(table: str) -> pd.DataFrame:
    """Return a table with each category as its number, and the label last."""
    if table == "adult":
        frame = raw_table().fillna("?")
    else:
        frame = pd.read_csv(DATA / "raw" / "bank-additional.csv", sep=";")
    texts = frame.select_dtypes(exclude="number")
    return frame.assign(**{name: np.unique(texts[name], return_inverse=True)[1] for name in texts})


def difference(ensemble: Any, protected: int, twin: int, fixed: dict[int, float]) -> Any:
    """Return the ensemble less a copy of itself that reads `twin` in place of `protected`.

    Each tree is merged with its copy, and is zero wherever the two reach the same leaf. The
    features in `fixed` have one value.
    """
    result = veritas.AddTree(1, veritas.AddTreeType.REGR)

    def merge(tree: Any, first: int, second: int, box: dict[int, tuple[float, float]]) -> Any:
        """Return a leaf's value, or a feature, a threshold and the two sides."""
        on_second = tree.is_leaf(first) or tree.depth(second) < tree.depth(first)
        on_second = on_second and tree.is_internal(second)
        node = second if on_second else first
        if tree.is_leaf(node):
            return tree.get_leaf_value(first, 0) - tree.get_leaf_value(second, 0)
        split = tree.get_split(node)
        feature = twin if on_second and split.feat_id == protected else split.feat_id
        cut, (low, high) = split.split_value, box.get(feature, (-math.inf, math.inf))
        sides = [
            merge(tree, *((first, child) if on_second else (child, second)), box | {feature: span})
            for child, span in (
                (tree.left(node), (low, min(high, cut))),
                (tree.right(node), (max(low, cut), high)),
            )
            if span[0] < span[1]
        ]
        return sides[0] if sides[0] == sides[-1] else (feature, cut, *sides)

    def write(tree: Any, node: int, merged: Any) -> None:
        if not isinstance(merged, tuple):
            return tree.set_leaf_value(node, 0, merged)
        tree.split(node, *merged[:2])
        write(tree, tree.left(node), merged[2])
        return write(tree, tree.right(node), merged[3])

    box = {feature: (value, value + 0.5) for feature, value in fixed.items()}
    for tree in ensemble:
        if merged := merge(tree, tree.root(), tree.root(), box):
            write(result.add_tree(), 0, merged)
    return result


def by_veritas(model: XGBClassifier, people: pd.DataFrame, name: str, seconds: float) -> Figures:
    """Two values are fixed, each way round. Otherwise both copies are free to take any."""
    ensemble = veritas.get_addtree(model.get_booster(), silent=True)
    start, protected, twin = time.process_time(), list(people).index(name), people.shape[1]
    ways = [{protected: a, twin: 1 - a} for a in (0, 1)] if people[name].nunique() == 2 else [{}]
    differences = [difference(ensemble, protected, twin, fixed) for fixed in ways]
    set_up, runs = time.process_time() - start, []
    for focus in _FOCUS:
        start, found, upper = time.process_time(), 0.0, 0.0
        for own in differences:
            config = veritas.Config(veritas.HeuristicType.MAX_OUTPUT)
            config.focal_eps, config.ignore_state_when_worse_than = focus, found
            search = config.get_search(own)
            while search.steps(100) == veritas.StopReason.NONE:
                if time.process_time() - start > seconds:
                    break
            bounds = search.current_bounds()
            found = max(found, bounds.atleast if search.num_solutions() else 0.0)
            upper = max(upper, bounds.best if math.isfinite(bounds.best) else found)
        runs.append(Figures(found, upper, set_up, time.process_time() - start))
    return min(runs, key=lambda run: (round(run.upper, 4), run.search))


def by_butfor(model: XGBClassifier, people: pd.DataFrame, name: str, seconds: float) -> Figures:
    problem = load(model, protected=name, data=people)
    margin, variants = problem.model.opened(), problem.variants
    while not isinstance(margin.graph.output.operation, TreeEnsemble):
        margin = replace(margin, graph=margin.graph.before_output)
    with open_workers(1) as workers, patch("time.monotonic", time.process_time):
        someone = np.array([[feature.low for feature in variants.schema.features]])
        change_bounder(margin, variants, Budget())  # these two compile, or load, the kernels
        replace(margin).predict(someone)
        start = time.process_time()
        bounder = change_bounder(margin, variants, Budget())
        margin.predict(someone)  # makes the tables by which the model is run on what is found
        ready = time.process_time()
        found, upper = bound_change(
            bounder, margin, variants, Budget(seconds), workers, close_enough=0
        )
        return Figures(found.size, upper, ready - start, time.process_time() - ready)


def measure(name: str, seconds: float) -> list[str]:
    table, trees, depth, rate = MODELS[name]
    people, labels = numbered(table).iloc[:, :-1], numbered(table).iloc[:, -1]
    model = XGBClassifier(n_estimators=trees, max_depth=depth, learning_rate=rate, n_jobs=1)
    question = model.fit(people, labels), people, _PROTECTED[table], seconds
    theirs, ours = by_veritas(*question), by_butfor(*question)
    if theirs.found > ours.upper or ours.found > theirs.upper + 1e-4:
        raise SystemExit(f"The two tools contradict each other on {name}: {theirs}, {ours}")
    return [name, *theirs.shown(), *ours.shown()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="MODEL", help=", ".join(MODELS))
    parser.add_argument("--seconds", type=float, default=10)
    asked = parser.parse_args()
    print_table(
        ["Model", "Veritas", "Set-up, s", "Search, s", "butfor", "Set-up, s", "Search, s"],
        (measure(name, asked.seconds) for name in asked.models or MODELS),
    )


if __name__ == "__main__":
    main()
