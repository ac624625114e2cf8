"""Changes to a network's graph, of the kinds that its writers must hold."""

import numpy as np

from butfor._core.graph.graph import Builder
from butfor._core.space.schema import Schema


def assert_close(ours, theirs):
    assert ours.shape == theirs.shape
    assert ours.std(axis=0).max() > 1e-3, "a constant network would agree by accident"
    np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=2e-5)


def _rebuilt(graph, add):
    builder, placed = Builder(graph.nodes[0].shape), [0]
    for node in graph.nodes[1:]:
        placed.append(add(builder, node, [placed[given] for given in node.inputs]))
    return builder.finish(placed[-1])


def changed(graph, source, kind, change):
    assert any(n.source == source and isinstance(n.operation, kind) for n in graph.nodes)

    def add(builder, node, inputs):
        chosen = node.source == source and isinstance(node.operation, kind)
        return builder.add(
            change(node.operation) if chosen else node.operation, inputs, node.source
        )

    return _rebuilt(graph, add)


def without(graph, source):
    def add(builder, node, inputs):
        return (
            inputs[0] if node.source == source else builder.add(node.operation, inputs, node.source)
        )

    return _rebuilt(graph, add)


def duplicated(graph, source):
    layer = [node for node in graph.nodes if node.source == source]

    def add(builder, node, inputs):
        position = builder.add(node.operation, inputs, node.source)
        for part in layer if node is layer[-1] else ():
            position = builder.add(part.operation, position, f"{source}_copy")
        return position

    return _rebuilt(graph, add)


def four_numbers(names="abcd"):
    features = [{"name": name, "type": "real", "min": -6, "max": 6} for name in names]
    return Schema.model_validate({"features": features})
