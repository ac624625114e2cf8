"""A scorecard as optbinning fitted it, for where optbinning is not installed.

With optbinning at hand, python -m tests.formats.recorded.scorecard records it again.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.linear_model import LogisticRegression

from tests.formats.applicants import people

PATH = Path(__file__).with_suffix(".json")
ROWS = 150


def record():
    from tests.formats.scoring_cases import scorecard

    card, table, variables = scorecard(None).model, people(gaps=True), {}
    for name in table:
        own = card.binning_process_.get_binned_variable(name)
        numbers = own.dtype == "numerical"
        splits = own.splits.tolist() if numbers else [list(group) for group in own.splits]
        woe = own.binning_table.build(add_totals=False)["WoE"].tolist()
        variables[name] = {"dtype": own.dtype, "splits": splits, "woe": woe}
        variables[name]["special_codes"] = own.special_codes
    weights = {"coef_": card.estimator_.coef_, "intercept_": card.estimator_.intercept_}
    scores = card.predict_proba(table[:ROWS])[:, 1]
    recorded = {"variables": variables, "weights": weights, "scores": scores}
    PATH.write_text(json.dumps(recorded, default=np.ndarray.tolist) + "\n")


class OptimalBinning:
    def __init__(self, **recorded):
        vars(self).update(recorded)

    def transform(self, cells):
        """The recorded table has the bins, then one group of special codes, then the gaps."""
        if self.dtype == "numerical":
            places = np.digitize(cells, self.splits)
        else:
            places = sum(at * cells.isin(group) for at, group in enumerate(self.splits))
        codes = self.special_codes or []
        special = cells.isin(sum(codes.values(), []) if isinstance(codes, dict) else codes)  # noqa: RUF017
        return np.take(self.woe, np.select([cells.isna(), special], [-1, -2], places))


class BinningProcess:
    __module__ = "optbinning"

    def __init__(self, variables):
        self.variable_names = list(variables)
        self.get_binned_variable = lambda name: OptimalBinning(**variables[name])
        self.get_support = lambda indices: np.arange(len(variables))

    def transform(self, table, **metrics):
        return pd.DataFrame({n: self.get_binned_variable(n).transform(table[n]) for n in table})


class Scorecard(BaseEstimator):
    __module__ = "optbinning"
    _metric_special = _metric_missing = "empirical"

    def fit(self, recorded):
        self.binning_process_ = BinningProcess(recorded["variables"])
        self.estimator_ = LogisticRegression()
        weights = {name: np.array(own) for name, own in recorded["weights"].items()}
        vars(self.estimator_).update(weights, classes_=np.arange(2))
        return self

    def predict(self, table):
        return self.estimator_.predict(self.binning_process_.transform(table).to_numpy())


def recorded_scorecard():
    """Return a stand-in with the recorded parts, and optbinning's own scores of the first rows."""
    recorded = json.loads(PATH.read_text())
    return Scorecard().fit(recorded), recorded["scores"]


if __name__ == "__main__":
    record()
