"""A dual network for other verifiers: as ONNX, and the existence of a witness in VNN-LIB 1.0.

That language has real numbers and closed inequalities only. So whole numbers are listed where
they are few. And two copies that both sit exactly at the threshold would always pass for a
witness, so their logits must be a small step apart.
"""

import math
from collections.abc import Iterator
from itertools import permutations, product

import numpy as np
from scipy.linalg import block_diag

from butfor._core.errors import UnsupportedError
from butfor._core.graph.chain import ChainLayer, as_chain
from butfor._core.graph.decision import Argmax, Threshold
from butfor._core.graph.dual import Dual
from butfor._core.runtime.extras import require
from butfor._core.space.boxes import Boxes
from butfor._core.space.requirements import (
    All,
    AtLeast,
    Opaque,
    Requirement,
    Some,
    Within,
    narrowed,
    requirements,
)

MAX_CASES = 4096  # that listing whole numbers, or one constraint, may multiply out to
STEP = 1e-6  # about float32's rounding; a larger one hides witnesses on a plateau at the threshold

Cases = list[list[str]]  # an `or` of `and`s of inequalities

_OPERATORS = {"relu": "Relu", "tanh": "Tanh", "sigmoid": "Sigmoid"}
_OPSET, _IR_VERSION = 13, 7  # old enough for every verifier


def dual_layers(dual: Dual) -> list[ChainLayer]:
    """Return both copies side by side, from a pair row to the outputs of `a`, then those of `b`.

    A copy has one output, which rises toward the second class, or one logit for each class.
    """
    pairs, logits = dual.pairs, dual.logits
    *hidden, last = as_chain(logits.graph, pairs.relation.schema)
    if not isinstance(logits.rule, Argmax):
        last = ChainLayer(last.matrix @ logits.weights[:, 1:], last.activation)
    layers: list[ChainLayer] = []
    for layer in (*hidden, last):
        bias, weights = layer.matrix[0], block_diag(layer.matrix[1:], layer.matrix[1:])
        if not layers:
            weights = np.eye(len(pairs.origins))[:, [*pairs.a, *pairs.b]] @ weights
        layers.append(ChainLayer(np.vstack([np.tile(bias, 2), weights]), layer.activation))
    return layers


def onnx_file(dual: Dual) -> bytes:
    """Return the dual network as Gemm and activation nodes alone."""
    onnx = require("onnx", extra="onnx", purpose="Exporting the dual network")
    helper, layers = onnx.helper, dual_layers(dual)
    nodes, constants, current = [], [], "X"
    for number, layer in enumerate(layers, 1):
        parts = {f"weights_{number}": layer.matrix[1:].T, f"bias_{number}": layer.matrix[0]}
        constants += [
            onnx.numpy_helper.from_array(part.astype(np.float32), name)
            for name, part in parts.items()
        ]
        total = "Y" if number == len(layers) else f"sum_{number}"
        nodes.append(helper.make_node("Gemm", [current, *parts], [total], total, transB=1))
        current = f"layer_{number}"
        if layer.activation in _OPERATORS:
            nodes.append(
                helper.make_node(_OPERATORS[layer.activation], [total], [current], current)
            )
    ends = {"X": len(dual.pairs.origins), "Y": layers[-1].matrix.shape[1]}
    first, last = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, width])
        for name, width in ends.items()
    )
    model = helper.make_model(
        helper.make_graph(nodes, "dual", [first], [last], constants),
        producer_name="butfor",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
    )
    return bytes(model.SerializeToString())


def vnnlib_file(dual: Dual) -> str:
    pairs = dual.pairs
    box = narrowed(Boxes.domain(pairs.schema), pairs.constraints)
    if box is None:
        raise UnsupportedError("the constraints leave no pair")
    outputs = dual.logits.graph.output.shape[0] if isinstance(dual.logits.rule, Argmax) else 1
    listed = _listed(dual, box)
    lines = [
        "; A witness for butfor: two variants, a and b, that are decided differently.",
        f"; unsat: in exact arithmetic there is none whose logits are {STEP:g} or more apart.",
        "; sat: the input is a witness if it is whole where marked so, and not a tie.",
        "",
    ]
    for column, origin in enumerate(pairs.origins):
        whose = "of b" if column != origin else "of a" if pairs.b[origin] != origin else "of both"
        whole = ", whole" if pairs.schema.features[column].discrete else ""
        lines.append(f"; X_{column}: {pairs.relation.schema.names[origin]!a} {whose}{whole}")
    lines += ["", *(f"(declare-const X_{column} Real)" for column in range(len(pairs.origins)))]
    lines += [*(f"(declare-const Y_{output} Real)" for output in range(2 * outputs)), ""]
    for column, (low, high) in enumerate(zip(box.low[0], box.high[0], strict=True)):
        lines += _asserted([_between(column, low, high)])
        if column in listed:
            lines += _asserted([_between(column, x, x) for x in np.arange(low, high + 1)])
    for required in requirements(pairs.constraints, box):
        lines += _asserted(_cases(required))
    return "\n".join([*lines, "", *_asserted(list(_disagreements(dual, outputs))), ""])


