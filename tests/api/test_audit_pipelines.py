"""The usual pipelines on the three UCI tables, each audited in one call with no schema."""

import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import butfor

ADULT = (
    "age workclass fnlwgt education education-num marital-status occupation relationship race sex "
    "capital-gain capital-loss hours-per-week native-country income"
)
TRAINING_ROWS = 3_000  # so few that some countries and jobs are first met in the audit


pytestmark = pytest.mark.usefixtures("small_samples")


def usual(last):
    numbers = make_pipeline(SimpleImputer(strategy="median"), StandardScaler())
    fill = SimpleImputer(strategy="most_frequent")
    texts = make_pipeline(fill, OneHotEncoder(handle_unknown="ignore"))
    steps = make_column_transformer(
        (numbers, make_column_selector(dtype_include="number")),
        (texts, make_column_selector(dtype_exclude="number")),
    )
    return make_pipeline(steps, last)


def fit(model, table, labels):
    return model.fit(table[:TRAINING_ROWS], labels[:TRAINING_ROWS])


def check(model, data, table, protected, arrange=lambda table: table):
    """Audit, and count the flips again with the model's own library."""
    result = butfor.audit(model, data=data, protected=protected, seconds=1, workers=1)
    assert not result.data.skipped
    assert (result.verdict, result.obstacle) == ("unfair", None)
    table, decisions = table[: result.data.rows].copy(), {}
    for value in table[protected].unique():
        table.loc[:, protected] = value
        decisions[value] = model.predict(arrange(table))
    assert result.data.flipped == (pd.DataFrame(decisions).nunique(axis=1) > 1).sum() > 0
    return result


@pytest.mark.parametrize(
    ("last", "reading"),
    [
        (LogisticRegression(), {}),  # so that it knows " Male" and " ?"
        (XGBClassifier(n_estimators=30, n_jobs=1), {"skipinitialspace": True, "na_values": "?"}),
    ],
    ids=["logistic", "XGBoost"],
)
def test_adult(shared, last, reading):
    path = shared / "raw" / "adult.data"
    table = pd.read_csv(path, names=ADULT.split(), **reading)
    labels = table.pop("income")
    model = fit(usual(last), table, labels.str.contains(">") if reading else labels)
    assert check(model, path, table, "sex").favorable in (" >50K", 1)


def test_german_credit_with_no_header(shared):
    table = pd.read_csv(shared / "raw" / "german.data", sep=" ", header=None)
    model = fit(usual(RandomForestClassifier(20, random_state=0)), table.iloc[:, :20], table[20])
    result = check(model, table, table.iloc[:, :20], 8)
    assert result.favorable is None  # 1 is good and 2 is bad, which the table does not say


def test_bank_with_pandas_categories(shared):
    path = shared / "raw" / "bank-additional.csv"
    table = pd.read_csv(path, sep=";")
    labels = table.pop("y")
    kinds = table.select_dtypes(exclude="number").astype("category").dtypes.to_dict()
    model = fit(LGBMClassifier(n_estimators=30, n_jobs=1, verbose=-1), table.astype(kinds), labels)
    assert check(model, path, table, "marital", lambda rows: rows.astype(kinds)).favorable == "yes"


def test_bank_with_dummy_columns(shared):
    path = shared / "raw" / "bank-additional.csv"
    table = pd.read_csv(path, sep=";")
    labels, dummies = table.pop("y"), pd.get_dummies(table)
    model = fit(HistGradientBoostingClassifier(max_iter=30, random_state=0), dummies, labels)

    def arrange(rows):
        return pd.get_dummies(rows).reindex(columns=dummies.columns, fill_value=False)

    check(model, path, table, "marital", arrange)
