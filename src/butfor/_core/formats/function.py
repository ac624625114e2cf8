"""Any Python function, or object with `predict`, as an opaque model."""

import inspect
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from butfor._core.errors import InputError
from butfor._core.formats.inputs import Feed, Input, Inputs
from butfor._core.formats.opened import Framed, Opened
from butfor._core.formats.tabular import open_framed
from butfor._core.graph.decision import Threshold
from butfor._core.graph.graph import Tensor
from butfor._core.graph.opaque import Function, OpaqueModel, answers_of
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
    libraries = {kind.__module__.partition(".")[0] for kind in type(subject).__mro__}
    names = getattr(subject, "feature_names_in_", None)
    inputs = inputs or Inputs.plain(None if names is None else list(names), 0)
    if "statsmodels" in libraries and hasattr(subject, "model"):
        inputs, predict = _statsmodels(subject)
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


def _statsmodels(result: Any) -> tuple[Inputs, Function]:
    """Name a result's columns. Without a formula, its `predict` takes any columns by position."""
    model = result.model
    if isinstance(formula := getattr(model, "formula", None), str):
        terms, frame = formula.partition("~")[2], model.data.frame
        quoted = re.compile(r"""Q\(\s*['"](.*?)['"]\s*\)|`(.*?)`|(['"].*?['"])""")
        words = {word for found in quoted.findall(terms) for word in found[:2]}
        words |= set(re.findall(r"(?<![\w.])[^\W\d]\w*\b(?!\s*\()", quoted.sub(" ", terms)))

        def read(name: str) -> Input:
            cells = pd.Series(frame[name]).dropna().astype(object)
            levels = re.search(rf"\bC\(\s*(Q\(\s*)?['\"`]?{re.escape(name)}(?!\w)", terms)
            listed = levels or pd.api.types.infer_dtype(cells) == "string"
            known = tuple(sorted(set(cells))) if listed else ()
            return Input(name, takes_missing=False, known=known)  # it drops a row that has a gap

        return Inputs(tuple(read(name) for name in frame if name in words), True), result.predict
    # Past its columns, some models list further parameters.
    names = list(model.exog_names)[: len(model.exog_names) - getattr(model, "k_extra", 0)]
    constant = names.index("const") if "const" in names else None
    names = [name for name in names if name != "const"]
    made_up = [f"x{at + 1}" for at in range(len(names))]  # as it calls the columns of an array
    named = names != made_up or isinstance(model.data.orig_exog, pd.DataFrame)

    def predict(table: pd.DataFrame) -> Any:
        given = table.to_numpy(np.float64)
        return result.predict(given if constant is None else np.insert(given, constant, 1, axis=1))

    traits = {"numeric": True, "takes_missing": False}
    return Inputs.plain(names if named else None, len(names), **traits), predict
