"""Random untidy tables and models of them, with the flips that the model's own `predict` gives.

For a long run through `butfor.audit`: python -m tests.loading.untidy FIRST_SEED LAST_SEED
"""

import sys
import tempfile
import warnings
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
)
from sklearn.tree import DecisionTreeClassifier

import butfor

ROWS = 300
SEXES = [("female", "male"), (" F", " M"), ("01", "02"), ("f", "t"), (False, True), (1, 2)]
JOBS = [
    ["clerk", "nurse", "smith"],
    [" clerk", " nurse", " smith"],
    ["clerk", "Clerk", "clerk ", "nurse"],
    ["01", "02", "10"],
    ["1", "01", "x"],
    [3, 5, 9],
]
GAPS = [None, np.nan, "", "?", "NA", " ", "unknown"]
TEXTS, NUMBERS = ["sex", "job"], ["income", "age"]


def pick(rng, options):
    return options[rng.integers(len(options))]


def draw_table(rng):
    """Return a table, and labels in which sex counts more or less with each kind of job cell."""
    sexes = pick(rng, SEXES)
    gaps = [GAPS[at] for at in rng.permutation(len(GAPS))[: rng.integers(3)]]
    jobs = pick(rng, JOBS)
    jobs = [*jobs, *gaps] if isinstance(jobs[0], str) else jobs
    sex, job = rng.integers(2, size=ROWS), rng.integers(len(jobs), size=ROWS)
    income, age = rng.normal(3, 1, ROWS).round(2), rng.integers(18, 70, ROWS)
    merit = income + age / 50 + rng.normal(0, 1, len(jobs))[job]
    merit += sex * rng.uniform(0, 2, len(jobs))[job]
    income[rng.random(ROWS) < pick(rng, [0, 0.1])] = np.nan

    def column(cells):
        kind = pick(rng, [None, "category", object, "string"][: 2 + 2 * isinstance(cells[0], str)])
        return pd.Series(cells, dtype=kind)

    table = pd.DataFrame(
        {
            "income": pd.Series(income).astype(pick(rng, ["float64", "float32", "Float64"])),
            "job": column([jobs[at] for at in job]),
            "sex": column([sexes[at] for at in sex]),
            "age": pd.Series(age).astype(pick(rng, ["int64", "int8", "float32", "float64"])),
        }
    )
    table.index = rng.permutation(ROWS) + 7
    return table, pd.Series(merit > np.median(merit), table.index).astype(int)


def _last_step(rng):
    from lightgbm import LGBMClassifier
    from xgboost import XGBClassifier

    return pick(
        rng,
        [
            LogisticRegression(),
            DecisionTreeClassifier(max_depth=6, random_state=0),
            HistGradientBoostingClassifier(max_iter=8, min_samples_leaf=5),
            XGBClassifier(n_estimators=8, n_jobs=1),
            LGBMClassifier(n_estimators=8, n_jobs=1, min_child_samples=5, verbose=-1),
        ],
    )


def pipeline(rng, table, labels, first=()):
    encoder = pick(
        rng,
        [
            OneHotEncoder(handle_unknown="ignore"),
            OneHotEncoder(drop="first"),
            OrdinalEncoder(
                handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
            ),
        ],
    )
    fill = pick(
        rng,
        [
            "passthrough",
            SimpleImputer(strategy="constant", fill_value="gap"),
            SimpleImputer(strategy="most_frequent"),
            SimpleImputer(strategy="constant", fill_value="gap", missing_values=None),
        ],
    )
    steps = make_column_transformer(
        (make_pipeline(fill, encoder), ["job"]),
        (OneHotEncoder(handle_unknown="ignore"), ["sex"]),
        (make_pipeline(SimpleImputer(), pick(rng, [StandardScaler(), MinMaxScaler()])), NUMBERS),
        sparse_threshold=0,
    )
    model = make_pipeline(*first, steps, _last_step(rng)).fit(table, labels)
    return model, model.predict


def behind_a_function(rng, table, labels):
    def spell(rows):
        return rows.assign(job=[repr(cell) for cell in rows.job.tolist()])

    return pipeline(rng, table, labels, [FunctionTransformer(pick(rng, [pd.DataFrame, spell]))])


def wrapped(rng, table, labels):
    _, predict = pipeline(rng, table, labels)
    return lambda rows: predict(rows), predict


