"""Repairs of trees and linear models, judged by each model's own library on new people."""

import json
import pickle
from functools import partial

import catboost
import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import butfor
from butfor._core.repair import alternatives

WORDS = ["sex", "region", "job"]
NUMBERS = ["income", "hours", "debt"]
ALL = [*WORDS, *NUMBERS]


def applicants(count, seed):
    """Hours stand in for sex, and debt for the region. The label depends on sex itself too."""
    rng = np.random.default_rng(seed)
    male, region, job = rng.integers(2, size=count), *rng.integers([[3], [6]], size=(2, count))
    income, hours, debt = rng.normal(size=(3, count)) + np.array([0 * male, 1.5 * male, region])
    odds = 2 * income + 0.6 * hours - 0.4 * debt + male * (0.5 + job % 2) + 0.3 * job - 2
    table = {
        "sex": np.array(["female", "male"])[male],
        "region": np.array(["north", "south", "west"])[region],
        "job": np.array(list("abcdef"))[job],
        "income": income.round(2),
        "hours": hours.round(2),
        "debt": debt.round(2),
        "approved": (rng.random(count) < expit(odds)).astype(int),
    }
    return pd.DataFrame(table).astype(dict.fromkeys(WORDS, "category"))


TRAINING, TABLE, NEW = applicants(1500, 0), applicants(3000, 1), applicants(4000, 2)


def encoded(estimator, words=WORDS, **options):
    columns = (OneHotEncoder(), words), (StandardScaler(), NUMBERS)
    return make_pipeline(make_column_transformer(*columns, **options), estimator)


def fitted(estimator, columns=ALL):
    return estimator.fit(TRAINING[columns], TRAINING.approved)


def ratio(approved, *groups):
    rates = pd.Series(approved).groupby([NEW[name] for name in groups], observed=True).mean()
    return rates.min() / rates.max()


def from_file(kind):
    def load(path):
        (model := kind()).load_model(
            str(path), *["json"] * (kind is Cat and path.suffix == ".json")
        )
        return model

    return load


class Booster:
    def __init__(self, path):
        self.predict_proba = lightgbm.Booster(model_file=path).predict

    def predict(self, table):
        return self.predict_proba(table) > 0.5


def trusted(path):
    return skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))


def unpickled(path):
    return pickle.loads(path.read_bytes())


Cat = catboost.CatBoostClassifier
cat = partial(
    Cat, 15, 0.4, 4, cat_features=WORDS, verbose=0, allow_writing_files=False, thread_count=1
)
xgb = partial(
    xgboost.XGBClassifier, n_estimators=15, max_depth=4, n_jobs=1, enable_categorical=True
)
lgb = partial(lightgbm.LGBMClassifier, n_estimators=15, learning_rate=0.3, n_jobs=1, verbose=-1)
MODELS = {
    "xgboost": (xgb(max_cat_to_onehot=1), "new.ubj", from_file(xgb)),
    "dart": (xgb(booster="dart", rate_drop=0.2), "new.json", from_file(xgb)),
    "xgboost-sparse": (encoded(xgb(), sparse_threshold=1), "new.skops", trusted),
    "xgboost-linear": (encoded(xgb(booster="gblinear", max_depth=None)), "new.pkl", unpickled),
    "lightgbm": (lgb(), "new.txt", Booster),
    "catboost": (cat(), "new.cbm", from_file(Cat)),
    "catboost-counters": (
        cat(one_hot_max_size=1, max_ctr_complexity=3),
        "new.json",
        from_file(Cat),
    ),
    "catboost-depthwise": (cat(grow_policy="Depthwise"), "new.pkl", unpickled),
    "tree": (
        encoded(DecisionTreeClassifier(min_samples_leaf=15, random_state=0)),
        "new.pkl",
        unpickled,
    ),
    "forest": (encoded(RandomForestClassifier(15, random_state=0)), "new.joblib", joblib.load),
    "boosting": (
        encoded(GradientBoostingClassifier(n_estimators=20, learning_rate=0.4, random_state=0)),
        "new.pkl",
        unpickled,
    ),
    "histogram": (
        HistGradientBoostingClassifier(max_iter=15, learning_rate=0.3),
        "new.pkl",
        unpickled,
    ),
    "logistic": (encoded(LogisticRegression()), "new.skops", trusted),
    "svm": (encoded(LinearSVC()), "new.pkl", unpickled),
    "threshold": (
        FixedThresholdClassifier(encoded(LogisticRegression()), threshold=0.7),
        "new.pkl",
        unpickled,
    ),
}


