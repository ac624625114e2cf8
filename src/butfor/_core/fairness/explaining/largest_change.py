"""How much: the largest change in score that the protected features can cause."""

import math

import numpy as np

from butfor._core.certify.change.largest import ChangeBounder, bound_change, change_bounder
from butfor._core.errors import UnsupportedError
from butfor._core.fairness.explaining.certifier import Certifier
from butfor._core.graph.model import GraphModel, Model
from butfor._core.graph.witness import Pair
from butfor._core.loading.problem import Problem
from butfor._core.results.explanation import Example, LargestChange
from butfor._core.runtime.budget import Budget
from butfor._core.search.climbing import climb


def study_change(
    problem: Problem, certifier: Certifier, budget: Budget, seed: int, boxes: int | None
) -> LargestChange | None:
    """Return None for a model that has no single score."""
    model, variants = problem.model, problem.variants
    if len(model.classes) > 2:
        return None
    rows = np.empty((0, len(model.schema.features))) if problem.data is None else problem.data.rows
    try:
        share = 0.25 if model.is_open else 1
        found = climb(model, variants, rows, budget.portion(share), seed)
    except UnsupportedError:
        return None

    def prepare(opened: GraphModel) -> ChangeBounder:
        return change_bounder(opened, variants, budget, certifier.on_progress)

    upper = math.inf
    if ceilings := certifier.set_up("The largest change is", budget, prepare):
        found, upper = bound_change(
            ceilings, model, variants, budget, certifier.workers, found=found, max_boxes=boxes
        )
    if found.pair is None and upper == math.inf:
        return None
    example = found.pair and scored_example(model, found.pair)
    size = abs(example.score_b - example.score_a) if example else 0.0
    return LargestChange(
        found=size, upper=max(upper, size) if upper < 1e300 else None, example=example
    )


def scored_example(model: Model, pair: Pair) -> Example:
    rows = np.array([pair.a, pair.b])
    library = model.library
    scores = library.scores(rows) if library else model.predict(rows).scores
    a, b = np.asarray(scores, np.float64).reshape(2, -1)[:, -1]
    individual = model.schema.individual
    return Example(a=individual(pair.a), b=individual(pair.b), score_a=a, score_b=b)
