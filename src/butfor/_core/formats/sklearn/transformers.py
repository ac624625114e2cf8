"""The graph of each transformer: one rule for each kind, in scikit-learn's order of operations."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import sklearn

from butfor._core.formats.flow import Coded, Flow, Lane, Matrix, Number
from butfor._core.formats.sklearn import kinds
from butfor._core.formats.sklearn.binning import binned
from butfor._core.formats.sklearn.kinds import kind, unsupported
from butfor._core.formats.sklearn.survey import kept_by_imputer, takes_unknown
from butfor._core.graph.columnwise import Arithmetic, Impute
from butfor._core.graph.warps import Warp

MAX_ENCODED_NUMBERS = 2**25  # in the tables of one encoder
# From 1.8, StandardScaler rounds its mean and scale to the precision of its input.
_ROUNDS_ITS_CONSTANTS = tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 8)


def transform(flow: Flow, step: Any, matrix: Matrix, source: str) -> Matrix:
    """Add a transformer to the graph, or raise UnsupportedError."""
    step = kinds.unwrapped(step)
    if (rule := _RULES.get(kind(step) or "")) is None:
        raise unsupported(step, source)
    return rule(flow, step, matrix, source)


def within(source: str, name: str) -> str:
    """Name a step's part as its parameters are named."""
    return f"{source}__{name}" if source else name


def _pipeline(flow: Flow, step: Any, matrix: Matrix, source: str) -> Matrix:
    for name, part in kinds.steps(step):
        matrix = transform(flow, part, matrix, within(source, name))
    return matrix


def _branch(flow: Flow, step: Any, name: str, part: Any, matrix: Matrix, source: str) -> Matrix:
    source = within(source, name)
    matrix = transform(flow, part, matrix, source)
    if (weight := (step.transformer_weights or {}).get(name)) is None:
        return matrix
    if weight == 0:  # a sparse matrix would then store zeros, which are not missing
        raise unsupported(part, source, "its weight is zero")
    return _arithmetic(flow, matrix, [("multiply", weight)], source)


def _column_transformer(flow: Flow, step: Any, matrix: Matrix, source: str) -> Matrix:
    parts = [
        _branch(flow, step, name, part, matrix.take(columns), source)
        for name, part, columns in kinds.branches(step)
    ]
    return Matrix([lane for part in parts for lane in part.lanes], step.sparse_output_)


def _union(flow: Flow, step: Any, matrix: Matrix, source: str) -> Matrix:
    kept = [(name, part) for name, part in step.transformer_list if part != "drop"]
    parts = [_branch(flow, step, name, part, matrix, source) for name, part in kept]
    return Matrix([lane for part in parts for lane in part.lanes], any(p.sparse for p in parts))


def _arithmetic(
    flow: Flow, matrix: Matrix, steps: Iterable[tuple[Any, Any]], source: str
) -> Matrix:
    node = flow.gather(matrix.lanes, source)
    for operation, constants in steps:
        if constants is not None:
            spread = np.resize(np.asarray(constants, np.float64), len(matrix.lanes))
            node = flow.add(Arithmetic(operation, spread), node, source)
    return Matrix(flow.lanes(node), matrix.sparse)


def _scaler(flow: Flow, step: Any, matrix: Matrix, source: str) -> Matrix:
    center = step.mean_ if getattr(step, "with_mean", False) else getattr(step, "center_", None)
    if kind(step) == "MinMaxScaler":
        steps = [("multiply", step.scale_), ("add", step.min_)]
    elif matrix.sparse:
        steps = [("multiply", None if step.scale_ is None else 1 / step.scale_)]
    else:
        steps = [("subtract", center), ("divide", step.scale_)]
        if kind(step) == "StandardScaler" and _ROUNDS_ITS_CONSTANTS:
            dtype = flow.precision(matrix.lanes)
            steps = [(name, None if c is None else c.astype(dtype)) for name, c in steps]
    if getattr(step, "clip", False):
        steps += zip(("maximum", "minimum"), getattr(step, "feature_range", (-1, 1)), strict=True)
    return _arithmetic(flow, matrix, steps, source)


def _function(flow: Flow, step: Any, matrix: Matrix, source: str) -> Matrix:
    if (name := kinds.warp_of(step)) is None:
        raise unsupported(step, source, "its function is not one of NumPy's monotone ones")
    return Matrix([flow.warp(Warp(name), lane, source) for lane in matrix.lanes], matrix.sparse)


def _each_warped(flow: Flow, warps: Iterable[Warp], matrix: Matrix, source: str) -> Matrix:
    lanes = flow.lanes(flow.gather(matrix.lanes, source))
    return Matrix([flow.warp(*pair, source) for pair in zip(warps, lanes, strict=True)])


def _power(flow: Flow, step: Any, matrix: Matrix, source: str) -> Matrix:
    matrix = _each_warped(
        flow, (Warp(step.method, (own,)) for own in step.lambdas_), matrix, source
    )
    return _scaler(flow, step._scaler, matrix, source) if step.standardize else matrix


def _quantiles(flow: Flow, step: Any, matrix: Matrix, source: str) -> Matrix:
    if matrix.sparse or (np.diff(step.quantiles_, axis=0) < 0).any():
        raise unsupported(step, source, "its input is sparse, or its quantiles are out of order")
    warps = (Warp(step.output_distribution, (own, step.references_)) for own in step.quantiles_.T)
    return _each_warped(flow, warps, matrix, source)