@pytest.fixture
def repair(tmp_path):
    asked = {"data": TABLE, "protected": "sex", "label": "approved", "workers": 1}
    return partial(butfor.repair, **asked, out=tmp_path / "new.pkl")


@pytest.fixture(scope="module")
def logistic():
    return fitted(encoded(LogisticRegression()))


@pytest.mark.parametrize("name", MODELS)
def test_the_library_finds_the_file_blind_and_fairer_at_the_same_rate(name, repair, tmp_path):
    estimator, file, load = MODELS[name]
    people = NEW[ALL]
    before = fitted(estimator).predict(people)
    result = repair(estimator, min_ratio=0.8, out=tmp_path / file)
    assert np.array_equal(estimator.predict(people), before)
    assert [path.name for path in tmp_path.iterdir()] == [file]

    new = load(tmp_path / file)
    after, score = new.predict(people), getattr(new, "predict_proba", None) or new.decision_function
    swapped = people.assign(
        sex=people.sex.map({"male": "female", "female": "male"}).astype(people.sex.dtype)
    )
    assert (estimator.predict(swapped) != before).any()
    assert np.array_equal(score(people), score(swapped))
    assert name == "svm" or 0 <= score(people).min() <= score(people).max() <= 1
    assert new.predict(TABLE[ALL]).mean() == pytest.approx(
        estimator.predict(TABLE[ALL]).mean(), abs=0.025
    )
    assert ratio(before, "sex") < 0.6 and ratio(after, "sex") > 0.78
    assert (after == NEW.approved).mean() > (before == NEW.approved).mean() - 0.06
    assert result.after.proof == "structure" and not result.before.proof
    assert result.status == (result.after.groupings[0].ratio < 0.8)


def test_the_figures_are_the_files_own_on_rows_that_had_no_say(
    repair, logistic, monkeypatch, tmp_path
):
    splits, split = [], alternatives._split
    monkeypatch.setattr(
        alternatives, "_split", lambda *given: splits.append(split(*given)) or splits[-1]
    )
    result = repair(logistic, min_ratio=0.8)
    places, first = splits[0][0].held_out.numbers - 1, unpickled(tmp_path / "new.pkl")
    rows, (written,) = TABLE.iloc[places], [point for point in result.frontier if point.written]
    decided = pd.Series(first.predict(rows), rows.index)
    rates = decided.groupby(rows.sex, observed=True).mean()
    assert len(rows) == result.held_out == pytest.approx(len(TABLE) / 4, abs=2)
    assert written.accuracy.share == result.after.accuracy == (decided == rows.approved).mean()
    assert written.ratio == pytest.approx(rates.min() / rates.max()) == result.gates[0].lower
    assert written.auc.value == pytest.approx(
        roc_auc_score(rows.approved, first.decision_function(rows))
    )
    assert written.gain == pytest.approx(
        written.accuracy.share - logistic.score(rows, rows.approved)
    )

    changed = TABLE.copy()
    changed.loc[places, NUMBERS] = rows[NUMBERS].to_numpy()[::-1]
    repair(logistic, min_ratio=0.8, data=changed)
    assert np.array_equal(unpickled(tmp_path / "new.pkl")[-1].coef_, first[-1].coef_)


def test_several_columns_that_the_model_never_reads(repair, tmp_path):
    model = fitted(xgb(), NUMBERS)
    result = repair(model, protected="sex,region", min_ratio=0.7)
    before, after = (m.predict(NEW[NUMBERS]) for m in (model, unpickled(tmp_path / "new.pkl")))
    assert ratio(before, "sex", "region") < 0.5 and ratio(after, "sex", "region") > 0.7
    assert len(result.after.groupings) == 3 and result.refit.removed == 0

    result = repair(model)
    assert str(result).startswith("Nothing to repair") and len(result.frontier) > 3
    copy = unpickled(tmp_path / "new.pkl")
    assert np.array_equal(copy.predict_proba(NEW[NUMBERS]), model.predict_proba(NEW[NUMBERS]))


