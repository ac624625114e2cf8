"""Counting by convolution, and the carving of constraints, against listing every point."""

from functools import reduce
from typing import NamedTuple

import numpy as np
import pytest

from butfor._core.certify import regions
from butfor._core.certify.counting import Terms, histogram_size, share_positive
from butfor._core.certify.regions import Regions
from butfor._core.runtime.kernels import fast_kernel
from butfor._core.runtime.kernels.views import allocate, floats, packed
from butfor._core.space.measure import Measure
from butfor._core.space.schema import Feature, Schema
from butfor._core.space.variants import Variants
from tests.certify.small_models import everybody

SCHEMA = Schema(
    features=(
        Feature(name="sex", type="category", values=("f", "m")),
        Feature(name="a", type="integer", min=-4, max=5, missing=True),
        Feature(name="b", type="integer", min=-3, max=8),
        Feature(name="kids", type="category", values=(0, 2, 5), missing=True),
    )
)


class Sum(NamedTuple):
    values: np.ndarray = floats("values")
    terms: Terms = Terms()


@fast_kernel
def count_sum(constant, given, bins):
    return share_positive(constant, given.values, given.terms, len(given.terms.starts) - 1, bins)


def count(constant, values, chances, starts, bins):
    given = allocate(Sum(), values=len(values), terms=len(starts), bins=histogram_size(bins))
    given.values[:], given.terms.chances[:], given.terms.starts[:] = values, chances, starts
    return count_sum(constant, packed(given), bins)


@pytest.mark.parametrize("whole", [False, True], ids=["any values", "ties"])
def test_a_count_is_below_the_true_share_and_near_it(whole):
    rng = np.random.default_rng(0)
    for _ in range(300):
        sizes = rng.integers(1, 7, rng.integers(1, 7))
        terms = [rng.normal(size=size) * 10 ** rng.uniform(-1, 1) for size in sizes]
        terms = [np.rint(term) if whole else term for term in terms]
        chances = [rng.dirichlet(np.ones(size)) for size in sizes]
        sums, weights = reduce(np.add.outer, terms), reduce(np.multiply.outer, chances)
        constant = -rng.choice(sums.ravel()) + (0 if whole else rng.normal())
        bins, starts = int(rng.choice([1, 7, 100, 3000])), np.cumsum([0, *sizes])
        share = count(constant, np.hstack(terms), np.hstack(chances), starts, bins)
        loss = len(sizes) * np.ptp(sums) / bins + 1e-6
        assert weights[sums + constant > loss].sum() - 1e-9 <= share
        assert share <= weights[sums + constant > 0].sum() + 1e-14
        assert share < 1 or (sums + constant > 0).all()


@pytest.mark.parametrize("most", [6, 4096], ids=["cut short", "in full"])
@pytest.mark.parametrize(
    "where",
    [
        "a + b < 3",
        "a != 2 and not missing(kids)",
        "b / a > 1 or a * a == b",
        "abs(a) ** 2 - b // 2 >= kids",
        "max(a, b) % 3 == 1",
        '(a if sex == "f" else -b) > min(kids, 1)',
        "isfinite(1 / b) and kids in [0, 5]",
        "a",
    ],
)
def test_regions_hold_everybody_whom_a_condition_admits(where, most, monkeypatch):
    monkeypatch.setattr(regions, "MAX_REGIONS", most)
    variants, measure = Variants.of(SCHEMA, "sex", where), Measure.uniform(SCHEMA)
    carved, rows = Regions.of(variants, measure), everybody(SCHEMA)
    inside, admitted = carved.boxes.contains(rows), variants.admits(rows)
    assert inside.sum(axis=0).max() == 1
    assert inside.any(axis=0)[admitted].all()
    somebody = variants.admits(variants.expand(rows))
    for region, own in enumerate(inside):
        assert carved.least[region] <= admitted[own].mean() <= carved.most[region]
        assert (somebody[own] <= carved.variants[region]).all()
        assert not carved.sure[region] or (somebody[own] == carved.variants[region]).all()
    assert most == 6 or (carved.sure.all() and (carved.least == carved.most).all())
