from dataclasses import dataclass

import numpy as np
import pytest

from butfor._core.graph.activations import Activation
from butfor._core.graph.columnwise import Cast, Impute
from butfor._core.graph.dense import Dense
from butfor._core.graph.dependence import used_features
from butfor._core.graph.graph import Builder, Operation
from butfor._core.graph.trees import Tree, TreeEnsemble
from butfor._core.space.schema import Feature, Link, Schema
from butfor._core.space.variants import Variants


@dataclass(frozen=True)
class Unknown(Operation):
    def apply(self, *inputs):
        return inputs[0]


def used(*steps, **second):
    features = [{"name": "a"}, {"name": "b"} | second, {"name": "c"}]
    ranged = {"type": "real", "min": 0, "max": 9}
    return used_features(chain(*steps), Schema(features=[ranged | own for own in features]))


def chain(*steps):
    builder = Builder((3,))
    for position, step in enumerate(steps):
        builder.add(step, position, "step")
    return builder.finish(len(steps))


def dense(weights):
    return Dense(np.float32(weights), np.zeros(len(weights[0]), np.float32))


SINGLE = Cast(np.dtype(np.float32))
SKIP_B = dense([[1], [0], [1]])


def test_a_feature_is_unused_if_every_path_from_it_has_a_zero_weight():
    first = dense([[1, 0], [0, 1], [1, 1]])
    assert used(first, Activation("relu"), dense([[1], [0]])) == {0, 2}
    assert used(first, Activation("relu"), dense([[1], [1e-30]])) == {0, 1, 2}
    assert used(first, Activation("softmax"), dense([[1], [0]])) == {0, 1, 2}


@pytest.mark.parametrize(
    ("steps", "second"),
    [
        ([SKIP_B], {"missing": True}),
        ([SINGLE, SKIP_B], {"max": 1e60}),
        ([SINGLE, dense(np.diag([1, 1e38, 1])), SKIP_B], {}),
    ],
)
def test_a_zero_weight_does_not_silence_nan_or_infinity(steps, second):
    assert used(*steps, **second) == {0, 1, 2}


def test_an_imputed_feature_is_silenced_by_a_zero_weight():
    assert used(Impute(np.zeros(3)), SKIP_B, missing=True) == {0, 2}


def test_an_unknown_operation_mixes_what_it_reads_and_no_more():
    assert used(Unknown(), SKIP_B) == {0, 1, 2}
    assert used(SKIP_B, Unknown()) == {0, 2}


def test_a_split_on_a_linked_feature_is_a_use_of_the_protected_one():
    stump = Tree(left=[1, -1, -1], right=[2, -1, -1], feature=1, threshold=0.5, value=[0, 0, 1])
    graph = chain(TreeEnsemble.of([stump]))
    features = [Feature(name=name, type="category", values=("x", "y")) for name in "abc"]
    link = Link(feature="b", follows="a", values=({"x": "x", "y": "y"},))
    for links, reaches in (([], False), ([link], True)):
        variants = Variants.of(Schema(features=features, links=links), "a")
        assert used_features(graph, variants.schema).isdisjoint(variants.changed) != reaches
