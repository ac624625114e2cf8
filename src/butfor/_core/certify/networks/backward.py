"""Backward substitution: bounds forms over unstable units by forms over the box alone.

Each unit whose sign the box leaves open is a *symbol*, with a row of its own after the rows of the
box. Its input z is a form over the rows before its layer's, and its value lies between two lines:
lower * z, and upper * z + gap. Stable units are already substituted, so a pass never visits them.
One *pass* works on eight columns, each with its own form and its own lines.
"""

from typing import NamedTuple

from butfor._core.certify.kernels import inner
from butfor._core.certify.lanes import WIDTH, Lanes, aligned, at, filled, if_positive, smaller
from butfor._core.certify.networks.axes import Integers, integers
from butfor._core.certify.networks.grid import Shape
from butfor._core.space.schema import Floats

# The first columns of the passes whose lines are set with the symbols. Heads use those after.
BY_RANGE, ALL_ZERO, BY_RULES = 0, WIDTH, 2 * WIDTH


class Symbols(NamedTuple):
    forms: Floats  # (rows, units): the input of every unit, exactly
    before: Integers  # (layers + 1,): how many symbols come before each layer
    unit: Integers  # (symbols,)
    top: Floats  # its value lies between 0 and this
    gap: Floats
    step: Floats  # how far to move its lower slope for each unit of z; 0 if that is fixed
    targets: Floats  # (rows, columns): the forms to bound from below
    lower: Floats  # (symbols, columns): any slope from 0 to 1 is below a ReLU
    upper: Floats
    relaxed: Floats  # 1, or 0 in a branch that fixes the unit and so needs no gap
    factors: Floats  # (units, 8): room


def empty_symbols(layers: int, units: int, rows: int, columns: int) -> Symbols:
    return Symbols(
        forms=aligned(rows, units),
        before=integers(layers + 1),
        unit=integers(units),
        top=aligned(units),
        gap=aligned(units),
        step=aligned(units),
        targets=aligned(rows, columns),
        lower=aligned(units, columns),
        upper=aligned(units, columns),
        relaxed=aligned(units, columns),
        factors=aligned(units, WIDTH),
    )


@inner
def add_products(
    out: Floats, start: int, rows: int, symbols: Symbols, units: Integers, first: int, stop: int
) -> None:
    """Add to eight columns of `out` the forms of units[first:stop], times factors[first:stop]."""
    forms, factors = symbols.forms, symbols.factors
    for row in range(0, rows - 3, 4):  # four sums at a time keep the multipliers busy
        a, b = out[row, at(start)], out[row + 1, at(start)]
        c, d = out[row + 2, at(start)], out[row + 3, at(start)]
        for index in range(first, stop):
            unit, factor = units[index], factors[index, at(0)]
            a, b = a + factor * forms[row, unit], b + factor * forms[row + 1, unit]
            c, d = c + factor * forms[row + 2, unit], d + factor * forms[row + 3, unit]
        out[row, at(start)], out[row + 1, at(start)] = a, b
        out[row + 2, at(start)], out[row + 3, at(start)] = c, d
    for row in range(rows & -4, rows):
        a = out[row, at(start)]
        for index in range(first, stop):
            a = a + factors[index, at(0)] * forms[row, units[index]]
        out[row, at(start)] = a


@inner
def substitute(symbols: Symbols, shape: Shape, layer: int, start: int) -> Lanes:
    """Replace each symbol before `layer` by one of its lines, in eight targets.

    Afterwards the rows of the box, plus the result, lie below what the targets were. The row of
    each symbol is left holding its multiplier.
    """
    targets, loss = symbols.targets, filled(0.0)
    for earlier in range(layer - 1, -1, -1):
        first, stop = symbols.before[earlier], symbols.before[earlier + 1]
        for symbol in range(first, stop):
            multiplier = targets[shape.rows + symbol, at(start)]
            # A positive multiplier keeps the order, and so takes the lower line.
            lower, upper = symbols.lower[symbol, at(start)], symbols.upper[symbol, at(start)]
            symbols.factors[symbol, at(0)] = multiplier * if_positive(multiplier, lower, upper)
            gap = symbols.relaxed[symbol, at(start)] * symbols.gap[symbol]
            loss += smaller(multiplier, 0.0) * gap
        if stop > first:
            add_products(targets, start, shape.rows + first, symbols, symbols.unit, first, stop)
    return loss
