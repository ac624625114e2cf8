"""The exported dual network, read back by onnxruntime and by Z3."""

import re
from fractions import Fraction

import numpy as np
import onnx
import onnxruntime
import pytest
import z3

from butfor._core.errors import UnsupportedError
from butfor._core.formats.vnnlib import onnx_file, vnnlib_file
from butfor._core.graph.columnwise import Arithmetic, Bin, Concatenate, Lookup, Select
from butfor._core.graph.decision import Argmax, Threshold, Tolerance
from butfor._core.graph.dense import Add
from butfor._core.graph.dual import Dual
from butfor._core.graph.graph import Builder
from butfor._core.space.relation import Relation
from butfor._core.space.variants import Variants
from tests.certify import small_models as small

SCHEMA = small.integers(s=(0, 2), x=(-3, 2), y=(0, 3))


def z3_finds_a_witness(dual):
    """Decide the two files in exact arithmetic, with nothing of butfor's."""
    network, text = onnx.load_from_string(onnx_file(dual)).graph, vnnlib_file(dual)
    solver = z3.Solver()
    solver.from_string(text)
    arrays = {each.name: onnx.numpy_helper.to_array(each) for each in network.initializer}
    exact = np.vectorize(lambda number: z3.RealVal(Fraction(float(number))), otypes=[object])
    values = np.array([z3.Real(name) for name in re.findall(r"declare-const (X_\d+)", text)])
    solver.add([z3.IsInt(z3.Real(name)) for name in re.findall(r"; (X_\d+):.*, whole\n", text)])
    for node in network.node:
        if node.op_type == "Gemm":
            values = exact(arrays[node.input[1]]) @ values + exact(arrays[node.input[2]])
        else:
            assert node.op_type == "Relu"
            values = np.array([z3.If(value > 0, value, 0) for value in values])
    solver.add([z3.Real(f"Y_{number}") == value for number, value in enumerate(values)])
    return {str(z3.sat): True, str(z3.unsat): False}[str(solver.check())]


@pytest.mark.parametrize(
    ("model", "question"),
    [
        ({}, {}),
        ({"rule": Threshold(0.6, inclusive=True)}, {"where": "x + y < 2 and (x != 0 or s == 1)"}),
        ({}, {"one_way": "s >= 1", "favorable": 0}),
        ({}, {"epsilon": "y=1", "where": "x == 2 and y > 1"}),
        ({"last": "linear", "rule": Tolerance(0.3)}, {}),
        ({"last": "softmax", "rule": Argmax()}, {}),
    ],
    ids=str,
)
def test_an_independent_solver_agrees_with_brute_force_on_the_export(model, question):
    question, answers = dict(question), set()
    variants = Variants.of(SCHEMA, "s", question.pop("where", None))
    relation = Relation.of(variants, **question)
    for seed in range(6):
        widths = [3, 3, 3 if model.get("last") == "softmax" else 1]
        layers = small.random_layers(np.random.default_rng(seed), widths, heard=(2, 0.01)[seed % 2])
        network = small.centered(SCHEMA, layers, **model)
        answers.add(found := z3_finds_a_witness(Dual.of(network, relation)))
        assert found == bool(small.witnesses(network, relation))
    assert answers == {True, False}


def encoded_residual_network():
    random, builder = np.random.default_rng(0), Builder((3,))
    s, x, y = (builder.add(Select((feature,)), builder.INPUT, "select") for feature in range(3))
    parts = [
        builder.add(Lookup(np.eye(4)[:, :3]), s, "one-hot"),
        builder.add(Arithmetic("divide", np.array([3.0])), x, "scale"),
        builder.add(Bin(np.array([0.5, 2.0])), y, "bins"),
    ]
    joined = builder.add(Concatenate(), parts, "join")
    inner = small.stack(
        builder, joined, small.random_layers(random, [5, 4, 5]), "leaky_relu", "relu"
    )
    total = builder.add(Add(), [joined, inner], "residual")
    last = small.stack(builder, total, small.random_layers(random, [5, 2, 1]), "tanh")
    return small.model_of(SCHEMA, builder, last)


def test_the_onnx_file_gives_the_logits_of_both_copies():
    dual = Dual.of(encoded_residual_network(), Relation.of(Variants.of(SCHEMA, "s"), epsilon="x=1"))
    content = onnx_file(dual)
    onnx.checker.check_model(onnx.load_from_string(content), full_check=True)
    session = onnxruntime.InferenceSession(content)
    for row in small.everybody(dual.pairs.schema)[::17]:
        pair = dual.pair(row)
        expected = dual.logits.graph.evaluate(np.array([pair.a, pair.b])).ravel()
        (given,) = session.run(None, {"X": row[None].astype(np.float32)})
        np.testing.assert_allclose(given.ravel(), expected, atol=1e-4)


def test_a_constraint_that_is_not_linear_is_refused():
    relation = Relation(Variants.of(SCHEMA, "s", "x * y > 1"))
    with pytest.raises(UnsupportedError, match=r"'x \* y > 1' is not linear"):
        vnnlib_file(Dual.of(encoded_residual_network(), relation))


def test_a_witness_on_a_plateau_just_past_the_threshold_is_not_hidden():
    model = small.network(SCHEMA, [([[1e-5], [0], [0]], [-1.5e-5])])
    assert z3_finds_a_witness(Dual.of(model, Relation(Variants.of(SCHEMA, "s"))))
