"""The integer program's decision, against brute force."""

import numpy as np
import pytest

from butfor._core.certify import integer
from butfor._core.certify.integer import IntegerProof, has_pairs
from butfor._core.errors import UnsupportedError
from butfor._core.graph.columnwise import (
    Arithmetic,
    Bin,
    Cast,
    Concatenate,
    Impute,
    Lookup,
    Select,
)
from butfor._core.graph.decision import Argmax, Threshold, Tolerance
from butfor._core.graph.dense import Add
from butfor._core.graph.dual import Dual
from butfor._core.graph.graph import Builder
from butfor._core.graph.trees import Tree, TreeEnsemble
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import open_workers
from butfor._core.space.pairs import PairSpace
from butfor._core.space.relation import Relation
from butfor._core.space.schema import Feature, Link, Schema
from butfor._core.space.variants import Variants
from tests.certify import small_models as small

SCHEMA = small.integers(s=(0, 2), x=(-3, 4), y=(0, 5), fixed=(7, 7))
MIXED = Schema(
    features=(
        Feature(name="s", type="category", values=("f", "m"), missing=True),
        Feature(name="x", type="integer", min=-3, max=4, missing=True),
        Feature(name="y", type="integer", min=0, max=4),
        Feature(name="role", type="category", values=("wife", "husband", "child")),
    ),
    links=(Link(feature="role", follows="s", values=({"f": "wife", "m": "husband"},)),),
)


@pytest.fixture(autouse=True)
def only_the_solver_finds_witnesses(monkeypatch):
    """Small boxes are otherwise listed, which would hide a program that wrongly has no solution."""
    monkeypatch.setattr(integer, "_MAX_LISTED", 1)


def decide(model, relation, workers=None):
    proof = IntegerProof(Dual.of(model, relation))
    proof.run(Budget(30), workers)
    assert proof.finished
    return proof


def check(model, protected="s", where=None, **options):
    """Compare with brute force, and return the verdict."""
    relation = Relation.of(Variants.of(model.schema, protected, where), **options)
    proof, found = decide(model, relation), small.witnesses(model, relation)
    if found:
        assert proof.witness and small.is_among(proof.witness, found)
        assert PairSpace(relation).relates(proof.witness.a, proof.witness.b)
    else:
        assert proof.witness is None
    return "unfair" if found else "fair" if proof.fair else "unknown"


def heard(seed):
    return (1, 0.1, 0.01)[seed % 3]


@pytest.mark.parametrize("style", ["plain", "ties", "huge", "tiny", "mixed"])
def test_networks_are_decided_as_by_brute_force(style):
    verdicts = []
    for seed in range(9):
        scale = (1, 0.25, 0.125)[seed % 3] if style == "ties" else heard(seed)
        layers = small.random_layers(
            np.random.default_rng(seed), [4, 4, 3, 1], style=style, heard=scale
        )
        verdicts.append(check(small.centered(SCHEMA, layers)))
    assert {"fair", "unfair"} == set(verdicts)


@pytest.mark.parametrize(
    "options",
    [
        {"hidden": "leaky_relu"},
        {"hidden": "tanh"},
        {"dtype": np.float64},
        {"rule": Threshold(0.7)},
        {"last": "linear", "rule": Threshold(0.0, inclusive=True)},
        {"last": "linear", "rule": Tolerance(0.2)},
        {"rule": Tolerance(0.02)},
        {"last": "softmax", "rule": Argmax(), "outputs": 3},
        {"last": "sigmoid", "rule": Argmax(), "outputs": 2},
        {"last": "softmax", "rule": Threshold(0.4), "outputs": 2},
    ],
    ids=str,
)
def test_each_activation_and_rule_is_decided_as_by_brute_force(options):
    options = dict(options)
    widths, verdicts = [4, 3, options.pop("outputs", 1)], set()
    for seed in range(6):
        layers = small.random_layers(np.random.default_rng(seed), widths, heard=heard(seed))
        verdicts.add(check(small.centered(SCHEMA, layers, **options)))
    assert verdicts == {"fair", "unfair"}


