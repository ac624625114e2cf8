from collections import Counter
from functools import partial
from itertools import product

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

from butfor import SG, InputError
from butfor._core.search import sg, themis
from butfor._core.search.sg.local_tree import Predicate, Sampler
from butfor._core.search.sg.seeds import seeds
from butfor._core.search.sg.solving import solve
from butfor._core.search.strategies import run_to_end
from butfor._core.space.schema import Schema
from butfor._core.space.variants import Variants
from tests.search.lenders import SCHEMA, applicants, start


def search(tests=80, count=40, **settings):
    tester = start(lambda frame: frame.income - 5 * frame.debt + 90 * (frame.sex == "male") > 400,
                   rows=applicants(count), tests=tests)  # fmt: skip
    run_to_end(partial(sg.run, settings=SG(**{"samples": 300} | settings)), tester)
    return tester


@pytest.mark.parametrize("seed", range(8))
def test_the_path_is_that_of_a_whole_tree_from_scikit_learn(seed):
    random = np.random.default_rng(seed)
    numbers = [{"name": f"x{i}", "type": "real", "min": 0, "max": 1} for i in range(4)]
    sampler = Sampler(Schema(features=numbers), np.empty((0, 4)), random)
    row, places = random.random(4), sampler.draw(2_000, random)
    rows = np.vstack([row, sampler.rows(places)])
    labels = np.digitize((rows - row) @ [3, 2, -1, 1], [-0.05, 0.8])
    path = sampler.path(row, labels[0], places, labels[1:])

    tree = DecisionTreeClassifier(random_state=0).fit(rows, labels)
    nodes, sizes = tree.decision_path(row[None]).indices, tree.tree_.n_node_samples
    large = int((sizes[nodes[:-1]] > 60).sum())  # in small nodes splits tie, and either is right
    assert large >= 2
    for predicate, node, child in list(zip(path, nodes, nodes[1:], strict=False))[:large]:
        assert predicate.feature == tree.tree_.feature[node]
        assert predicate.value == pytest.approx(tree.tree_.threshold[node], abs=1e-6)
        assert predicate.confidence == pytest.approx(sizes[child] / sizes[node])
    leaf = np.all([predicate.accepts(rows[:, predicate.feature]) for predicate in path], axis=0)
    assert leaf[0]
    assert set(labels[leaf]) == {labels[0]}


def test_a_category_is_split_by_one_value_and_a_missing_number_from_all_others():
    random = np.random.default_rng(0)
    gapped = {"name": "x", "type": "integer", "min": 0, "max": 3, "missing": True}
    schema = Schema(features=[gapped, {"name": "c", "type": "category", "values": list("abcde")}])
    sampler = Sampler(schema, np.empty((0, 2)), random)
    places = sampler.draw(500, random)
    rows = sampler.rows(places)
    labels = (np.isnan(rows[:, 0]) & (rows[:, 1] == 2)).astype(int)
    path = sampler.path(np.array([np.nan, 2]), 1, places, labels)
    assert {predicate.key for predicate in path} == {(0, 3, False), (1, 2, True)}


def test_solving_agrees_with_trying_every_row():
    schema = Schema(
        features=[
            {"name": "x", "type": "integer", "min": 0, "max": 5, "missing": True},
            {"name": "c", "type": "category", "values": ["a", "b", "c"]},
            {"name": "sex", "type": "category", "values": ["f", "m"]},
        ]
    )
    variants, random = Variants.of(schema, "sex"), np.random.default_rng(0)
    every = np.array(list(product([*range(6), np.nan], range(3), [0])))
    solved = Counter()
    for _ in range(300):
        constraint = [
            Predicate(f, random.integers(3 if f else 6), bool(f), random.random() < 0.5, 0.5)
            for f in random.integers(2, size=random.integers(1, 5))
        ]
        fits = np.all([each.accepts(every[:, each.feature]) for each in constraint], axis=0)
        begin = random.integers(len(every))
        row = solve(constraint, every[begin][None], variants, random)
        solved[row is not None] += 1
        assert (row is not None) == fits.any()
        if row is not None:
            options = every[[begin]] if fits[begin] else every[fits]
            assert any(np.array_equal(row, option, equal_nan=True) for option in options)
    assert min(solved.values()) > 30


def test_seeds_come_from_each_cluster_in_turn():
    rows = applicants(40)
    rows[:, 0] = np.repeat([0, 300, 600, 900], 10)
    order = np.array(list(seeds(start(rows=rows), SG())))
    assert all(set(turn) == {0, 300, 600, 900} for turn in order[:, 0].reshape(10, 4))
    assert np.array_equal(list(seeds(start(rows=rows), SG(seeds="ordered"))), rows)


def test_it_beats_uniform_draws_and_its_directed_search_is_why():
    whole, uniform = search(tests=200, count=100), search(0)
    baseline = start(uniform.model.function, tests=200)
    run_to_end(themis.run, baseline)
    assert len(whole.finds) > 2 * len(baseline.finds)
    directed = sum(find.source == "directed" for find in whole.finds)
    assert directed / whole.tests_by_source["directed"] > 3 * len(baseline.finds) / 200


@pytest.mark.parametrize(
    ("settings", "sources"),
    [
        ({}, {"seed", "directed", "undirected"}),
        ({"directed": False}, {"seed", "undirected"}),
        ({"directed_below": 0}, {"seed", "undirected"}),
        ({"undirected": False}, {"seed", "directed"}),
        ({"undirected_from": 1}, {"seed", "directed"}),
        ({"directed": False, "undirected": False}, {"seed"}),
    ],
)
def test_an_ablation_removes_its_source(settings, sources):
    assert set(search(**settings).tests_by_source) == sources


def test_seeds_come_before_undirected_inputs_unless_those_are_put_first():
    assert "undirected" not in search(tests=30).tests_by_source
    assert search(tests=30, undirected_first=True).tests_by_source["undirected"] > 20


def test_lazy_makes_the_same_tests_and_saves_calls():
    for tests in (30, 90):
        eager, lazy = search(tests), search(tests, lazy=True)
        assert list(eager.has_witness.items()) == list(lazy.has_witness.items())
    assert search(30, lazy=True).oracle.calls < search(30).oracle.calls * 0.7


def test_samples_follow_the_table_and_not_the_domain():
    rows, random = applicants(2_000), np.random.default_rng(0)
    sampler = Sampler(SCHEMA, rows, random)
    drawn = sampler.rows(sampler.draw(5_000, random))
    for feature, slack in ((0, 20), (1, 1)):
        ours, theirs = (np.quantile(r[:, feature], [0.1, 0.5, 0.9]) for r in (drawn, rows))
        assert ours == pytest.approx(theirs, abs=slack)


@pytest.mark.parametrize(
    "settings", [{"samples": 1}, {"seeds": "best"}, {"clusters": 0}, {"directed_below": 2}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        SG(**settings)
