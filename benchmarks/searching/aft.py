"""AFT's method (Zhao, Toda and Kitamura, ASE 2024), as a baseline.

One tree is fitted to the model's answers on random inputs. Tests are drawn from where two of its
leaves overlap that differ in the protected feature and in the decision. A pair of leaves is left
once it has given ten wrong predictions, which join the training set; a round without a witness
starts afresh. The settings are those of the authors' experiments. For whole-number codes.
"""

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from butfor._core.space import sampling

_LEAVES, _PAIRS, _TESTS_OF_A_PAIR, _MISTAKES_OF_A_PAIR = 1_000, 100, 100, 10


def run(tester, training=5_000):
    rows = np.empty((0, len(tester.schema.features)))
    while True:
        if not len(rows):
            rows = sampling.uniform(tester.schema, training, tester.rng)
        tree = DecisionTreeClassifier(
            criterion="entropy", max_leaf_nodes=_LEAVES, random_state=tester.seed
        ).fit(rows, tester.oracle.decide(rows))
        before = len(tester.finds)
        mistakes = _test_overlaps(tester, tree, *_overlaps(tester, tree))
        rows = np.concatenate([rows, *mistakes]) if len(tester.finds) > before else rows[:0]


def _leaves(tree, schema):
    """Return the least and greatest corner of each leaf, and its class."""
    nodes = tree.tree_
    low = np.tile([feature.low for feature in schema.features], (nodes.node_count, 1))
    high = np.tile([feature.high for feature in schema.features], (nodes.node_count, 1))
    for node in np.flatnonzero(nodes.children_left >= 0):
        left, right = nodes.children_left[node], nodes.children_right[node]
        low[[left, right]], high[[left, right]] = low[node], high[node]
        high[left, nodes.feature[node]] = np.floor(nodes.threshold[node])
        low[right, nodes.feature[node]] = np.floor(nodes.threshold[node]) + 1
    leaves = nodes.children_left < 0
    return low[leaves], high[leaves], nodes.value[leaves, 0].argmax(axis=1)


def _overlaps(tester, tree):
    """Return corners of shape (pairs, 2, features): two boxes alike but for the protected range."""
    low, high, classes = _leaves(tree, tester.schema)
    (protected,) = tester.variants.protected
    lows, highs = [], []
    for leaf in tester.rng.permutation(len(low)):
        meet = np.maximum(low, low[leaf]) <= np.minimum(high, high[leaf])
        meet[:, protected] ^= True
        for other in np.flatnonzero(meet.all(axis=1) & (classes != classes[leaf])):
            for corners, ends, join in ((lows, low, np.max), (highs, high, np.min)):
                both = np.tile(join(ends[[leaf, other]], axis=0), (2, 1))
                both[:, protected] = ends[[leaf, other], protected]
                corners.append(both)
        if len(lows) >= _PAIRS:
            break
    return np.array(lows, dtype=int), np.array(highs, dtype=int)


def _test_overlaps(tester, tree, low, high):
    """Test all overlaps in step, one individual from each, and return the tree's mistakes."""
    (protected,) = tester.variants.protected
    least = int(tester.schema.features[protected].low)
    mistakes, counts = [], np.zeros(len(low))
    for _ in range(_TESTS_OF_A_PAIR):
        if not (live := np.flatnonzero(counts < _MISTAKES_OF_A_PAIR)).size:
            break
        drawn = tester.rng.integers(low[live], high[live], endpoint=True)
        among = drawn[:, :, protected] - least
        rows = np.repeat(drawn[:, :1], 2, axis=1).astype(float)
        rows[:, :, protected] = drawn[:, :, protected]
        found = tester.check(rows[:, 0], "overlap", among)
        tester.check(rows[~found, 0], "overlap")  # the other protected values, if there are any
        flat = rows.reshape(-1, rows.shape[2])
        wrong = tester.oracle.known(flat) != tree.predict(flat)
        mistakes.append(flat[wrong])
        counts[live] += wrong.reshape(-1, 2).sum(axis=1)
    return mistakes
