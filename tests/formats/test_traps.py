"""Ways in which real models were misread, each on the smallest input that shows it."""

import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from butfor import InputError
from butfor._core.graph.model import GraphModel
from butfor._core.graph.witness import has_witness
from butfor._core.loading.load import load, load_model
from butfor._core.space.schema import Schema
from tests.formats.tabular_cases import as_json, as_text

STUMP = {"n_estimators": 1, "max_depth": 1, "learning_rate": 1, "n_jobs": 1}
XGB = {**STUMP, "min_child_weight": 0, "reg_lambda": 0}
LGBM = {**STUMP, "min_child_samples": 1, "min_data_in_bin": 1, "verbose": -1}
MEN = [0, 1] * 10


def table(female="Female", male="Male", dtype=None):
    return pd.DataFrame({"income": range(20), "sex": pd.Series([female, male] * 10, dtype=dtype)})


def schema(sex=("Female", "Male"), **traits):
    income = {"name": "income", "type": "integer", "min": 0, "max": 19}
    kind = {"type": "category", "values": sex} if sex else {"type": "integer"}
    return Schema(features=[income, {"name": "sex", **kind, **traits}])


def flips(model, **given):
    """Count the table's rows whose decision changes with sex, on the graph and on the library."""
    subject = load(model, protected="sex", **given)
    rows = subject.data.rows
    np.testing.assert_array_equal(subject.model.decide(rows), subject.model.replay(rows))
    return has_witness(subject.model, subject.variants, rows).sum()


def at(model, *values, missing=False):
    """Return the graph's prediction for each value of a model's one input."""
    x = {"name": "x", "type": "real", "min": -9, "max": 9, "missing": missing}
    bound = load_model(model, schema=Schema(features=[x])).model
    assert isinstance(bound, GraphModel)
    return bound.predict(np.array(values, float)[:, None])


def column(*values):
    return np.array(values, float)[:, None]


def encoded(encoder=None, *before):
    encoder = encoder or OneHotEncoder(handle_unknown="ignore")
    steps = make_column_transformer((encoder, ["sex"]), remainder="passthrough")
    return make_pipeline(*before, steps, LogisticRegression())


def test_xgboost_takes_the_zeros_of_a_sparse_pipeline_as_missing():
    steps = make_column_transformer((OneHotEncoder(), ["sex"]), sparse_threshold=1)
    model = make_pipeline(steps, XGBClassifier(**XGB)).fit(table(), MEN)
    assert len(set(model[-1].predict(np.eye(2)))) == 1  # what passing it dense would give
    assert flips(model, data=table()) == 20


def test_a_number_too_small_for_float32_is_still_present_in_a_sparse_matrix():
    steps = make_column_transformer(("passthrough", [0]), (OneHotEncoder(), [1]))
    x = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], float)
    model = make_pipeline(steps.set_params(sparse_threshold=1), XGBClassifier(**XGB))
    model.fit(x, x[:, 0])
    features = [
        {"name": n, "type": t, "min": 0, "max": 1} for n, t in [("x", "real"), ("y", "integer")]
    ]
    rows = np.array([[0, 0], [1e-60, 0], [1, 0]])
    decided = load_model(model, schema=Schema(features=features)).model.decide(rows)
    assert decided.tolist() == model.predict(rows).tolist() == [0, 1, 1]


def test_a_bare_xgboost_model_trained_on_a_sparse_matrix_is_refused(tmp_path):
    data = pd.DataFrame({"sex": MEN})
    model = XGBClassifier(**XGB).fit(scipy.sparse.csr_matrix(data), MEN)
    for source in (model, as_json(model, tmp_path)):
        with pytest.raises(InputError, match="sparse matrix, in which a 0 of 'sex' was missing"):
            flips(source, data=data)
    assert flips(model.set_params(missing=0), data=data) == 20


@pytest.mark.parametrize(
    "given", [{}, {"schema": schema()}, {"schema": schema(["male", "FEMALE"])}]
)
def test_values_are_sent_in_the_encoders_own_spelling(given):
    model = encoded().fit(table(" Female", " Male"), MEN)
    assert len(set(model.predict(table().assign(income=0)))) == 1
    assert flips(model, data=table(), **given) == 20


