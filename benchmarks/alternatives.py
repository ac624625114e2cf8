"""Less discriminatory models, side by side with Fairlearn's ExponentiatedGradient, on one core.

python -m benchmarks.alternatives [--splits N] [TABLE ...]

A default XGBoost is trained without the protected columns on 60% of a table. Both methods get those
rows, and XGBoost itself scores the files on the other 40%. Each figure is a mean over the splits.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from fairlearn.reductions import DemographicParity, ExponentiatedGradient
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits
from xgboost import XGBClassifier

import butfor
from benchmarks.nets import DATA, print_table
from benchmarks.trees import raw_table

_TARGET, _BOUND = 0.8, 0.02
_TARGETS_TO_MATCH = (0.0, 0.6, 0.7, 0.8, 0.9, 0.97)
_COLUMNS = {"Approved": ".1%", "Ratio": ".3f", "Accuracy": ".2%", "AUC": ".3f", "CPU s": ".1f"}
_xgboost = partial(XGBClassifier, n_jobs=1, enable_categorical=True)

Table = tuple[pd.DataFrame, pd.Series, pd.Series]  # inputs, groups and labels


def adult() -> Table:
    table = raw_table()
    return table.drop(columns=["sex", "race", "income"]), table.sex, table.income == ">50K"


def bank() -> Table:
    table = pd.read_csv(DATA / "raw" / "bank-additional.csv", sep=";")
    return (
        table.drop(columns=["marital", "y"]),
        table.marital.where(table.marital == "married", "other"),
        table.y == "yes",
    )


def german() -> Table:
    table = pd.read_csv(DATA / "raw" / "german.data", sep=" ", header=None).add_prefix("a")
    return (
        table.drop(columns=["a8", "a12", "a20"]),
        (table.a12 > 25).map({True: "older", False: "young"}),
        table.a20 == 1,
    )


TABLES = {"adult": adult, "bank": bank, "german": german}


def one_split(table: Table, seed: int, out: Path) -> dict[str, list[float]]:
    people = table[0].astype(dict.fromkeys(table[0].select_dtypes(exclude="number"), "category"))
    groups, labels = table[1].to_numpy(str), table[2].to_numpy(int)
    order = np.random.default_rng(seed).permutation(len(people))
    seen, unseen = np.split(order, [int(0.6 * len(order))])
    given = people.assign(group=groups, label=labels).iloc[seen]
    x, test = people.iloc[seen], people.iloc[unseen]

    def figures(chances: np.ndarray, scores: np.ndarray | None = None) -> list[float]:
        rates = [chances[groups[unseen] == group].mean() for group in np.unique(groups)]
        right = np.where(labels[unseen], chances, 1 - chances).mean()
        auc = np.nan if scores is None else roc_auc_score(labels[unseen], scores)
        return [chances.mean(), min(rates) / max(rates), right, auc]

    def repaired(target: float, **more: object) -> tuple[butfor.RepairResult, float, np.ndarray]:
        start = time.process_time()
        asked = {"protected": "group", "label": "label", "seed": seed, "workers": 1}
        result = butfor.repair(model, data=given, min_ratio=target, out=out, **asked, **more)
        seconds = time.process_time() - start
        (new := _xgboost()).load_model(out)
        return result, seconds, new.predict_proba(test)[:, 1]

    model = _xgboost().fit(x, labels[seen])
    before = model.predict_proba(test)[:, 1]
    swept = {target: repaired(target) for target in _TARGETS_TO_MATCH}  # the first loads kernels
    result, seconds, after = swept[_TARGET]

    start = time.process_time()
    rival = ExponentiatedGradient(_xgboost(), DemographicParity(difference_bound=_BOUND))
    rival.fit(x, labels[seen], sensitive_features=groups[seen])
    rival_seconds = time.process_time() - start
    # It draws a model for each person, so its expected figures are taken.
    drawn = rival.weights_.items()
    theirs = figures(sum(weight * rival.predictors_[at].predict(test) for at, weight in drawn))

    # Each file is cut where it approves as many as Fairlearn, and the two nearest are interpolated.
    cut = [figures(s > np.quantile(s, 1 - theirs[0]), s) for _, _, s in swept.values()]
    curve = np.array(sorted(cut, key=lambda own: own[1]))
    matched = [np.interp(theirs[1], curve[:, 1], column) for column in curve.T]
    found = {
        "Original": [*figures(before > 0.5, before), np.nan, np.nan],
        f"butfor, target {_TARGET}": [*figures(after > 0.5, after), seconds, result.status == 0],
        "Fairlearn": [*theirs, rival_seconds, np.nan],
        "butfor, matched to it": [*matched, np.nan, np.nan],
    }
    if linked := result.refit and result.refit.linked:
        schema = butfor.schema(given, label="label").model_copy(update={"links": linked.links})
        result, seconds, after = repaired(_TARGET, schema=schema)
        found["butfor, links declared"] = [
            *figures(after > 0.5, after),
            seconds,
            result.status == 0,
        ]
    return found


def rows(names: list[str], splits: int) -> Iterator[list[str]]:
    for name in names:
        with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
            runs = [one_split(TABLES[name](), n, Path(folder, "new.json")) for n in range(splits)]
        lead = [run["butfor, matched to it"][2] - run["Fairlearn"][2] for run in runs]
        for method in runs[0]:
            *means, passed = np.mean([run[method] for run in runs], axis=0)
            pairs = zip(means, _COLUMNS.values(), strict=True)
            remark = "" if np.isnan(passed) else f"status 0 in {passed * splits:.0f} of {splits}"
            if "matched" in method:
                remark = f"{100 * min(lead):+.2f} to {100 * max(lead):+.2f} points"
            yield [
                name,
                method,
                *("" if np.isnan(m) else f"{m:{form}}" for m, form in pairs),
                remark,
            ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(TABLES))
    parser.add_argument("--splits", type=int, default=5)
    given = parser.parse_args()
    print_table(["Table", "Model", *_COLUMNS, ""], rows(given.tables or [*TABLES], given.splits))


if __name__ == "__main__":
    main()
