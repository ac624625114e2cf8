"""Writes tree.h: a decision tree, trained on generated patients.

Usage: python train.py
"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split
from sklearn.tree import DecisionTreeClassifier


def generated_patients(count: int = 300) -> pd.DataFrame:
    """Return made-up patients, with the features in the order of triage.c and the outcome last."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "pregnancies": random.poisson(3, count),
            "glucose": random.normal(125, 32, count).clip(60, 200).round(),
            "blood_pressure": random.normal(72, 12, count).round(),
            "skin": random.normal(28, 10, count).clip(5).round(),
            "insulin": random.gamma(2, 60, count).round(),
            "bmi": random.normal(31, 6, count).clip(18).round(1),
            "pedigree": random.gamma(2, 0.25, count).round(3),
            "age": random.integers(21, 70, count),
        }
    )
    risk = (table.glucose.clip(upper=150) - 130) / 10 + (table.bmi - 31) / 2 + (table.age - 45) / 30
    return table.assign(diabetic=(risk + random.logistic(0, 0.7, count) > 0).astype(int))


def header(table: pd.DataFrame) -> str:
    """Fit an unpruned tree to four fifths of a table, and return it as C."""
    rows, _ = train_test_split(table, test_size=0.2, random_state=0)
    tree = DecisionTreeClassifier(random_state=0).fit(rows.iloc[:, :-1], rows.iloc[:, -1]).tree_
    columns = (tree.children_left, tree.children_right, tree.feature, tree.threshold)
    nodes = zip(*(each.tolist() for each in columns), tree.value[:, 0].argmax(1), strict=True)
    return "\n".join(
        [
            "/* Written by train.py. */",
            "typedef struct { int left, right, feature; double threshold; int high_risk; } Node;",
            "",
            "static const Node TREE[] = {",
            *(f"  {{{', '.join(map(str, node))}}}," for node in nodes),
            "};",
            "",
        ]
    )


if __name__ == "__main__":
    Path(__file__).with_name("tree.h").write_text(header(generated_patients()))
