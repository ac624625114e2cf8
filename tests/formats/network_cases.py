"""Models of Keras, PyTorch and ONNX for the common loader suite."""

import numpy as np
import pytest
from sklearn import ensemble, linear_model, neural_network, preprocessing, svm, tree
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline

from tests.formats import keras_models
from tests.formats.applicants import TEXTS, usual
from tests.formats.case import Case
from tests.formats.edits import four_numbers
from tests.formats.onnx_cases import converted, lightgbm_categories, recorded, run

SMALL = {"n_estimators": 8, "max_depth": 4, "random_state": 0}


def network(model, scores):
    def decisions(frame):
        found = np.reshape(scores(frame), (len(frame), -1))
        return found.argmax(axis=1) if found.shape[1] > 1 else found[:, 0] > 0.5

    return Case(model, scores, decisions, schema=four_numbers(), rounding=2e-5)


def live_keras(make):
    def build(_):
        with keras_models.quick_keras() as keras:
            model = keras_models.randomized(make(keras))
        return network(model, lambda frame: keras_models.predict(model, frame.to_numpy()))

    return build


def live_torch(_):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    nn = torch.nn
    module = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 3))
    module(torch.randn(50, 4))
    module.eval().requires_grad_(False)
    return network(module, lambda frame: module(torch.tensor(frame.to_numpy("f"))).numpy())


def exported(archive, name):
    def build(folder):
        path = recorded(archive, f"{name}.onnx", folder)
        return network(path, lambda frame: run(path, frame.to_numpy())[0])

    return build


def ordinal(last):
    encode = make_column_transformer(
        (preprocessing.OrdinalEncoder(), TEXTS), remainder="passthrough"
    )
    return make_pipeline(encode, last)


def numbers_as_categories(last):
    encode = make_column_transformer(
        (preprocessing.OneHotEncoder(drop="first"), ["loan amount", "sex"]),
        (preprocessing.MinMaxScaler(), ["income"]),
        (preprocessing.Binarizer(threshold=40), ["age"]),
        (preprocessing.OneHotEncoder(), ["job"]),
    )
    return make_pipeline(encode, last)


CASES = {
    "keras binary": live_keras(keras_models.binary),
    "keras residual": live_keras(keras_models.residual),
    "pytorch": live_torch,
    "onnx from keras 2": exported("keras2", "binary"),
    "onnx from keras 3": exported("exports", "keras_residual"),
    "onnx logistic": converted(
        usual(linear_model.LogisticRegression()), names=["no", "yes"], gaps=True
    ),
    "onnx multinomial": converted(numbers_as_categories(linear_model.LogisticRegression()), 3),
    "onnx linear svm": converted(svm.LinearSVC(), array=True, coded=True),
    "onnx ridge": converted(numbers_as_categories(linear_model.Ridge()), 0, whole=["loan amount"]),
    "onnx lightgbm categories": lightgbm_categories,
    "onnx mlp": converted(usual(neural_network.MLPClassifier(6, max_iter=30, random_state=0))),
    "onnx forest": converted(usual(ensemble.RandomForestClassifier(**SMALL)), gaps=True),
    "onnx tree of three": converted(ordinal(tree.DecisionTreeClassifier(max_depth=5)), 3),
    "onnx boosting": converted(ordinal(ensemble.GradientBoostingClassifier(**SMALL))),
    "onnx boosting of three": converted(
        ensemble.GradientBoostingClassifier(**SMALL), 3, array=True, coded=True
    ),
    "onnx regression forest": converted(usual(ensemble.ExtraTreesRegressor(**SMALL)), 0),
}