def _listed(dual: Dual, box: Boxes) -> set[int]:
    """Choose the columns whose values are listed: all, in a small domain, else the protected."""
    pairs, sizes = dual.pairs, (box.high[0] - box.low[0] + 1).tolist()
    whole = {
        j for j, feature in enumerate(pairs.schema.features) if feature.discrete and sizes[j] > 1
    }
    protected = {j for j in whole if pairs.origins[j] in pairs.relation.variants.changed}
    for columns in (whole, protected):
        if math.prod(sizes[column] for column in columns) <= MAX_CASES:
            return columns
    return set()


def _cases(required: Requirement) -> Cases:
    match required:
        case Within(column, intervals):
            return [_between(column, low, high) for low, high in intervals]
        case AtLeast(weights, bound):
            return [[_at_least({f"X_{j}": w for j, w in enumerate(weights) if w}, bound)]]
        case Some(parts):
            return [case for part in parts for case in _cases(part)]
        case All(parts):
            each = [_cases(part) for part in parts]
            if math.prod(map(len, each)) > MAX_CASES:
                raise UnsupportedError(f"a constraint has more than {MAX_CASES:,} cases")
            return [[part for case in chosen for part in case] for chosen in product(*each)]
        case Opaque(text):
            raise UnsupportedError(f"{text!r} is not linear")


def _disagreements(dual: Dual, outputs: int) -> Iterator[list[str]]:
    rule, one_way = dual.logits.rule, dual.pairs.relation.one_way
    favorable = None if one_way is None else 1 if one_way.favorable is None else one_way.favorable

    if not isinstance(rule, Threshold | Argmax):
        yield [_at_least({"Y_0": 1, "Y_1": -1}, rule.gap + STEP)]
        return
    for a, b in permutations(range(max(outputs, 2)), 2):
        if not (a > b if favorable is None else a == favorable):  # they can swap, if not one-way
            continue
        if isinstance(rule, Threshold):
            above, below = ("Y_0", "Y_1") if a else ("Y_1", "Y_0")
            level, apart = _number(dual.logits.level(rule.cut)), {above: 1.0, below: -1.0}
            yield [f"(>= {above} {level})", f"(<= {below} {level})", _at_least(apart, STEP)]
        else:
            of_a, of_b = ([f"Y_{first + n}" for n in range(outputs)] for first in (0, outputs))
            wins = [(own[best], other) for own, best in ((of_a, a), (of_b, b)) for other in own]
            apart = {of_a[a]: 1.0, of_a[b]: -1.0, of_b[b]: 1.0, of_b[a]: -1.0}
            yield [*(f"(>= {x} {y})" for x, y in wins if x != y), _at_least(apart, STEP)]


def _between(column: int, low: float, high: float) -> list[str]:
    return [f"(>= X_{column} {_number(low)})", f"(<= X_{column} {_number(high)})"]


def _at_least(weights: dict[str, float], bound: float) -> str:
    """Write an inequality without products where it can be, since not every verifier reads them."""

    def total(sign: int, *constants: str) -> str:
        terms = [
            name if abs(weight) == 1 else f"(* {_number(abs(weight))} {name})"
            for name, weight in weights.items()
            if sign * weight > 0
        ]
        first, *rest = [*terms, *constants] or ["0.0"]
        return f"(+ {first} {' '.join(rest)})" if rest else first

    return f"(>= {total(1)} {total(-1, _number(bound))})"


def _asserted(cases: Cases) -> list[str]:
    if len(cases) == 1:
        return [f"(assert {part})" for part in cases[0]]
    return ["(assert (or", *(f"  (and {' '.join(case)})" for case in cases), "))"]


def _number(value: float) -> str:
    if not math.isfinite(value):
        raise UnsupportedError("the threshold or a constraint has no finite value")
    return np.format_float_positional(float(value) + 0.0, trim="0")