def by_hand(rng, table, labels):
    points = {repr(cell): rng.uniform(0, 2) for cell in table.job.tolist()}
    favored = table.sex.tolist()[0]

    def predict(rows):
        bonus = np.array([points.get(repr(cell), 0) for cell in rows.job.tolist()])
        return rows.income.fillna(0).to_numpy(float) + bonus * (rows.sex == favored) > 3.505

    return predict, predict


def booster(rng, table, labels):
    model = _last_step(rng)
    if "enable_categorical" in model.get_params():
        model.set_params(enable_categorical=True)
    kinds = {name: table[name].astype("category").dtype for name in TEXTS}
    model.fit(table.astype(kinds), labels)
    return model, lambda rows: model.predict(rows.astype(kinds))


def catboost(rng, table, labels):
    from catboost import CatBoostClassifier

    settings = {"verbose": 0, "thread_count": 1, "allow_writing_files": False, "depth": 4}
    model = CatBoostClassifier(15, learning_rate=0.5, cat_features=TEXTS, **settings)
    columns = rng.permutation(table.columns)
    model.fit(table[columns], labels)
    return model, lambda rows: model.predict(rows[columns])


def statsmodels(rng, table, labels):
    from statsmodels.formula.api import logit

    model = logit("y ~ np.log(age) + C(sex) * C(job)", table.assign(y=labels)).fit(disp=0)
    if model.predict(table).isna().any():
        raise ValueError("it gives some rows no answer")
    return model, lambda rows: model.predict(rows) > 0.5


MAKERS = [pipeline, pipeline, behind_a_function, wrapped, by_hand, booster, catboost, statsmodels]


@dataclass
class Case:
    model: object
    data: object  # a DataFrame, or the path of its CSV
    flips: int
    about: str


def own_flips(predict, table):
    decisions = []
    for value in table.sex.unique():
        other = table.copy()
        other.loc[:, "sex"] = value
        decisions.append(np.ravel(predict(other)))
    return int((decisions[0] != decisions[1]).sum())


def _file_shows_all(table, make):
    """Tell whether a CSV and the model show the cells: it has one empty cell, and no precision."""
    blanks = {repr(cell) for cell in table.job.tolist() if pd.isna(cell) or cell in ("", "NA")}
    # From outside, a model that also imputes NaN does not show which empty cell it was given.
    hidden = blanks & {"''", "None"} and make in (wrapped, behind_a_function)
    narrow = {"float32", "int8"}.intersection(map(str, table.dtypes))
    return len(blanks) < 2 and not (hidden or narrow or "<NA>" in blanks)


def draw(seed, folder):
    """Seeds take the makers in turn, and then a DataFrame, its CSV, and the CSV read by pandas."""
    rng, path = np.random.default_rng(seed), Path(folder) / f"{seed}.csv"
    make, source = MAKERS[seed % len(MAKERS)], ("frame", "csv", "read")[seed % 3]
    for _ in range(200):
        table, labels = draw_table(rng)
        table.to_csv(path, index=False)
        if source == "read":
            table = pd.read_csv(path).set_index(table.index)
        elif source == "csv" and not _file_shows_all(table, make):
            continue
        # The domain has every number between a column's, which an unseen encoder may refuse.
        if make in (wrapped, behind_a_function) and table.job.isin([9, 10]).any():
            continue
        try:
            with warnings.catch_warnings(action="ignore"):
                model, predict = make(rng, table, labels)
                flips = own_flips(predict, table)
        except Exception:  # the library itself cannot take this table
            continue
        cells = {name: sorted(set(map(repr, table[name].tolist()))) for name in TEXTS}
        about = f"seed {seed}, {make.__name__}, {source}, {cells}, {list(map(str, table.dtypes))}"
        return Case(model, table if source == "frame" else path, flips, about)
    raise AssertionError(f"seed {seed}: no table suits {make.__name__}")


def audited(case):
    result = butfor.audit(case.model, data=case.data, protected="sex", seconds=0.7, workers=1)
    return result.data.rows, result.data.flipped


def main(first, last, count=audited):
    outcomes = Counter()
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        for seed in range(first, last + 1):
            case = draw(seed, folder)
            try:
                found = count(case)
                outcome = "right" if found == (ROWS, case.flips) else "wrong"
            except butfor.InputError as error:
                found, outcome = error, "refused"
            outcomes[outcome] += 1
            if outcome != "right":
                print(f"{outcome}: {case.about}: {case.flips} flips, but {found}", flush=True)
    print(dict(outcomes))
    return outcomes["right"] != outcomes.total()


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), int(sys.argv[2])))
