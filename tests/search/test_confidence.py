from fractions import Fraction
from math import comb

import numpy as np
import pytest

from butfor._core.search.confidence import confidence_sequence
from butfor._core.space import sampling
from butfor._core.space.boxes import Boxes
from butfor._core.space.measure import Measure
from butfor._core.space.schema import Schema


@pytest.mark.parametrize("rate", [0.02, 0.3, 0.5, 0.97])
def test_a_run_that_stops_at_the_first_wrong_bound_seldom_finds_one(rate):
    """Follow the chance of every count, so that nothing is simulated."""
    alive = np.ones(1)
    for samples in range(1, 121):
        alive = np.convolve(alive, [1 - rate, rate])
        for found in np.flatnonzero(alive > 1e-12).tolist():
            lower, upper = confidence_sequence(found, samples, 0.1)
            alive[found] *= lower <= rate <= upper
    assert 0.005 < 1 - alive.sum() <= 0.1


@pytest.mark.parametrize(("found", "samples"), [(1, 9), (40, 300), (299, 300)])
def test_the_ends_are_where_the_likelihood_ratio_reaches_one_over_the_risk(found, samples):
    others = samples - found
    mixture = Fraction(comb(2 * found, found) * comb(2 * others, others), comb(samples, found))
    mixture /= 4**samples
    for end in map(Fraction, confidence_sequence(found, samples, 1e-6)):
        assert 10**6 <= mixture / (end**found * (1 - end) ** others) < 1.001e6


def test_no_sample_bounds_nothing():
    assert confidence_sequence(0, 0, 0.5) == (0, 1)


def test_draws_within_boxes_are_those_of_the_domain_that_fall_in_them():
    schema = Schema(
        features=[
            {"name": "a", "type": "category", "values": list("wxyz"), "missing": True},
            {"name": "b", "type": "integer", "min": 3, "max": 8, "missing": True},
            {"name": "c", "type": "real", "min": 0, "max": 4, "missing": True},
        ]
    )
    early, late = Boxes.domain(schema).cut(0, np.array([1.0]))
    parts = [early.cut(1, np.array([8.0]))[1], late.cut(2, np.array([3.9]))[1]]
    boxes = Boxes.joined([*parts, early.cut(1, np.array([4.0]))[0].cut(2, np.array([1.0]))[0]])
    rng = np.random.default_rng(0)
    drawn = sampling.within_boxes(boxes, Measure.uniform(schema).mass(boxes))(100_000, rng)
    everybody = sampling.uniform(schema, 1_000_000, rng)
    fallen = everybody[boxes.contains(everybody).any(axis=0)]
    assert boxes.contains(drawn).any(axis=0).all()
    ours, theirs = (
        np.bincount(np.nan_to_num(rows, nan=9).astype(int) @ [100, 10, 1], minlength=1_000)
        for rows in (drawn, fallen)
    )
    assert np.abs(ours / len(drawn) - theirs / len(fallen)).max() < 0.004
