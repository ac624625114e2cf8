"""Fairlearn's mitigators that decide by chance. They are called, with a fixed seed."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import pandas as pd

from butfor._core.errors import InputError, option
from butfor._core.formats.function import open_function
from butfor._core.formats.inputs import Input
from butfor._core.formats.opened import Opened
from butfor._core.formats.sklearn.survey import survey
from butfor._core.space.tables.spelling import name_key
from butfor._core.space.tables.table import plain

_REASON = "it decides by chance"


def open_object(mitigator: Any, name: str) -> Opened:
    if hasattr(mitigator, "interpolated_thresholder_"):

        def refuse(schema: object) -> Any:
            raise InputError(
                f"{name}: has a threshold for each group. Name its sensitive features with "
                f"{option('protected')}."
            )

        return Opened(name, refuse, for_groups=partial(_by_group, mitigator, name))
    if not hasattr(mitigator, "predictors_"):
        raise InputError(f"{name}: is not fitted. Call its fit method first.")
    predictor = SimpleNamespace(predict=partial(mitigator.predict, random_state=0))
    if all(hasattr(member, "classes_") for member in mitigator.predictors_):
        predictor.predict_proba, predictor.classes_ = mitigator._pmf_predict, (0, 1)
    # A member that gives everybody one class has not looked at the columns.
    member = max(mitigator.predictors_, key=lambda own: type(own).__name__ != "DummyClassifier")
    return open_function(predictor, name, _REASON, survey(member))


def _by_group(optimizer: Any, name: str, protected: Sequence[str]) -> Opened:
    """Take the first protected columns for the sensitive features of a ThresholdOptimizer."""
    inputs = survey(optimizer.estimator_)
    groups = [[plain(key)] for key in optimizer.interpolated_thresholder_.interpolation_dict]
    parts = [re.split(r"(?<!\\),", str(key)) for (key,) in groups]  # as it joins several
    if len({len(own) for own in parts}) == 1 and len(parts[0]) > 1:
        groups = [[re.sub(r"\\(.)", r"\1", part) for part in own] for own in parts]
    if not inputs.named or len(protected) < len(groups[0]):
        raise InputError(
            f"{name}: needs an estimator that was trained on a DataFrame, and its "
            f"{len(groups[0])} sensitive feature(s) first in {option('protected')}. Or else give "
            "a function that calls it."
        )
    columns, sensitive = {name_key(own.name): own for own in inputs.columns}, []
    for column, values in zip(protected, zip(*groups, strict=True), strict=False):
        own = columns.get(name_key(column), Input(column))
        # It refuses everybody of a group that it does not know, without a word.
        known = own.known or tuple(dict.fromkeys(values))
        columns[name_key(column)] = replace(
            own, read=True, known=known, takes_unknown=False, takes_missing=False
        )
        sensitive.append(own.name)

    def call(method: Any, table: pd.DataFrame) -> Any:
        given = table[[own.name for own in inputs.columns]]
        return method(given, sensitive_features=table[sensitive])

    predictor = SimpleNamespace(
        predict=partial(call, partial(optimizer.predict, random_state=0)),
        predict_proba=partial(call, optimizer._pmf_predict),
        classes_=(0, 1),
    )
    widened = replace(inputs, columns=tuple(columns.values()), settle=None)
    return open_function(predictor, name, _REASON, widened)
