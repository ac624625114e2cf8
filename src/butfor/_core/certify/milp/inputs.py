"""The variables that stand for one row of a box, and the constraints on it."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from butfor._core.certify.milp.forms import Forms, Inequalities
from butfor._core.certify.milp.program import Milp
from butfor._core.space.boxes import Boxes, after
from butfor._core.space.requirements import All, AtLeast, Opaque, Requirement, Some, Within
from butfor._core.space.schema import Floats, Indices


class InputVariables:
    """A variable for each feature's code, one for its being missing, and switches at its cuts.

    A missing feature stands at `low`, with all its switches off.
    """

    def __init__(self, program: Milp, box: Boxes, guess: Floats | None = None) -> None:
        self.program, self.features = program, box.schema.features
        self.present, self.may_be_missing = box.low[0] <= box.high[0], box.missing[0]
        anywhere = np.array([feature.low for feature in self.features])
        self.low = np.where(self.present, box.low[0], anywhere)
        self.high = np.where(self.present, box.high[0], anywhere)
        self.discrete = np.array([feature.discrete for feature in self.features])
        guess = self.low if guess is None else guess
        self._guess = np.where(np.isnan(guess), self.low, guess)
        free = self.low < self.high
        codes = program.variables(
            self.low[free], self.high[free], whole=self.discrete[free], guess=self._guess[free]
        )
        self.codes = Forms.constant(self.low).replaced(free, Forms.of(codes))
        unsure = self.present & self.may_be_missing
        gaps = program.switches(int(unsure.sum()), guess=np.isnan(guess[unsure]))
        self.missing = Forms.constant(~self.present).replaced(unsure, Forms.of(gaps))
        self._switches: dict[int, dict[float, int]] = defaultdict(dict)

    def switches(self, feature: int, cuts: Floats) -> Indices:
        """Return, for cuts above `low`, the variables that tell whether the code reaches each."""
        known = self._switches[feature]
        new = np.array([cut for cut in cuts.tolist() if cut not in known])
        added = self.program.switches(len(new), guess=self._guess[feature] + 0.5 > new)
        known.update(zip(new.tolist(), added.tolist(), strict=True))
        return np.array([known[cut] for cut in cuts.tolist()], np.intp)

    def inside(self, feature: int, starts: Floats) -> Floats:
        """Return the starts of those stretches of a feature that meet the box, clipped to it."""
        low, high = self.low[feature], self.high[feature]
        return np.append(low, starts[(low < starts) & (starts <= high)])

    def step_function(self, feature: int, starts: Floats, values: Floats, missing: Floats) -> Forms:
        """Return forms that are `values[i]` from `starts[i]` on, and `missing` where it is so.

        `starts` comes from `inside`, and `values` has shape (starts, forms).
        """
        steps = np.diff(values, axis=0)
        used = steps.any(axis=1)
        switches = self.switches(feature, starts[1:][used])
        matrix = np.zeros((values.shape[1], switches.max(initial=0) + 1))
        matrix[:, 0], matrix[:, switches] = values[0], steps[used].T
        jump: Floats = missing - values[0]
        return Forms(matrix) + self.missing[[feature]] @ jump[None]

    def constrain(self, requirements: Iterable[Requirement]) -> None:
        for requirement in requirements:
            if isinstance(requirement, AtLeast):
                self.program.require(self._excess(requirement))
            else:
                self.program.require(self._truth(requirement) - 1.0)

    def _excess(self, requirement: AtLeast) -> Forms:
        return self.codes @ requirement.weights[:, None] - requirement.bound

    def _truth(self, requirement: Requirement) -> Forms:
        """Return a form that is never negative, and can reach 1 where the requirement holds."""
        program = self.program
        match requirement:
            case Opaque():
                return Forms.constant(1)
            case Some(parts):
                return Forms.joined([Forms.constant(0), *map(self._truth, parts)]).total()
            case All(parts):
                truths = Forms.joined([Forms.constant(1), *map(self._truth, parts)])
                every = Forms.of(program.switches(1, whole=False))
                program.require(truths - every)
                return every
            case AtLeast():
                excess, holds = self._excess(requirement), Forms.of(program.switches(1))
                program.require(excess + (holds - 1.0) * np.floor(program.least(excess)))
                return holds
            case Within(feature, intervals, missing):
                edges = [intervals[:, 0], after(self.features[feature], intervals[:, 1])]
                starts = self.inside(feature, np.unique(edges))
                meets = (intervals[:, 0] <= starts[:, None]) & (starts[:, None] <= intervals[:, 1])
                values = np.asarray(meets.any(axis=1, keepdims=True), np.float64)
                return self.step_function(feature, starts, values, np.array([float(missing)]))

    def ties(self) -> Inequalities:
        """Return what ties the switches to the codes. Call it once all of them are made."""
        gaps = self.may_be_missing & self.present
        widths = self.high - self.low
        there = -self.missing + 1.0
        found = [Inequalities.of((there * widths - self.codes + self.low)[gaps])]
        for feature in self._switches:
            cuts, switches, ends = self._ordered(feature)
            if len(cuts):
                width = max(self.codes.width, int(switches.max()) + 1)
                reached = np.zeros((2, width))
                reached[:, 0] = self.low[feature], ends[0]
                reached[:, switches] = np.diff(cuts, prepend=self.low[feature]), np.diff(ends)
                code = self.codes[[feature]]
                limits = [code - Forms(reached[:1]), Forms(reached[1:]) - code]
                limits.append(there[[feature]] - Forms.of(switches[:1]))
                found.append(Inequalities.of(Forms.joined(limits)))
                found.append(Inequalities.summing((1, switches[:-1]), (-1, switches[1:])))
        return Inequalities.joined(found)

    def row(self, values: Floats) -> Floats:
        """Read a solution. Whole switches outrank the code, which is only right to a tolerance."""
        row = self.codes.matrix @ values[: self.codes.width]
        for feature in self._switches:
            cuts, switches, ends = self._ordered(feature)
            if np.isin(values[switches], (0, 1)).all():
                passed = int(values[switches].sum())
                first = cuts[passed - 1] if passed else self.low[feature]
                row[feature] = np.clip(row[feature], first, ends[passed])
        missing = self.missing.matrix @ values[: self.missing.width] > 0.5
        return np.where(missing, np.nan, row)

    def _ordered(self, feature: int) -> tuple[Floats, Indices, Floats]:
        """Return a feature's cuts in order, their switches, and the last code of each stretch."""
        cuts = np.array(sorted(self._switches[feature]))
        ends = np.append(-after(self.features[feature], -cuts), self.high[feature])
        return cuts, self.switches(feature, cuts), ends
