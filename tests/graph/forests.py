"""Random trees, and a plain walk down them."""

import math

import numpy as np

from butfor._core.graph.trees import Tree


def random_tree(rng, thresholds, depth, *, width=1, output=0, step=None, special=True):
    """Return a tree on columns with these candidate thresholds. Leaves on a `step` make ties."""
    left, right, levels = [-1], [-1], [0]
    for node, level in enumerate(levels):
        if level < depth and rng.random() < 0.85:
            left[node], right[node] = len(left) + 1, len(left)
            left += [-1, -1]
            right += [-1, -1]
            levels += [level + 1, level + 1]
    count = len(left)
    feature = rng.integers(len(thresholds), size=count)
    value = rng.normal(size=(count, width))
    return Tree(
        left=left,
        right=right,
        feature=feature,
        threshold=[rng.choice(thresholds[column]) for column in feature],
        value=value if step is None else np.round(value / step) * step,
        missing_left=rng.random(count) < 0.5,
        zero_missing=rng.random(count) < 0.15 * special,
        categories={
            node: np.flatnonzero(rng.random(10) < 0.5).tolist()
            for node in range(count)
            if rng.random() < 0.15 * special
        },
        output=output,
    )


def leaf_of(tree, row, zero):
    node = 0
    while tree.left[node] >= 0:
        x = float(row[tree.feature[node]])
        if math.isnan(x) or (tree.zero_missing[node] and abs(x) <= zero):
            goes_left = tree.missing_left[node]
        elif node in tree.categories:
            goes_left = int(x) in tree.categories[node]
        else:
            goes_left = x <= tree.threshold[node]
        node = tree.left[node] if goes_left else tree.right[node]
    return tree.value[node]
