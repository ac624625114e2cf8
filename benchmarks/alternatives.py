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

_TARGET, _LOWER_TARGET, _BOUND = 0.8, 0.7, 0.02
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

    def rates_of(chances: np.ndarray) -> list[float]:
        return [chances[groups[unseen] == group].mean() for group in np.unique(groups)]

    def figures(chances: np.ndarray, scores: np.ndarray | None = None) -> list[float]:
        rates = rates_of(chances)
        right = np.where(labels[unseen], chances, 1 - chances).mean()
        auc = np.nan if scores is None else roc_auc_score(labels[unseen], scores)
        return [chances.mean(), min(rates) / max(rates), right, auc]

    def line(result: butfor.RepairResult, seconds: float, scores: np.ndarray) -> list[float]:
        return [*figures(scores > 0.5, scores), seconds, result.status]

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

    start = time.process_time()
    rival = ExponentiatedGradient(_xgboost(), DemographicParity(difference_bound=_BOUND))
    rival.fit(x, labels[seen], sensitive_features=groups[seen])
    rival_seconds = time.process_time() - start
    # It draws a model for each person, so its expected figures are taken.
    drawn = rival.weights_.items()
    theirs = figures(sum(weight * rival.predictors_[at].predict(test) for at, weight in drawn))

    # Each file is cut where it approves as many as Fairlearn, and the two nearest are interpolated.
    # The ratio keeps its direction here, or a file that overshoots would seem to fall short.
    low, curve = int(np.argmin(rates_of(before > 0.5))), []
    for _, _, scores in swept.values():
        rates = rates_of(approved := scores > np.quantile(scores, 1 - theirs[0]))
        rate, _, *rest = figures(approved, scores)
        curve.append([rate, rates[low] / rates[1 - low], *rest])
    columns = np.array(sorted(curve, key=lambda own: own[1])).T
    matched = [np.interp(theirs[1], columns[1], column) for column in columns]
    found = {
        "Original": [*figures(before > 0.5, before), np.nan, np.nan],
        **{f"butfor, target {aim}": line(*swept[aim]) for aim in (_LOWER_TARGET, _TARGET)},
        "Fairlearn": [*theirs, rival_seconds, np.nan],
        "butfor, matched to it": [*matched, np.nan, np.nan],
    }
    if linked := swept[_TARGET][0].refit.linked:
        schema = butfor.schema(given, label="label").model_copy(update={"links": linked.links})
        found["butfor, links declared"] = line(*repaired(_TARGET, schema=schema))
    return found


def rows(names: list[str], splits: int) -> Iterator[list[str]]:
    for name in names:
        with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
            runs = [one_split(TABLES[name](), n, Path(folder, "new.json")) for n in range(splits)]
        lead = [run["butfor, matched to it"][2] - run["Fairlearn"][2] for run in runs]
        for method in runs[0]:
            *means, status = np.mean([run[method] for run in runs], axis=0)
            pairs = zip(means, _COLUMNS.values(), strict=True)
            statuses = " ".join(f"{run[method][-1]:.0f}" for run in runs)
            remark = "" if np.isnan(status) else f"status {statuses}"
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
