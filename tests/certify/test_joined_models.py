"""Certified rates of warped, calibrated and voting models, against their library on everybody."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, PowerTransformer, QuantileTransformer
from statsmodels.formula.api import logit, probit
from xgboost import XGBClassifier

from butfor._core.certify.rate import Refinement
from butfor._core.graph.decision import Threshold
from butfor._core.graph.graph import Builder
from butfor._core.graph.warps import Warp, unwarped
from butfor._core.loading.load import load
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import open_workers

SMALL = {"n_estimators": 4, "max_depth": 3, "n_jobs": 1, "random_state": 0}


@cache
def everybody(incomes):
    axes = {"income": range(incomes), "job": range(4), "sex": range(2)}
    return pd.MultiIndex.from_product(axes.values(), names=axes).to_frame(index=False)


def warped(step):
    steps = make_column_transformer((step, ["income"]), remainder="passthrough")
    return make_pipeline(steps, LogisticRegression())


def calibrated(base, method="sigmoid", **options):
    return CalibratedClassifierCV(base, method=method, cv=2, **options)


def vote(voting):
    members = [LogisticRegression(), XGBClassifier(**SMALL), RandomForestClassifier(**SMALL)]
    return VotingClassifier(list(zip("abc", members, strict=True)), voting=voting)


# Each with the number of incomes, and the bounder that must take it.
MODELS = {
    "log1p": (warped(FunctionTransformer(np.log1p)), 20_000, "Network"),
    "power": (warped(PowerTransformer()), 20_000, "Network"),
    "quantiles": (
        warped(QuantileTransformer(n_quantiles=20, output_distribution="normal")),
        20_000,
        "Network",
    ),
    "folds of a linear model": (calibrated(LogisticRegression()), 60, "Network"),
    "isotonic": (calibrated(LogisticRegression(), "isotonic", ensemble=False), 60, "Network"),
    "one booster": (calibrated(XGBClassifier(**SMALL), ensemble=False), 60, "Tree"),
    "one margin": (calibrated(LGBMClassifier(verbose=-1, **SMALL), ensemble=False), 60, "Tree"),
    "folds of a booster": (calibrated(XGBClassifier(**SMALL), "isotonic"), 60, "Enclosing"),
    "soft vote": (vote("soft"), 60, "Enclosing"),
    "hard vote": (vote("hard"), 60, "Enclosing"),
    "probit": ((probit, "y ~ np.log1p(income) + C(job) + sex"), 600, "Network"),
    "interaction": ((logit, "y ~ sex * np.sqrt(income) + C(job) * sex"), 600, "Enclosing"),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_bounds_close_in_on_the_librarys_own_rate(name):
    model, incomes, bounder = MODELS[name]
    table, rng = everybody(incomes), np.random.default_rng(0)
    people = pd.concat([table.sample(1_200, replace=True, random_state=0), table.iloc[[0, -1]]])
    merit = 4 * np.sqrt(people.income / incomes) + people.sex + people.job % 2 - 3.5
    labels = 1 * (merit + rng.normal(0, 0.7, len(people)) > 0)
    if isinstance(model, tuple):
        model = model[0](model[1], people.assign(y=labels)).fit(disp=0)
    else:
        model.fit(people, labels)
    decisions = (np.asarray(model.predict(table)) > 0.5).reshape(incomes, 4, 2)
    flips = decisions[..., 0] != decisions[..., 1]
    for where, rate in ((None, flips.mean()), ("job != 1", flips[:, [0, 2, 3]].mean())):
        problem = load(model, data=people, protected="sex", where=where)
        refinement = Refinement(problem.model.opened(), problem.variants, Budget())
        assert type(refinement.partition.bounder).__name__.startswith(bounder)
        with open_workers(1) as workers:
            bounds = refinement.run(Budget(), workers, max_boxes=2_000)
        assert 0 < bounds.lower <= rate <= bounds.upper < bounds.lower + 0.02


@pytest.mark.parametrize(("dtype", "moves"), [(np.float64, True), (np.float32, False)])
def test_a_threshold_on_a_level_stretch_moves_only_if_that_is_exactly_level(dtype, moves):
    knots, values = np.array([[0.1, 0.3, 0.77, 0.9], [0, 0.5, 0.5, 1]], dtype)
    builder = Builder((1,), dtype)
    graph = builder.finish(builder.add(Warp("isotonic", (knots, values)), 0, "calibration"))
    before, rule = unwarped(graph, Threshold())
    assert (len(before.nodes) == 1) == moves
    scores = np.concatenate([np.linspace(0, 1, 999), knots, np.nextafter(knots, 2)])[:, None]
    expected = Threshold().decide(graph.evaluate(scores))
    np.testing.assert_array_equal(rule.decide(before.evaluate(scores)), expected)
