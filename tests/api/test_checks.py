"""The checks that a model is what butfor takes it for."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import butfor
from butfor._core.formats.sklearn import predictors
from butfor._core.loading.checks import compare_with_library, is_noisy
from butfor._core.loading.load import load
from tests.formats.applicants import people, target, usual


@pytest.fixture(scope="module")
def pipeline():
    return usual(LogisticRegression()).fit(people(), target())


def test_a_misread_graph_is_not_certified_and_the_library_decides(pipeline, monkeypatch):
    assert compare_with_library(load(pipeline, data=people(), protected="sex"), 0) is None
    dense = predictors.Dense

    def without_sex(weights, bias):
        return dense(np.vstack([weights[:-2], 0 * weights[-2:]]), bias)

    monkeypatch.setattr(predictors, "Dense", without_sex)
    result = butfor.audit(pipeline, data=people(), protected="sex", seconds=0.5)
    assert (result.verdict, result.rate.lower, result.rate.upper) == ("unfair", 0, 1)
    assert "disagrees with scikit-learn" in result.obstacle


def test_a_misread_threshold_is_caught_though_the_scores_agree(pipeline):
    subject = load(pipeline, data=people(), protected="sex")
    moved = replace(subject.model, rule=replace(subject.model.rule, cut=0.6))
    assert "disagrees" in compare_with_library(replace(subject, model=moved), 0)


@pytest.mark.parametrize(
    ("function", "noisy"),
    [
        (lambda rows: rows.income > 0, False),
        (lambda rows: np.random.default_rng(0).random(len(rows)) < 0.5 + rows.income / 9, True),
        (lambda rows: rows.income > rows.income.quantile(0.7), True),
    ],
    ids=["steady", "seeded", "ranks its batch"],
)
def test_a_model_that_depends_on_its_batch_is_noisy(function, noisy):
    subject = load(function, data=people(), protected="sex")
    assert is_noisy(subject.model, subject.data.rows[:200], seed=0) == noisy
