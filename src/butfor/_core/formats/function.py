"""Any Python function, or object with `predict`, as an opaque model."""

import inspect
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from butfor._core.errors import InputError
from butfor._core.formats.inputs import Feed, Inputs
from butfor._core.formats.opened import Framed, Opened
from butfor._core.formats.tabular import open_framed
from butfor._core.graph.decision import Threshold
from butfor._core.graph.graph import Tensor
from butfor._core.graph.opaque import OpaqueModel, answers_of
from butfor._core.runtime.script import Script


def import_object(path: Path, name: str) -> Any:
    """Run a Python file that the user named, and return one of its objects.

    A function is called among its file's own modules, so two models never share a `limits.py`.
    """
    script = Script(path)
    if inspect.isfunction(found := script[name]):
        return script.active(keep=True)(found)
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # an object's methods may yet import what lies beside it
    return found


def open_function(
    subject: Any, name: str, reason: str = "it can only be called", inputs: Inputs | None = None
) -> Opened:
    """Wrap a callable or a predictor, which may name its columns and classes as sklearn does."""
    predict = getattr(subject, "predict", subject)
    if not callable(predict):
        raise InputError(f"{name}: a {type(subject).__name__} is neither callable nor has predict.")
    names = getattr(subject, "feature_names_in_", None)
    inputs = inputs or Inputs.plain(None if names is None else list(names), 0)
    classes = getattr(subject, "classes_", None)
    classes = () if classes is None else tuple(np.asarray(classes).tolist())
    probabilities = getattr(subject, "predict_proba", None)

    def attach(feed: Feed) -> OpaqueModel:
        return OpaqueModel(
            name=name,
            schema=feed.narrowed(),
            rule=Threshold(),
            named_classes=classes or feed.schema.decision.classes,
            arrange=feed.table,
            function=predict,
            probabilities=probabilities,
            gives_classes=bool(classes),
            reason=reason,
        )

    def answer(feed: Feed, table: pd.DataFrame) -> Tensor:
        return answers_of(name, lambda: (probabilities or predict)(table), len(table))

    return open_framed(name, Framed(inputs, attach, answer), classes)
