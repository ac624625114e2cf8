"""DataFrames as people really have them, against flips counted with pandas and the model itself."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import butfor
from butfor import InputError
from butfor._core.fairness import plans


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr("butfor._core.fairness.sampling._CALLS", 4_000)
    monkeypatch.setattr("butfor._core.fairness.gap._WALKS", 50)
    monkeypatch.setattr("butfor._core.fairness.provers._SEARCH_CALLS", 500)
    monkeypatch.setattr(plans, "AUDIT", [s for s in plans.AUDIT if s.work is not plans.explain])


@pytest.fixture
def people():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "age": random.integers(18, 70, 300),
            "income": random.integers(20, 80, 300),
            "sex": random.choice(["F", "M"], 300),
            "owner": random.random(300) < 0.4,
        }
    )


def lender(people):
    return (people.income + 10 * (people.sex == "M") > 55).astype(int)


def audit(model, data, protected="sex", **options):
    return butfor.audit(model, data=data, protected=protected, boxes=10, workers=1, **options)


def flips(predict, people):
    women, men = people.copy(), people.copy()
    women.loc[:, "sex"], men.loc[:, "sex"] = "F", "M"
    count = int((np.asarray(predict(women)) != np.asarray(predict(men))).sum())
    assert count > 0
    return count


def fitted(inputs, people):
    return LogisticRegression(C=1e4, solver="newton-cholesky").fit(inputs, lender(people))


def encoding(people, *columns):
    steps = make_column_transformer((OneHotEncoder(), list(columns)), ("passthrough", ["income"]))
    return make_pipeline(steps, LogisticRegression()).fit(people, lender(people))


@pytest.mark.parametrize("extra", ["paid", "index", "person_id"])
@pytest.mark.parametrize("last", ["owner", "income"])
def test_a_first_column_too_many_does_not_shift_the_inputs(people, extra, last):
    coded = people.assign(sex=people.sex == "M").astype(int)
    coded[last] = coded.pop(last)
    model = fitted(coded.to_numpy(), people)
    coded.insert(0, extra, lender(people) if extra == "paid" else range(300, 0, -1))
    with pytest.raises(InputError, match=f"unclear which: '{extra}', '{last}'"):
        audit(model, coded)
    assert audit(model, coded, label=extra).data.flipped == flips(lender, people)


def test_a_last_column_that_is_plainly_the_label_is_taken_for_it(people):
    coded = people.assign(sex=people.sex == "M").astype(int)[["owner", "sex", "income"]]
    result = audit(fitted(coded.to_numpy(), people), coded.assign(approved=lender(people)))
    assert (result.data.flipped, result.doubts) == (flips(lender, people), ())


def test_a_guessed_label_that_has_nothing_to_do_with_the_decisions_is_doubted(people):
    result = audit(fitted(people[["income"]], people), people)
    assert "little to do with column 'owner'" in result.doubts[0]


@pytest.mark.parametrize(
    ("protected", "make"),
    [("sex", lambda people: people.sex == "M"), ("age", lambda people: people.age // 20)],
)
def test_a_column_made_from_the_protected_one_is_pointed_out(people, protected, make):
    table = people.assign(made=make(people), rare=np.arange(300) == 7).drop(columns="owner")
    result = audit(fitted(table[["income", "made", "rare"]], people), table, protected)
    (doubt,) = result.doubts
    assert f"{protected} settles 'made', which" in doubt


@pytest.mark.parametrize("protected", ["sex", "sex_M"])
def test_one_hot_columns_change_together_wherever_they_stand(people, protected):
    dummies = pd.get_dummies(people)[["sex_F", "income", "sex_M"]]
    model = LogisticRegression().fit(dummies, lender(people))

    def predict(rows):
        return model.predict(dummies.assign(sex_F=rows.sex == "F", sex_M=rows.sex == "M"))

    assert audit(model, dummies, protected).data.flipped == flips(predict, people)
    with pytest.raises(InputError, match="side by side"):
        audit(fitted(dummies.to_numpy(), people), dummies, protected)


@pytest.mark.parametrize(
    "make",
    [
        lambda people: pd.cut(people.age, [0, 30, 50, 99]),
        lambda people: pd.Timestamp("2020-01-01") + pd.to_timedelta(people.age % 3, unit="D"),
    ],
    ids=["intervals", "dates"],
)
def test_an_encoder_may_know_values_that_are_no_texts(people, make):
    table = people.assign(kind=make(people))
    model = encoding(table, "sex", "kind")
    result = audit(model, table)
    assert (result.data.rows, result.data.flipped) == (300, flips(model.predict, table))
    assert result.obstacle is None


def test_decimals_are_numbers_and_an_unread_column_may_hold_lists(people):
    model = encoding(people, "sex")
    table = people.assign(income=people.income.map(Decimal), tags=[["new"]] * 300)
    assert audit(model, table).data.flipped == flips(model.predict, people)
    with pytest.raises(InputError, match="'tags' holds a list"):
        audit(lender, table)


@pytest.mark.parametrize("unit", ["ns", "us"])
@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_a_function_gets_the_types_of_the_frame(people, unit, zone):
    days = pd.date_range("2020", periods=300, unit=unit, tz=zone)
    sex = pd.Categorical(people.sex, ["M", "F"])
    table = people.assign(sex=sex, day=days.where(people.age > 20), wait=days - days[0])

    def decide(rows):
        assert rows.dtypes.equals(table.dtypes)
        early = (rows.day.dt.day < 9) | (rows.wait.dt.days < 30)
        return early & (rows.income - 10 * rows.sex.cat.codes > 45)

    assert audit(decide, table).data.flipped == flips(decide, table)


def test_a_function_gets_dummy_columns_as_flags(people):
    result = audit(lambda rows: rows.income - 10 * ~rows.sex_M > 45, pd.get_dummies(people))
    assert result.data.flipped == flips(lender, people)


def test_a_model_with_one_answer_is_not_asked_which_is_favorable(people):
    result = audit(lambda rows: ["no"] * len(rows), people, favorable="yes")
    assert "The model answered 'no' for everyone." in result.notes
    assert "--favorable" not in str(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bands": {"age": 40}}, "bands must list"),
        ({"bands": [40]}, "bands must list"),
        ({"label": pd.Series([0, 1])}, "label must be a column's name"),
    ],
)
def test_an_argument_of_the_wrong_shape_is_refused(people, options, message):
    with pytest.raises(InputError, match=message):
        audit(lender, people, "age", **options)


def test_a_proof_over_a_few_rows_says_where_it_ends(people):
    result = audit(encoding(people, "sex"), people[people.income > 70])
    assert result.verdict == "fair"
    assert "only people within the ranges of the table" in result.doubts[-1]


def test_without_any_time_no_count_of_rows_is_shown(people):
    result = audit(lender, people, seconds=0)
    assert (result.verdict, result.data.unchecked) == ("unknown", 300)
    assert "no row was checked" in str(result)