@pytest.mark.parametrize(
    "question",
    [
        {"where": "x + 2 * y <= 3 and s != 1"},
        {"where": "x * y > 3 or y % 2 == 1"},
        {"where": "x / 2 < y - s and x != y"},
        {"epsilon": "x=1", "where": "x >= 3 and y < 2"},
        {"epsilon": "x=2,y=1", "where": "x > 2 and y > 3"},
        {"one_way": "s >= 1", "favorable": 1},
        {"one_way": "s == 1", "favorable": 0},
        {"one_way": "s == 2", "favorable": 1, "epsilon": "y=1", "where": "x < -1"},
        {"protected": "s,y", "where": "x > 2"},
    ],
    ids=str,
)
def test_targeted_and_relaxed_questions_are_decided_as_by_brute_force(question):
    verdicts = set()
    for seed in range(9):
        layers = small.random_layers(np.random.default_rng(seed), [4, 3, 1], heard=heard(seed))
        verdicts.add(check(small.centered(SCHEMA, layers), **question))
    assert verdicts == {"fair", "unfair"}


def pipeline(seed):
    """Encode, impute, clip, scale and bin, then run a network with a residual connection."""
    rng, builder = np.random.default_rng(seed), Builder((4,))

    def encode(feature, *steps):
        x = builder.add(Select((feature,)), builder.INPUT, "select")
        for step in steps:
            x = builder.add(step, x, "encode")
        return x

    scale = [Arithmetic("subtract", np.array([0.3])), Arithmetic("divide", np.array([2.7]))]
    clip = [Arithmetic("minimum", np.array([1.0])), Arithmetic("maximum", np.array([-np.inf]))]
    parts = [
        encode(0, Lookup(np.eye(3)[:, :2] * heard(seed))),
        encode(1, *scale, Impute(np.array([2.5])), *clip),
        encode(2, Bin(np.array([1.5, 3.0])), Lookup(rng.normal(size=(4, 1)))),
        encode(3, Lookup(rng.normal(size=(4, 1)) * heard(seed))),
    ]
    x = builder.add(Cast(np.dtype("float32")), builder.add(Concatenate(), parts, "join"), "cast")
    inner = small.stack(builder, x, small.random_layers(rng, [5, 5]), last="relu")
    x = builder.add(Add(), [x, inner], "residual")
    score = small.stack(builder, x, small.random_layers(rng, [5, 1]), last="linear")
    scores = builder.finish(score).evaluate(small.everybody(MIXED))
    return small.model_of(MIXED, builder, score, Threshold(float(scores.mean())))


def random_tree(rng, scale, depth=3):
    splits, nodes = 2**depth - 1, np.arange(2 ** (depth + 1) - 1)
    feature = rng.integers(1, 4, len(nodes))
    last = splits - 1  # this split alone reads the protected feature
    feature[last] = 0
    value = rng.normal(size=len(nodes))
    value[-1] = value[-2] + scale * rng.normal()
    return Tree(
        left=np.where(nodes < splits, 2 * nodes + 1, -1),
        right=2 * nodes + 2,
        feature=np.where(feature == 3, 3 if scale == 1 else 2, feature),
        threshold=np.where(feature == 0, 0.5, rng.integers(-1, 3, len(nodes))),
        value=value,
        missing_left=rng.random(len(nodes)) < 0.5,
        zero_missing=rng.random(len(nodes)) < 0.2,
        categories={1: {0, 2}},
    )


def forest(seed):
    rng, builder = np.random.default_rng(seed), Builder((4,))
    trees = [random_tree(rng, heard(seed)) for _ in range(5)]
    ensemble = TreeEnsemble.of(trees, dtype=np.float32, divisor=1 + 4 * (seed % 2))
    score = builder.add(ensemble, builder.INPUT, "trees")
    scores = builder.finish(score).evaluate(small.everybody(MIXED))
    return small.model_of(MIXED, builder, score, Threshold(float(scores.mean())))


