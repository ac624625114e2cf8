"""Watches what reaches each encoder of a pipeline whose steps cannot be followed on paper."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from butfor._core.errors import InputError, abridge
from butfor._core.formats.sklearn import kinds


def check_encoders(estimator: Any, table: Any) -> None:
    """Refuse a table that an encoder would turn into zeros, since it knows none of the texts."""
    try:
        with warnings.catch_warnings(action="ignore"):
            _watch(estimator, table)
    except InputError:
        raise
    except Exception:  # the model's own error, which is reported once it is asked to predict
        return


def _watch(step: Any, table: Any) -> None:
    step = kinds.unwrapped(step)
    if kinds.kind(step) in kinds.THRESHOLDS:
        _watch(kinds.thresholded(step), table)
    elif isinstance(step, Pipeline):
        for place, (_, part) in enumerate(step.steps, 1):
            _watch(part, table)
            if place < len(step.steps) and hasattr(part, "transform"):
                table = part.transform(table)
    elif isinstance(step, ColumnTransformer):
        for _, part, columns in kinds.branches(step):
            _watch(part, _safe_indexing(table, columns, axis=1))
    elif kinds.kind(step) in kinds.ENCODERS:
        for given, categories in zip(np.asarray(table, object).T, step.categories_, strict=True):
            texts = {cell for cell in given if isinstance(cell, str)}
            known = categories[~pd.isna(categories)].tolist()
            if len(texts) > 1 and texts.isdisjoint(known):
                raise InputError(
                    f"its {type(step).__name__} gets {abridge(sorted(texts), 6)}, but was trained "
                    f"on {abridge(known, 6)}. Give a schema with the model's own spelling."
                )
