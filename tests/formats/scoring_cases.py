"""Models of statsmodels, optbinning and Fairlearn for the common loader suite."""

import numpy as np
import pytest
import statsmodels.api as sm
from fairlearn.reductions import DemographicParity, GridSearch
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from statsmodels.formula import api as smf

from tests.formats.applicants import TEXTS, people, target
from tests.formats.case import Case

ADDITIVE = "y ~ income + C(job) + sex + np.log1p(Q('loan amount')) + bs(age, df=4)"
CROSSED = "y ~ sex * job + sex:income + I(income ** 2) + age:np.sqrt(Q('loan amount') / 2 + 1)"
BINOMIAL = {"family": sm.families.Binomial()}


def of_result(result, table, predict=None, classes=(0, 1)):
    def scores(frame):
        return np.asarray((predict or result.predict)(frame))

    def decisions(frame):
        return np.take(classes, 1 * (scores(frame) > 0.5))

    return Case(result, scores, decisions if classes else None, table)


def by_formula(kind, formula, classes=(0, 1), **options):
    def build(folder):
        table, labels = people(), target(len(classes))
        labels = np.take(classes, labels) if classes else labels
        model = kind(formula, table.assign(y=labels), **options)
        result = model.fit(disp=0) if classes else model.fit()
        return of_result(result, table, classes=classes)

    return build


def by_columns(folder):
    table = people(coded=True)

    def design(frame):
        return sm.add_constant(frame[list(table)[::-1]], prepend=False, has_constant="add")

    result = sm.Logit(target(), design(table)).fit(disp=0)
    return of_result(result, table, lambda frame: result.predict(design(frame)))


def of_classifier(model, table):
    columns = list(table)
    return Case(
        model,
        lambda frame: model.predict_proba(frame[columns]),
        lambda frame: model.predict(frame[columns]),
        table,
    )


def grid_search(folder):
    table = people(coded=True).drop(columns="loan amount")
    search = GridSearch(LogisticRegression(), DemographicParity(), grid_size=3)
    search.fit(table, target(), sensitive_features=table.sex)
    return of_classifier(search, table)


def binning(table, **options):
    """optbinning needs an older protobuf than ONNX does, so it is no dependency of the tests."""
    special = {"loan amount": {"special_codes": {"none": [0]}}, "age": {"special_codes": [30, 69]}}
    return pytest.importorskip("optbinning").BinningProcess(
        list(table), categorical_variables=TEXTS, binning_fit_params=special, **options
    )


def scorecard(folder):
    table = people(gaps=True)
    process = binning(table)
    card = pytest.importorskip("optbinning").Scorecard(process, LogisticRegression())
    card.fit(table, target(), metric_special="empirical", metric_missing="empirical")
    return of_classifier(card, table)


def binned_pipeline(folder):
    table = people(gaps=True, coded=True).drop(columns="age").assign(age=people().age)
    process = binning(table, selection_criteria={"iv": {"strategy": "highest", "top": 5}})
    return of_classifier(make_pipeline(process, LogisticRegression()).fit(table, target()), table)


CASES = {
    "statsmodels columns": by_columns,
    "statsmodels logit": by_formula(smf.logit, ADDITIVE),
    "statsmodels probit": by_formula(smf.probit, "y ~ standardize(income) + sex + age"),
    "statsmodels interactions": by_formula(smf.logit, CROSSED),
    "statsmodels words": by_formula(smf.glm, "y ~ income + sex", ("yes", "no"), **BINOMIAL),
    "statsmodels least squares": by_formula(smf.ols, "y ~ sex:income + job + np.log(age)", ()),
    "Fairlearn's grid search": grid_search,
    "optbinning scorecard": scorecard,
    "optbinning pipeline": binned_pipeline,
}
