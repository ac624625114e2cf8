"""Forms of ai.onnx.ml's trees that exporters write or the standard allows, against ONNX Runtime."""

from itertools import product

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from butfor import InputError
from butfor._core.graph.model import GraphModel
from butfor._core.loading.load import load_model
from butfor._core.space.schema import Schema
from tests.formats.onnx_cases import run

ROWS = np.array([*range(6), np.nan])[:, None]


def bound(path, missing=True):
    x = {"name": "x", "type": "integer", "min": 0, "max": 5, "missing": missing}
    return load_model(path, schema=Schema(features=[x])).model


def save(path, operator, version=3, **options):
    types = {"score": TensorProto.FLOAT}
    types = {"label": TensorProto.INT64, **types} if "Classifier" in operator else types
    node = helper.make_node(operator, ["x"], list(types), domain="ai.onnx.ml", **options)
    given = helper.make_tensor_value_info("x", TensorProto.FLOAT, [None, 1])
    outputs = [helper.make_tensor_value_info(name, kind, None) for name, kind in types.items()]
    sets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", version)]
    graph = helper.make_graph([node], "trees", [given], outputs)
    onnx.save(helper.make_model(graph, opset_imports=sets, ir_version=9), path)
    return path


def one_tree(splits, leaves, prefix, gaps=()):
    """`splits` are (mode, value, true, false), and the `leaves`, which follow, map id to weight."""
    nodes = [(f"BRANCH_{mode}", *rest) for mode, *rest in splits] + [("LEAF", 0, 0, 0)] * len(
        leaves
    )
    modes, values, true, false = map(list, zip(*nodes, strict=True))
    entries = [(at, *entry) for at, own in enumerate(leaves, len(splits)) for entry in own.items()]
    places, outputs, weights = map(list, zip(*entries, strict=True))
    return {
        "nodes_treeids": [0] * len(nodes),
        "nodes_nodeids": list(range(len(nodes))),
        "nodes_featureids": [0] * len(nodes),
        "nodes_modes": modes,
        "nodes_values": [float(value) for value in values],
        "nodes_truenodeids": true,
        "nodes_falsenodeids": false,
        "nodes_missing_value_tracks_true": [int(at in gaps) for at in range(len(nodes))],
        f"{prefix}_treeids": [0] * len(places),
        f"{prefix}_nodeids": places,
        f"{prefix}_ids": outputs,
        f"{prefix}_weights": [float(weight) for weight in weights],
    }


@pytest.mark.parametrize("gaps", [(), (0, 1, 2)])
def test_a_chain_of_equalities_with_one_child_is_a_set(gaps, tmp_path):
    splits = [("EQ", 1, 3, 1), ("EQ", 4, 3, 2), ("EQ", 5, 3, 5)]
    tree = one_tree([*splits, ("LEQ", 4, 4, 6)], [{0: 1}, {0: 2}, {0: 3}], "target", gaps)
    path = save(tmp_path / "m.onnx", "TreeEnsembleRegressor", n_targets=1, **tree)
    model = bound(path)
    assert isinstance(model, GraphModel)
    np.testing.assert_array_equal(model.predict(ROWS).scores, run(path, ROWS)[0])
    assert model.decide(ROWS[:6]).tolist() == [2, 1, 2, 2, 1, 3]


def test_a_chain_is_a_set_in_the_newer_form_too(tmp_path):
    def tensor(values, dtype):
        return numpy_helper.from_array(np.array(values, dtype))

    path = save(
        tmp_path / "m.onnx", "TreeEnsemble", 5, n_targets=1, tree_roots=[0],
        nodes_modes=tensor([4, 4, 0], "u1"), nodes_splits=tensor([1, 4, 2], "f"),
        nodes_featureids=[0, 0, 0], nodes_truenodeids=[2, 2, 0], nodes_trueleafs=[0, 0, 1],
        nodes_falsenodeids=[1, 1, 2], nodes_falseleafs=[0, 1, 1], leaf_targetids=[0, 0, 0],
        leaf_weights=tensor([1, 2, 3], "f"),
    )  # fmt: skip
    assert bound(path).graph.evaluate(ROWS[:6]).ravel().tolist() == [2, 1, 2, 2, 3, 2]


