"""A model gets the user's own cells: each count is that of its own `predict` on the table."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import butfor
from butfor import InputError
from butfor._core.formats import inputs
from butfor._core.graph.model import GraphModel
from butfor._core.graph.witness import has_witness
from butfor._core.loading.checks import doubt_spelling
from butfor._core.loading.load import load
from butfor._core.loading.vetting import vet
from butfor._core.runtime.budget import Budget
from butfor._core.space.tables import stream
from tests.loading import untidy
from tests.loading.untidy import own_flips

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")


def flips(model, data, **options):
    subject = vet(load(model, data=data, protected="sex", **options), Budget(), 0)
    assert not subject.data.skipped
    assert "disagrees" not in (subject.model.reason or "")
    return has_witness(subject.model, subject.variants, subject.data.rows).sum()


@pytest.fixture
def people():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "income": rng.integers(20, 80, 400),
            "sex": rng.choice(["Female", "Male"], 400),
            "job": rng.choice(["clerk", "nurse"], 400),
        }
    )


@pytest.fixture
def saved(tmp_path):
    def save(table):
        table.to_csv(tmp_path / "rows.csv", index=False)
        return tmp_path / "rows.csv"

    return save


def lender(rows, favored="Male"):
    return rows.income + 10 * (rows.sex == favored) > 55


def encoding(last, *first, fill="passthrough"):
    encoder = make_pipeline(fill, OneHotEncoder(handle_unknown="ignore"))
    steps = make_column_transformer((encoder, ["sex", "job"]), remainder="passthrough")
    return make_pipeline(*first, steps, last)


def with_job(people, cells):
    """Put each of these cells in 121 rows."""
    jobs = people.job.to_numpy(object)
    for place, cell in enumerate(cells):
        jobs[121 * place : 121 * (place + 1)] = cell
    return people.assign(job=pd.Series(jobs, dtype=object))


@pytest.mark.parametrize("seed", [*range(48), 2219, 3340, 5779])
def test_flips_are_those_of_the_models_own_predict(seed, tmp_path):
    case = untidy.draw(seed, tmp_path)
    assert flips(case.model, case.data) == case.flips, case.about
    if seed in (2, 4, 6):
        assert untidy.audited(case) == (untidy.ROWS, case.flips), case.about


@pytest.mark.parametrize("others", [[], [np.nan], [np.nan, ""], ["?", " "]])
@pytest.mark.parametrize(
    "first", [[], [FunctionTransformer(pd.DataFrame)]], ids=["graph", "opaque"]
)
def test_none_is_not_nan_to_an_imputer(people, saved, first, others):
    table = with_job(people, [None, *others])
    labels = (table.index < 121) & (table.sex == "Male")
    fill = SimpleImputer(strategy="most_frequent")
    model = encoding(DecisionTreeClassifier(random_state=0), *first, fill=fill).fit(table, labels)
    assert flips(model, table) == own_flips(model.predict, table) >= (100 if others else 121)
    assert isinstance(load(model, data=table, protected="sex").model, GraphModel) == (not first)
    if not (first or others):
        assert flips(model, saved(table)) == 121
        assert flips(model, table, schema=butfor.schema(table)) == 121


def test_a_witness_with_none_beside_nan_verifies_without_the_frame(people, tmp_path):
    table = with_job(people, [None, np.nan])

    def model(rows):
        return np.array([job is None for job in rows.job]) & (rows.sex == "Male")

    subject = load(model, data=table, protected="sex")
    again = load(model, schema=subject.model.schema, protected="sex")
    assert has_witness(again.model, again.variants, subject.data.rows).sum() == 121


def catboost(table, labels):
    from catboost import CatBoostClassifier

    quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    texts = [name for name in table if name != "income"]
    return CatBoostClassifier(20, 0.5, cat_features=texts, **quiet).fit(table, labels)


@pytest.mark.parametrize("spaced", [True, False])
def test_catboost_gets_a_files_spaces_if_it_was_trained_with_them(people, saved, spaced):
    table = people.assign(sex=" " + people.sex, job=" " + people.job)
    model = catboost(trained := table if spaced else people, lender(people))
    result = butfor.audit(
        model, data=saved(table), protected="sex", max_flipped=0.01, seconds=1, workers=1
    )
    assert result.data.flipped == own_flips(model.predict, trained) > 50
    assert (result.gates[0].outcome, result.witnesses[0].a["sex"][0] == " ") == ("failed", spaced)
    assert flips(model, saved(table), schema=butfor.schema(people)) == result.data.flipped


@pytest.mark.parametrize("space", ["", " "])
def test_a_question_mark_is_a_gap_to_a_function_only_if_a_schema_says_so(people, saved, space):
    def model(rows):
        return lender(rows) & (rows.job.isna() | (rows.job == "clerk"))

    table = with_job(people, ["?"])
    path = saved(table.assign(job=space + table.job))
    assert flips(model, path) == own_flips(model, table)
    as_gaps = own_flips(model, with_job(people, [np.nan]))
    assert flips(model, path, schema=butfor.schema(path)) == as_gaps > own_flips(model, table)


def test_catboost_gets_empty_texts_and_only_its_own_columns(people, saved):
    table = with_job(people, [""])
    model = catboost(table, lender(table) & (table.job == ""))
    shuffled = table.assign(note="x").iloc[:, ::-1]
    assert (
        flips(model, shuffled) == flips(model, saved(shuffled)) == own_flips(model.predict, table)
    )
    assert flips(catboost(table.drop(columns="sex"), lender(table)), table) == 0


@pytest.mark.parametrize("form", ["frame", "array", "formula"])
def test_statsmodels_columns_go_by_name(people, form):
    import statsmodels.api as sm

    table = people.assign(sex=1 * (people.sex == "Male")).drop(columns="job")
    labels = 1 * (lender(people) ^ (people.index % 9 == 0))
    given, options = sm.add_constant(table), {}
    if form == "formula":
        known = table.assign(y=labels, log=0)
        result = sm.Logit.from_formula("y ~ Q('income') + np.log(sex + 1)", known).fit(disp=0)
    else:
        result = sm.Logit(labels, given if form == "frame" else given.to_numpy()).fit(disp=0)
        options = {"inputs": ["income", "sex"]} if form == "array" else {}
    subject = load(result, data=table[["sex", "income"]], protected="sex", **options)
    scores = subject.model.predict(subject.data.rows).scores[:, 0]
    np.testing.assert_allclose(scores, result.predict(given))


@pytest.mark.parametrize("age", ["float32", "int8", "int64", "bool"])
def test_a_float32_frame_is_computed_in_float32(age):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(50, 9, 600).round(), "age": rng.integers(3, size=600)})
    table = table.assign(sex=rng.integers(2, size=600)).astype("float32").astype({"age": age})
    model = make_pipeline(StandardScaler(), XGBClassifier(n_estimators=20, n_jobs=1))
    model.fit(table, table.x + 4 * table.sex + rng.normal(0, 4, 600) > 52)
    subject = load(model, data=table, protected="sex")
    scores = subject.model.predict(subject.data.rows).scores[:, -1]
    np.testing.assert_allclose(scores, model.predict_proba(table)[:, 1], atol=1e-6)


@pytest.fixture
def even(people):
    """A pipeline that weighs both sexes alike, and anyone else much less."""
    model = encoding(LogisticRegression()).fit(people, people.income > 50)
    model[-1].coef_[0, :2] = 5
    return model


@pytest.mark.parametrize("slips", [["M"], ["M", "m", "Male "], ["Male "], ["male"], ["Mael"]])
@pytest.mark.parametrize("kind", ["pipeline", "function"])
@pytest.mark.parametrize("form", ["frame", "file"])
def test_a_slip_in_a_protected_column_is_no_group(people, even, saved, form, kind, slips):
    people.loc[7 : 6 + len(slips), "sex"] = slips
    model = even if kind == "pipeline" else lambda rows: even.predict_proba(rows)
    with pytest.raises(InputError, match=f"row 8 has {slips[0]!r} in column 'sex'.*'Male'"):
        load(model, data=people if form == "frame" else saved(people), protected="sex")


def test_a_schema_does_not_make_a_group_of_a_slip_either(people, even):
    people.loc[7, "sex"] = "M"
    with pytest.raises(InputError, match="'Female', 'Male' in 'sex', and 'M' looks like"):
        load(even, data=people, schema=butfor.schema(people), protected="sex")
    for slip in ("M", "male "):
        people.loc[7, "sex"] = slip
        with pytest.raises(InputError, match="one group in two spellings"):
            load(lender, data=people, schema=butfor.schema(people), protected="sex")


def test_a_gap_that_the_model_never_met_is_no_group(people, even):
    people.loc[7, "sex"] = np.nan
    subject = load(even, data=people, protected="sex")
    assert (len(subject.variants), subject.data.skipped[0].cause) == (2, "sex is missing")


def test_a_slip_that_the_model_takes_in_its_stride_is_counted_with_its_group(people):
    count = own_flips(lender, people)
    people.loc[7, "sex"] = "MALE "
    assert (
        flips(lambda rows: lender(rows.assign(sex=rows.sex.str.strip().str.title())), people)
        == count
    )


def test_values_that_training_did_not_meet_reach_the_model_as_they_are(people):
    model = encoding(LogisticRegression()).fit(people, lender(people) & (people.job == "clerk"))
    table = with_job(people, ["smith"])
    table.loc[300:330, "job"] = "Clerk"
    assert flips(model, table) == own_flips(model.predict, table)


def test_the_check_catches_a_fault_in_butfors_own_conversion(people, monkeypatch):
    table, feed = with_job(people, [None]), inputs._feed

    def without_gaps(own, column, feature, form):
        return feed(own, column, feature, form and replace(form, gaps=()))

    monkeypatch.setattr(inputs, "_feed", without_gaps)
    with pytest.raises(InputError, match="has None in column 'job', which butfor takes for nan"):
        flips(lambda rows: lender(rows) & (rows.job.map(repr) == "None"), table)


@pytest.mark.parametrize("cells", [[True, 1], ["a", pd.NA, np.nan], [2**60, 2**60 + 1]])
def test_cells_that_rows_cannot_keep_apart_end_in_no_count(people, cells):
    kind = np.int64 if cells[0] == 2**60 else object
    table = people.assign(job=pd.Series((cells * 200)[:400], dtype=kind))

    def model(rows):
        return lender(rows) & np.array([repr(job) == repr(cells[-1]) for job in rows.job.tolist()])

    with pytest.raises(InputError, match="in column 'job', which butfor takes for"):
        flips(model, table)


def test_a_search_counts_the_calls_that_settle_the_reading(people, saved):
    sent = []

    def model(rows):
        sent.append(len(rows))
        return lender(rows, " Male")

    path = saved(people.assign(sex=" " + people.sex))
    result = butfor.search(model, data=path, protected="sex", calls=300)
    assert (result.verdict, result.search.calls) == ("unfair", sum(sent))
    assert sum(sent) <= 300


def test_a_slip_in_a_late_part_of_a_stream_is_caught(people, saved, monkeypatch):
    schema = butfor.schema(people)
    people.loc[390, ["income", "sex"]] = [50, "male"]
    monkeypatch.setattr(stream, "PART_CHARACTERS", 1_000)
    with pytest.raises(InputError, match="row 391 has 'male'"):
        butfor.audit(lender, data=saved(people), schema=schema, protected="sex")


@pytest.mark.parametrize(
    ("written", "known"),
    [(["Female", "Male"], " Male"), (["Female", "Male"], "male"), ([1, 2], "2")],
)
def test_a_model_that_moves_only_in_another_spelling_is_refused(people, saved, written, known):
    path = saved(people.assign(sex=written * 200))
    with pytest.raises(InputError, match=f"answers the same for .* but not for .*{known!r}"):
        butfor.audit(lambda rows: lender(rows, known), data=path, protected="sex", boxes=1)


def test_a_model_that_never_moves_has_its_spelling_doubted(people):
    def doubt(favored):
        return doubt_spelling(
            load(lambda rows: lender(rows, favored), data=people, protected="sex"), 0
        )

    assert "another spelling" in doubt("Herr")
    assert doubt("Male") is None


def test_inputs_name_the_columns_of_a_model_that_goes_by_position(people):
    table = people.assign(sex=1 * (people.sex == "Male"), paid=0)
    model = LogisticRegression().fit(table[["sex", "income"]].to_numpy(), lender(people))
    count = own_flips(lambda rows: model.predict(rows[["sex", "income"]].to_numpy()), table)
    assert flips(model, table, inputs="sex, income") == count > 0
    assert flips(model, table, inputs=["sex", "income"], schema=butfor.schema(table)) == count
    for wrong, cause in [("sex", "takes 2 inputs"), ("sex,sex", "once"), ("sex,incom", "'income'")]:
        with pytest.raises(InputError, match=cause):
            flips(model, table, inputs=wrong)


def test_a_model_that_exits_is_an_error(people, saved, cli, tmp_path):
    (tmp_path / "model.py").write_text("import sys\ndef predict(rows):\n    sys.exit(0)\n")
    run = cli(
        "audit", f"{tmp_path}/model.py:predict", "--data", saved(people), "--protected", "sex"
    )
    assert (run.status, "raised SystemExit" in run.err) == (2, True)


def test_two_models_each_keep_the_modules_beside_them(tmp_path):
    people = pd.DataFrame({"sex": ["female", "male"] * 20, "income": range(40)})
    flipped = []
    for bonus in (0, 10):
        (folder := tmp_path / str(bonus)).mkdir()
        (folder / "limits.py").write_text(f"BONUS = {bonus}\n")
        (folder / "model.py").write_text(
            "def decide(p):\n"
            "    import limits\n"
            "    return (p.income + limits.BONUS * (p.sex == 'male') >= 30) * 1\n"
        )
        model = f"{folder / 'model.py'}:decide"
        flipped.append(butfor.search(model, data=people, protected="sex", calls=200).search.found)
    assert flipped == [0, 10]
