"""The rules for activations: ReLU exactly, and smooth ones between two lines."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from butfor._core.certify.milp.forms import Forms
from butfor._core.certify.milp.program import OWN_ROUNDING, Milp
from butfor._core.certify.milp.values import PairValues, Values
from butfor._core.errors import UnsupportedError
from butfor._core.graph.activations import Activation
from butfor._core.graph.rounding import library_error
from butfor._core.space.schema import Floats, Mask

_CELLS = 128
_MOST_GRAINS = 2**16


class Branching(Protocol):
    """How a program treats a ReLU whose input can have either sign."""

    def branch(self, program: Milp, z: Values) -> tuple[Values, Forms]:
        """Return max(z, 0), and a flag that is 1 where z > 0."""


class BothWays:
    """Gives each such unit a switch, so that one program holds every path."""

    def branch(self, program: Milp, z: Values) -> tuple[Values, Forms]:
        count = len(z.error)
        on = Forms.of(program.switches(count))
        # A whole number of grains lets the solver see gaps that no input can fall into.
        whole = z.high <= _MOST_GRAINS * z.grain
        unit = np.where(whole, z.grain, 1)
        variables = program.variables(np.zeros(count), z.high / unit, whole=whole)
        h = Forms.of(variables) * unit
        below, above = z.forms - z.error, z.forms + z.error
        program.require(h - below, above + (on - 1.0) * z.low - h, on * z.high - h)
        program.require((h - on * unit)[whole])
        slope = z.high / (z.high - z.low)
        program.enclose(variables, below * ((slope > 0.5) / unit), (above - z.low) * (slope / unit))
        return Values(h, np.zeros(count), np.zeros(count), z.high, z.grain), on


@dataclass
class OnePath:
    """Sends each such unit one way, and records that: a concolic run.

    The first branches go as `forced` says, and the rest as they do on the program's guess.
    """

    forced: Mask
    taken: Mask = field(default_factory=lambda: np.zeros(0, bool))
    if_on: list[Forms] = field(default_factory=list)  # zero or more where each unit is on
    if_off: list[Forms] = field(default_factory=list)

    def branch(self, program: Milp, z: Values) -> tuple[Values, Forms]:
        on = program.guessed(z.forms) > 0
        forced = self.forced[len(self.taken) :][: len(on)]
        on[: len(forced)] = forced
        self.taken = np.append(self.taken, on)
        self.if_on.append(z.forms + z.error - z.grain)
        self.if_off.append(-z.forms + z.error)
        return _passed(z, on), Forms.constant(on)

    def conditions(self, ways: Mask) -> Forms:
        """Return, for each branch, the form that is zero or more where it goes that way."""
        nothing = Forms.constant([])
        on, off = Forms.joined([nothing, *self.if_on]), Forms.joined([nothing, *self.if_off])
        return on * ways + off * ~ways


def relu(program: Milp, z: PairValues, branching: Branching) -> PairValues:
    differs = ~z.same
    a, on_a = _relu(program, z.a, branching)
    own, own_on = _relu(program, z.b[differs], branching)
    b, on_b = a.replaced(differs, own), on_a.replaced(differs, own_on)
    linear = (z.a.low >= 0) & (z.b.low >= 0)
    h = PairValues.of(
        a,
        b,
        np.where(linear, z.least, np.minimum(z.least, 0)),
        np.where(linear, z.most, np.maximum(z.most, 0)),
        _both(program, z.rises, on_b),  # only a unit that is on can be the greater
        _both(program, z.falls, on_a),
    )
    if isinstance(branching, BothWays):
        bent = ~h.same & ~linear
        _limit_change(program, z[bent], h[bent], 1.0, np.zeros(bent.sum()))
    return h


def _relu(program: Milp, z: Values, branching: Branching) -> tuple[Values, Forms]:
    on, unsure = z.high > 0, (z.low < 0) & (z.high > 0)
    h, flags = _passed(z, on), Forms.constant(on)
    if not unsure.any():
        return h, flags
    branched, branched_on = branching.branch(program, z[unsure])
    return h.replaced(unsure, branched), flags.replaced(unsure, branched_on)


def _passed(z: Values, on: Mask) -> Values:
    grain = np.where(on, z.grain, np.inf)
    return Values(z.forms * on, z.error * on, np.maximum(z.low, 0) * on, z.high * on, grain)


def _both(program: Milp, first: Forms, second: Forms) -> Forms:
    """Return flags that can be 1 only where both are."""
    surely = [flags.matrix[:, 0] >= 1 for flags in (first, second)]
    both = second * surely[0] + first * (surely[1] & ~surely[0])
    unsure = ~(surely[0] | surely[1] | first.zero | second.zero)
    if not unsure.any():
        return both
    flags = Forms.of(program.switches(int(unsure.sum()), whole=False))
    program.require(first[unsure] - flags, second[unsure] - flags)
    return both.replaced(unsure, flags)


def smooth(
    program: Milp, z: PairValues, activation: Activation, dtype: np.dtype[Any]
) -> PairValues:
    """Enclose a rising activation between parallel lines, which close in as the box shrinks."""
    steepest, differs = activation.steepest, ~z.same
    size = np.maximum(z.a.size, z.b.size)
    if not (4 * size < float(np.finfo(dtype).max)).all():
        raise UnsupportedError(f"{activation.function} may overflow")
    largest = np.abs(_exactly(activation, np.array([-size, size]))).max(axis=0)
    noise = 2 * library_error(dtype) * np.maximum(1, largest)  # `_exactly` may be off too
    a = _band(program, z.a, activation, noise)
    b = a.replaced(differs, _band(program, z.b[differs], activation, noise[differs]))
    # A library's version need not be monotone in its last bit, so any change can go either way.
    least, most = steepest * np.minimum(z.least, 0), steepest * np.maximum(z.most, 0)
    h = PairValues.of(a, b, least - 2 * noise, most + 2 * noise, *[z.rises + z.falls] * 2)
    _limit_change(program, z[differs], h[differs], steepest, 2 * noise[differs])
    return h


def _band(program: Milp, z: Values, activation: Activation, noise: Floats) -> Values:
    grid = np.linspace(z.low, np.maximum(z.low, z.high), _CELLS + 1)
    curve = _exactly(activation, grid)
    slope = (curve[-1] - curve[0]) / np.maximum(grid[-1] - grid[0], 1e-300)
    slope = np.clip(slope, 0, activation.steepest)
    # The curve never falls, so within a cell it stays between its values at the two ends.
    slack = noise + slope * (z.error + OWN_ROUNDING * z.size)
    lower = z.forms * slope + ((curve[:-1] - slope * grid[1:]).min(axis=0) - slack)
    upper = z.forms * slope + ((curve[1:] - slope * grid[:-1]).max(axis=0) + slack)
    low, high = curve[0] - noise, curve[-1] + noise
    variables = program.variables(low, high, guess=_exactly(activation, program.guessed(z.forms)))
    h = Forms.of(variables)
    if len(variables):
        program.require(h - lower, upper - h)
        program.enclose(variables, lower, upper)
    return Values(h, np.zeros(len(low)), low, high, np.zeros(len(low)))


def _exactly(activation: Activation, x: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return activation.apply(x)


def _limit_change(
    program: Milp, z: PairValues, h: PairValues, steepest: float, noise: Floats
) -> None:
    """Tie the copies together: h changes the same way as z, and at most `steepest` times as far.

    Without this, a solver would have to fix every switch before it saw that both move as one.
    """
    for before, after in ((z, h), (z.swapped, h.swapped)):
        # The chord lies above max(change, 0) on the range of the change.
        least, most = np.minimum(before.least, 0), np.maximum(before.most, 0)
        slope = steepest * most / np.maximum(most - least, 1e-300)
        errors = before.a.error + before.b.error
        chord = (before.b.forms - before.a.forms + errors - least) * slope
        slack = noise + after.a.error + after.b.error
        program.require(chord + slack - after.b.forms + after.a.forms)
