"""What is particular to CatBoost: it knows categories by their hashes, and combines them."""

import json
import sys

import catboost
import numpy as np
import pandas as pd
import pytest

import butfor
from butfor._core.formats.catboost import unfolding
from butfor._core.formats.catboost.hashing import hash_text
from butfor._core.graph.crossing import Cross
from butfor._core.graph.witness import has_witness
from butfor._core.loading.load import load
from butfor._core.space.schema import Schema
from tests.certify.rates import assert_closes
from tests.formats.catboost_cases import CBM, JSON, classifier, many_values
from tests.loading.untidy import own_flips

pytestmark = pytest.mark.usefixtures("small_samples")


@pytest.fixture(scope="module")
def table():
    rng, count = np.random.default_rng(0), 800
    return pd.DataFrame(
        {
            "income": np.where(rng.random(count) < 0.1, np.nan, rng.integers(0, 8, count)),
            "sex": rng.choice(["Female", "Male"], count),
            "job": rng.choice(["clerk", "driver", "nurse", "owner"], count),
            "branch": rng.choice([10, 250, 4_000], count),
        }
    )


def trained(table, classes=2, **options):
    merit = (table.job < "e") ^ (table.branch == 250) ^ (table.income > 3)
    merit = merit * 1.0 + 0.6 * (table.sex.str.strip() == "Male") + table.index % 7 / 9
    options = {"cat_features": ["sex", "job", "branch"], "max_ctr_complexity": 3} | options
    return classifier(25, depth=4, **options).fit(table, pd.qcut(merit, classes, labels=False))


@pytest.fixture(scope="module")
def model(table):
    return trained(table)


@pytest.fixture(params=[True, False], ids=["with CatBoost", "alone"])
def hide(request, monkeypatch):
    return lambda: request.param or monkeypatch.setitem(sys.modules, "catboost", None)


def is_crossed(model):
    return any(isinstance(node.operation, Cross) for node in model.graph.nodes)


def test_a_text_of_any_length_has_the_hash_that_catboost_gives_it(tmp_path):
    texts = [("abcé" * 60)[:length] for length in range(200)]
    pool = catboost.Pool([[text] for text in texts], [0, 1] * 100, cat_features=[0])
    classifier(1).fit(pool).save_model(tmp_path / "m.json", "json", pool=pool)
    listed = json.loads((tmp_path / "m.json").read_text("utf-8"))["features_info"]
    theirs = {entry["value"]: entry["hash"] % 2**32 for entry in listed["cat_features_hash"]}
    assert theirs == {text: hash_text(text) % 2**32 for text in texts}


@pytest.mark.parametrize("crossed", [False, True], ids=["unfolded", "crossed"])
@pytest.mark.parametrize(
    ("classes", "question"),
    [
        (2, {"protected": "sex"}),
        (
            2,
            {
                "protected": "sex,job",
                "where": "income > 2 and job in ['clerk', 'driver']",
                "threshold": 0.4,
            },
        ),
        (2, {"protected": "sex", "tolerance": 0.2}),
        (3, {"protected": "sex"}),
    ],
)
def test_certified_bounds_close_on_the_true_rate(table, crossed, classes, question, monkeypatch):
    monkeypatch.setattr(unfolding, "_MOST_CELLS", 0 if crossed else 2**20)
    monkeypatch.setattr("butfor._core.certify.listing._ROWS_AT_ONCE", 16)
    subject = load(trained(table, classes), data=table, **question)
    assert is_crossed(subject.model) == crossed
    assert 0 < assert_closes(subject.model, subject.variants, within=1e-6) < 1


def test_combinations_that_unfold_get_a_certificate(model, table, tmp_path):
    path = CBM(model, tmp_path)
    result = butfor.prove(
        path, data=table, protected="sex", boxes=200, certificate=tmp_path / "c.npz"
    )
    assert result.certificate and 0 < result.rate.lower <= result.rate.upper < 1


def test_a_model_with_many_combinations_is_audited(tmp_path):
    case = many_values(tmp_path)
    assert is_crossed(load(case.model, data=case.data, protected="sex").model)
    result = butfor.audit(case.model, data=case.data, protected="sex", boxes=100)
    assert result.data.flipped == own_flips(case.model.predict, case.data) > 0
    assert (
        result.obstacle is None and result.rate.lower < result.rate.estimate < result.rate.upper < 1
    )


def test_a_protected_column_that_it_was_not_trained_on_is_not_sent(table):
    model = classifier(cat_features=["job"]).fit(table[["job", "income"]], table.income > 3)
    result = butfor.audit(model, data=table, protected="sex", boxes=10)
    assert (result.verdict, result.proof) == ("fair", "structure")


