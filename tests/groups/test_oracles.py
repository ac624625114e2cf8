"""Each figure agrees with the library that the field uses for it, on seeded random tables."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from fairlearn import metrics
from pytest import approx
from scipy import stats
from sklearn.metrics import accuracy_score, precision_score, roc_auc_score
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint, proportions_ztest

from butfor import disparity
from tests.groups.logs import by_name, random_log

SEEDS = range(3)
ASKED = {"protected": "race,sex", "decision": "selected", "label": "able"}


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr("butfor._core.groups.scores._BLOCK", 70)
    monkeypatch.setattr("butfor._core.groups.scores._STRIDE", 7)
    monkeypatch.setattr("butfor._core.space.tables.stream.PART_CELLS", 800)


@pytest.mark.parametrize(("seed", "weight"), [(0, None), (1, "count"), (2, "fraction")])
def test_rates_agree_with_fairlearn(seed, weight):
    log = random_log(seed, 1500)
    log["fraction"] = np.where(log.index < 900, 1, log["count"] / 3)  # which a late part shows
    measures = {
        "approval": metrics.selection_rate,
        "wrongly_refused": metrics.false_negative_rate,
        "wrongly_approved": metrics.false_positive_rate,
        "precision": precision_score,
        "accuracy": accuracy_score,
    }
    weights = {name: {"sample_weight": log[weight]} for name in measures if weight}
    frame = metrics.MetricFrame(
        metrics=measures,
        y_true=log.able,
        y_pred=log.selected,
        sensitive_features=log[["race", "sex"]],
        sample_params=weights,
    )
    result = disparity(log, **ASKED, weight=weight, max_error_gap=1)
    for name, group in by_name(result, -1).items():
        found = group.approval, group.wrongly_refused, group.wrongly_approved
        found += group.errors.precision.share, group.errors.accuracy.share
        assert found == approx(tuple(frame.by_group.loc[name]))
    assert result.groupings[-1].ratio == approx(frame.ratio()["approval"])
    assert result.gates[0].upper == approx(frame.difference().iloc[1:3].max())
    if weight == "fraction":
        kish = log.fraction.sum() ** 2 / (log.fraction**2).sum()
        wilson = proportion_confint(result.everyone.approval * kish, kish, method="wilson")
        assert result.everyone.interval == approx(wilson)


@pytest.mark.parametrize("seed", SEEDS)
def test_tests_and_intervals_agree_with_scipy_and_statsmodels(seed):
    log = random_log(seed)
    result = disparity(log, **ASKED, within="office", reference="race=White")
    groups = by_name(result)
    top = groups.pop("White")
    assert {group.test for group in groups.values()} == {"z", "fisher"}
    for race, group in groups.items():
        counts, sizes = [group.selected, top.selected], [group.rows, top.rows]
        z, p = proportions_ztest(counts, sizes)
        if group.test == "fisher":
            p = stats.fisher_exact([counts, np.subtract(sizes, counts)]).pvalue
        assert (group.z, group.p_value) == approx((z, p))
        assert group.interval == approx(proportion_confint(counts[0], sizes[0], method="wilson"))
        pair = log[log.race.isin([race, "White"])]
        tables = [
            [[((s.race == r) & (s.selected == y)).sum() for y in (1, 0)] for r in (race, "White")]
            for _, s in pair.groupby("office")
        ]
        oracle, found = sm.stats.StratifiedTable(tables), group.within
        assert (found.odds_ratio, found.ratio) == approx(
            (oracle.oddsratio_pooled, oracle.riskratio_pooled)
        )
        assert found.interval == approx(oracle.oddsratio_pooled_confint())
        if found.statistic:  # statsmodels lets the correction overshoot zero
            assert found.p_value == approx(oracle.test_null_odds(correction=True).pvalue)
    holm = multipletests([group.p_value for group in groups.values()], method="holm")[1]
    assert [group.p_holm for group in groups.values()] == approx(holm)


@pytest.mark.parametrize("favorable", ["high", "low"])
@pytest.mark.parametrize("seed", SEEDS)
def test_scores_agree_with_numpy_scipy_and_scikit_learn(seed, favorable):
    log = random_log(seed, 600 + seed)
    asked = {"score": "score", "label": "able", "weight": "count", "favorable": favorable}
    result = disparity(log, protected="race", **asked, reference="White")
    log = log.loc[log.index.repeat(log["count"])]
    median, sign = np.median(log.score), 1 if favorable == "high" else -1
    assert result.terms.median == median
    white = log.score[log.race == "White"]
    for race, group in by_name(result).items():
        own = log[log.race == race]
        assert group.approval == approx((sign * own.score > sign * median).mean())
        assert group.above_median.share == approx((own.score > median).mean())
        assert group.auc.value == approx(roc_auc_score(own.able, sign * own.score))
        assert group.auc.interval == approx(delong(own.able == 1, sign * own.score))
        bands = own.groupby(np.searchsorted([b.up_to for b in group.calibration], own.score))
        assert [b.favorable.share for b in group.calibration] == approx(list(bands.able.mean()))
        assert [b.mean_score for b in group.calibration] == approx(list(bands.score.mean()))
        if race != "White":
            welch, scale = stats.ttest_ind(own.score, white, equal_var=False), 100 / log.score.std()
            found = group.standardized
            assert found.smd == approx(scale * (own.score.mean() - white.mean()))
            assert found.p_value == approx(welch.pvalue)
            assert found.interval == approx([scale * end for end in welch.confidence_interval()])


def delong(good, scores):
    pairs = (np.sign(scores[good].to_numpy()[:, None] - scores[~good].to_numpy()) + 1) / 2
    auc = pairs.mean()
    error = sum(pairs.mean(axis).var(ddof=1) / pairs.shape[1 - axis] for axis in (0, 1)) ** 0.5
    ends = np.log(auc / (1 - auc)) + np.array([-1, 1]) * stats.norm.isf(0.025) * error / auc / (
        1 - auc
    )
    return tuple(1 / (1 + np.exp(-ends)))


@pytest.mark.parametrize("outcome", ["decision", "score"])
def test_the_linear_estimate_agrees_with_statsmodels(outcome):
    log, columns = random_log(1, 900), ["p_a", "p_b", "p_c"]
    log[columns] = np.random.default_rng(0).dirichlet([0.5, 0.4, 0.3], len(log))
    log.loc[:9, columns] = np.nan
    asked = {outcome: "selected" if outcome == "decision" else "score"}
    result = disparity(log, protected="sex,race=p_a+p_b+p_c", **asked, reference="sex=male,race=a")
    assert result.groupings[1].unknown == 10 and by_name(result)["male"].weighted is None
    log["y"] = 1.0 * (log.selected if outcome == "decision" else log.score > log.score.median())
    known = log.dropna()
    design = pd.DataFrame(
        {f"{sex} {c}": known[c] * (known.sex == sex) for sex in ("female", "male") for c in columns}
    )
    fit = sm.OLS(known.y, design).fit(cov_type="HC0")
    for name in design.columns.drop("male p_a"):
        group = by_name(result, -1)[tuple(name.split())]
        assert group.approval == approx(np.average(known.y, weights=design[name]))
        assert group.linear.approval == approx(fit.params[name])
        assert group.linear.interval == approx(tuple(fit.conf_int().loc[name]))
        contrast = 1.0 * (design.columns == name) - (design.columns == "male p_a")
        assert group.linear.p_value == approx(float(fit.t_test(contrast).pvalue))


def test_each_class_of_a_tier_has_its_own_figures():
    log = random_log(0).assign(tier=lambda log: np.digitize(log.score, [-1, 1]))
    result = disparity(log, protected="race", decision="tier", favorable="1,2")
    shares = pd.crosstab(log.race, log.tier, normalize="index")
    for race, group in by_name(result).items():
        assert group.approval == approx(1 - shares.loc[race, 0])
        ratios = [group.classes[tier].ratio for tier in "012"]
        assert ratios == approx(list(shares.loc[race] / shares.max()))
