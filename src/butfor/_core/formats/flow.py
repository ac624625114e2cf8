"""Following a table's columns through a pipeline, and building the graph on the way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from butfor._core.errors import UnsupportedError
from butfor._core.formats.inputs import Feed
from butfor._core.graph.activations import Activation
from butfor._core.graph.columnwise import Bin, Cast, Concatenate, Lookup, Select
from butfor._core.graph.decision import Rule
from butfor._core.graph.graph import Builder, Operation, Tensor
from butfor._core.graph.warps import Warp
from butfor._core.space.schema import Value


@dataclass(frozen=True)
class Number:
    """One column of a node."""

    node: int
    column: int
    stored: np.dtype[Any] | None = field(default=None, compare=False)  # in the user's DataFrame


@dataclass(frozen=True, eq=False)
class Coded:
    """A column with few values, which may be texts, and so is kept as a table until it is used."""

    codes: Number
    cells: Tensor  # for each code, then for a missing one
    stored: np.dtype[Any] | None = None


Lane = Number | Coded


@dataclass(frozen=True)
class Matrix:
    """What one step hands to the next."""

    lanes: Sequence[Lane]
    sparse: bool = False  # the library stores no zeros here, and XGBoost takes those as missing

    def take(self, columns: Sequence[int]) -> "Matrix":
        return Matrix([self.lanes[column] for column in columns], self.sparse)


@dataclass(frozen=True)
class Head:
    """The end of a model: its score, how it decides, and its own method for that score."""

    node: int
    rule: Rule
    method: str | Callable[[Any, Any], Any]  # its name, or a function of the model and a table


class Flow:
    """A graph that is being built from a model's columns."""

    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        self.builder = Builder((len(feed.schema.features),))
        lanes: list[Lane] = []
        if any(fed.precision == np.float16 for fed in feed.columns):
            raise UnsupportedError("the table has columns of type float16")
        singles = [fed.feature or 0 for fed in feed.columns if fed.precision == np.float32]
        if singles:
            chosen = self.add(Select(tuple(singles)), Builder.INPUT, "input")
            rounded = self.cast(chosen, np.float32, "input")
        for fed in feed.columns:
            # No step takes a column that is not read.
            codes = Number(Builder.INPUT, fed.feature or 0, fed.precision)
            if fed.cells is not None:
                lanes.append(Coded(codes, fed.cells, fed.precision))
            elif fed.precision == np.float32:
                lanes.append(Number(rounded, singles.index(codes.column)))
            else:
                lanes.append(codes)
        self.start = Matrix(lanes)

    def add(self, operation: Operation, node: int, source: str) -> int:
        return self.builder.add(operation, node, source)

    def activate(self, function: str | None, node: int, source: str) -> int:
        return node if function is None else self.add(Activation(function), node, source)

    def dtype(self, node: int) -> np.dtype[Any]:
        return self.builder.nodes[node].dtype

    def cast(self, node: int, dtype: npt.DTypeLike, source: str) -> int:
        return node if self.dtype(node) == dtype else self.add(Cast(np.dtype(dtype)), node, source)

    def lanes(self, node: int) -> list[Number]:
        return [Number(node, column) for column in range(self.builder.nodes[node].shape[0])]

    def precision(self, lanes: Sequence[Lane]) -> type[np.floating[Any]]:
        """Return the kind of float in which NumPy would stack these columns."""
        held = (c.cells.dtype if isinstance(c, Coded) else self.dtype(c.node) for c in lanes)
        kinds = {own if c.stored is None else c.stored for c, own in zip(lanes, held, strict=True)}
        return np.float32 if kinds and np.result_type(*kinds) == np.float32 else np.float64

    def gather(self, lanes: Sequence[Lane], source: str) -> int:
        """Return a node of these columns, as floats of that precision."""
        if not lanes:
            raise UnsupportedError(f"{source} gets no columns")
        dtype = self.precision(lanes)
        parts = [
            self.cast(self._part(list(run), source), dtype, source)
            for _, run in groupby(map(_simplified, lanes), _origin)
        ]
        return parts[0] if len(parts) == 1 else self.builder.add(Concatenate(), parts, source)

    def _part(self, run: list[Any], source: str) -> int:
        if isinstance(run[0], Coded):
            if any(str in map(type, lane.cells) for lane in run if lane.cells.dtype == object):
                raise UnsupportedError(f"{source} gets text where butfor expects numbers")
            table = np.stack([lane.cells for lane in run], 1, dtype=np.float64, casting="unsafe")
            return self.add(Lookup(table), self._part([run[0].codes], source), source)
        if run == self.lanes(run[0].node):
            return int(run[0].node)
        return self.add(Select(tuple(lane.column for lane in run)), run[0].node, source)

    def warp(self, warp: Warp, lane: Lane, source: str) -> Number:
        """Apply a monotone function, in the float that NumPy gives it for the column's type."""
        node = self.gather([lane], source)
        if lane.stored is not None:
            if (dtype := np.result_type(lane.stored, np.float16)) == np.float16:
                raise UnsupportedError(f"{source} computes in float16, on {lane.stored}")
            node = self.cast(node, dtype, source)
        return Number(self.add(warp, node, source), 0)

    def bins(self, lane: Lane, edges: npt.ArrayLike, source: str) -> Number:
        """Return the count of edges at or below each value, which stays missing if it is."""
        edges = np.asarray(edges, np.float64)
        return Number(self.add(Bin(edges), self.gather([lane], source), source), 0)

    def tabulate(self, lane: Lane, known: Sequence[Value], strict: bool, source: str) -> Coded:
        """Keep of a number only which of the `known` it is. If `strict`, it is always one."""
        if isinstance(lane, Coded):
            return lane
        points = np.unique(np.asarray(known, np.float64))
        edges = np.column_stack([points, np.nextafter(points, np.inf)]).ravel()
        cells = np.full(len(edges) + 2, points[0] if strict else 2 * np.abs(points).max() + 1)
        cells[1:-1:2], cells[-1] = points, np.nan
        return Coded(self.bins(lane, edges, source), cells)

    def category_codes(self, lane: Lane, known: Sequence[Value], source: str) -> Lane:
        """Return each value's place among the `known`, as pandas codes a category."""
        if not known:
            return lane
        coded = self.tabulate(lane, known, False, source)
        places = pd.Index(known).get_indexer(pd.Index(coded.cells))
        return Coded(coded.codes, np.where(places < 0, np.nan, places))


def _origin(lane: Lane) -> Number | int:
    return lane.codes if isinstance(lane, Coded) else lane.node


def _simplified(lane: Lane) -> Lane:
    """Skip a table that gives each code of a feature as itself."""
    if isinstance(lane, Coded) and lane.codes.node == Builder.INPUT and lane.cells.dtype != object:
        cells, last = lane.cells[:-1], lane.cells[-1]
        if np.isnan(last) and (cells == np.arange(len(cells))).all():
            return lane.codes
    return lane
