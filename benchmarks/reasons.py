"""Times reasons on a default XGBoost for Adult, and compares its changes with DiCE's.

Usage: python -m benchmarks.reasons [speed] [dice]    (the second needs the extra `benchmarks`)
"""

import sys
import time

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

import butfor
from benchmarks.trees import raw_table

PROTECTED = ["sex", "race", "age"]
# A capital gain alone gets almost anyone approved, so the second case is much the harder.
FIXED = {"only protected": [], "and capital": ["capital_gain", "capital_loss", "fnlwgt"]}


def adult() -> tuple[Pipeline, pd.DataFrame, pd.Series]:
    table = raw_table().fillna("?")
    labels = 1 * (table.pop("income") == ">50K")
    texts = make_column_selector(dtype_exclude="number")
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    columns = make_column_transformer((encoder, texts), remainder="passthrough")
    return make_pipeline(columns, XGBClassifier(n_jobs=1)).fit(table, labels), table, labels


def with_refusals(model: Pipeline, table: pd.DataFrame, count: int) -> pd.DataFrame:
    return table[: np.flatnonzero(model.predict(table) == 0)[count - 1] + 1]


def speed() -> None:
    model, table, _ = adult()
    butfor.reasons(model, data=table[:50])  # compiles
    for name, fixed in FIXED.items():
        rows, start = with_refusals(model, table, 10_000), time.process_time()
        people = butfor.reasons(model, data=rows, protected=PROTECTED, fixed=fixed).people
        seconds = time.process_time() - start
        sizes = np.bincount([len(person.change or ()) for person in people]).tolist()
        proved = sum(person.fewest or person.impossible for person in people)
        print(f"Fixed: {name}. {len(people):,} refusals in {seconds:.1f} CPU s;", end=" ")
        print(f"{proved:,} proved; by number of features, from none: {sizes}")


def dice(count: int = 40) -> None:
    import dice_ml
    from raiutils.exceptions import UserConfigValidationException

    model, table, labels = adult()
    numbers = list(table.select_dtypes("number"))
    plain = table.astype({name: object for name in table if name not in numbers})
    data = dice_ml.Data(
        dataframe=plain.assign(y=labels), continuous_features=numbers, outcome_name="y"
    )
    rival = dice_ml.Dice(data, dice_ml.Model(model=model, backend="sklearn"), method="random")
    schema, rows = butfor.schema(table), with_refusals(model, table, count)
    butfor.reasons(model, data=rows, schema=schema)
    for name, fixed in FIXED.items():
        start = time.process_time()
        result = butfor.reasons(model, data=rows, schema=schema, protected=PROTECTED, fixed=fixed)
        ours, theirs, sizes, valid = (time.process_time() - start) / count, [], [], 0
        free = [column for column in table if column not in (*PROTECTED, *fixed)]
        for person in result.people:
            row, start = plain[person.row - 1 : person.row], time.process_time()
            valid += bool(person.change and model.predict(row.assign(**person.change))[0])
            try:
                found = rival.generate_counterfactuals(row, 1, features_to_vary=free, random_seed=0)
                new = found.cf_examples_list[0].final_cfs_df_sparse[list(table)].astype(row.dtypes)
                size = (new.to_numpy() != row.to_numpy()).sum() if model.predict(new)[0] else np.inf
            except UserConfigValidationException:  # it found none
                size = np.inf
            theirs.append(time.process_time() - start)
            sizes.append(size)
        own = np.array([len(p.change) if p.change else np.inf for p in result.people])
        print(f"Fixed: {name}. Valid changes of {count}: butfor {valid},", end=" ")
        print(f"DiCE {np.isfinite(sizes).sum()}. butfor has fewer features for", end=" ")
        print(
            f"{(own < sizes).sum()}, and more for {(own > sizes).sum()}. CPU s a person:", end=" "
        )
        print(f"butfor {ours:.3f} with loading and reasons, DiCE's median {np.median(theirs):.3f}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["speed"]:
        {"speed": speed, "dice": dice}[part]()
