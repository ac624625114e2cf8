"""Backward substitution: bounds forms over unstable units by forms over the box alone.

Each unit whose sign the box leaves open is a *symbol* with a row of its own, after the rows of
the box. Its input is a form over the rows before its layer's, and its value lies between two
lines in that input. Stable units are already substituted, so a pass never visits them.
"""

from typing import NamedTuple

from butfor._core.certify.kernels import inline, inner
from butfor._core.certify.lanes import Lanes, at, filled, if_positive, smaller
from butfor._core.certify.networks.axes import Integers
from butfor._core.certify.networks.grid import Shape
from butfor._core.space.schema import Floats

# The lines of a symbol, each given for eight passes at once. The upper is UPPER * z + GAP, which
# exceeds UPPER * z by TYPICAL_GAP on average once a table stands in for it. A lower is slope * z.
TOP, UPPER, GAP, TYPICAL_GAP, LOWER_BY_CENTER, LOWER_ZERO, LOWER_BY_RULES = range(7)


class Symbols(NamedTuple):
    forms: Floats  # (rows, units): the input of every unit, exactly
    units: Integers  # (symbols,): the unit of each
    before: Integers  # (layers + 1,): how many symbols come before each layer
    lines: Floats  # (symbols, 7, 8)
    targets: Floats  # (rows, 8): the eight forms that a pass bounds from below
    factors: Floats  # (units, 8)


@inline
def add_products(
    out: Floats, start: int, forms: Floats, rows: int, units: Integers, factors: Floats
) -> None:
    """Add to eight columns of `out` the forms of `units`, each times its eight `factors`."""
    for row in range(0, rows - 3, 4):
        a, b = out[row, at(start)], out[row + 1, at(start)]
        c, d = out[row + 2, at(start)], out[row + 3, at(start)]
        for unit in units:
            factor = factors[unit, at(0)]
            a, b = a + factor * forms[row, unit], b + factor * forms[row + 1, unit]
            c, d = c + factor * forms[row + 2, unit], d + factor * forms[row + 3, unit]
        out[row, at(start)], out[row + 1, at(start)] = a, b
        out[row + 2, at(start)], out[row + 3, at(start)] = c, d
    for row in range(rows - rows % 4, rows):
        a = out[row, at(start)]
        for unit in units:
            a = a + factors[unit, at(0)] * forms[row, unit]
        out[row, at(start)] = a


@inner
def substitute(symbols: Symbols, shape: Shape, layer: int, lower: int) -> tuple[Lanes, Lanes]:
    """Replace each symbol before `layer` in the targets by one of its lines.

    Afterwards the rows of the box, plus the first result, lie below what the targets were. The
    row of each symbol is left holding its multiplier. The second result is the first with
    typical gaps.
    """
    targets, lines = symbols.targets, symbols.lines
    loss, typical_loss = filled(0.0), filled(0.0)
    for earlier in range(layer - 1, -1, -1):
        first, stop = symbols.before[earlier], symbols.before[earlier + 1]
        for symbol in range(first, stop):
            multiplier = targets[shape.rows + symbol, at(0)]
            # A positive multiplier keeps the order, and so takes the lower line.
            slope = if_positive(multiplier, lines[symbol, lower, at(0)], lines[symbol, UPPER, at(0)])
            symbols.factors[symbols.units[symbol], at(0)] = multiplier * slope
            loss += smaller(multiplier, 0.0) * lines[symbol, GAP, at(0)]
            typical_loss += smaller(multiplier, 0.0) * lines[symbol, TYPICAL_GAP, at(0)]
        if stop > first:
            units = symbols.units[first:stop]
            add_products(targets, 0, symbols.forms, shape.rows + first, units, symbols.factors)
    return loss, typical_loss
