import numpy as np
import pytest
from scipy import stats

from butfor._core.groups.shares import fisher, p_value, ratio_interval, share_interval
from butfor._core.search.estimate import Estimate


@pytest.mark.parametrize("count", [(0, 7), (3, 7), (7, 7), (26, 1_000)])
def test_intervals_of_a_share_agree_with_scipy(count):
    test = stats.binomtest(*count)
    assert share_interval(count) == pytest.approx(tuple(test.proportion_ci(method="wilson")))
    assert Estimate(count[1], count[0]).interval == pytest.approx(tuple(test.proportion_ci()))


@pytest.mark.parametrize(("low", "high"), [((0.3, 40), (0.6, 300)), ((0.05, 25), (0.9, 25))])
def test_the_interval_of_a_ratio_covers_it_about_19_times_in_20(low, high):
    random = np.random.default_rng(0)
    intervals = np.array(
        [
            ratio_interval(*((random.binomial(n, p), n) for p, n in (low, high)))
            for _ in range(2_000)
        ]
    )
    truth = low[0] / high[0]
    assert 0.93 < ((intervals[:, 0] <= truth) & (truth <= intervals[:, 1])).mean() < 0.99


def test_many_equal_groups_seldom_show_a_gap():
    random = np.random.default_rng(0)
    counts = np.sort(random.binomial(80, 0.5, (400, 10)))
    ends = np.array([ratio_interval((c[0], 80), (c[-1], 80), groups=10)[1] for c in counts])
    assert (ends < 1).mean() <= 0.06


def test_significance_agrees_with_scipy():
    large = stats.chi2_contingency([[30, 70], [45, 55], [40, 60]]).pvalue
    assert p_value([(30, 100), (45, 100), (40, 100)]) == pytest.approx(large)
    small = stats.fisher_exact([[1, 7], [6, 2]]).pvalue
    assert p_value([(1, 8), (6, 8)]) == pytest.approx(small, abs=0.01)


def test_the_exact_test_agrees_with_scipy():
    rng = np.random.default_rng(0)
    small = rng.integers(0, 7, (150, 2, 2))
    lopsided = rng.integers(0, [[5, 30], [10**6, 10**7]], (30, 2, 2))
    for table in [*small, *lopsided, np.array([[2, 30_000], [20_000, 10**8]])]:
        one, other = ((int(row[0]), int(row.sum())) for row in table)
        assert fisher(one, other) == pytest.approx(stats.fisher_exact(table).pvalue, rel=1e-6)
