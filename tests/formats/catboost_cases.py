"""CatBoost's models for the common loader suite."""

from dataclasses import replace

import catboost
import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

from tests.formats.applicants import TEXTS, people, target
from tests.formats.case import Case
from tests.formats.tabular_cases import WORDS, as_pickle, fitted

QUIET = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
# It combines categories only in long runs, unless it is told to.
COMBINING = {"cat_features": [*TEXTS, "loan amount"], "max_ctr_complexity": 3, "learning_rate": 0.4}


def classifier(iterations=12, **options):
    return catboost.CatBoostClassifier(iterations, **QUIET | options)


def regressor(**options):
    return catboost.CatBoostRegressor(12, **QUIET | options)


def saved_as(kind):
    def save(model, folder):
        model.save_model(folder / f"model.{kind}", kind)
        return folder / f"model.{kind}"

    return save


def with_missing_numbers(model, classes=2, save=None, change=lambda model: None):
    def build(folder):
        table = people(gaps=True).fillna({"job": ""})
        change(model.fit(table, target(classes)))
        scores = model.predict_proba if classes else model.predict
        source = save(model, folder) if save else model
        return Case(source, scores, model.predict if classes else None, table)

    return build


def many_values(folder):
    """Its categories have too many combinations for its trees to be unfolded."""
    table, rng = people(gaps=True).fillna({"job": ""}), np.random.default_rng(0)
    for name in ("town", "bank", "school"):
        table[name] = np.char.add(
            name, (table.age // 2 + rng.integers(0, 25, len(table))).astype(str)
        )
    texts = [*TEXTS, "town", "bank", "school"]
    model = classifier(40, model_size_reg=0, **COMBINING | {"cat_features": texts}).fit(
        table, target()
    )
    return Case(model, model.predict_proba, model.predict, table)


def untyped(folder):
    table = people()
    model = catboost.CatBoost({"loss_function": "Logloss", "iterations": 8, **QUIET})
    model.fit(table, target(), cat_features=TEXTS)
    return Case(
        model,
        lambda frame: model.predict(frame, "Probability"),
        lambda frame: model.predict(frame, "Class"),
        table,
    )


def rescale(model):
    model.set_scale_and_bias(0.7, 0.2)
    model.set_probability_threshold(0.3)


def after_an_imputer():
    filled = (SimpleImputer(strategy="constant", fill_value="none"), TEXTS)
    steps = make_column_transformer(filled, remainder="passthrough")
    return make_pipeline(steps, classifier(cat_features=[0, 1], max_ctr_complexity=2))


def coarse(build):
    """CatBoost's own exponential is a quick one."""
    return lambda folder: replace(build(folder), rounding=1e-7)


CBM, JSON = saved_as("cbm"), saved_as("json")
COUNTERS = ["Borders:TargetBorderCount=3", "Buckets:TargetBorderCount=2", "Counter:Prior=0.3"]
CASES = {
    "CatBoost": fitted(classifier(cat_features=TEXTS), names=WORDS, categories=True),
    "CatBoost, many values": many_values,
    "CatBoost .cbm": with_missing_numbers(classifier(**COMBINING), save=CBM, change=rescale),
    "CatBoost JSON": with_missing_numbers(classifier(nan_mode="Max", **COMBINING), save=JSON),
    "CatBoost, 3 classes": coarse(with_missing_numbers(classifier(**COMBINING), 3, JSON)),
    "CatBoost, one against all": fitted(
        classifier(loss_function="MultiClassOneVsAll", cat_features=TEXTS, one_hot_max_size=9), 3
    ),
    "CatBoost, leaf by leaf": with_missing_numbers(
        classifier(grow_policy="Lossguide", **COMBINING), save=CBM
    ),
    "CatBoost, level by level": coarse(
        with_missing_numbers(classifier(grow_policy="Depthwise", **COMBINING), 3, JSON)
    ),
    "CatBoost, every counter": with_missing_numbers(
        regressor(
            simple_ctr=[*COUNTERS, "BinarizedTargetMeanValue:TargetBorderCount=4"],
            combinations_ctr=COUNTERS,
            **COMBINING,
        ),
        0,
        CBM,
    ),
    "CatBoost Poisson, array": coarse(
        fitted(regressor(loss_function="Poisson"), 0, save=CBM, array=True, coded=True)
    ),
    "CatBoost, untyped": untyped,
    "CatBoost in a pipeline": fitted(after_an_imputer(), gaps=True, save=as_pickle),
}