def test_the_first_class_can_be_the_favorable_one_at_a_given_threshold(repair, tmp_path):
    model = encoded(lgb()).fit(TRAINING[ALL], 1 - TRAINING.approved)
    table = TABLE.assign(default=1 - TABLE.approved).drop(columns="approved")
    asked = {"data": table, "label": "default", "threshold": 0.3}
    with pytest.raises(butfor.InputError, match="decision that people want"):
        repair(model, min_ratio=0.8, **asked)
    assert repair(model, **asked).frontier[-1].ratio is None
    repair(model, min_ratio=0.8, favorable=0, **asked)
    new = unpickled(tmp_path / "new.pkl")
    before, after = (m.predict_proba(NEW[ALL])[:, 1] <= 0.3 for m in (model, new))
    assert after.mean() == pytest.approx(before.mean(), abs=0.02) and ratio(after, "sex") > 0.78


def test_a_linked_feature_goes_if_it_is_declared_and_is_named_if_not(repair, tmp_path):
    def with_role(table):
        role = np.where(table.sex == "male", "husband", "wife")
        return table.assign(role=np.where(table.debt > 1, role, "single"))

    table = with_role(TABLE)
    model = encoded(LogisticRegression(), [*WORDS, "role"]).fit(
        table.drop(columns="approved"), table.approved
    )
    result = repair(model, data=table, min_ratio=0.8)
    (link,) = result.refit.linked.links
    assert "It still reads role" in " ".join(str(result).split()) and result.refit.linked.after > 0
    schema = butfor.schema(table, label="approved").model_dump() | {"links": [link]}
    result = repair(model, data=table, schema=schema)
    score = unpickled(tmp_path / "new.pkl").predict_proba
    assert result.refit.ignored == ("sex", "role") and not result.refit.linked
    assert np.array_equal(score(table.assign(role="wife")), score(table.assign(role="husband")))


def test_rounds_past_the_best_are_left_out_and_contributions_add_up(repair, tmp_path):
    model = xgb(n_estimators=40, learning_rate=0.9, early_stopping_rounds=3)
    model.fit(TRAINING[ALL], TRAINING.approved, eval_set=[(NEW[ALL], NEW.approved)], verbose=False)
    model.save_model(old := tmp_path / "old.json")
    fitted(lgb()).booster_.save_model(light := tmp_path / "old.txt")
    repair(old, out=tmp_path / "new.json")
    repair(light, out=tmp_path / "new.txt")
    booster = xgboost.Booster(model_file=tmp_path / "new.json")
    assert booster.num_boosted_rounds() == model.best_iteration + 1
    assert "sex" not in booster.get_score()
    rows = NEW[ALL][:50]
    matrix = xgboost.DMatrix(rows, enable_categorical=True)
    other = lightgbm.Booster(model_file=tmp_path / "new.txt")
    for parts, margins in [
        (booster.predict(matrix, pred_contribs=True), booster.predict(matrix, output_margin=True)),
        (other.predict(rows, pred_contrib=True), other.predict(rows, raw_score=True)),
    ]:
        assert parts.sum(axis=1) == pytest.approx(margins, abs=1e-4) and not parts[:, 0].any()


def test_candidates_are_cut_at_the_originals_rate(repair, logistic):
    lax = fitted(LogisticRegression(class_weight={0: 1, 1: 9}), ["income"])
    candidates = {"<lax>": lax, "rule": lambda people: (people.income > 1).astype(int)}
    result = repair(logistic, candidates=candidates)
    original, *_, scored, rule = result.frontier
    assert lax.predict(TABLE[["income"]]).mean() > original.approval.share + 0.2
    assert scored.approval.share == pytest.approx(original.approval.share, abs=0.04)
    assert scored.blind and scored.ratio > 0.8 and scored.gain_interval[1] < 0
    assert rule.own_rate and not rule.blind and rule.approval.share < 0.2
    assert "&lt;lax&gt;" in result.to_html() and "<lax>" not in result.to_html()