def test_a_cycle_is_damage(tmp_path):
    tree = one_tree([("EQ", 1, 2, 1), ("EQ", 2, 2, 0)], [{0: 1}], "target")
    with pytest.raises(InputError, match="not a valid"):
        bound(save(tmp_path / "m.onnx", "TreeEnsembleRegressor", n_targets=1, **tree))


@pytest.mark.parametrize("classes", [2, 3])
def test_labels_are_onnx_runtimes_whichever_classes_the_leaves_score(classes, tmp_path):
    rng, opened_up = np.random.default_rng(0), 0
    weights = [-1, 0, 1e-9, 2e-9, 0.5, 1, 30, 40]  # with ties, and pairs that a curve makes ties
    for transform, based, _ in product(["NONE", "LOGISTIC", "SOFTMAX"], [False, True], range(12)):
        ids, full = (3 if classes == 3 else 1), rng.random() < 0.4
        leaves = [
            {int(own): rng.choice(weights) for own in rng.permutation(ids)[:count]}
            for count in rng.integers(ids if full else 1, ids + 1, 3)
        ]
        options = one_tree([("LEQ", 1, 2, 1), ("LEQ", 3, 3, 4)], leaves, "class")
        options |= {"base_values": rng.choice([0, -0.5], ids).tolist()} if based else {}
        path = save(
            tmp_path / "m.onnx", "TreeEnsembleClassifier", post_transform=transform,
            classlabels_int64s=list(range(classes)), **options,
        )  # fmt: skip
        model = bound(path)
        assert model.decide(ROWS).tolist() == run(path, ROWS)[0].tolist(), (transform, options)
        opened_up += isinstance(model, GraphModel)
    assert opened_up > 25


def test_leaves_that_score_only_some_classes_are_named_without_onnx_runtime(tmp_path, monkeypatch):
    tree = one_tree([("LEQ", 2, 1, 2)], [{1: -1}, {2: -1}], "class")
    path = save(tmp_path / "m.onnx", "TreeEnsembleClassifier", classlabels_int64s=[0, 1, 2], **tree)
    assert bound(path).decide(ROWS[:6]).tolist() == [1, 1, 1, 2, 2, 2]
    monkeypatch.setattr("butfor._core.formats.onnx.library.optional", lambda _: None)
    with pytest.raises(InputError, match="leaves score only some of the classes"):
        bound(path)


@pytest.mark.parametrize("transform", ["LOGISTIC", "SOFTMAX"])
def test_a_regressors_one_score_is_transformed_as_onnx_runtime_does(transform, tmp_path):
    tree = one_tree([("LEQ", 2, 1, 2)], [{0: -1}, {0: 2}], "target")
    linear = {"coefficients": [0.5], "intercepts": [-1.0]}
    forms = {"TreeEnsembleRegressor": {"n_targets": 1, **tree}, "LinearRegressor": linear}
    for operator, options in forms.items():
        path = save(tmp_path / "m.onnx", operator, post_transform=transform, **options)
        scores = bound(path, missing=False).predict(ROWS[:6]).scores
        np.testing.assert_allclose(scores, run(path, ROWS[:6])[0], atol=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_linear_classifier_takes_its_label_before_the_curve(classes, tmp_path):
    slopes = [-1e-9, 1e-9] if classes == 2 else [0, 20.0, 21.0]
    path = save(
        tmp_path / "m.onnx", "LinearClassifier", post_transform="LOGISTIC",
        coefficients=[*map(float, slopes)], intercepts=[0.0] * classes,
        classlabels_ints=list(range(classes)),
    )  # fmt: skip
    labels = run(path, ROWS[:6])[0].tolist()
    assert bound(path, missing=False).decide(ROWS[:6]).tolist() == labels == [0] + [classes - 1] * 5
