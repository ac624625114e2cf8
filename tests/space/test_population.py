import numpy as np
import pytest

from butfor._core.runtime.budget import Budget
from butfor._core.space.boxes import Boxes
from butfor._core.space.population import fit_mixture
from butfor._core.space.schema import Feature, Schema

SCHEMA = Schema(
    features=(
        Feature(name="job", type="category", values=("clerk", "boss", "king")),
        Feature(name="pay", type="real", min=0, max=1e6, missing=True),
        Feature(name="gain", type="integer", min=0, max=99_999),
    )
)


def table(count):
    random = np.random.default_rng(0)
    boss = random.random(count) < 0.25
    pay = np.where(boss, random.uniform(500, 900, count), random.uniform(10, 50, count))
    pay[random.random(count) < 0.1] = np.nan
    return np.column_stack([boss, pay, random.integers(5000, size=count) * (pay > 800)])


def test_a_mixture_keeps_common_values_gaps_and_what_goes_together():
    rows = table(4000)
    job, pay, gain = fit_mixture(SCHEMA, rows, Budget(), 0).draw(50_000, np.random.default_rng(1)).T
    assert (gain == 0).mean() == pytest.approx((rows[:, 2] == 0).mean(), abs=0.01)
    assert np.isnan(pay).mean() == pytest.approx(0.1, abs=0.02)
    assert (pay[job == 1] < 50).mean() < 0.03 and (gain[job == 0] > 0).mean() < 0.01
    assert job.max() == 1 and np.nanmin(pay) >= 10 and np.nanmax(pay) <= 900


def test_draws_follow_the_same_measure_that_is_certified():
    mixture = fit_mixture(SCHEMA, table(600), Budget(), 0)
    drawn = mixture.draw(100_000, np.random.default_rng(1))
    low, high = Boxes.domain(SCHEMA).cut(1, np.array([612.5]))
    boxes = Boxes.joined([*low.cut(0, np.array([0.0])), *high.cut(2, np.array([1234.0]))])
    masses = mixture.weights @ [each.mass(boxes) for each in mixture.components]
    assert masses.sum() == pytest.approx(1)
    np.testing.assert_allclose(boxes.contains(drawn).mean(axis=1), masses, atol=0.005)


@pytest.mark.parametrize("seconds", [0, None])
def test_one_row_is_a_population_even_with_no_time(seconds):
    row = np.array([[2, np.nan, 99_999]])
    drawn = fit_mixture(SCHEMA, row, Budget(seconds), 0).draw(5, np.random.default_rng(0))
    np.testing.assert_array_equal(drawn, row.repeat(5, axis=0))
