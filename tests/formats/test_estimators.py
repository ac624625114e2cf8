"""Estimators that have no graph, or that cannot be used at all."""

import numpy as np
import pytest
from lightgbm import LGBMRegressor
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from statsmodels.formula.api import logit
from xgboost import XGBClassifier

from butfor import InputError
from butfor._core.graph.opaque import OpaqueModel
from butfor._core.loading.load import load, load_model
from tests.formats.applicants import people, target, usual
from tests.formats.recorded.scorecard import recorded_scorecard
from tests.formats.tabular_cases import LGBM, XGB, as_json, as_text


class Contrary(LogisticRegression):
    def predict(self, table):
        return 1 - super().predict(table)


class Untouched(TransformerMixin, BaseEstimator):
    def fit(self, table, labels=None):
        return self

    def transform(self, table):
        return table


def logged():
    steps = make_column_transformer(
        (FunctionTransformer(np.sin), ["age"]), (OneHotEncoder(), ["sex"])
    )
    return make_pipeline(steps, LogisticRegression())


CODED = {"coded": True}
OPAQUE = [
    (logged(), 2, {}, "step 'columntransformer__functiontransformer' (FunctionTransformer)"),
    (usual(Contrary()), 2, {}, "step 'model' (Contrary)"),
    (usual(KNeighborsRegressor()), 0, {}, "step 'model' (KNeighborsRegressor)"),
    (make_pipeline(Untouched(), usual(LogisticRegression())), 3, {}, "'untouched' (Untouched)"),
    (CalibratedClassifierCV(usual(LogisticRegression()), cv=2), 3, {}, "CalibratedClassifierCV"),
    (BaggingClassifier(n_estimators=2), 2, CODED, "BaggingClassifier"),
    (make_pipeline(PCA(2), LinearRegression()), 0, CODED, "step 'pca' (PCA)"),
    (
        make_pipeline(SimpleImputer(missing_values=0), LinearRegression()),
        0,
        CODED,
        "0 as a missing",
    ),
    (XGBClassifier(missing=500, **XGB), 2, CODED, "takes the number 500 as missing"),
    (XGBClassifier(multi_strategy="multi_output_tree", **XGB), 3, CODED, "several outputs in each"),
    (LGBMRegressor(reg_sqrt=True, **LGBM), 0, {"categories": True}, "'regression sqrt'"),
]


@pytest.mark.parametrize(("estimator", "classes", "kind", "reason"), OPAQUE)
def test_what_has_no_graph_runs_on_its_library_and_names_the_step(estimator, classes, kind, reason):
    table = people(**kind)
    found = load_model(estimator.fit(table, target(classes)), data=table)
    assert isinstance(found.model, OpaqueModel)
    assert reason in found.model.reason
    np.testing.assert_array_equal(found.model.decide(found.data.rows), estimator.predict(table))


@pytest.mark.parametrize(
    ("estimator", "save", "reason"),
    [
        (XGBClassifier(objective="binary:hinge", **XGB), as_json, "objective 'binary:hinge'"),
        (XGBClassifier(multi_strategy="multi_output_tree", **XGB), as_json, "several outputs"),
        (LGBMRegressor(linear_tree=True, **LGBM), as_text, "linear models in its leaves"),
    ],
)
def test_a_file_with_no_graph_runs_on_its_library(estimator, save, reason, tmp_path):
    table = people(coded=True)
    labels = target(3 if estimator.get_params().get("multi_strategy") else 2)
    found = load_model(save(estimator.fit(table, labels), tmp_path), data=table)
    assert reason in found.model.reason
    np.testing.assert_array_equal(found.model.decide(found.data.rows), estimator.predict(table))


def test_an_opaque_estimator_is_matched_to_its_own_spellings_too():
    spaced = people().assign(sex=" " + people().sex)
    estimator = CalibratedClassifierCV(usual(LogisticRegression()), cv=2).fit(spaced, target())
    found = load_model(estimator, data=people())
    np.testing.assert_array_equal(found.model.decide(found.data.rows), estimator.predict(spaced))


