"""The KServe V2 protocol, which Triton, MLServer and OpenVINO speak too."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from butfor._core.errors import InputError
from butfor._core.formats.inputs import Input, Inputs
from butfor._core.formats.services.cells import choose_output
from butfor._core.formats.services.endpoint import Endpoint, StatusError
from butfor._core.graph.graph import Tensor

_NO_METADATA = (404, 405, 501)
_DATATYPES = {"i": "INT64", "f": "FP64", "b": "BOOL"}


@dataclass(frozen=True)
class Spec:
    """One input tensor, as the model's metadata describes it."""

    name: str
    datatype: str | None = None
    shape: tuple[int, ...] = (-1,)


@dataclass(frozen=True)
class KServe:
    endpoint: Endpoint
    output: str | None
    specs: tuple[Spec, ...]  # empty if the server does not say

    @classmethod
    def connect(cls, endpoint: Endpoint, output: str | None) -> "KServe":
        try:
            described = endpoint.get(endpoint.path.removesuffix("/infer"))
        except StatusError as error:
            if error.status not in _NO_METADATA:
                raise
            described = {}
        listed = described.get("inputs") or ()
        specs = (Spec(each["name"], each["datatype"], tuple(each["shape"])) for each in listed)
        return cls(endpoint, output, tuple(specs))

    @property
    def _matrix(self) -> Spec | None:
        """The one tensor that holds all the columns, if the model takes that."""
        single = len(self.specs) == 1 and len(self.specs[0].shape) == 2
        return self.specs[0] if single and self.specs[0].shape[1] != 1 else None

    @property
    def inputs(self) -> Inputs:
        if matrix := self._matrix:
            return Inputs.plain(None, max(0, matrix.shape[1]), numeric=matrix.datatype != "BYTES")
        columns = (Input(spec.name, numeric=spec.datatype != "BYTES") for spec in self.specs)
        return Inputs(tuple(columns), named=bool(self.specs))

    def ask(self, columns: dict[str, Tensor]) -> list[Any]:
        request: dict[str, Any]
        texts = any(cells.dtype == object for cells in columns.values())
        if matrix := self._matrix or (None if self.specs or texts else Spec("input-0", "FP64")):
            request = {"inputs": [_tensor(matrix, np.column_stack(list(columns.values())))]}
        else:
            specs = self.specs or tuple(map(Spec, columns))
            tensors = [
                _tensor(spec, cells if len(spec.shape) == 1 else cells[:, None])
                for spec, cells in zip(specs, columns.values(), strict=True)
            ]
            request = {"inputs": tensors, "parameters": {"content_type": "pd"}}
        if self.output is not None:
            request["outputs"] = [{"name": self.output}]
        reply = self.endpoint.post(request)
        if not isinstance(reply, dict) or not reply.get("outputs"):
            raise InputError(f"answered with no outputs: {self.endpoint.quote(reply)}.")
        outputs = {each["name"]: each for each in reply["outputs"]}
        chosen = outputs[choose_output(list(outputs), self.output)]
        floats = chosen.get("datatype", "").startswith("FP")  # JSON may write 1.0 as 1
        answers = np.array(chosen["data"], np.float64 if floats else object)
        return list(answers.reshape(chosen["shape"][0], -1).tolist())


def _tensor(spec: Spec, cells: Tensor) -> dict[str, Any]:
    datatype = spec.datatype or _DATATYPES.get(cells.dtype.kind, "BYTES")
    plain = {"BYTES": str, "BOOL": bool}.get(datatype, _whole if "INT" in datatype else float)
    listed = cells.ravel().tolist()
    data = [
        None if isinstance(cell, float) and math.isnan(cell) else plain(cell) for cell in listed
    ]
    tensor = {"name": spec.name, "datatype": datatype, "shape": list(cells.shape), "data": data}
    return tensor | ({"parameters": {"content_type": "str"}} if datatype == "BYTES" else {})


def _whole(cell: float) -> int:
    if cell % 1:
        raise InputError(f"takes whole numbers where the schema allows {cell}.")
    return int(cell)
