"""The traps in ONNX pipelines and tree ensembles."""

from itertools import product

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from butfor._core.errors import InputError
from butfor._core.graph.model import GraphModel
from butfor._core.graph.opaque import OpaqueModel
from butfor._core.loading.load import load_model
from butfor._core.space.schema import Schema
from tests.formats.applicants import people, target, usual
from tests.formats.onnx_cases import convert, run


def one_feature(**traits):
    return Schema.model_validate({"features": [{"name": "x", **traits}]})


def test_a_binary_forest_files_the_second_class_under_id_zero(tmp_path):
    x = np.array([[0], [0], [0], [0], [1], [1], [1], [1]], np.float32)
    forest = RandomForestClassifier(1, bootstrap=False).fit(x, [0, 0, 0, 1, 0, 1, 1, 1])
    path = convert(forest, x, tmp_path / "forest.onnx", zipmap=True)
    model = load_model(path, schema=one_feature(type="integer", min=0, max=1)).model
    prediction = model.predict(np.array([[0.0], [1.0]]))
    assert isinstance(model, GraphModel)
    assert prediction.outcomes.tolist() == [0, 1]
    assert prediction.scores.tolist() == [[0.25], [0.75]]


def test_a_forest_at_exactly_one_half_gives_the_first_class(tmp_path):
    x = np.array([[0], [0], [1], [1]], np.float32)
    forest = RandomForestClassifier(2, bootstrap=False).fit(x, [0, 1, 1, 1])
    path = convert(forest, x, tmp_path / "forest.onnx")
    model = load_model(path, schema=one_feature(type="real", min=0, max=1)).model
    rows = np.array([[0], [0.50000001], [0.5000001]])  # the second is 0.5 in float32
    assert model.decide(rows).tolist() == model.replay(rows).tolist() == [0, 0, 1]


@pytest.fixture(scope="module", params=[LogisticRegression(), SVC()], ids=["graph", "opaque"])
def spaced(request, tmp_path_factory):
    """A pipeline that knows " male", with the space, and takes any other text for nothing."""
    table = people()[:300].assign(sex=lambda table: " " + table.sex)
    pipeline = usual(request.param).fit(table, target()[:300])
    return convert(
        pipeline, table, tmp_path_factory.mktemp("onnx") / "a.onnx", zipmap=True
    ), pipeline


def test_names_and_values_are_matched_to_the_models_own(spaced):
    path, pipeline = spaced
    table = people()[:300]
    loaded = load_model(path, data=table[list(reversed(list(table)))])
    expected = pipeline.predict(table.assign(sex=" " + table.sex))
    np.testing.assert_array_equal(loaded.model.decide(loaded.data.rows), expected)
    np.testing.assert_array_equal(loaded.model.replay(loaded.data.rows), expected)
    assert (pipeline.predict(table) != expected).any()
    if isinstance(pipeline[-1], SVC):
        assert isinstance(loaded.model, OpaqueModel)
        assert "SVMClassifier" in loaded.model.reason


def test_a_value_that_the_encoder_would_ignore_is_refused(spaced):
    schema = load_model(spaced[0], data=people()[:300]).model.schema
    features = [
        f.model_copy(update={"values": ("F", "M")}) if f.name == "sex" else f
        for f in schema.features
    ]
    with pytest.raises(InputError, match="does not know 'F', 'M' in 'sex'"):
        load_model(spaced[0], schema=schema.model_copy(update={"features": tuple(features)}))


def stump(path, mode, missing_true, newer):
    """Save a tree that gives 1 where its test against 2 is true, and else -1."""
    if newer:
        numbers = {"nodes_splits": [2], "leaf_weights": [1, -1]}
        numbers |= {"membership_values": [2, 3, np.nan]} if mode == "MEMBER" else {}
        options = {key: numpy_helper.from_array(np.array(v, "f")) for key, v in numbers.items()}
        options |= {
            "nodes_modes": numpy_helper.from_array(np.array([MODES.index(mode)], np.uint8)),
            "nodes_truenodeids": [0], "nodes_falsenodeids": [1], "nodes_trueleafs": [1],
            "nodes_falseleafs": [1], "nodes_featureids": [0], "leaf_targetids": [0, 0],
            "tree_roots": [0], "nodes_missing_value_tracks_true": [missing_true],
        }  # fmt: skip
    else:
        options = {
            "nodes_modes": [f"BRANCH_{mode}", "LEAF", "LEAF"], "nodes_values": [2.0, 0.0, 0.0],
            "nodes_treeids": [0] * 3, "nodes_nodeids": [0, 1, 2], "nodes_featureids": [0] * 3,
            "nodes_truenodeids": [1, 0, 0], "nodes_falsenodeids": [2, 0, 0],
            "nodes_missing_value_tracks_true": [missing_true, 0, 0], "target_treeids": [0, 0],
            "target_nodeids": [1, 2], "target_ids": [0, 0], "target_weights": [1.0, -1.0],
        }  # fmt: skip
    kind = "TreeEnsemble" if newer else "TreeEnsembleRegressor"
    node = helper.make_node(kind, ["x"], ["y"], domain="ai.onnx.ml", n_targets=1, **options)
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, 1]) for name in "xy")
    sets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 5 if newer else 3)]
    graph = helper.make_graph([node], "stump", [x], [y])
    onnx.save(helper.make_model(graph, opset_imports=sets, ir_version=9), path)


MODES = ["LEQ", "LT", "GTE", "GT", "EQ", "NEQ", "MEMBER"]


@pytest.mark.parametrize(("mode", "newer"), [*product(MODES[:-1], [0, 1]), ("MEMBER", 1)])
def test_each_kind_of_split_sends_ties_and_gaps_as_onnx_runtime_does(mode, newer, tmp_path):
    near = np.nextafter(np.float32(2), np.array([0, 9], np.float32))
    rows = np.array([0, 1.99999999, *near, 2, 2.5, 3, np.nan])[:, None]
    for missing_true in (0, 1):
        stump(path := tmp_path / "stump.onnx", mode, missing_true, newer)
        model = load_model(path, schema=one_feature(type="real", min=0, max=4, missing=True)).model
        assert isinstance(model, GraphModel)
        np.testing.assert_array_equal(model.predict(rows).scores, run(path, rows)[0])


def test_a_gap_is_refused_where_the_model_would_score_nan(tmp_path):
    x = np.arange(4, dtype=np.float32)[:, None]
    path = convert(LogisticRegression().fit(x, [0, 0, 1, 1]), x, tmp_path / "model.onnx")
    with pytest.raises(InputError, match="cannot take a missing value"):
        load_model(path, schema=one_feature(type="real", min=0, max=4, missing=True))
