"""The worked examples of the rules, and of the literature."""

import numpy as np
import pandas as pd
import pytest

from butfor import disparity
from butfor._core.groups.shares import fisher
from tests.groups.logs import by_name, counted, flat

# From the rule that implements New York's Local Law 144: applicants, selected, impact ratio.
BY_SEX = {"Male": (1390, 667, 1), "Female": (1181, 555, 0.979)}
BY_RACE = {
    "Hispanic": (408, 204, 0.97), "White": (797, 412, 1), "Black": (390, 170, 0.84),
    "Pacific Islander": (119, 52, 0.85), "Asian": (616, 302, 0.95),
    "Native American": (41, 18, 0.85), "Two or more": (213, 96, 0.87),
}  # fmt: skip
MEN = [
    (205, 90, 0.841), (412, 215, 1), (226, 95, 0.806), (87, 37, 0.815), (321, 167, 0.997),
    (24, 11, 0.878), (115, 52, 0.866),
]  # fmt: skip
WOMEN = [
    (190, 82, 0.827), (385, 197, 0.981), (164, 75, 0.876), (32, 15, 0.898), (295, 135, 0.877),
    (17, 7, 0.789), (98, 44, 0.860),
]  # fmt: skip
CROSSED = {
    (sex, race): figures
    for sex, column in (("Male", MEN), ("Female", WOMEN))
    for race, figures in zip(BY_RACE, column, strict=True)
}
SCORED_BY_SEX = {"Male": (92, 50, 1), "Female": (76, 34, 0.82)}
SCORED_BY_RACE = {
    "Hispanic": (28, 18, 1), "White": (40, 15, 0.58), "Black": (32, 16, 0.78),
    "Pacific Islander": (8, 5, 0.97), "Asian": (24, 10, 0.65), "Native American": (16, 10, 0.97),
    "Two or more": (20, 10, 0.78),
}  # fmt: skip
# R's UCBAdmissions: admitted and rejected, in departments A to F.
BERKELEY = {
    "men": [(512, 313), (353, 207), (120, 205), (138, 279), (53, 138), (22, 351)],
    "women": [(89, 19), (17, 8), (202, 391), (131, 244), (94, 299), (24, 317)],
}


def audited(counts, *features, **options):
    log = counted({group: figures[:2] for group, figures in counts.items()}, *features)
    return disparity(log, protected=features or "race", decision="selected", **options)


@pytest.mark.parametrize(
    ("table", "features", "digits"),
    [(BY_SEX, ["sex"], 3), (BY_RACE, ["race"], 2), (CROSSED, ["sex", "race"], 3)],
)
def test_the_selection_tables_of_local_law_144(table, features, digits):
    groups = by_name(audited(table, *features), -1)
    found = {name: (g.rows, g.selected, round(g.ratio, digits)) for name, g in groups.items()}
    assert found == table
    assert [name for name, group in groups.items() if group.flagged] == [
        name for name, figures in table.items() if figures[2] < 0.8
    ]


def test_a_category_under_two_percent_keeps_its_count_and_rate():
    result = audited(CROSSED, "sex", "race", min_group=0.02, min_ratio=0.8)
    group = by_name(result, -1)["Female", "Native American"]
    assert (group.rows, group.approval, group.ratio, group.left_out) == (17, 7 / 17, None, "small")
    assert (result.status, audited(CROSSED, "sex", "race", min_ratio=0.8).status) == (0, 1)


@pytest.mark.parametrize("table", [SCORED_BY_SEX, SCORED_BY_RACE])
def test_the_scoring_tables_of_local_law_144(table):
    log = counted({name: figures[:2] for name, figures in table.items()} | {"Unknown": (15, 7)})
    log["score"] = 100 * log.pop("selected") + np.arange(len(log)) % 50
    result = disparity(log, protected="race", score="score", unknown="Unknown", template="ll144")
    groups = by_name(result)
    assert (groups.pop("Unknown").ratio, result.groupings[0].unknown) == (None, 15)
    assert {name: (g.rows, g.selected, round(g.ratio, 2)) for name, g in groups.items()} == table
    assert "Scoring rate" in flat(result) and "unknown: 15 individuals" in flat(result)


