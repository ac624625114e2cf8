"""Lists the bundles of a table as the independent terms of a sum, to be counted."""

from butfor._core.certify.networks.job import NetworkJob
from butfor._core.runtime.kernels import step
from butfor._core.runtime.kernels.lanes import WIDTH, at


@step
def list_terms(job: NetworkJob, slot: int, first: int, per_bin: float) -> int:
    """Fill in `terms` from the bundle `first` on, and return how many there are.

    A bundle of several digits lists all its points. In any other, the positions between two knots
    are taken in runs that rise by about one bin, each run at its least value. The protected axes
    must be pinned.
    """
    bundles, terms, values = job.bundles, job.terms, job.term_values
    count, own = 0, job.tables.values[slot]
    spare = len(values) - len(own)
    for bundle in range(first, bundles.total[0]):
        terms.starts[bundle - first], start = count, bundles.starts[bundle]
        digit = bundles.first_digit[bundle]
        if bundles.first_digit[bundle + 1] > digit + 1 or bundles.slices[bundle] > 1:
            for place in range(0, bundles.size[bundle], WIDTH):
                values[at(count + place)] = own[at(start + place)]
                terms.chances[at(count + place)] = bundles.shares[at(start + place)]
            count += bundles.size[bundle]
            continue
        for place in range(bundles.size[bundle]):
            knot = bundles.first_knot[digit] + place
            value, share, owned = own[start + place], bundles.share[knot], bundles.owned[knot]
            if owned == 1:
                values[count], terms.chances[count] = value, share
                count += 1
                continue
            rise = (own[start + place + 1] - value) / owned
            value, rise = min(value, value + rise * (owned - 1)), abs(rise)
            runs = min(owned, 1 + int(min(rise * owned * per_bin, spare)))
            length, chance, done, spare = owned / runs, share / owned, 0, spare - (runs - 1)
            for run in range(1, runs + 1):
                upto = int(run * length) if run < runs else owned
                values[count], terms.chances[count] = value + rise * done, chance * (upto - done)
                count, done = count + 1, upto
    terms.starts[bundles.total[0] - first] = count
    return int(bundles.total[0] - first)
