import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from butfor._core.graph.activations import Activation
from butfor._core.graph.columnwise import Cast, Concatenate, Lookup, Select
from butfor._core.graph.decision import Argmax
from butfor._core.graph.dense import Dense
from butfor._core.graph.folding import folded
from butfor._core.graph.graph import Builder
from butfor._core.graph.masks import LeafMasks
from butfor._core.graph.model import GraphModel
from butfor._core.graph.trees import TreeEnsemble
from butfor._core.graph.witness import decide_relatives, relatives_of
from butfor._core.space import sampling
from butfor._core.space.relation import Relation
from butfor._core.space.schema import Schema
from butfor._core.space.variants import Variants
from tests.graph.forests import leaf_of, random_tree

ROLES = {"feature": "role", "follows": "sex", "values": [{"f": "wife", "m": "husband"}]}
SCHEMA = Schema(
    features=[
        {"name": "sex", "type": "category", "values": ["f", "m"]},
        {"name": "role", "type": "category", "values": ["child", "wife", "husband"], "missing": 1},
        {"name": "age", "type": "integer", "min": -3, "max": 12, "missing": True},
        {"name": "debt", "type": "real", "min": -1, "max": 11},
        {"name": "income", "type": "integer", "min": 0, "max": 10**12},
    ],
    links=[ROLES],
)
THRESHOLDS = [[0.5]] * 4 + [[-2, 0, 2.5, 7], [-0.5, 0, 0.1, 9.5], [3, 3e11, 5e11]]


def ensemble(seed, dtype):
    """Return a graph, its trees, and the graph of the columns that they read."""
    rng, builder = np.random.default_rng(seed), Builder((5,))
    role = builder.add(Lookup(np.eye(4, 3)), builder.add(Select((1,)), 0, ""), "")
    parts = [builder.add(Select((0,)), 0, ""), role, builder.add(Select((2, 3, 4)), 0, "")]
    columns = builder.add(Cast(np.dtype(np.float32)), builder.add(Concatenate(), parts, ""), "")
    trees = [
        random_tree(rng, THRESHOLDS, depth, width=2, output=depth % 2) for depth in (0, 3, 4, 5, 9)
    ]
    operation = TreeEnsemble.of(trees, [0.1, 0.2, 0.3], dtype=dtype, divisor=3, zero=1e-35)
    scores = builder.add(Activation("softmax"), builder.add(operation, columns, ""), "")
    return builder.finish(scores), trees, builder.finish(columns)


@given(st.integers(0, 2**32), st.sampled_from([np.float32, np.float64]), st.integers(1, 40))
def test_masks_add_the_leaves_of_a_plain_walk_bit_for_bit(seed, dtype, count):
    graph, trees, encoder = ensemble(seed, dtype)
    rng = np.random.default_rng(seed)
    rows = sampling.uniform(SCHEMA, count, rng)
    rows[::2, 3] = rng.choice([-1, -0.5, 0, 0.1, np.float32(0.1), 9.5, 11], len(rows[::2]))
    expected = np.tile(dtype([0.1, 0.2, 0.3]), (count, 1))
    for tree in trees:
        leaves = np.array([leaf_of(tree, row, 1e-35) for row in encoder.evaluate(rows)], dtype)
        expected[:, tree.output : tree.output + 2] += leaves
    assert np.array_equal(LeafMasks.of(graph, SCHEMA).totals(rows)[:, 0], expected / dtype(3))


@pytest.mark.parametrize("where", [None, "age > 2 or sex == 'f'"])
@pytest.mark.parametrize("protected", ["sex", "age", "sex,age", "debt", "role,sex,age,debt"])
def test_variants_that_are_decided_together_are_decided_as_each_alone(protected, where):
    relation = Relation(Variants.of(SCHEMA, protected, where))
    for seed in range(4):
        graph, *_ = ensemble(seed, np.float32)
        model = GraphModel(name="", schema=SCHEMA, rule=Argmax(), named_classes=(), graph=graph)
        rows = sampling.uniform(SCHEMA, 1 + 5_000 // len(relation), np.random.default_rng(seed))
        alone = decide_relatives(lambda x, g=graph: Argmax().decide(g.evaluate(x)), relation, rows)
        assert model.decide_together(relation.variants, rows) is not None
        assert np.array_equal(relatives_of(model, relation, rows), alone, equal_nan=True)


@pytest.mark.parametrize(("feature", "code"), [(2, 13), (2, -4), (2, 2.5), (3, np.inf), (4, -1)])
def test_a_row_outside_the_domain_is_still_scored_rightly(feature, code):
    graph, *_ = ensemble(0, np.float64)
    model = GraphModel(name="", schema=SCHEMA, rule=Argmax(), named_classes=(), graph=graph)
    rows = sampling.uniform(SCHEMA, 50, np.random.default_rng(0))
    rows[::2, feature] = code
    assert LeafMasks.of(graph, SCHEMA).totals(rows) is None
    assert np.array_equal(model.predict(rows).scores, graph.evaluate(rows))


def test_a_wide_one_hot_layer_is_evaluated_without_its_columns():
    rng, builder = np.random.default_rng(0), Builder((2,))
    zips = {"name": "zip", "type": "category", "values": list(range(700)), "missing": True}
    schema = Schema(features=[zips, {"name": "age", "type": "integer", "min": 0, "max": 9}])
    hot = builder.add(Lookup(np.eye(701, 700)), builder.add(Select((0,)), 0, ""), "")
    both = builder.add(Concatenate(), [builder.add(Select((1,)), 0, ""), hot], "")
    graph = builder.finish(builder.add(Dense(rng.normal(size=(701, 3)), np.ones(3)), both, ""))
    rows, narrow = sampling.uniform(schema, 5_000, rng), folded(graph, schema)
    assert max(node.shape[0] for node in narrow.nodes) == 3
    assert np.isnan(rows).any()
    assert np.allclose(narrow.evaluate(rows), graph.evaluate(rows), rtol=0, atol=1e-12)
