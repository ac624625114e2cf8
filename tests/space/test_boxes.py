"""Boxes and their mass under a measure."""

import numpy as np
import pytest

from butfor._core.space.boxes import Boxes
from butfor._core.space.measure import Marginal, Measure
from butfor._core.space.sampling import uniform
from butfor._core.space.schema import Feature, Schema

SCHEMA = Schema(
    features=(
        Feature(name="job", type="category", values=("a", "b", "c"), missing=True),
        Feature(name="age", type="integer", min=18, max=27, missing=True),
        Feature(name="debt", type="real", min=-1, max=3),
    )
)


def partition():
    boxes = Boxes.domain(SCHEMA)
    for feature, last in ((0, 1.0), (1, 27.0), (2, 0.5)):
        boxes = Boxes.joined(boxes.cut(feature, np.full(len(boxes), last)))
    return boxes


def test_cutting_keeps_everybody_in_exactly_one_box():
    rows = uniform(SCHEMA, 2000, np.random.default_rng(0))
    rows[:500, 2] = 0.5
    assert (partition().contains(rows).sum(axis=0) == 1).all()


def test_a_draw_lies_in_its_own_box():
    boxes = partition()[np.repeat(np.arange(8), 30)]
    assert boxes.contains(boxes.draw(np.random.default_rng(0))).diagonal().all()


def test_mass_is_the_share_of_draws():
    skewed = Marginal(SCHEMA["debt"], np.array([-1.0, 0.0, 2.0]), np.array([0.7, 0.2, 0.1]))
    measure = Measure((*Measure.uniform(SCHEMA).marginals[:2], skewed))
    shares = partition().contains(measure.draw(100_000, np.random.default_rng(0))).mean(axis=1)
    assert measure.mass(partition()) == pytest.approx(shares, abs=0.006)
    assert measure.mass(partition()).sum() == pytest.approx(1)


def test_one_value_in_a_quadrillion_keeps_its_precision():
    marginal = Marginal.uniform(Feature(name="id", type="integer", min=1, max=10**15))
    codes = np.array([9e14])
    assert marginal.weight(codes, codes) == pytest.approx(1e-15, rel=1e-14, abs=0)