@pytest.mark.parametrize(
    "given",
    [
        {"data": table("F", "M")},
        {"schema": schema(["F", "M"])},
        {"schema": schema(["Female", "Man"])},
        {"schema": schema(None, min=0, max=1)},
    ],
)
@pytest.mark.parametrize("library", ["scikit-learn", "histogram", "LightGBM"])
def test_values_that_the_model_does_not_know_are_refused(library, given):
    model = {
        "scikit-learn": encoded(),
        "histogram": HistGradientBoostingClassifier(max_iter=1),
        "LightGBM": LGBMClassifier(**LGBM),
    }[library].fit(table(dtype="category"), MEN)
    with pytest.raises(InputError, match="'Female', 'Male'"):
        load(model, protected="sex", **given)


def test_a_new_value_is_allowed_beside_all_the_known_ones_if_the_encoder_takes_it():
    wider = schema(["Female", "Male", "Other"])
    assert flips(encoded().fit(table(), MEN), data=table(), schema=wider) == 20
    with pytest.raises(InputError, match="does not know 'Other' in 'sex'"):
        load(encoded(OneHotEncoder()).fit(table(), MEN), protected="sex", schema=wider)


def test_an_encoder_of_numbers_reads_a_range_of_them():
    model = encoded().fit(table(1, 3), MEN)
    bound = load_model(model, schema=schema(None, min=0, max=4)).model
    rows = np.column_stack([np.zeros(5), np.arange(5)])
    theirs = model.predict_proba(pd.DataFrame({"income": 0, "sex": range(5)}))[:, 1:]
    np.testing.assert_allclose(bound.predict(rows).scores, theirs)
    with pytest.raises(InputError, match="does not know every number from 0 to 1"):
        load_model(model, schema=schema(None, min=0, max=1))


def test_an_encoder_behind_an_unknown_step_is_watched():
    model = encoded(None, FunctionTransformer(lambda frame: frame))
    model.fit(table(" Female", " Male"), MEN)
    with pytest.raises(InputError, match="gets 'Female', 'Male', but was trained on ' Female'"):
        flips(model, data=table())
    assert flips(model, data=table(), schema=schema([" Female", " Male"])) == 20


@pytest.mark.parametrize("marker", [None, "?", np.nan])
def test_a_gap_is_sent_as_the_pipeline_knows_it(marker):
    data = table(dtype=object)
    data.loc[::4, "sex"] = marker
    fill = SimpleImputer(missing_values=marker, strategy="constant", fill_value="gap")
    for encoder in (make_pipeline(fill, OneHotEncoder()), OneHotEncoder(handle_unknown="ignore")):
        model = encoded(encoder).fit(data, MEN)
        found = load_model(model, data=data)
        scores = found.model.predict(found.data.rows).scores
        np.testing.assert_allclose(scores, model.predict_proba(data)[:, 1:])
        np.testing.assert_allclose(scores, found.model.library.scores(found.data.rows))


@pytest.fixture
def nameless(tmp_path):
    """An XGBoost file as versions before 3.1 write it, with no names for the categories."""
    model = XGBClassifier(enable_categorical=True, **XGB).fit(table(dtype="category"), MEN)
    path = as_json(model, tmp_path)
    document = json.loads(path.read_text())
    del document["learner"]["gradient_booster"]["model"]["cats"]
    document["version"] = [2, 1, 0]
    path.write_text(json.dumps(document))
    return path


def test_category_codes_come_from_one_list_and_not_from_each_batch(nameless):
    model = load_model(nameless, schema=schema()).model
    assert [model.replay(np.array([[5.0, sex]]))[0] for sex in (0, 1)] == [0, 1]
    assert flips(nameless, data=table(), schema=schema()) == 20


@pytest.mark.parametrize("data", [table(), table(1, 2)])
def test_the_list_of_categories_is_asked_for_where_the_file_has_none(nameless, data):
    with pytest.raises(InputError, match="in the order of their codes"):
        flips(nameless, data=data)


def test_names_that_xgboost_cuts_short_are_recovered_and_checked(tmp_path):
    data = table("männlich", "weiblich", "category")
    path = as_json(XGBClassifier(enable_categorical=True, **XGB).fit(data, MEN), tmp_path)
    assert flips(path, data=data) == 20
    backward = schema(["weiblich", "männlich"])
    if json.loads(path.read_text())["version"] >= [3, 4]:  # which stores them whole
        assert flips(path, data=data, schema=backward) == 20
    else:
        with pytest.raises(InputError, match="in the order of their codes"):
            flips(path, data=data, schema=backward)


def test_histogram_boosting_counts_its_categories_first():
    data = table(dtype="category")
    model = HistGradientBoostingClassifier(max_iter=1, min_samples_leaf=1).fit(data, MEN)
    assert model._predictors[0][0].nodes["feature_idx"][0] == 0
    assert flips(model, data=data) == 20


