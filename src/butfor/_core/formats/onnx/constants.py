"""Nodes that read no row: weights in another layout, and arithmetic on shapes."""

import math

import numpy as np

from butfor._core.errors import InputError
from butfor._core.formats.onnx.step import Given, Sizes, Step, Stream
from butfor._core.graph.graph import Tensor

MAX_COMPUTED_NUMBERS = 2**26

_BROADCASTING = frozenset({"Add", "Div", "Equal", "Max", "Min", "Mul", "Pow", "Sub", "Where"})
_OTHERS = frozenset({
    "Cast", "Concat", "Gather", "Identity", "Neg", "Reciprocal", "Reshape", "Slice", "Sqrt",
    "Squeeze", "Transpose", "Unsqueeze",
})  # fmt: skip


class Constants:
    """Computes such nodes, within one limit for the whole model."""

    def __init__(self) -> None:
        self._spent = 0

    def compute(self, step: Step) -> Given:
        """Return a node's output, or None if it depends on the numbers in the rows."""
        kind, first = step.proto.op_type, step.given(0)
        if kind == "Shape" and isinstance(first, Stream):
            span = slice(step.options.get("start"), step.options.get("end"))
            return Sizes(np.array(step.sizes(first)[span], np.int64))
        given = [step.given(index) for index, name in enumerate(step.proto.input) if name]
        arrays = [operand.values if isinstance(operand, Sizes) else operand for operand in given]
        known = [array for array in arrays if isinstance(array, np.ndarray)]
        if len(known) < len(arrays):
            return None
        result = self._evaluate(step, known)
        return Sizes(result) if any(isinstance(operand, Sizes) for operand in given) else result

    def _evaluate(self, step: Step, arrays: list[Tensor]) -> Tensor:
        kind = step.proto.op_type
        if kind == "Constant" and "sparse_value" not in step.options:
            ((key, value),) = step.options.items()
            return np.asarray(value, np.float32 if "float" in key else None)
        if kind == "ConstantOfShape":
            fill = step.options.get("value", np.zeros(1, np.float32))
            return self._spread(fill.reshape(()), tuple(arrays[0]))
        if kind == "Expand":
            return self._spread(arrays[0], np.broadcast_shapes(arrays[0].shape, tuple(arrays[1])))
        if kind == "Shape":
            span = slice(step.options.get("start"), step.options.get("end"))
            return np.array(arrays[0].shape[span], np.int64)
        if kind in _BROADCASTING:
            self._spend(math.prod(np.broadcast_shapes(*(array.shape for array in arrays))))
        elif kind in _OTHERS:
            copies = arrays[1].size if kind == "Gather" else 1
            self._spend(copies * sum(array.size for array in arrays))
        else:
            raise step.refuse()
        from onnx.reference import ReferenceEvaluator  # slow to import, and seldom needed

        evaluator = ReferenceEvaluator(step.proto, opsets={"": step.reading.opset})
        feeds = dict(zip(filter(None, step.proto.input), arrays, strict=True))
        try:
            return np.asarray(next(iter(evaluator.run(None, feeds))))
        except RuntimeError as error:
            raise InputError(f"{step.source!r} does not fit its inputs.") from error

    def _spread(self, values: Tensor, shape: tuple[int, ...]) -> Tensor:
        self._spend(math.prod(map(int, shape)))
        return np.broadcast_to(values, shape)

    def _spend(self, numbers: int) -> None:
        self._spent += numbers
        if self._spent > MAX_COMPUTED_NUMBERS:
            raise InputError(f"computes more than the limit of {MAX_COMPUTED_NUMBERS:,} constants.")
