"""ONNX networks are read, and written, so that they compute what their libraries compute."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from butfor._core.errors import InputError, UnsupportedError
from butfor._core.formats.onnx.write import serialize
from butfor._core.formats.registry import open_model, read_network
from butfor._core.graph.activations import FUNCTIONS, Activation
from butfor._core.graph.decision import Threshold
from butfor._core.graph.dense import Dense
from butfor._core.graph.graph import Builder
from butfor._core.graph.opaque import OpaqueModel
from tests.formats.edits import assert_close, changed, duplicated, four_numbers, without
from tests.formats.keras_models import EXPORTED, MODELS, inputs_for
from tests.formats.onnx_cases import recorded, run

EXPORTS = [
    *(("keras2", name) for name in EXPORTED if name != "signal"),
    *(("exports", f"{w}_{n}") for w in ("script", "dynamo") for n in ("table", "image", "text")),
    ("exports", "keras_binary"),
    ("exports", "keras_residual"),
]


@pytest.mark.parametrize(("archive", "name"), EXPORTS)
def test_an_export_scores_as_the_model_that_it_came_from(archive, name, tmp_path):
    network = read_network(recorded(archive, f"{name}.onnx", tmp_path))
    expected = np.load(recorded(archive, f"{name}.npy", tmp_path))
    x = inputs_for(name, network.graph.nodes[0].shape)
    assert_close(network.graph.evaluate(x), expected.reshape(len(x), -1))
    network.write(network.graph, tmp_path / "again.onnx")
    assert_close(run(tmp_path / "again.onnx", x)[0], expected)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "padded_text"])
def test_every_operation_is_written_and_read_again(name, tmp_path):
    graph = read_network(recorded("keras2", f"{name}.h5", tmp_path)).graph
    (path := tmp_path / "model.onnx").write_bytes(serialize(graph))
    onnx.checker.check_model(path, full_check=True)
    x, expected = (
        inputs_for(name, graph.nodes[0].shape),
        np.load(recorded("keras2", f"{name}.npy", tmp_path)),
    )
    assert_close(run(path, x)[0], expected)
    assert_close(read_network(path).graph.evaluate(x), expected)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_each_activation_agrees_with_onnx_runtime(function, tmp_path):
    builder = Builder((5,), np.float32)
    graph = builder.finish(builder.add(Activation(function, 0.25), 0, "only"))
    (path := tmp_path / "model.onnx").write_bytes(serialize(graph))
    x = 4 * inputs_for("table", (5,))
    assert_close(graph.evaluate(x), run(path, x)[0])


def test_a_layer_keeps_its_name_and_can_be_changed(tmp_path):
    network = read_network(recorded("exports", "script_table.onnx", tmp_path))
    layer = "/branch/Gemm"
    own = [node.operation for node in network.graph.nodes if node.source == layer]
    assert [type(step) for step in own] == [Dense, Activation] and own[1].function == "tanh"
    x = inputs_for("table", (4,))
    softened = changed(network.graph, layer, Activation, lambda _: Activation("softplus"))
    for graph in (softened, without(softened, layer), duplicated(softened, layer)):
        network.write(graph, path := tmp_path / "changed.onnx")
        assert_close(run(path, x)[0], graph.evaluate(x)[:, 0])
        assert "/last/Gemm" in {node.source for node in read_network(path).graph.nodes}


def test_an_export_that_folds_steps_into_the_rows_is_not_misread(tmp_path):
    with pytest.raises(InputError, match="is a Reshape, which mixes rows"):
        read_network(recorded("keras2", "signal.onnx", tmp_path))


def test_a_masked_layer_cannot_be_written(tmp_path):
    with pytest.raises(UnsupportedError, match="cannot hold"):
        serialize(read_network(recorded("keras2", "padded_text.h5", tmp_path)).graph)


def test_a_file_for_one_row_at_a_time_replays_many(tmp_path):
    model = open_model(recorded("exports", "dynamo_table.onnx", tmp_path)).bind(four_numbers())
    rows = inputs_for("table", (4,)).astype(float)
    assert model.rule == Threshold()
    assert_close(model.library.scores(rows), model.predict(rows).scores)


def small_model(*nodes, **constants):
    x, y = (
        helper.make_tensor_value_info(n, TensorProto.FLOAT, ["rows", None if n == "y" else 4])
        for n in "xy"
    )
    tensors = [numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()]
    graph = helper.make_graph(nodes, "small", [x], [y], tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


def linear_model():
    return small_model(helper.make_node("MatMul", ["x", "w"], ["y"]), w=np.eye(4, 2, dtype="f"))


@pytest.mark.parametrize(
    ("node", "oracle"),
    [
        (helper.make_node("Sin", ["x"], ["y"], "odd"), np.sin),
        (
            helper.make_node("Softmax", ["x"], ["y"], "odd", axis=0),
            lambda x: np.exp(x) / np.exp(x).sum(0),
        ),
    ],
)
def test_an_unknown_step_runs_on_onnx_runtime_and_is_named(node, oracle, tmp_path):
    onnx.save(small_model(node), path := tmp_path / "model.onnx")
    model, rows = open_model(path).bind(four_numbers()), inputs_for("table", (4,))
    assert isinstance(model, OpaqueModel)
    assert f"'odd' is a {node.op_type}" in model.reason
    np.testing.assert_array_equal(model.decide(rows), oracle(rows).argmax(axis=1))


def test_a_network_that_ends_in_argmax_is_still_bare(tmp_path):
    model = small_model(helper.make_node("ArgMax", ["x"], ["y"], axis=1))
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.INT64
    onnx.save(model, path := tmp_path / "model.onnx")
    opened, rows = open_model(path), inputs_for("table", (4,))
    assert opened.bare
    np.testing.assert_array_equal(opened.bind(four_numbers()).replay(rows), rows.argmax(axis=1))


def test_the_count_of_rows_is_never_taken_for_a_constant(tmp_path):
    nodes = [
        helper.make_node("Shape", ["x"], ["count"], end=1),
        helper.make_node("Cast", ["count"], ["number"], to=TensorProto.FLOAT),
        helper.make_node("Div", ["x", "number"], ["y"], "share"),
    ]
    onnx.save(small_model(*nodes), path := tmp_path / "model.onnx")
    with pytest.raises(InputError, match="'share' is a Div"):
        read_network(path)


def with_weights_in(location, path):
    model = linear_model()
    (weights,) = model.graph.initializer
    content, weights.data_location = weights.raw_data, TensorProto.EXTERNAL
    weights.ClearField("raw_data")
    weights.external_data.add(key="location", value=location)
    path.write_bytes(model.SerializeToString())
    return content


def test_weights_are_read_from_the_file_beside_the_model(tmp_path):
    path, beside = tmp_path / "model.onnx", tmp_path / "model.onnx.data"
    beside.write_bytes(with_weights_in(beside.name, path))
    model, rows = open_model(path).bind(four_numbers()), np.array([[1.0, 2, 3, 4]])
    assert model.predict(rows).scores.tolist() == model.library.scores(rows).tolist() == [[1, 2]]
    beside.write_bytes(b"short")
    with pytest.raises(InputError, match=r"model\.onnx"):
        read_network(path)


@pytest.mark.parametrize(
    "where", ["../a.onnx.data", "{}/a.onnx.data", "notes.txt", "link.onnx.data"]
)
def test_weights_are_read_from_no_other_file(where, tmp_path):
    (folder := tmp_path / "inner").mkdir()
    content = with_weights_in(where.format(tmp_path), folder / "model.onnx")
    for other in (tmp_path / "a.onnx.data", folder / "notes.txt"):
        other.write_bytes(content)
    (folder / "link.onnx.data").symlink_to(tmp_path / "a.onnx.data")
    with pytest.raises(InputError, match="opens only a file NAME"):
        open_model(folder / "model.onnx")


def test_a_huge_constant_is_refused_before_it_is_made(tmp_path):
    nodes = [
        helper.make_node("ConstantOfShape", ["n"], ["c"]),
        helper.make_node("Add", ["x", "c"], ["y"]),
    ]
    onnx.save(small_model(*nodes, n=[10**6, 10**6]), path := tmp_path / "model.onnx")
    with pytest.raises(InputError, match="limit"):
        open_model(path)


def test_a_damaged_file_is_refused_or_read_but_never_crashes(tmp_path):
    whole = recorded("exports", "script_table.onnx", tmp_path).read_bytes()
    random, path, refused = np.random.default_rng(0), tmp_path / "damaged.onnx", 0
    for size in range(0, len(whole) - 8, 97):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match=r"damaged\.onnx: is (cut short|empty)"):
            read_network(path)
    for place in random.integers(len(whole), size=300):
        path.write_bytes(whole[:place] + random.bytes(1) + whole[place + 1 :])
        try:
            read_network(path)
        except InputError:
            refused += 1
    assert refused > 50