@pytest.mark.parametrize(
    ("selected", "ratio", "status"), [(45, 0.75, 1), (48, 0.8, 0), (51, 0.85, 0)]
)
def test_four_fifths(selected, ratio, status):
    result = audited({"Black": (100, selected), "White": (100, 60)}, min_ratio=0.8)
    group = by_name(result)["Black"]
    assert (group.ratio, group.flagged, result.status) == (ratio, bool(status), status)


def test_exactly_four_fifths_is_not_flagged_where_floats_would_say_so():
    cases = [
        (n, k) for n in range(31, 70) for k in range(1, n // 5) if 4 * k / n / (5 * k / n) < 0.8
    ]
    assert cases
    for people, fifth in cases[:5]:
        result = audited(
            {"Black": (people, 4 * fifth), "White": (people, 5 * fifth)}, min_ratio=0.8
        )
        assert (result.status, by_name(result)["Black"].flagged) == (0, False)


def test_twelve_of_forty_against_forty_eight_of_eighty():
    group = by_name(audited({"Black": (40, 12), "White": (80, 48)}))["Black"]
    assert (group.ratio, group.shortfall, group.test) == (0.5, 12, "z")
    assert (round(group.z, 3), round(group.p_value, 5)) == (-3.098, 0.00195)
    assert round(fisher((12, 40), (48, 80)), 5) == 0.00341


def test_bertrand_and_mullainathans_callbacks():
    groups = by_name(audited({"White": (2435, 235), "Black": (2435, 157)}))
    assert [round(100 * groups[race].approval, 2) for race in ("White", "Black")] == [9.65, 6.45]


def test_berkeleys_admissions_reverse_within_departments():
    rows = [
        (sex, department, decision, count)
        for sex, pairs in BERKELEY.items()
        for department, pair in zip("ABCDEF", pairs, strict=True)
        for decision, count in zip(("Admitted", "Rejected"), pair, strict=True)
    ]
    log = pd.DataFrame(rows, columns=["sex", "department", "admit", "count"])
    asked = {"decision": "admit", "weight": "count", "within": "department"}
    result = disparity(log, protected="sex", **asked, reference="sex=women")
    men, women = (by_name(result)[sex] for sex in BERKELEY)
    assert (men.rows, round(men.approval, 3), round(women.approval, 3)) == (2691, 0.445, 0.304)
    odds = men.within.odds_ratio, *men.within.interval
    assert odds == pytest.approx((0.9046968, 0.7719074, 1.0603298), abs=1e-7)
    assert (round(men.within.statistic, 4), round(men.within.p_value, 4)) == (1.4269, 0.2323)
    assert "overall, men is admitted more often than women, but less often within" in flat(result)


def probable(by_race, by_chance, rows=100_000, seed=0):
    """Var(b) / (b̄(1 - b̄)) is 0.4 for this beta distribution, whose mean is 0.3."""
    rng = np.random.default_rng(seed)
    chance = rng.beta(0.45, 1.05, rows)
    black = rng.random(rows) < chance
    approved = rng.random(rows) < 0.6 + by_race * black + by_chance * chance
    log = pd.DataFrame({"p_black": chance, "p_white": 1 - chance, "approved": approved})
    asked = {"decision": "approved", "reference": "race=white"}
    result = disparity(log, protected="race=p_white+p_black", **asked)
    return by_name(result)["p_black"], chance, approved[black].mean() - approved[~black].mean()


@pytest.mark.parametrize(
    ("by_race", "by_chance", "true", "weighted", "linear"),
    [
        (-0.2, 0, -0.200, -0.080, -0.199),
        (0, -0.2, -0.080, -0.082, -0.204),
        (-0.1, -0.1, -0.143, -0.081, -0.202),
        (-0.2, 0.1, -0.161, -0.040, -0.100),
    ],
)
def test_the_two_estimates_from_probabilities(by_race, by_chance, true, weighted, linear):
    group, chance, gap = probable(by_race, by_chance)
    found = gap, group.weighted.difference, group.linear.difference
    assert found == pytest.approx((true, weighted, linear), abs=0.012)
    shrinkage = chance.var() / (chance.mean() * (1 - chance.mean()))
    assert group.weighted.difference == pytest.approx(group.linear.difference * shrinkage)
    assert group.approval == group.weighted.approval
