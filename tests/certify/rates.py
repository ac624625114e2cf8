"""Running the certifier to its end, and the true rate of a domain small enough to list."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import fields

import numpy as np

from butfor._core.certify.bounder import Bounded, Status
from butfor._core.certify.rate import Refinement
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import Workers
from tests.certify.small_models import everybody


def certify(
    model, variants, budget=None, *, workers=1, checkpoint=None, max_boxes=None,
    until_witness=False, **options,
):  # fmt: skip
    budget = budget or Budget()
    refinement = Refinement(model, variants, budget, **options)
    if checkpoint:
        refinement.keep_in(checkpoint)
    with ThreadPoolExecutor(workers) as threads:
        limits = {"max_boxes": max_boxes, "until_witness": until_witness}
        return refinement.run(budget, Workers(threads, workers), **limits)


def partitions(model, variants):
    """Split every open box, again and again. Yield the bounder, and each time all the leaves."""
    bounder = Refinement(model, variants, Budget()).partition.bounder
    leaves = [bounder.start()]
    while (is_open := leaves[-1].status == Status.OPEN).any():
        last = leaves.pop()
        leaves.append(Bounded(*(getattr(last, field.name)[~is_open] for field in fields(last))))
        leaves.append(bounder.refine(last.states[is_open]))
        yield bounder, leaves


def brute_force(model, variants, measure=None):
    """Return the admitted individuals, the chance of each, and who has a witness."""
    rows = everybody(model.schema)
    rows, chances = rows[variants.admits(rows)], 1.0
    for marginal, codes in zip(measure.marginals, rows.T, strict=True) if measure else ():
        place = np.searchsorted(marginal.starts, np.nan_to_num(codes), side="right") - 1
        each = (marginal.shares / (marginal.ends - marginal.starts))[place]
        chances = chances * np.where(np.isnan(codes), marginal.missing, each)
    expanded = variants.expand(rows)
    outcomes = model.decide(expanded.reshape(-1, rows.shape[1])).reshape(len(rows), -1)
    somebody = variants.admits(expanded)
    spread = np.where(somebody, outcomes, -np.inf).max(axis=1)
    spread -= np.where(somebody, outcomes, np.inf).min(axis=1)
    chances = np.broadcast_to(chances, len(rows))
    return rows, chances / chances.sum(), spread > model.rule.gap


def true_rate(model, variants, measure=None):
    _, chances, flipped = brute_force(model, variants, measure)
    return min(1.0, chances[flipped].sum())


def assert_closes(model, variants, *, within=2e-3, measure=None):
    """The bounds hold the true rate early on, and end `within` of it. Return that rate."""
    rate = true_rate(model, variants, measure)
    for boxes in (3, 40, None):
        bounds = certify(model, variants, max_boxes=boxes, measure=measure)
        assert bounds.lower <= rate <= bounds.upper, boxes
        assert not (bounds.fair and rate)
    assert bounds.finished
    assert bounds.upper - bounds.lower <= within
    return rate
