"""A 95% interval holds the truth about 19 times in 20. Each group of a log is one trial."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from butfor import disparity
from butfor._core.groups.shares import share_interval
from tests.groups.logs import by_name

TRIALS = 600  # the standard error of a coverage is then 0.9 points


def covers(intervals, truth):
    return 0.92 < np.mean([low <= truth <= high for low, high in intervals]) < 0.985


@pytest.mark.parametrize(("share", "people"), [(0.5, 40), (0.05, 100), (0.9, 25)])
def test_of_a_rate(share, people):
    counts = np.random.default_rng(0).binomial(people, share, 4_000)
    assert covers([share_interval((count, people)) for count in counts], share)


def trials(people, rng):
    """Return a log with a group for each trial, and a reference so large that it is the truth."""
    names = np.append(np.repeat(np.arange(TRIALS), people), np.full(100_000, -1))
    log = pd.DataFrame({"group": names, "trial": names >= 0})
    return log.assign(able=rng.random(len(log)) < 0.4, office=rng.integers(3, size=len(log)))


def test_of_the_auc_the_standardized_difference_and_the_odds_within_strata():
    log = trials(120, rng := np.random.default_rng(0))
    log["score"] = rng.normal(size=len(log)) + 1.2 * log.able - 0.3 * log.trial
    log["hired"] = rng.logistic(size=len(log)) < log.office - 1 + np.log(0.6) * log.trial
    asked = {"decision": "hired", "score": "score", "label": "able", "within": "office"}
    result = disparity(log, protected="group", **asked, reference="-1")
    groups = [group for group in result.groupings[0].groups if not group.reference]
    high = result.terms.better == "high"
    assert covers([g.auc.interval for g in groups], norm.cdf((1.2 if high else -1.2) / 2**0.5))
    assert covers([g.standardized.interval for g in groups], -30 / log.score.std())
    assert covers([g.within.interval for g in groups], 0.6)


def test_of_a_rate_under_sampling_weights():
    log = trials(150, rng := np.random.default_rng(0))
    log["weight"] = rng.lognormal(3, 0.8, len(log))
    result = disparity(log, protected="group", decision="able", weight="weight")
    assert covers([group.interval for group in result.groupings[0].groups], 0.4)


def test_of_the_ratios_from_probabilities():
    rng, found = np.random.default_rng(0), []
    for _ in range(200):
        chance = rng.beta(0.45, 1.05, 800)
        hired = rng.random(800) < 0.7 - 0.2 * (rng.random(800) < chance)
        log = pd.DataFrame({"a": 1 - chance, "b": chance, "hired": hired})
        result = disparity(log, protected="race=a+b", decision="hired", reference="a")
        found.append(by_name(result)["b"])
    assert covers([group.linear.ratio_interval for group in found], 0.5 / 0.7)
    # The mean chance is 0.58 when weighted by itself, and 0.18 when weighted by its complement.
    weighted = (0.7 - 0.2 * 0.58) / (0.7 - 0.2 * 0.18)
    assert covers([group.weighted.ratio_interval for group in found], weighted)