@pytest.mark.parametrize("make", [pipeline, forest])
@pytest.mark.parametrize(
    "question",
    [
        {},
        {"where": "x < y or role == 'child'"},
        {"where": "x != y - 1 and not missing(s)"},
        {"one_way": "s == 'f'", "favorable": 1},
        {"epsilon": "x=1", "where": "y == 4 and not x < 2"},
    ],
    ids=str,
)
@pytest.mark.crossed
def test_encodings_trees_links_and_missing_values_are_decided_as_by_brute_force(make, question):
    assert {check(make(seed), **question) for seed in range(6)} == {"fair", "unfair"}


def test_a_needle_of_one_in_a_million_million_is_found():
    spot = [37, 81, 5, 64, 12, 90]
    schema = small.integers(sex=(0, 1), **{f"x{n}": (0, 99) for n in range(6)})
    model = small.network(schema, small.needle(spot))
    with open_workers(2) as workers:
        witness = decide(model, Relation(Variants.of(schema, "sex")), workers).witness
    assert witness.a[1:].tolist() == witness.b[1:].tolist() == spot


def test_a_witness_between_the_values_of_a_real_protected_feature_is_found():
    schema = Schema(features=(Feature(name="age", type="real", min=18, max=90),))
    spike = [([[1, 1, 1]], [-40.01, -40.02, -40.03]), ([[200], [-400], [200]], [-1])]
    witness = decide(small.network(schema, spike), Relation(Variants.of(schema, "age"))).witness
    assert 40.01 < witness.a[0] < 40.03


def test_a_monotone_network_keeps_a_one_way_rule_on_a_continuum():
    schema = Schema(
        features=tuple(
            Feature(name=name, type="real", min=0, max=100) for name in ("age", "x", "y")
        )
    )
    layers = small.random_layers(np.random.default_rng(0), [3, 12, 1])
    layers[0][0][0] = np.abs(layers[0][0][0]) * np.sign(layers[1][0][:, 0])
    layers[1][1] -= network_median(schema, layers)
    model, variants = small.network(schema, layers), Variants.of(schema, "age")
    assert decide(model, Relation.of(variants, one_way="age >= 62", favorable=1)).fair
    assert decide(model, Relation.of(variants, one_way="age < 62", favorable=1)).witness


def network_median(schema, layers):
    rows = np.random.default_rng(0).uniform(0, 100, (99, len(schema.features)))
    return np.median(small.network(schema, layers, last="linear").graph.evaluate(rows))


def test_somebody_within_rounding_of_the_threshold_leaves_the_answer_open():
    # At x = 3 the logit is within 1e-7 of zero, where libraries need not agree.
    model = small.network(small.integers(s=(0, 1), x=(0, 6)), [([[1e-9], [0.1]], [-0.3])])
    assert check(model) == "unknown"


def test_sums_that_can_overflow_are_not_reasoned_about():
    model = small.network(small.integers(s=(0, 1), x=(0, 9)), [([[1], [3e38]], [0])])
    with pytest.raises(UnsupportedError, match="overflow float32"):
        decide(model, Relation(Variants.of(model.schema, "s")))


@pytest.mark.parametrize(
    ("where", "expected"),
    [("x > 9", False), ("s == 1", False), ("x + y > 8 and x < y - 1", False), ("x > y + s", True)],
)
def test_constraints_that_leave_nobody_to_compare_are_noticed(where, expected):
    assert has_pairs(PairSpace(Relation(Variants.of(SCHEMA, "s", where))), Budget()) == expected


def test_a_witness_holds_when_it_is_replayed_as_a_batch_of_two():
    # The sums cancel, so their order decides, and BLAS has another one for a single row.
    schema = small.integers(s=(0, 5), x=(-(10**6), 20 - 10**6), y=(-4, 8))
    spreads = []
    for seed in range(6):
        layers = small.random_layers(np.random.default_rng(seed), [3, 6, 1])
        layers[0][1] += 10**6 * layers[0][0][1]
        model = small.centered(schema, layers)
        dual = Dual.of(model, Relation(Variants.of(schema, "s")))
        for row in small.everybody(dual.pairs.schema)[::41]:
            if pair := dual.witness(row[None]):
                spreads.append(np.ptp(model.replay(np.array([pair.a, pair.b]))))
    assert set(spreads) == {1}
