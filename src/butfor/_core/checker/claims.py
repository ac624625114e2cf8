"""What the checker can show about boxes, and the bounds on the rate that follow from claims."""

import math
from dataclasses import dataclass

import numpy as np

from butfor._core.checker.admission import admit
from butfor._core.checker.certificate import FORMAT, Shares
from butfor._core.checker.charges import CellSets, build_sets, no_sets
from butfor._core.checker.circuit import Circuit, build_circuit
from butfor._core.checker.counting import ROOM
from butfor._core.checker.forest import TreeTests, build_forest
from butfor._core.checker.grid import Boxes, Grid
from butfor._core.checker.job import CellTable, CheckerJob
from butfor._core.checker.network_arrays import BUNDLE_POINTS, MOST_KINKS, SLICES
from butfor._core.checker.networks.shares import bound_network_boxes
from butfor._core.checker.shares import FINE_BINS, bound_boxes
from butfor._core.graph.model import GraphModel
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.kernels import compiling
from butfor._core.runtime.kernels.lanes import WIDTH, padded
from butfor._core.runtime.kernels.views import allocate, packed
from butfor._core.runtime.progress import OnProgress
from butfor._core.space.schema import Floats, Indices, Mask
from butfor._core.space.variants import Variants

_MOST_MEMBERS, _MEMBERS_IN_ALL = 48, 320  # of pools; part of format 2
_SUM_ERROR = 1e-9  # relative: far above the rounding of masses, which are sums and products
_LOST_MASS = 1e-250  # far above what underflow can lose
_LEAST_MASS = 1e-200  # beside which that is nothing


@dataclass(frozen=True, eq=False)
class Claims:
    """What is shown of each box. Having a witness does not depend on one's protected values."""

    lower: Shares  # bounds on the share that has a witness, constraints on oneself aside
    upper: Shares
    least: Floats  # bounds on the share of those, and of the box, that meets the constraints
    most: Floats
    cuts: Indices  # (boxes, 2): advice, as in `CheckerJob`
    unsure: Mask  # (boxes, features): read by a constraint that the box leaves open


@dataclass(frozen=True, eq=False)
class Checker:
    """One model and one question, on one grid."""

    variants: Variants
    grid: Grid
    domain: CellTable
    circuit: Circuit
    forest: TreeTests
    sets: CellSets
    format: int

    @classmethod
    def of(
        cls, model: GraphModel, variants: Variants, grid: Grid, format: int = FORMAT
    ) -> "Checker":
        """Raise UnsupportedError for a model that the checker cannot bound."""
        circuit = build_circuit(model.graph, model.rule, grid)
        forest = build_forest(model.graph, grid)
        by_charges = format > 1 and len(forest.outputs) > 0
        sets = build_sets(forest, [*map(len, grid)]) if by_charges else no_sets()
        domain = _domain(variants, grid, by_charges)
        return cls(variants, grid, domain, circuit, forest, sets, format)

    def compile(self, budget: Budget, progress: OnProgress) -> None:
        """Load or build the kernel, so that later calls are quick."""
        with compiling("the checker", budget, progress):
            none = np.zeros((0, len(self.grid)), np.uint16)
            self.show(Boxes.of(none, none))

    def show(self, boxes: Boxes) -> Claims:
        """Bound boxes, which must be parts of the grid that span the protected features."""
        admitted = admit(self.variants, self.grid, boxes.first, boxes.stop)
        maybe = admitted.maybe & (admitted.most > 0)[:, None]
        model = self.domain, self.circuit, self.forest, self.sets
        holed = np.isin(np.arange(len(self.grid)), boxes.holed)
        cells = boxes.first, boxes.stop, holed, boxes.holes_by_feature
        job = _with_workspace(CheckerJob(*model, *cells, admitted.surely, maybe))
        by_bundles = self.format > 1 and not len(self.forest.outputs)
        (bound_network_boxes if by_bundles else bound_boxes)(packed(job))
        shares = job.shares
        lower, upper = shares.T.astype(np.float32)
        lower = np.where(lower > shares[:, 0], np.nextafter(lower, np.float32(0)), lower)
        upper = np.where(upper < shares[:, 1], np.nextafter(upper, np.float32(1)), upper)
        return Claims(lower, upper, admitted.least, admitted.most, job.cuts, admitted.unsure)


def _with_workspace(blank: CheckerJob) -> CheckerJob:
    circuit, forest, slices = blank.circuit, blank.forest, blank.domain.slices
    kinks, pools = min(len(circuit.bias), MOST_KINKS) + 1, 1 + 2 * len(circuit.leads)
    # Room for the bundles, for each feature alone, and for blocks that run over.
    points = padded(sum(BUNDLE_POINTS) + int((slices + WIDTH).sum()) + 6 * WIDTH) | WIDTH
    return allocate(
        blank,
        boxes=len(blank.first), features=len(slices), starts=len(slices) + 1, slices=slices.sum(),
        widest=slices[circuit.features].max(initial=0), columns=len(circuit.features),
        units=len(circuit.bias), outcomes=len(circuit.leads), bins=FINE_BINS + 1,
        roots=len(forest.roots), nodes=len(forest.left), tests=len(forest.features),
        branches=len(blank.sets.spans), slots=blank.sets.origins[-1], room=ROOM,
        kinks=kinks, places=len(circuit.features) + kinks, points=points, pools=pools,
        digits=len(slices) + sum(size.bit_length() for size in BUNDLE_POINTS) + 1,
        members=min(1 + _MEMBERS_IN_ALL // pools, _MOST_MEMBERS),
    )  # fmt: skip


def _domain(variants: Variants, grid: Grid, by_cell: bool) -> CellTable:
    slices = np.array(
        [len(a) if by_cell or a.feature.values else min(len(a), SLICES) for a in grid]
    )
    slices[list(variants.protected)] = 1
    codes = dict(zip(variants.protected, variants.combinations.T[:, :, None], strict=True))
    for index, table in variants.links.items():  # a missing value stays so
        gap = (0, int(grid[index].feature.missing))
        codes[index] = np.pad(table, ((0, 0), gap), constant_values=np.nan)
    offsets = np.full(len(grid), -1)
    offsets[list(codes)] = np.cumsum([0, *(own.shape[1] for own in codes.values())])[:-1]
    moves = np.hstack([grid[index].cell_of(own) for index, own in codes.items()])
    places, weights = np.cumsum([0, *map(len, grid)]), np.concatenate([a.weights for a in grid])
    return CellTable(places, weights, slices, offsets >= 0, offsets, np.ascontiguousarray(moves))


def implied_rate(
    mass: Floats, least: Floats, most: Floats, lower: Shares, upper: Shares
) -> tuple[float, float]:
    """Return the bounds on the rate that follow from the claims of a partition's boxes.

    The rate is the mass that is admitted and has a witness, over the mass that is admitted. The
    upper bound is 0 only if every box claims that nobody has a witness.
    """
    if not upper.any():
        return 0.0, 0.0
    surely, maybe = math.fsum(mass * least), math.fsum(mass * most)
    if surely < _LEAST_MASS:
        return 0.0, 1.0
    fewest = math.fsum(mass * least * lower) * (1 - _SUM_ERROR)
    greatest = math.fsum(mass * most * upper) * (1 + _SUM_ERROR) + _LOST_MASS
    return fewest / maybe, min(1.0, greatest / surely)
