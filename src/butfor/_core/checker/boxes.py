"""What every method does with a box: slice it, see its variants, and find what can differ."""

import numpy as np

from butfor._core.checker.circuit import Circuit
from butfor._core.checker.job import CellTable, CheckerJob
from butfor._core.checker.tables import Slices
from butfor._core.runtime.kernels import step
from butfor._core.space.schema import Mask


@step
def slice_box(job: CheckerJob, box: int) -> None:
    """An even feature is one slice. A category has one for each cell that is no hole."""
    domain, slices, made = job.domain, job.slices, 0
    for feature in range(len(domain.slices)):
        low, holes, total = np.intp(job.first[box, feature]), job.holes[box, feature], 0.0
        cells = np.intp(job.stop[box, feature]) - low
        count = 1 if job.digits.is_even[feature] else min(cells, domain.slices[feature])
        for part in range(count):
            a, b, weight = low + part, low + part + 1, 0.0
            if count < cells:
                a, b = low + cells * part // count, low + cells * (part + 1) // count
            if holes and holes >> a & 1:
                continue
            for cell in range(a, b if count > 1 else a + 1):
                weight += domain.weights[domain.places[feature] + cell]
            slices.own[0, made], slices.own[1, made] = a, b
            slices.shares[made], total, made = weight, total + weight, made + 1
        for part in range(slices.starts[feature], made):
            slices.shares[part] /= total
        slices.starts[feature + 1] = made


@step
def see_variant(domain: CellTable, variant: int, slices: Slices) -> None:
    for feature in range(len(domain.slices)):
        for part in range(slices.starts[feature], slices.starts[feature + 1]):
            first, stop = slices.own[0, part], slices.own[1, part]
            if domain.changed[feature]:
                first = np.intp(domain.moves[variant, domain.offsets[feature] + first])
                stop = first + 1
            slices.seen[0, part], slices.seen[1, part] = first, stop


@step
def mark_differences(job: CheckerJob, trees_differ: bool) -> None:
    """Mark the sources that differ between variants, and the units that this one does not zero."""
    circuit, units, columns = job.circuit, job.units, len(job.circuit.features)
    for unit in range(len(circuit.bias)):
        if unit < columns:
            job.may_differ[unit] = job.domain.changed[circuit.features[unit]]
        elif unit < columns + len(circuit.reach):
            job.may_differ[unit] |= trees_differ
        else:
            job.may_differ[unit] |= units.low[unit] != 0 or units.high[unit] != 0


@step
def lead_may_differ(circuit: Circuit, may_differ: Mask) -> bool:
    """Tell whether a lead can differ between variants. A unit with the same inputs is the same."""
    for unit in range(len(circuit.features) + len(circuit.reach), len(circuit.bias)):
        first, offset, differs = circuit.first[unit], circuit.offsets[unit], False
        for at in range(circuit.stop[unit] - first):
            if may_differ[first + at] and circuit.weights[offset + at] != 0:
                differs = True
                break
        may_differ[unit] &= differs
    # Every score that can change the decision is in a lead.
    found = False
    for outcome in range(len(circuit.leads)):
        for place in range(circuit.leads.shape[1]):
            found |= may_differ[circuit.leads[outcome, place]]
    return found