def _imputer(flow: Flow, step: Any, matrix: Matrix, source: str) -> Matrix:
    if matrix.sparse:  # a zero that it fills in is stored, and so is not missing to XGBoost
        raise unsupported(step, source, "its input is sparse")
    kept, marker = kept_by_imputer(step), step.missing_values
    values = step.statistics_[kept].astype(getattr(step, "_fill_dtype", step.statistics_.dtype))
    lanes = dict(zip(kept, matrix.take(kept).lanes, strict=True))
    fills = dict(zip(kept, values, strict=True))

    def marked(lane: Coded) -> Any:
        if marker is pd.NA:
            return pd.isna(lane.cells)
        # NaN alone differs from itself: to an imputer of NaN, None is a value like any other.
        return lane.cells != lane.cells if marker != marker else lane.cells == marker

    for column, lane in lanes.items():
        if isinstance(lane, Coded):
            cells = lane.cells.astype(np.result_type(lane.cells.dtype, values.dtype))
            cells[marked(lane)] = fills[column]
            lanes[column] = Coded(lane.codes, cells)
    if numbers := [column for column, lane in lanes.items() if isinstance(lane, Number)]:
        if marker is None or not pd.isna(marker):
            raise unsupported(step, source, f"it takes {marker!r} as a missing number")
        node = flow.gather([lanes[column] for column in numbers], source)
        node = flow.add(Impute(np.array([fills[c] for c in numbers], np.float64)), node, source)
        lanes.update(zip(numbers, flow.lanes(node), strict=True))
    flags: list[Lane] = [
        Coded(lane.codes, marked(lane).astype(np.float64))
        if isinstance(lane, Coded)
        else Coded(flow.bins(lane, [], source), np.array([0.0, 1.0]))
        for lane in (matrix.take(step.indicator_.features_).lanes if step.add_indicator else ())
    ]
    return Matrix([*lanes.values(), *flags])


def _encoder(flow: Flow, step: Any, matrix: Matrix, source: str) -> Matrix:
    """Let the encoder itself encode each value, whatever it does with rare and unknown ones."""
    strict = not takes_unknown(step)
    columns = [
        _encoder_input(flow, lane, categories, strict, source)
        for lane, categories in zip(matrix.lanes, step.categories_, strict=True)
    ]
    width, length = len(step.get_feature_names_out()), max(len(c.cells) for c in columns)
    if width * length > MAX_ENCODED_NUMBERS:
        raise unsupported(step, source, f"it makes {width:,} columns")
    names = getattr(step, "feature_names_in_", range(len(columns)))
    probe = {
        name: pd.Series(np.resize(column.cells, length), dtype=column.cells.dtype)
        for name, column in zip(names, columns, strict=True)
    }
    with warnings.catch_warnings(action="ignore"):  # about the unknown values in the probe
        encoded = step.transform(pd.DataFrame(probe))
    sparse = scipy.sparse.issparse(encoded)
    table = encoded.toarray(order="F") if sparse else np.asarray(encoded)
    widths = getattr(step, "_n_features_outs", [width // len(columns)] * len(columns))
    owners = [column for column, count in zip(columns, widths, strict=True) for _ in range(count)]
    lanes = [Coded(o.codes, own[: len(o.cells)]) for o, own in zip(owners, table.T, strict=True)]
    return Matrix(lanes, sparse)


def _encoder_input(flow: Flow, lane: Lane, categories: Any, strict: bool, source: str) -> Coded:
    gaps = pd.isna(categories)
    coded = flow.tabulate(lane, categories[~gaps].tolist(), strict, source)
    cells = coded.cells.astype(object) if categories.dtype.kind in "OU" else coded.cells
    if strict and not gaps.any() and pd.isna(cells[-1]):
        cells = np.append(cells[:-1], cells[:1])  # matching has refused a missing value here
    return Coded(coded.codes, cells)


def _discretizer(flow: Flow, step: Any, matrix: Matrix, source: str) -> Matrix:
    node = flow.gather(matrix.lanes, source)
    node = flow.cast(node, step.dtype or flow.dtype(node), source)
    lanes: list[Lane] = []
    for lane, edges in zip(flow.lanes(node), step.bin_edges_, strict=True):
        codes, count = flow.bins(lane, edges[1:-1], source), len(edges) - 1
        ordinal = step.encode == "ordinal"
        tables = np.arange(count + 1)[None] if ordinal else np.eye(count, count + 1)
        lanes += [Coded(codes, cells.astype(flow.dtype(node))) for cells in tables]
    return Matrix(lanes, step.encode == "onehot")


def _selector(flow: Flow, step: Any, matrix: Matrix, source: str) -> Matrix:
    return matrix.take(step.get_support(indices=True).tolist())


_RULES: dict[str, Callable[[Flow, Any, Matrix, str], Matrix]] = {
    "passthrough": lambda flow, step, matrix, source: matrix,
    "Pipeline": _pipeline,
    "ColumnTransformer": _column_transformer,
    "FeatureUnion": _union,
    "SimpleImputer": _imputer,
    "BinningProcess": binned,
    "FunctionTransformer": _function,
    "PowerTransformer": _power,
    "QuantileTransformer": _quantiles,
    "KBinsDiscretizer": _discretizer,
    **dict.fromkeys(kinds.SCALERS, _scaler),
    **dict.fromkeys(kinds.ENCODERS, _encoder),
    **dict.fromkeys(kinds.SELECTORS, _selector),
}