def test_xgboosts_base_score_is_a_bracketed_probability(tmp_path):
    path = as_json(XGBClassifier(**XGB).fit(column(0, 0, 0, 0), [0, 0, 0, 1]), tmp_path)
    assert '"[2.5E-1]"' in path.read_text()
    (probability,) = at(path, 0).scores[0]
    assert np.log(probability / (1 - probability)) == pytest.approx(-1.0986123)


def test_lightgbm_with_no_missing_type_compares_nan_as_zero(tmp_path):
    model = LGBMRegressor(**LGBM).fit(column(-3, -3, -1, -1), [0, 0, 1, 1])
    assert at(as_text(model, tmp_path), np.nan, -3, missing=True).outcomes == pytest.approx([1, 0])


def test_lightgbm_takes_a_tiny_number_as_zero():
    model = LGBMRegressor(**LGBM).fit(column(-1, -1, 0, 0), [0, 0, 1, 1])
    edge = -float(np.float32(1e-35))
    values = (np.nextafter(edge, -1), edge)
    assert at(model, *values).outcomes == pytest.approx([0, 1])
    assert model.predict(column(*values)) == pytest.approx([0, 1])


def test_lightgbm_columns_are_found_by_their_rewritten_names(tmp_path):
    data = pd.DataFrame({"loan amount": range(20), "sex": MEN})
    model = LGBMClassifier(**LGBM).fit(data, MEN)
    swapped = Schema(
        features=[
            {"name": "sex", "type": "integer", "min": 0, "max": 1},
            {"name": "loan amount", "type": "integer", "min": 0, "max": 19},
        ]
    )
    for source in (model, as_text(model, tmp_path)):
        assert flips(source, data=data, schema=swapped) == 20
        assert flips(source, data=data[["sex", "loan amount"]]) == 20
        assert load_model(source, data=data).model.schema.names == ("loan amount", "sex")


def test_each_model_keeps_its_own_precision():
    x, y = column(0, 1), [0, 1]
    assert at(DecisionTreeClassifier().fit(x, y), 0.50000001).outcomes == 0
    histogram = HistGradientBoostingClassifier(max_iter=1, min_samples_leaf=1)
    assert at(histogram.fit(x, y), 0.50000001).outcomes == 1
    assert at(XGBClassifier(**XGB).fit(x, y), 0.99999999, 0.9999999).outcomes.tolist() == [1, 0]


def test_a_forest_at_exactly_one_half_gives_the_first_class():
    model = RandomForestClassifier(2, bootstrap=False).fit(column(0, 0), [0, 1])
    assert at(model, 0).scores[0, -1] == 0.5
    assert at(model, 0).outcomes == 0


def test_none_and_na_in_a_file_reach_the_encoder_as_texts(tmp_path):
    data = table("None", "NA")
    data.to_csv(tmp_path / "rows.csv", index=False)
    assert flips(encoded(OrdinalEncoder()).fit(data, MEN), data=tmp_path / "rows.csv") == 20


def test_texts_that_pandas_read_as_gaps_in_training_are_gaps_in_the_audit(tmp_path):
    data = table()
    data.loc[::5, "sex"] = "NA"
    data.to_csv(path := tmp_path / "rows.csv", index=False)
    model = encoded(OneHotEncoder()).fit(pd.read_csv(path), MEN)
    found = load_model(model, data=path)
    assert not found.data.skipped
    np.testing.assert_array_equal(
        found.model.decide(found.data.rows), model.predict(pd.read_csv(path))
    )


@pytest.mark.parametrize("drop_first", [False, True])
def test_dummy_columns_follow_the_column_that_they_were_made_from(drop_first):
    dummies = pd.get_dummies(table(), drop_first=drop_first)
    model = LogisticRegression().fit(dummies, MEN)
    assert flips(model, data=dummies) == 20
    assert flips(model, data=table()) == 20
    assert flips(model, data=dummies.assign(sex=table().sex)) == 20
    assert flips(model, data=table(), schema=schema()) == 20


def test_a_flag_for_a_range_is_not_taken_for_a_dummy():
    model = LogisticRegression().fit(table(0, 1).assign(income_10=0).drop(columns="income"), MEN)
    with pytest.raises(InputError, match="no column 'income_10'"):
        flips(model, data=table(0, 1))


def test_text_is_refused_where_the_model_was_trained_on_codes():
    model = LogisticRegression().fit(table(0, 1), MEN)
    with pytest.raises(InputError, match="which number stands for each text in 'sex'"):
        flips(model, data=table())
    assert flips(model, data=table(), schema=schema()) == 20
