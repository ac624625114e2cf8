"""A network built anew after edits to its source, with new weights where the old no longer fit."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from butfor._core.graph.activations import Activation
from butfor._core.graph.dense import Dense
from butfor._core.graph.graph import Builder, Graph, Operation, Tensor
from butfor._core.graph.sequences import Embedding, Recurrent
from butfor._core.graph.windows import Convolution

Weighted = Dense | Convolution | Recurrent | Embedding
NOWHERE = 2**31  # a position after all others


@dataclass(frozen=True)
class Rewrite:
    """Edits that one could type. Positions are those of the original graph."""

    fresh: int = NOWHERE  # dense and convolutional layers from here on get new weights
    activations: Mapping[int, str] = field(default_factory=dict)
    widths: Mapping[int, int] = field(default_factory=dict)
    # The units and the activation of a dense layer to put before a dense node, or after another.
    added: Mapping[int, tuple[int, str]] = field(default_factory=dict)
    thawed: frozenset[str] = frozenset()
    scaled: bool = False  # whether the inputs are standardized

    def __or__(self, later: "Rewrite") -> "Rewrite":
        return Rewrite(
            min(self.fresh, later.fresh),
            {**self.activations, **later.activations},
            {**self.widths, **later.widths},
            {**self.added, **later.added},
            self.thawed | later.thawed,
            self.scaled or later.scaled,
        )

    def build(self, graph: Graph, frozen: Collection[str], rng: np.random.Generator) -> Graph:
        """Raise InputError if the shapes no longer fit, as at a normalization of the old width."""
        builder = Builder(graph.nodes[0].shape, graph.nodes[0].dtype)

        def add_dense(x: int, source: str, units: int, function: str) -> int:
            given = builder.nodes[x]
            weights = _drawn((given.shape[-1], units), given.dtype, rng)
            x = builder.add(Dense(weights, np.zeros(units, given.dtype)), x, source)
            return builder.add(Activation(function), x, source)

        placed = [builder.INPUT]
        for position, node in enumerate(graph.nodes[1:], 1):
            operation, inputs = node.operation, [placed[given] for given in node.inputs]
            added = self.added.get(position)
            if added and isinstance(operation, Dense):
                inputs, added = [add_dense(inputs[0], node.source, *added)], None
            if position in self.activations:
                name = self.activations[position]
                operation = Activation(name, 0.2 if name == "leaky_relu" else 0.0)
            elif isinstance(operation, Dense | Convolution):
                units = self.widths.get(position, len(operation.bias))
                shape = (*operation.weights.shape[:-2], builder.nodes[inputs[0]].shape[-1], units)
                fresh = position >= self.fresh and node.source not in frozen
                if fresh or shape != operation.weights.shape:
                    weights = _drawn(shape, node.dtype, rng)
                    operation = replace(
                        operation, weights=weights, bias=np.zeros(units, node.dtype)
                    )
            x = builder.add(_made_finite(operation, rng), inputs, node.source)
            placed.append(add_dense(x, node.source, *added) if added else x)
        return builder.finish(placed[-1])


def weighted_positions(graph: Graph) -> list[int]:
    return [p for p, node in enumerate(graph.nodes) if isinstance(node.operation, Weighted)]


def arrays_of(operation: Operation) -> dict[str, Tensor]:
    """Return a layer's arrays of weights, by field."""
    held = vars(operation) if isinstance(operation, Weighted) else {}
    return {name: array for name, array in held.items() if isinstance(array, np.ndarray)}


def diverged_arrays(operation: Operation) -> dict[str, Tensor]:
    return {name: a for name, a in arrays_of(operation).items() if not np.isfinite(a).all()}


def _made_finite(operation: Any, rng: np.random.Generator) -> Any:
    arrays = diverged_arrays(operation).items()
    new = {k: _drawn(a.shape, a.dtype, rng) if a.ndim > 1 else np.zeros_like(a) for k, a in arrays}
    return replace(operation, **new) if new else operation


def _drawn(shape: tuple[int, ...], dtype: np.dtype[Any], rng: np.random.Generator) -> Tensor:
    """Draw weights by Glorot's rule, which is Keras's default."""
    limit = math.sqrt(6 / (math.prod(shape[:-2]) * (shape[-2] + shape[-1])))
    return rng.uniform(-limit, limit, shape).astype(dtype)
