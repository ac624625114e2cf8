"""The bins of optbinning, as a step of a pipeline or the start of a scorecard."""

from typing import Any

import numpy as np
import pandas as pd

from butfor._core.formats.flow import Coded, Flow, Lane, Matrix
from butfor._core.formats.sklearn.kinds import unsupported

_STEPWISE = ("OptimalBinning", "ContinuousOptimalBinning", "MulticlassOptimalBinning")


def binnings(process: Any) -> dict[int, Any]:
    """Return the binning of each column that was selected, by the column's place."""
    places = process.get_support(indices=True).tolist()
    return {at: process.get_binned_variable(process.variable_names[at]) for at in places}


def special_codes(binning: Any) -> list[Any]:
    codes = binning.special_codes
    groups = codes.values() if isinstance(codes, dict) else [[] if codes is None else codes]
    return [code for group in groups for code in np.ravel(np.array(group, object)).tolist()]


def binned(flow: Flow, process: Any, matrix: Matrix, source: str, **metrics: Any) -> Matrix:
    """Let the process itself give the value of each bin, special code and category."""
    columns = {}
    for place, binning in binnings(process).items():
        if type(binning).__name__ not in _STEPWISE:
            raise unsupported(process, source, f"it has a {type(binning).__name__}")
        columns[process.variable_names[place]] = _coded(flow, matrix.lanes[place], binning, source)
    length = max(len(column.cells) for column in columns.values())
    probe = pd.DataFrame({name: np.resize(own.cells, length) for name, own in columns.items()})
    table = np.asarray(process.transform(probe, **metrics), np.float64)
    pairs = zip(columns.values(), table.T, strict=True)
    return Matrix([Coded(column.codes, own[: len(column.cells)]) for column, own in pairs])


def _coded(flow: Flow, lane: Lane, binning: Any, source: str) -> Coded:
    special = special_codes(binning)
    if isinstance(lane, Coded):
        return lane
    if getattr(binning, "dtype", "numerical") == "categorical":
        return flow.tabulate(lane, [*np.concatenate(binning.splits), *special], False, source)
    edges = np.unique([*binning.splits, *special, *np.nextafter(special, np.inf)])
    lowest = np.nextafter(edges[0], -np.inf) if len(edges) else 0.0
    return Coded(flow.bins(lane, edges, source), np.array([lowest, *edges, np.nan]))
