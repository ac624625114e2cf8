"""Running only what a change reaches. Everything before it keeps the original's values."""

from collections.abc import Sequence

import numpy as np

from butfor._core.errors import InputError
from butfor._core.graph.graph import Graph, Tensor
from butfor._core.mutate.edits import Activate, Adjust, Mutant, Splices
from butfor._core.space.schema import Indices


def resume(
    graph: Graph,
    trace: Sequence[Tensor],
    *,
    splices: Splices | None = None,
    changed: dict[int, Tensor] | None = None,
    rows: Indices | slice = slice(None),
) -> Tensor:
    """Return the scores of a network in which some operations, or some nodes' values, are changed.

    `trace` is the original's value of every node, and `changed` holds values for its `rows` only.
    """
    splices, changed = splices or {}, dict(changed or {})
    for position, node in enumerate(graph.nodes):
        reached = any(given in changed for given in node.inputs)
        if position in splices or (reached and position not in changed):
            inputs = [changed[i] if i in changed else trace[i][rows] for i in node.inputs]
            for operation in splices.get(position, (node.operation,)):
                inputs = [operation.apply(*inputs)]
            changed[position] = inputs[0]
    return changed[len(graph.nodes) - 1]


def viable(graph: Graph, mutants: Sequence[Mutant]) -> list[bool]:
    """Tell for each mutant whether its shapes still fit, those of the output included."""
    trace = graph.trace(np.zeros((2, *graph.nodes[0].shape)))

    def fits(mutant: Mutant) -> bool:
        try:
            with np.errstate(all="ignore"):
                return resume(graph, trace, splices=mutant.splices(graph)).shape == trace[-1].shape
        except (ValueError, IndexError, InputError):
            return False

    return [isinstance(mutant.edit, Adjust | Activate) or fits(mutant) for mutant in mutants]
