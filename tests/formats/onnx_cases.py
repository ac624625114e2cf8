"""ONNX models for the tests: recorded exports, and pipelines as skl2onnx converts them."""

import re
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from lightgbm import LGBMClassifier
from onnxmltools import convert_lightgbm
from onnxmltools.convert.common.data_types import FloatTensorType
from skl2onnx import to_onnx
from sklearn.base import is_classifier

from tests.formats.applicants import people, target
from tests.formats.case import Case

_TYPES = {"float": np.float32, "double": np.float64, "int64": np.int64, "string": object}


def recorded(archive, name, folder):
    """Return the path of a recorded file."""
    with zipfile.ZipFile(Path(__file__).parent / "recorded" / f"{archive}.zip") as files:
        return Path(files.extract(name, folder))


def run(path, inputs):
    """Return the outputs of ONNX Runtime, for an array or for a table of named inputs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(path, options)
    wanted = session.get_inputs()
    if isinstance(inputs, pd.DataFrame) and len(wanted) > 1:
        by_name = {re.sub(r"\W", "_", name): inputs[[name]].to_numpy() for name in inputs}
        parts = [by_name[given.name] for given in wanted]
    else:
        parts = np.split(np.asarray(inputs), len(wanted), axis=-1)
    feeds = {
        given.name: part.astype(_TYPES[given.type[7:-1]])
        for given, part in zip(wanted, parts, strict=True)
    }
    return session.run(None, feeds)


def convert(estimator, table, path, *, zipmap=False, whole=()):
    if isinstance(table, pd.DataFrame):
        table = table.astype(
            dict.fromkeys(set(table.select_dtypes("number")) - {*whole}, np.float32)
        )
        table = table.astype(dict.fromkeys(table.select_dtypes(exclude="number"), object))
    options = (
        {"zipmap": zipmap}
        if is_classifier(estimator) and "LinearSVC" not in repr(estimator)
        else None
    )
    path.write_bytes(to_onnx(estimator, table[:1], options=options).SerializeToString())
    return path


def lightgbm_categories(folder):
    table, path = people(coded=True), folder / "model.onnx"
    options = {"verbose": -1, "min_data_per_group": 5, "cat_smooth": 1, "max_cat_to_onehot": 2}
    model = LGBMClassifier(n_estimators=8, n_jobs=1, **options)
    model.fit(table.to_numpy(float), target(), categorical_feature=[1, 2, 3])
    given = [("input", FloatTensorType([None, 5]))]
    path.write_bytes(convert_lightgbm(model, initial_types=given, zipmap=False).SerializeToString())
    scores, decisions = (lambda frame: run(path, frame)[-1]), (lambda frame: run(path, frame)[0])
    return Case(path, scores, decisions, data=table, rounding=5e-6)


def converted(estimator, classes=2, *, array=False, names=None, whole=(), **kind):
    def build(folder):
        table, labels = people(**kind), target(classes)
        table["job"] = table["job"].fillna("clerk")
        given = table.to_numpy(np.float32) if array else table
        estimator.fit(given, labels if names is None else np.array(names)[labels])
        path = convert(estimator, given, folder / "model.onnx", whole=whole)
        return Case(
            path,
            lambda frame: run(path, frame)[-1],
            (lambda frame: run(path, frame)[0]) if classes else None,
            data=table,
            rounding=5e-6,
        )

    return build
