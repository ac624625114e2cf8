"""An audit has the group figures of its decisions' log, and says what carries each gap."""

import numpy as np
import pytest

import butfor
from butfor import InputError
from butfor._core.fairness import gap
from butfor._core.loading.load import load
from butfor._core.runtime.budget import Budget
from butfor._core.verification.check import faults_in
from tests.groups.logs import by_name, flat, random_log

pytestmark = pytest.mark.usefixtures("small_samples")

PEOPLE = random_log(2, 900).rename(columns={"selected": "old"})
OF_A_MODEL = {"flipped", "lose", "gain", "mean_score", "deviation", "standardized", "above_median"}


class Lender:
    feature_names_in_ = np.array(["score"])
    classes_ = np.array([0, 1])

    def __init__(self, cut=0.0):
        self.cut = cut

    def predict_proba(self, people):
        chance = 1 / (1 + np.exp(self.cut - people.score))
        return np.column_stack([1 - chance, chance])

    def predict(self, people):
        return 1 * (people.score > self.cut)


def audit(model, data=PEOPLE, **options):
    return butfor.audit(model, data=data, **{"protected": "race", "boxes": 0} | options)


def test_an_audit_has_the_figures_of_its_own_log():
    people = PEOPLE.assign(able=np.where(PEOPLE.able, "repaid", "defaulted"))
    asked = {
        "protected": "race,sex", "label": "able", "favorable_label": "repaid", "weight": "count",
        "within": "office", "previous": "old", "reference": "race=White", "unknown": "Asian",
        "min_group": 0.04, "min_ratio": 0.8, "max_error_gap": 0.1, "author": "Ada",
    }  # fmt: skip
    result = audit(Lender(), people, **asked)
    log = people.assign(now=Lender().predict(people), p=Lender().predict_proba(people)[:, 1])
    logged = butfor.disparity(log, decision="now", score="p", **asked)
    for grouping in range(3):
        ours, theirs = (
            {
                name: g.model_dump(mode="json", exclude=OF_A_MODEL)
                for name, g in by_name(r, grouping).items()
            }
            for r in (result, logged)
        )
        assert (ours.keys(), faults_in(ours, theirs, "groups")) == (theirs.keys(), [])
    assert (result.gates, result.filing) == (logged.gates, logged.filing)
    assert result.everyone.auc and result.data.rows == len(people)
    assert butfor.verify(result, model=Lender(), data=people).passed


def test_several_classes_can_be_favorable():
    def tier(people):
        return np.digitize(people.score + (people.sex == "male"), [-1, 1])

    result = audit(tier, protected="sex", favorable="1,2", min_ratio=0.5)
    women, score = by_name(result)["female"], PEOPLE.score[PEOPLE.sex == "female"]
    assert (result.favorable, result.status) == ((1, 2), 0)
    assert (women.selected, women.gain) == ((score >= -1).sum(), 0)
    assert women.lose == ((score < -1) & (score + 1 >= -1)).sum() < women.flipped
    assert women.classes["2"].approval == (score >= 1).mean()
    assert audit(tier, protected="sex", favorable="1,7", min_ratio=0.1).status == 3


@pytest.mark.parametrize("model", [Lender(), lambda people: 1 * (people.score > 0)])
def test_a_label_that_does_not_fit_is_refused(model):
    with pytest.raises(InputError, match="does not fit the decision: column 'able' has 2"):
        audit(model, PEOPLE.assign(able=PEOPLE.able + 1), label="able")


def test_a_probability_is_no_protected_feature():
    with pytest.raises(InputError, match="looks like the probability of belonging to a group"):
        audit(Lender(), PEOPLE.assign(p_black=np.linspace(0, 1, 900)), protected="p_black")


def test_a_baseline_gives_accuracy_and_a_bound_on_the_decisions_that_changed():
    old = audit(Lender(), label="able").to_baseline()
    compared = audit(Lender(0.3), label="able", baseline=old).baseline
    then, now = (Lender(cut).predict(PEOPLE) for cut in (0, 0.3))
    assert compared.accuracy == ((then == PEOPLE.able).mean(), (now == PEOPLE.able).mean())
    assert compared.changed_at_least == (then != now).sum()  # all moved the same way
    assert audit(Lender(0.3), PEOPLE[1:], baseline=old).baseline.changed_at_least is None


TOWN = PEOPLE[["race", "score"]].assign(
    far=1 * (PEOPLE.race == "Asian"), noise=np.arange(900) % 7, score=PEOPLE.score.round(0)
)


def by_distance(people):
    return 1 * (people.score - 1.5 * people.far > 0)


def test_each_flagged_group_has_its_features_with_intervals(monkeypatch):
    monkeypatch.setattr("butfor._core.fairness.gap._WALKS", 6_000)
    result = audit(by_distance, TOWN, reference="White")
    gaps = {found.low: found for found in result.gaps}
    assert set(gaps) == {name for name, group in by_name(result).items() if group.flagged}
    asian, black = (gaps[race].proxies[0] for race in ("Asian", "Black"))
    assert (asian.feature, asian.predicts_group) == ("far", True)
    assert (black.feature, black.predicts_group) == ("score", False)
    assert black.interval[0] < gaps["Black"].size < black.interval[1]  # it alone differs
    assert "1.00, a proxy" in flat(result) and "noise" not in flat(result)


def test_without_time_the_report_says_so(monkeypatch):
    monkeypatch.setattr("butfor._core.fairness.gap.paced", lambda *_: [slice(0, 5)])
    result = audit(by_distance, TOWN)
    assert {(g.proxies, g.lacking) for g in (result.gap, *result.gaps)} == {((), "time")}
    assert "not enough time to find what carries the gap of Asian" in flat(result)


@pytest.mark.parametrize("walks", [30, 300])
def test_the_interval_of_a_part_covers_its_shapley_value(walks):
    problem = load(by_distance, data=TOWN.drop(columns="noise"), protected="race")
    low, high = (TOWN[TOWN.race == race] for race in ("Asian", "White"))
    rate = {
        (near, good): by_distance((high if good else low).assign(far=1 - near)).mean()
        for near in (0, 1)
        for good in (0, 1)
    }
    exact = (rate[0, 1] - rate[0, 0] + rate[1, 1] - rate[1, 0]) / 2
    problem.model.decide(problem.data.rows)  # a function names its classes as it gives them
    rng, rows, covered = np.random.default_rng(0), problem.data.rows, 0
    for _ in range(100):
        sides = rng.permutation(rows[low.index]), rows[high.index]
        parts, _ = gap._proxies(problem, *sides, gap._Effort(walks, Budget(), Budget()), rng)
        least, most = next(part.interval for part in parts if part.feature == "score")
        covered += least <= exact <= most
    assert covered >= 92
