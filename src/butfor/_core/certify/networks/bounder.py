"""Bounds boxes for a dense network or a linear model."""

from butfor._core.certify.bounder import Bounder
from butfor._core.certify.regions import Regions
from butfor._core.errors import UnsupportedError
from butfor._core.graph.model import GraphModel
from butfor._core.space.measure import Measure
from butfor._core.space.variants import Variants


def network_bounder(
    model: GraphModel, variants: Variants, regions: Regions, measure: Measure
) -> Bounder:
    raise UnsupportedError(f"the certifier has no rule for {model.graph.output.source!r}")
