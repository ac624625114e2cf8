"""The column-wise prefix of a graph, as an exact function of each feature."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from butfor._core.errors import UnsupportedError
from butfor._core.graph.columnwise import (
    Arithmetic,
    Bin,
    Cast,
    Concatenate,
    Impute,
    Lookup,
    Select,
)
from butfor._core.graph.graph import Graph, Node, Operation, Tensor
from butfor._core.graph.warps import Warp
from butfor._core.space.schema import Feature, Floats


@dataclass(frozen=True, eq=False)
class Encoding:
    """How one column of a node follows from one feature.

    Each step is a Cast, Impute, Arithmetic, Warp, Bin or Lookup of one column. All but Lookup are
    monotone where nothing overflows, which `check_finite` makes sure of.
    """

    feature: int
    steps: tuple[Operation, ...] = ()

    def __call__(self, codes: Floats) -> Tensor:
        """Return the column for each code of the feature, bit for bit as the graph has it."""
        return self.trace(codes)[-1]

    def trace(self, codes: Floats) -> list[Tensor]:
        """Return the codes, then the column after each step."""
        values = [np.asarray(codes, np.float64)]
        with np.errstate(all="ignore"):
            for step in self.steps:
                values.append(step.apply(values[-1][:, None])[:, 0])
        return values

    def then(self, step: Operation) -> "Encoding":
        return Encoding(self.feature, (*self.steps, step))

    @property
    def monotone_part(self) -> "Encoding":
        """The steps before the first Lookup. The rest depends on their whole part alone."""
        lookups = (place for place, step in enumerate(self.steps) if isinstance(step, Lookup))
        return Encoding(self.feature, self.steps[: next(lookups, None)])

    @property
    def monotone(self) -> bool:
        return len(self.monotone_part.steps) == len(self.steps)

    def check_finite(self, feature: Feature) -> None:
        # A monotone step that is finite at both ends is finite, so never NaN, between them.
        if not np.isfinite(self.monotone_part.trace(np.array([feature.low, feature.high]))).all():
            raise UnsupportedError(f"the encoding of {feature.name!r} overflows in its range")


def encodings(graph: Graph) -> dict[int, tuple[Encoding, ...]]:
    """Return, for each node of the column-wise prefix, the encoding of each of its columns."""
    first = graph.nodes[0]
    if len(first.shape) != 1:
        return {}
    steps = () if first.dtype == np.float64 else (Cast(first.dtype),)
    found = {0: tuple(Encoding(feature, steps) for feature in range(first.shape[0]))}
    for position, node in enumerate(graph.nodes[1:], 1):
        if len(node.shape) == 1 and all(given in found for given in node.inputs):
            columns = _columns(graph, node, found)
            if columns is not None:
                found[position] = columns
    return found


def _columns(
    graph: Graph, node: Node, found: Mapping[int, tuple[Encoding, ...]]
) -> tuple[Encoding, ...] | None:
    given = found[node.inputs[0]]

    def spread(constants: Tensor) -> "zip[tuple[Encoding, Tensor]]":
        return zip(given, np.broadcast_to(constants, node.shape)[:, None], strict=True)

    match step := node.operation:
        case Select(columns):
            return tuple(given[column] for column in columns)
        case Concatenate():
            return tuple(
                column if graph.nodes[part].dtype == node.dtype else column.then(Cast(node.dtype))
                for part in node.inputs
                for column in found[part]
            )
        case Cast() | Bin() | Warp():
            return tuple(column.then(step) for column in given)
        case Lookup(table):
            return tuple(given[0].then(Lookup(column[:, None])) for column in table.T)
        case Impute(values) if len(given) == node.shape[0]:
            return tuple(column.then(Impute(own)) for column, own in spread(values))
        case Arithmetic(_, constants) if len(given) == node.shape[0]:
            # A Python number takes the column's precision, which an array of it would not.
            typed = np.asarray(constants, np.result_type(node.dtype, constants))
            return tuple(column.then(replace(step, constants=own)) for column, own in spread(typed))
    return None


def stretches(feature: Feature, edges: Mapping[Encoding, Floats]) -> Floats:
    """Cut a feature's range where a column passes one of its edges, and return each first code.

    Within a stretch, a monotone column stays on one side of each of its sorted edges (at or
    below it, or above it), and any other column is constant. Missing is in no stretch. The cuts
    are found by bisection down to neighboring codes, so they are exact in every precision.
    """
    if feature.values:
        return np.arange(float(len(feature.values)))
    for column in edges:
        column.check_finite(feature)
    cuts = [_cuts(feature, column, own) for column, own in edges.items()]
    return np.unique(np.concatenate([[feature.low], *cuts]))


def _cuts(feature: Feature, column: Encoding, edges: Floats) -> Floats:
    """Return the codes at which a column is on another side than at the code before."""
    to_rank, to_code = (_whole, _as_floats) if feature.discrete else (_rank, _unrank)

    def side(ranks: Tensor) -> Tensor:
        values = column.monotone_part(to_code(ranks))
        return np.searchsorted(edges, values) if column.monotone else np.trunc(values)

    ends = to_rank(np.array([[feature.low], [feature.high]]))  # (2, intervals)
    sides = np.array([side(end) for end in ends])
    cuts = []
    while ends.size:
        # `side` is monotone, so it is constant between two codes at which it agrees.
        differs, adjacent = sides[0] != sides[1], ends[0] + 1 == ends[1]
        cuts.append(ends[1, differs & adjacent])
        (low, high), (low_side, high_side) = (
            ends[:, differs & ~adjacent],
            sides[:, differs & ~adjacent],
        )
        middle = (low >> 1) + (high >> 1) + (low & high & 1)
        middle_side = side(middle)
        ends = np.hstack([[low, middle], [middle, high]])
        sides = np.hstack([[low_side, middle_side], [middle_side, high_side]])
    return to_code(np.concatenate(cuts))


def _whole(codes: Floats) -> Tensor:
    return codes.astype(np.int64)


def _as_floats(ranks: Tensor) -> Floats:
    return ranks.astype(np.float64)


def _rank(codes: Floats) -> Tensor:
    """Number the floats in their order, so that neighbors differ by one."""
    return np.where(codes < 0, -1, 1) * np.abs(codes).view(np.int64)


def _unrank(ranks: Tensor) -> Floats:
    return np.where(ranks < 0, -1, 1) * np.abs(ranks).view(np.float64)


def extremes(column: Encoding, feature: Feature) -> Tensor:
    """Return some values of a column, which include its least, its greatest and any NaN."""
    codes = stretches(feature, {column: np.empty(0)})
    return column(np.append(codes, [feature.high, *([np.nan] if feature.missing else [])]))
