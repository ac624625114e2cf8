"""The KServe V2 protocol, which Triton, MLServer and OpenVINO speak too."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from butfor._core.errors import InputError, abridge
from butfor._core.formats.inputs import Feed, Input, Inputs
from butfor._core.formats.services.cells import Columns, choose_output
from butfor._core.formats.services.endpoint import Endpoint, ServerError, StatusError
from butfor._core.space.schema import Feature

_NO_METADATA = (404, 405, 501)
_BAD_REQUEST = (400, 422)


@dataclass(frozen=True)
class Spec:
    """One input tensor, as the model's metadata describes it."""

    name: str
    datatype: str
    shape: tuple[int, ...] = (-1,)


_MATRIX = Spec("input-0", "FP64", (-1, -1))


@dataclass
class KServe:
    endpoint: Endpoint
    output: str | None
    specs: tuple[Spec, ...]  # empty if the server does not say
    by_name: bool | None = None  # whether such a server takes named columns, once that is known

    @classmethod
    def connect(cls, endpoint: Endpoint, output: str | None) -> "KServe":
        try:
            described = endpoint.get(endpoint.path.removesuffix("/infer"))
        except StatusError as error:
            if error.status not in _NO_METADATA:
                raise
            described = {}
        listed = described.get("inputs") or ()
        specs = (Spec(spec["name"], spec["datatype"], tuple(spec["shape"])) for spec in listed)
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

    def notes(self, feed: Feed) -> list[str]:
        """State the order of the columns wherever the server may go by it."""
        if self.specs and not self._matrix:
            return []
        order = abridge(column.name for column in feed.schema.columns)
        if self._matrix:
            return [f"The service takes its columns by position, and was sent {order}."]
        return [f"The service lists no inputs. It was sent {order}, by name or else in that order."]

    def ask(self, feed: Feed, columns: Columns) -> list[Any]:
        return self.endpoint.retry.call(lambda: self._ask(feed, columns))

    def _ask(self, feed: Feed, columns: Columns) -> list[Any]:
        stacked = list(columns.values())
        if self._matrix or self.by_name is False:
            return self._infer([_tensor(self._matrix or _MATRIX, stacked)])
        specs = self.specs or [
            Spec(name, _datatype(cells, feed.schema.features[fed.feature or 0]))
            for fed, (name, cells) in zip(feed.columns, columns.items(), strict=True)
        ]
        tensors = [_tensor(spec, [cells]) for spec, cells in zip(specs, stacked, strict=True)]
        try:
            answers = self._infer(tensors, parameters={"content_type": "pd"})
        except (StatusError, ServerError) as refusal:
            settled = self.specs or self.by_name or any(s.datatype == "BYTES" for s in specs)
            if settled or (isinstance(refusal, StatusError) and refusal.status not in _BAD_REQUEST):
                raise
            try:
                answers = self._infer([_tensor(_MATRIX, stacked)])
            except (StatusError, ServerError):
                raise refusal from None
            self.by_name = False
        else:
            self.by_name = True
        return answers

    def _infer(self, tensors: list[dict[str, Any]], **request: Any) -> list[Any]:
        if self.output is not None:
            request["outputs"] = [{"name": self.output}]
        reply = self.endpoint.post_once({"inputs": tensors, **request})
        if not isinstance(reply, dict) or not reply.get("outputs"):
            raise InputError(f"answered with no outputs: {self.endpoint.quote(reply)}.")
        outputs = {output["name"]: output for output in reply["outputs"]}
        chosen = outputs[choose_output(list(outputs), self.output)]
        floats = chosen.get("datatype", "").startswith("FP")  # JSON may write 1.0 as 1
        answers = np.array(chosen["data"], np.float64 if floats else object)
        return list(answers.reshape(chosen["shape"][0], -1).tolist())


def _datatype(cells: list[Any], feature: Feature) -> str:
    kinds = {type(cell) for cell in cells if cell is not None} or set(map(type, feature.values))
    if str in kinds:
        return "BYTES"
    return "FP64" if feature.missing or float in kinds else "BOOL" if kinds == {bool} else "INT64"


def _tensor(spec: Spec, columns: list[list[Any]]) -> dict[str, Any]:
    datatype = spec.datatype
    plain = {"BYTES": str, "BOOL": bool}.get(datatype, _whole if "INT" in datatype else float)
    cells = (cell for row in zip(*columns, strict=True) for cell in row)
    data = [None if cell is None else plain(cell) for cell in cells]
    shape = [len(columns[0]), len(columns)][: min(2, len(spec.shape))]
    tensor = {"name": spec.name, "datatype": datatype, "shape": shape, "data": data}
    return tensor | ({"parameters": {"content_type": "str"}} if datatype == "BYTES" else {})


def _whole(cell: float) -> int:
    if cell % 1:
        raise InputError(f"takes whole numbers where the schema allows {cell}.")
    return int(cell)
