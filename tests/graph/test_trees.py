import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import RandomForestClassifier

from butfor._core.errors import InputError
from butfor._core.graph.graph import Builder
from butfor._core.graph.trees import LEAF, Tree, TreeEnsemble, below
from tests.graph.forests import leaf_of, random_tree

CELLS = np.array([np.nan, -3, -1, -0.5, 0, 1e-40, 0.5, 1, 2, 7, 9.5, 300])
STUMP = {
    "left": [1, -1, -1],
    "right": [2, -1, -1],
    "feature": 0,
    "threshold": 1,
    "value": [0, 1, 2],
}


@given(st.integers(0, 2**32), st.sampled_from([np.float32, np.float64]), st.booleans())
def test_an_ensemble_adds_the_leaves_of_a_plain_walk_in_order(seed, dtype, special):
    rng = np.random.default_rng(seed)
    trees = [
        random_tree(rng, [CELLS[1:]] * 3, depth, width=2, output=depth % 2, special=special)
        for depth in (0, 3, 4, 10)
    ]
    rows = rng.choice(CELLS, (300, 3))
    expected = np.tile(dtype([0.1, 0.2, 0.3]), (len(rows), 1))
    for tree in trees:
        leaves = np.array([leaf_of(tree, row, 1e-35) for row in rows], dtype)
        expected[:, tree.output : tree.output + 2] += leaves
    ensemble = TreeEnsemble.of(trees, [0.1, 0.2, 0.3], dtype=dtype, divisor=3, zero=1e-35)
    assert np.array_equal(ensemble.apply(rows), expected / dtype(3))


@given(st.integers(0, 2**32))
def test_goes_left_leads_to_the_leaf_that_is_added(seed):
    rng = np.random.default_rng(seed)
    ensemble = TreeEnsemble.of([random_tree(rng, [CELLS[1:]] * 3, 4)], zero=1e-35)
    rows = rng.choice(CELLS, (100, 3))
    at = np.zeros(len(rows), int)
    for _ in range(4):
        left = ensemble.goes_left(at, rows[np.arange(len(rows)), ensemble.feature[at]])
        at = np.where(ensemble.left[at] == LEAF, at, ensemble.left[at] + ~left)
    assert np.array_equal(ensemble.value[at], ensemble.apply(rows))


def test_a_forest_matches_scikit_learn_bit_for_bit_ties_included():
    rng = np.random.default_rng(0)
    rows = rng.integers(8, size=(500, 4)).astype(float)
    forest = RandomForestClassifier(10, random_state=0).fit(rows, rng.integers(2, size=500))
    trees = [
        Tree(left=t.children_left, right=t.children_right, feature=t.feature,
             threshold=t.threshold, value=t.value[:, 0])
        for t in (member.tree_ for member in forest.estimators_)
    ]  # fmt: skip
    scores = TreeEnsemble.of(trees, divisor=10).apply(rows + 0.5)
    assert np.array_equal(scores, forest.predict_proba(rows + 0.5))
    assert (scores == 0.5).any()


def test_below_makes_a_comparison_strict():
    ensemble = TreeEnsemble.of([Tree(**STUMP | {"threshold": below(1)})])
    assert ensemble.apply(np.array([[np.nextafter(1, 0)], [1]])).tolist() == [[1], [2]]


def test_no_trees_give_the_base():
    assert TreeEnsemble.of([], [1, 2]).apply(np.zeros((1, 3))).tolist() == [[1, 2]]


@pytest.mark.parametrize(
    "damage",
    [
        {"left": [0, -1, -1]},
        {"right": [9, -1, -1]},
        {"right": [-1, -1, -1]},
        {"feature": -2},
        {"threshold": np.nan},
        {"value": [1, 2]},
        {"categories": {0: [2**40]}},
        {"left": [], "right": []},
    ],
)
def test_a_damaged_tree_is_refused(damage):
    with pytest.raises(InputError, match="Tree 1 is damaged"):
        TreeEnsemble.of([Tree(**STUMP), Tree(**STUMP | damage)])


def test_a_split_on_a_column_that_is_not_there_is_refused():
    with pytest.raises(InputError, match="does not fit"):
        Builder((2,)).add(TreeEnsemble.of([Tree(**STUMP | {"feature": 2})]), 0, "trees")
