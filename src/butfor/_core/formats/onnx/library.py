"""Running a model on ONNX Runtime."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, ValueInfoProto

from butfor._core.errors import InputError, UnsupportedError
from butfor._core.formats.onnx.wiring import Parsed
from butfor._core.graph.graph import Tensor
from butfor._core.runtime.extras import optional

_BATCH = 16_384


class Session:
    """Gives any of the named tensors, which need not be outputs of the model."""

    def __init__(self, name: str, parsed: Parsed, tensors: Sequence[str]) -> None:
        """Raise UnsupportedError if ONNX Runtime is not installed, or refuses the model."""
        if (runtime := optional("onnxruntime")) is None:
            raise UnsupportedError("ONNX Runtime, which could run it, is not installed")
        self.library = f"ONNX Runtime {runtime.__version__}"
        self._name, self._entries = name, parsed.entries
        model = ModelProto()
        model.CopyFrom(parsed.model)
        del model.graph.output[:]
        model.graph.output.extend(ValueInfoProto(name=tensor) for tensor in dict.fromkeys(tensors))
        # A ZipMap makes a dictionary for each row, which takes longer than the model.
        for node in [node for node in model.graph.node if node.op_type == "ZipMap"]:
            if not any(node.output[0] in other.input for other in model.graph.node):
                model.graph.node.remove(node)
        options = runtime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = 1  # more would sum trees in another order, and move ties
        try:
            self._session = runtime.InferenceSession(
                model.SerializeToString(),
                options,
                providers=["CPUExecutionProvider"],
                enable_fallback=False,  # which prints to standard output
            )
        except Exception as error:
            raise UnsupportedError(
                f"ONNX Runtime cannot load it either ({_cause(error)})"
            ) from error

    def run(self, tensor: str, inputs: Any) -> Tensor:
        """`inputs` is an array, or a DataFrame, of the model's inputs side by side."""
        cells = np.asarray(inputs).reshape(len(inputs), -1)
        fixed = self._entries[0].batch
        results = []
        for start in range(0, len(cells), fixed or _BATCH):
            batch = cells[start : start + (fixed or _BATCH)]
            filled = batch[np.arange(fixed) % len(batch)] if fixed else batch
            results.append(self._run(tensor, filled).reshape(len(filled), -1)[: len(batch)])
        return np.concatenate(results)

    def _run(self, tensor: str, cells: Tensor) -> Tensor:
        feeds, start = {}, 0
        for entry in self._entries:
            part = cells[:, start : (start := start + entry.size)].reshape(len(cells), *entry.shape)
            feeds[entry.name] = (part.astype(str) if entry.dtype == object else part).astype(
                entry.dtype
            )
        try:
            return np.asarray(self._session.run([tensor], feeds)[0])
        except Exception as error:
            raise InputError(f"{self._name}: {self.library} failed: {_cause(error)}.") from error


def _cause(error: Exception) -> str:
    return " ".join(str(error).split())[-200:].rstrip(".")
