"""Models that are only called: Fairlearn's mitigators, stacks, and estimators of one's own."""

import numpy as np
import pytest
from fairlearn.postprocessing import ThresholdOptimizer
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator
from sklearn.ensemble import StackingClassifier
from sklearn.linear_model import LogisticRegression

import butfor
from butfor._core.graph.witness import has_witness
from butfor._core.loading.load import load
from tests.formats.applicants import NUMBERS, people, target, usual


def flipped(model, table, protected="sex", **options):
    problem = load(model, data=table, protected=protected, **options)
    assert len(problem.data) == len(table)
    return has_witness(problem.model, problem.variants, problem.data.rows).sum()


def flips(decide, table):
    return int((decide(table.assign(sex="male")) != decide(table.assign(sex="female"))).sum())


def test_a_reduction_gets_its_own_columns_and_its_approvals_are_counted(small_samples):
    table = people()[:400]
    model = ExponentiatedGradient(LogisticRegression(), DemographicParity(), max_iter=3)
    model.fit(table[NUMBERS[:2]], target()[:400], sensitive_features=table.sex)
    result = butfor.audit(model, data=table, protected="sex", seconds=600, workers=1)
    approved = sum(group.approval * group.rows for group in result.groupings[0].groups)
    assert approved == pytest.approx(model._pmf_predict(table[NUMBERS[:2]])[:, 1].sum(), abs=20)
    assert not result.witnesses


@pytest.mark.parametrize("sensitive", [["sex"], ["sex", "band"]])
def test_a_threshold_optimizer_is_told_each_variants_group(sensitive):
    table = people().assign(band=np.where(people().age > 40, "old, or so", "young"))
    model = ThresholdOptimizer(estimator=LogisticRegression(), predict_method="predict_proba")
    model.fit(table[NUMBERS], target(), sensitive_features=table[sensitive])

    def decide(rows):
        return model._pmf_predict(rows[NUMBERS], sensitive_features=rows[sensitive])[:, 1] > 0.5

    variants = table[sensitive].drop_duplicates().to_dict("records")
    expected = np.ptp([1 * decide(table.assign(**own)) for own in variants], axis=0).sum()
    assert flipped(model, table, sensitive, threshold=0.5) == expected > 0
    problem = load(model, data=table, protected=sensitive)
    own = model.predict(table[NUMBERS], sensitive_features=table[sensitive], random_state=0)
    np.testing.assert_array_equal(problem.model.decide(problem.data.rows), own)
    with pytest.raises(butfor.InputError, match=r"job|sensitive feature"):
        flipped(model, table, "job")


def test_a_stack_is_called_with_the_names_of_all_its_members():
    table = people(categories=True)[:200]
    members = [
        ("a", usual(LogisticRegression())),
        ("b", LGBMClassifier(n_estimators=3, verbose=-1)),
    ]
    model = StackingClassifier(members, cv=2).fit(table, target()[:200])
    expected = flips(lambda rows: model.predict(rows.astype(table.dtypes)), table)
    assert flipped(model, table) == expected > 0


class Policy(BaseEstimator):
    def predict(self, rows):
        return np.where(rows.income + (rows.sex == "male") > 1, "approve", "deny")


def test_an_estimator_that_lists_no_classes_is_not_taken_for_a_regression():
    assert flipped(Policy(), people()) == flips(Policy().predict, people()) > 0