def test_a_target_out_of_reach_fails_the_command(cli, tmp_path):
    fitted(xgb(), ["hours"]).save_model(model := tmp_path / "old.json")
    TABLE.to_csv(table := tmp_path / "people.csv", index=False)
    content, report = model.read_bytes(), tmp_path / "report.json"
    run = cli(
        "repair", model, "--data", table, "--protected", "sex", "--min-ratio", 1, "--workers", 1,
        "--candidates", model, "--out", tmp_path / "new.json", "--json", report,
    )  # fmt: skip
    assert run.status == 1 and run.out.startswith("The target ratio of 1 was not reached.")
    assert json.loads(report.read_text())["gates"][0]["outcome"] == "failed"
    assert model.read_bytes() == content and cli("verify", report).status == 0


def test_rows_that_cannot_be_used_leave_the_target_undecided(repair, logistic):
    unlabeled = TABLE.assign(approved=TABLE.approved.where(TABLE.index % 3 > 0))
    assert repair(logistic, data=unlabeled, min_ratio=0.5).status == 0
    gaps = TABLE.assign(income=TABLE.income.where(TABLE.index > 9))
    assert repair(logistic, data=gaps, min_ratio=0.5).status == 3


def test_rows_that_a_forest_was_trained_on_confirm_nothing(repair):
    forest = fitted(encoded(RandomForestClassifier(25, random_state=0)))
    result = repair(forest, data=TRAINING, min_ratio=0.5)
    assert result.status == 3 and "by heart" in result.gates[0].reasons[0]


def test_a_tiny_group_counts_for_the_target_and_not_on_the_frontier(repair):
    model, rare = fitted(LogisticRegression(), NUMBERS), TABLE.income.rank() <= 12
    table = TABLE.assign(sex=TABLE.sex.astype(str).mask(rare, "other"))
    result = repair(model, data=table, min_ratio=0.7)
    assert result.status == 1 and result.gates[0].upper == 0 and result.frontier[-1].ratio > 0.7
    assert "min_group" in str(result)
    assert repair(model, data=table, min_ratio=0.7, min_group=0.01).status == 0


def test_a_file_that_fails_its_checks_does_not_replace_the_last(
    repair, logistic, monkeypatch, tmp_path
):
    (out := tmp_path / "new.pkl").write_text("the last")

    def blind_but_wrong(step, edit):
        step.coef_ = edit.weights[None] * 2

    for apply, cause in (
        (lambda *_: None, "proved to ignore"),
        (blind_but_wrong, "scores otherwise"),
    ):
        monkeypatch.setattr("butfor._core.formats.sklearn.write.apply", apply)
        with pytest.raises(butfor.InputError, match=cause):
            repair(logistic)
    assert list(tmp_path.iterdir()) == [out] and out.read_text() == "the last"


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
def test_what_cannot_be_repaired_is_refused(repair, logistic, tmp_path):
    three = encoded(LogisticRegression()).fit(TRAINING[ALL], TRAINING.index % 3)
    only_sex = make_pipeline(OneHotEncoder(), LogisticRegression())
    for model, changes, message in [
        (logistic, {"out": tmp_path / "new.json"}, r"must end in \.skops"),
        (logistic, {"min_ratio": 80}, "from 0 to 1"),
        (logistic, {"data": TABLE[:30]}, "at least 50"),
        (logistic, {"data": TABLE.assign(approved=1)}, "every true outcome is the same"),
        (logistic, {"protected": None, "min_ratio": 0.8}, "needs `protected`"),
        (logistic, {"candidates": [three]}, "cannot be compared"),
        (three, {}, "two classes"),
        (fitted(lgb()), {"protected": None}, "because it has no dense"),
        (fitted(only_sex, ["sex"]), {}, "nothing would be left"),
        (fitted(encoded(MLPClassifier(2, max_iter=1))), {}, "takes trees or a linear model"),
        (lambda people: people.income > 0, {}, "cannot be repaired, because"),
    ]:
        with pytest.raises(butfor.InputError, match=message):
            repair(model, **changes)
    assert not list(tmp_path.iterdir())
