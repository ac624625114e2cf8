"""Any Python function, or object with `predict`, as an opaque model."""

import importlib.util
import sys
from pathlib import Path
from typing import Any

import numpy as np

from butfor._core.errors import InputError, suggest
from butfor._core.formats.opened import Opened
from butfor._core.graph.decision import Threshold
from butfor._core.graph.opaque import OpaqueModel
from butfor._core.space.schema import Schema


def import_object(path: Path, name: str) -> Any:
    """Run a Python file that the user named, and return one of its objects."""
    spec = importlib.util.spec_from_file_location(f"_butfor_subject_{path.stem}", path)
    if not path.is_file() or spec is None or spec.loader is None:
        raise InputError(f"{path}: cannot be read: No such file.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # as for a script, the modules beside it can be imported
    try:
        spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise InputError(f"{path}: raised {type(error).__name__} on import: {error}") from error
    if not hasattr(module, name):
        public = [known for known in vars(module) if not known.startswith("_")]
        raise InputError(f"{path}: has no {name!r}. {suggest(name, public)}")
    return getattr(module, name)


def open_function(subject: Any, name: str, reason: str = "it can only be called") -> Opened:
    """Wrap a callable or a predictor, which may name its columns and classes as sklearn does."""
    predict = getattr(subject, "predict", subject)
    if not callable(predict):
        raise InputError(f"{name}: a {type(subject).__name__} is neither callable nor has predict.")
    columns = tuple(map(str, getattr(subject, "feature_names_in_", ()))) or None
    classes = tuple(np.asarray(getattr(subject, "classes_", ())).tolist())
    probabilities = getattr(subject, "predict_proba", None)

    def by_name(function: Any) -> Any:
        return (lambda frame: function(frame[list(columns)])) if columns and function else function

    def bind(schema: Schema) -> OpaqueModel:
        known = [column.name for column in schema.columns]
        for column in columns or ():
            if column not in known:
                raise InputError(f"{name}: reads {column!r}, which is not among the features.")
        return OpaqueModel(
            name=name,
            schema=schema,
            rule=Threshold(),
            classes=classes or schema.decision.classes,
            function=by_name(predict),
            probabilities=by_name(probabilities),
            gives_classes=bool(classes),
            reason=reason,
        )

    return Opened(name, bind, columns=columns, classes=classes)