@pytest.mark.parametrize("save", [CBM, JSON])
@pytest.mark.parametrize("space", ["", " "])
def test_a_file_gets_the_spelling_that_it_was_trained_on(table, save, space, hide, tmp_path):
    table = table.assign(job=table.job.where(table.index % 5 > 0, ""))  # as after fillna("")
    table.assign(sex=" " + table.sex).to_csv(tmp_path / "people.csv", index=False)
    model = trained(own := table.assign(sex=space + table.sex))
    path, flips = save(model, tmp_path), own_flips(model.predict, own)
    hide()
    subject = load(path, data=tmp_path / "people.csv", protected="sex")
    flipped = has_witness(subject.model.opened(), subject.variants, subject.data.rows)
    assert (len(flipped), flipped.sum()) == (len(table), flips) and flips


@pytest.mark.parametrize(
    ("column", "spell", "message"),
    [
        ("sex", str.lower, "knows 'sex' as 'Female', 'Male', not as 'female', 'male'"),
        ("sex", lambda text: text[0], "knows none of 'F', 'M' in 'sex'"),
        ("job", str.upper, "knows 'job' as 'clerk'"),
    ],
)
def test_values_that_it_does_not_know_are_refused(
    model, table, column, spell, message, hide, tmp_path
):
    path, other = CBM(model, tmp_path), table.assign(**{column: table[column].map(spell)})
    hide()
    for given in ({"data": other}, {"schema": load_schema(other)}):
        with pytest.raises(butfor.InputError, match=message):
            butfor.audit(path, protected="sex", boxes=10, **given)


def load_schema(table):
    features = [{"name": "income", "type": "integer", "min": 0, "max": 7}]
    for name in ("sex", "job", "branch"):
        features.append({"name": name, "type": "category", "values": table[name].unique().tolist()})
        features[-1]["values"].sort()
    return Schema(features=features)


def test_a_range_of_numbers_can_be_a_category(model, table):
    listed = load_schema(table).model_dump()["features"]
    ranged = Schema(
        features=[*listed[:3], {"name": "branch", "type": "integer", "min": 5, "max": 260}]
    )
    subject = load(model, schema=ranged, protected="sex")
    rows = np.array([(4, 1, job, branch) for job in range(4) for branch in range(5, 261)], float)
    np.testing.assert_allclose(
        subject.model.predict(rows).scores[:, 0], model.predict_proba(ranged.to_frame(rows))[:, 1]
    )


def test_a_missing_category_is_refused_as_catboost_refuses_it(model, table):
    with pytest.raises(butfor.InputError, match="only texts and whole numbers in 'job', not nan"):
        load(model, data=table.assign(job=table.job.where(table.index > 0)), protected="sex")


@pytest.mark.parametrize(("scale", "flipped"), [(1e-18, True), (0.0, False)])
def test_it_decides_on_the_margin_and_a_tie_goes_to_the_first_class(table, scale, flipped):
    model = classifier(1, cat_features=["sex"]).fit(table[["sex"]], table.sex == "Male")
    model.set_scale_and_bias(scale, 0.0)
    subject = load(model, data=table, protected="sex")
    decided = subject.model.decide(subject.data.rows)
    assert decided.any() == flipped and (decided == model.predict(table[["sex"]])).all()


@pytest.mark.parametrize(
    ("change", "alone"),
    [
        (lambda text: text.replace("tags/v1.2", "tags/v1.9"), "unconfirmed"),
        (lambda text: text.replace("tags/v1.2", "tags/v7.2"), "refused"),
        (lambda text: text.replace('"shift"', '"tilt": 2, "shift"'), "refused"),
    ],
)
def test_a_newer_file_gets_no_proof_on_butfors_word(
    model, table, change, alone, tmp_path, monkeypatch
):
    path = JSON(model, tmp_path)
    path.write_text(change(path.read_text("utf-8")), "utf-8")
    monkeypatch.setitem(sys.modules, "catboost", None)
    if alone == "refused":
        with pytest.raises(butfor.InputError, match="Install one"):
            load(path, data=table, protected="sex")
    else:
        assert "CatBoost 1.9" in load(path, data=table, protected="sex").model.unconfirmed


def test_texts_and_code_of_ones_own_leave_it_opaque(table):
    class Strict(catboost.CatBoostClassifier):
        def predict(self, rows):
            return 1 * (self.predict_proba(rows)[:, 1] > 0.7)

    labels, notes = 1 * (table.sex == "Male"), table.assign(job=table.job + " at " + table.sex)
    own = Strict(**classifier(cat_features=["sex", "job"]).get_params()).fit(table, labels)
    worded = classifier(cat_features=["sex"], text_features=["job"]).fit(notes, labels)
    for model, data, reason in ((own, table, "code of its own"), (worded, notes, "reads texts")):
        result = butfor.audit(model, data=data, protected="sex", seconds=0.5, workers=1)
        assert reason in result.obstacle
        assert result.data.flipped == own_flips(model.predict, data)
