"""Any Python function, or object with `predict`, as an opaque model."""

import importlib.util
import sys
from pathlib import Path
from typing import Any

import numpy as np

from butfor._core.errors import InputError, suggest
from butfor._core.formats.bare import reading
from butfor._core.formats.inputs import Inputs, match_inputs
from butfor._core.formats.opened import Opened
from butfor._core.formats.tabular import describe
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
    names = getattr(subject, "feature_names_in_", None)
    inputs = Inputs.plain(None if names is None else list(names), 0)
    classes = getattr(subject, "classes_", None)
    classes = () if classes is None else tuple(np.asarray(classes).tolist())

    def bind(schema: Schema) -> OpaqueModel:
        with reading(name, "model"):
            feed = match_inputs(inputs, schema)
        return OpaqueModel(
            name=name,
            schema=feed.narrowed(),
            rule=Threshold(),
            classes=classes or schema.decision.classes,
            arrange=feed.table,
            function=predict,
            probabilities=getattr(subject, "predict_proba", None),
            gives_classes=bool(classes),
            reason=reason,
        )

    return describe(name, inputs, bind, classes)