def test_a_threshold_applies_to_an_opaque_estimators_probability():
    estimator = logged().fit(people(), target())
    found = load_model(estimator, data=people(), threshold=0.7)
    wanted = estimator.predict_proba(people())[:, 1] > 0.7
    np.testing.assert_array_equal(found.model.decide(found.data.rows), wanted)


def test_columns_that_a_pipeline_drops_are_not_features():
    table = people().assign(name=[f"person {number}" for number in range(len(people()))])
    estimator = logged().fit(table, target())
    schema = load(estimator, data=table, protected="job").model.schema
    assert {f.name: f.input for f in schema.features} == {"age": True, "sex": True, "job": False}
    assert len(load(estimator, data=table[["sex", "age"]], protected="sex").data) == len(table)


def test_rows_with_gaps_are_set_aside_where_the_estimator_takes_none():
    estimator = make_pipeline(StandardScaler(), LogisticRegression())
    estimator.fit(people(coded=True), target())
    table = people(coded=True).assign(income=people(gaps=True).income)
    (skipped,) = load_model(estimator, data=table).data.skipped
    assert (skipped.cause, skipped.rows) == ("income is missing", table.income.isna().sum())


def test_a_pipeline_trained_without_names_goes_by_position(tmp_path):
    table = people().set_axis(range(5), axis=1).assign(**{"5": target()}).set_axis(range(6), axis=1)
    steps = make_column_transformer((OneHotEncoder(), [1, 3]), remainder="passthrough")
    estimator = make_pipeline(steps, RandomForestClassifier(3)).fit(table.iloc[:, :5], target())
    table.to_csv(tmp_path / "rows.csv", index=False, header=False)
    for data in (table, tmp_path / "rows.csv", people()):
        found = load_model(estimator, data=data)
        for decide in (found.model.decide, found.model.replay):
            np.testing.assert_array_equal(
                decide(found.data.rows), estimator.predict(table.iloc[:, :5])
            )


def two_targets():
    return np.column_stack([target(), 1 - target()])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("estimator", "labels", "cause"),
    [
        (usual(LogisticRegression()), None, "is not fitted"),
        (XGBClassifier(), None, "is not fitted"),
        (StandardScaler(), target, "cannot predict"),
        (RandomForestClassifier(2), lambda: 0 * target(), "one class only"),
        (RandomForestClassifier(2), two_targets, "things at once"),
        (MLPClassifier(2, max_iter=1), two_targets, "things at once"),
        (XGBClassifier(**XGB), two_targets, "things at once"),
        (LinearRegression(), two_targets, "things at once"),
    ],
)
def test_an_estimator_that_makes_no_one_decision_is_refused(estimator, labels, cause):
    if labels:
        estimator.fit(people(coded=True), labels())
    with pytest.raises(InputError, match=cause):
        load_model(estimator, data=people(coded=True))


def test_several_scores_are_not_judged_by_the_last_alone():
    estimator = KNeighborsRegressor().fit(people(coded=True), two_targets() * [2, 3])
    found = load_model(estimator, data=people(coded=True), tolerance=0.1)
    with pytest.raises(InputError, match="gives 2 scores"):
        found.model.decide(found.data.rows)


def test_a_recorded_scorecard_gets_the_scores_that_optbinning_gave():
    card, scores = recorded_scorecard()
    found = load_model(card, data=people(gaps=True))
    assert found.model.is_open
    ours = found.model.predict(found.data.rows[: len(scores)]).scores
    np.testing.assert_allclose(ours[:, 0], scores, rtol=1e-9)


def test_a_formula_of_formulaic_is_opened_like_one_of_patsy(monkeypatch):
    monkeypatch.setattr("statsmodels.formula.options.formula_engine", "formulaic")
    formula = "y ~ sex:income + job + scale(income) + np.log(age)"
    result = logit(formula, people().assign(y=target())).fit(disp=0, method="bfgs")
    found = load_model(result, data=people())
    ours = found.model.opened().predict(found.data.rows).scores
    np.testing.assert_allclose(ours[:, 0], result.predict(people()), rtol=1e-9)
