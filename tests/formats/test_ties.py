"""A tie is decided as the model's library decides it, in the counts and by every prover."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import GradientBoostingClassifier, HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier

import butfor
from butfor._core.graph.decision import Threshold
from butfor._core.loading.checks import compare_with_library
from butfor._core.loading.load import load
from butfor._core.space.schema import Schema

GRID = pd.DataFrame(product(range(2), range(6)), columns=["sex", "x"])


def logistic(weights, intercepts):
    model = LogisticRegression().fit(GRID, GRID.x % max(2, len(weights)))
    model.coef_, model.intercept_ = np.array(weights, float), np.array(intercepts, float)
    return model


def boosted(rate):
    """Its margins are as small as its rate, and their sign is that of sex."""
    model = GradientBoostingClassifier(n_estimators=1, learning_rate=rate, init="zero")
    return model.fit(GRID, GRID.sex)


def histogram():
    model = HistGradientBoostingClassifier(max_iter=1, learning_rate=1e-18, min_samples_leaf=1)
    return model.fit(GRID, GRID.sex)


def at_one_half():
    model = FixedThresholdClassifier(LogisticRegression(), threshold=0.5).fit(GRID, GRID.sex)
    model.estimator_ = logistic([[-1e-17, 0]], [0])
    return model


@pytest.mark.parametrize(
    ("make", "flipped"),
    [
        (lambda: logistic([[-0.05, 0.1]], [-0.3]), 2),
        (lambda: logistic([[1e-17, 0]], [0]), 12),
        (lambda: logistic([[1, 1]], [-3]), 2),
        (lambda: logistic([[0, 0], [1e-17, 0], [0, -1]], [0, 0, 0]), 12),
        (lambda: boosted(1e-18), 12),
        (histogram, 12),
    ],
    ids=["decimal", "tiny", "exact", "softmax", "boosting", "histogram"],
)
def test_counts_bounds_and_certificates_follow_the_librarys_ties(make, flipped, tmp_path):
    model = make()
    assert (model.predict(GRID) != model.predict(GRID.assign(sex=1 - GRID.sex))).sum() == flipped
    question = {"data": GRID, "protected": "sex", "boxes": 200}
    audited = butfor.audit(model, max_flipped=0, **question)
    assert audited.data.flipped == flipped
    assert audited.gates[0].outcome == "failed"
    proved = butfor.prove(model, certificate=tmp_path / "proof.npz", **question)
    for result in (audited, proved):
        assert result.verdict == "unfair"
        assert result.rate.lower <= flipped / 12 <= result.rate.upper
        assert "disagrees" not in (result.obstacle or "")


def test_the_integer_program_does_not_rule_out_a_tie_that_sampling_would_miss():
    """Only x = 0 flips, of a billion values, and its two probabilities are both one half."""
    model = logistic([[1e-17, -1]], [0])
    features = [
        {"name": name, "type": "integer", "min": 0, "max": top}
        for name, top in [("sex", 1), ("x", 10**9)]
    ]
    result = butfor.prove(model, schema=Schema(features=features), protected="sex", boxes=200)
    assert result.verdict != "fair"
    assert result.rate.upper >= 1e-9


def test_a_threshold_of_the_users_own_is_on_the_probability():
    model = logistic([[1e-17, 0]], [0])
    subject = load(model, data=GRID, protected="sex", threshold=0.5)
    assert not subject.model.decide(subject.data.rows).any()
    assert compare_with_library(subject, 0) is None


def test_a_fixed_threshold_classifier_decides_on_the_probability():
    subject = load(model := at_one_half(), data=GRID, protected="sex")
    assert (
        subject.model.decide(subject.data.rows).tolist() == model.predict(GRID).tolist() == [1] * 12
    )


@pytest.mark.parametrize("weights", [[1e-17, 0], [1e-17, -1]], ids=["on every row", "on a few"])
def test_a_tie_that_is_misread_is_not_excused(weights):
    subject = load(logistic([weights], [0]), data=GRID, protected="sex")
    assert compare_with_library(subject, 0) is None
    misread = replace(subject, model=replace(subject.model, rule=Threshold()))
    assert "scores 0.5 and is decided otherwise" in compare_with_library(misread, 0)
    assert compare_with_library(replace(misread, data=None), 0)
