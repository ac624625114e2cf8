from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from butfor._core.graph.decision import Tolerance
from butfor._core.loading.load import load
from butfor._core.runtime.budget import Budget
from butfor._core.search import auto
from butfor._core.search.auto.halfway import halfway
from butfor._core.search.auto.knots import Knots
from butfor._core.search.auto.surrogate import Surrogate
from butfor._core.search.nearest import RealRows
from butfor._core.search.strategies import run_to_end
from butfor._core.space import sampling
from tests.search.lenders import SCHEMA, Logged, applicants, lend, merit, start


def search(function=lend, **settings):
    tester = start(function, **{"calls": 3_000, "rows": applicants()} | settings)
    run_to_end(auto.run, tester)
    return tester


def test_it_finds_many_different_believable_people_in_few_batches_and_no_row_twice():
    model = Logged()
    tester = search(model)
    assert len(tester.finds) > 20 * 0.02 * 1_500  # twenty times what uniform draws would
    assert not model.sent.duplicated().any()
    assert len(model.frames) < 250
    rows = np.array([find.row for find in tester.finds])
    places, distances = RealRows(tester.variants, tester.rows).nearest(rows)
    assert len(set(places)) > 150
    assert (distances < 0.15).mean() > 0.25
    assert set(rows[:, 1] // 5) >= set(range(10))  # far beyond the table's debts, too
    assert tester.sampled_found / tester.sampled < 0.1  # its aim does not leak into the rate


def test_scores_lead_to_a_decision_that_no_draw_would_meet():
    def rare(frame):
        return expit((merit(frame) - 832) / 100)  # approves about three in a million

    assert search(rare, calls=2_000).finds


def test_scores_are_not_read_if_only_decisions_may_be():
    by_class = search(lambda frame: (merit(frame) > 0).astype(int), calls=600)
    blind = search(lambda frame: expit(merit(frame) / 50), calls=600, scores=False)
    seeing = search(lambda frame: expit(merit(frame) / 50), calls=600)
    assert list(by_class.has_witness) == list(blind.has_witness) != list(seeing.has_witness)


def test_it_finds_witnesses_on_each_boundary_of_several_classes():
    tester = search(lambda frame: np.digitize(merit(frame), [-200, 0, 250]))
    classes = np.array(tester.model.classes)
    kinds = {frozenset(classes[find.outcomes.astype(int)]) for find in tester.finds}
    assert kinds == {frozenset({low, low + 1}) for low in range(3)}
    assert len(tester.finds) > 400


def test_it_finds_where_a_score_moves_too_far():
    tester = start(
        lambda f: f.income / 10 + (f.sex == "male") * np.maximum(f.debt + f.age - 100, 0),
        calls=3_000,
        rule=Tolerance(8.0),
    )
    run_to_end(auto.run, tester)
    rows = np.array([find.row for find in tester.finds])
    assert (rows[:, 1] + rows[:, 2] > 108).all()
    assert len(rows) > 5 * 0.03 * 1_500


def test_many_protected_values_cost_two_calls_a_test():
    tester = search(protected="age")
    assert tester.tests > 1_100
    assert len(tester.finds) > 600


def test_a_model_that_treats_all_alike_gives_no_witness():
    assert not search(lambda frame: merit(frame, bias=0) > 0, calls=1_000).finds
    assert not search(lambda frame: np.ones(len(frame), int), calls=1_000).finds


@pytest.mark.parametrize("name", ["GC-4", "GC-5"])
def test_it_finds_a_witness_among_a_million_from_decisions_alone(shared, name):
    subject = load(shared / f"nets/{name}.h5", protected="age", schema=shared / "nets/german.toml")
    graph, schema = subject.model.graph, subject.model.schema

    def decide(rows):
        return (graph.evaluate(rows)[:, -1] > 0.5).astype(int)

    model = start(decide, schema, "age").model
    model = replace(model, arrange=lambda rows: rows)
    (pair,) = auto.find_witnesses(model, subject.variants, Budget(), calls=20_000)
    assert decide(np.array([pair.a, pair.b])).sum() == 1
    assert np.flatnonzero(pair.a != pair.b).tolist() == [schema.index("age")]


def test_the_surrogates_gradient_matches_differences():
    random = np.random.default_rng(0)
    knots = Knots(SCHEMA, applicants())
    surrogate, columns = Surrogate(knots, random), knots.encode(applicants(50))
    step = (random.normal(size=columns.shape) * 1e-3).astype(np.float32)
    change = surrogate.level(columns + step) - surrogate.level(columns - step)
    predicted = 2 * (surrogate.level_and_gradient(columns)[1] * step).sum(axis=1)
    assert np.median(np.abs(change - predicted)) < 0.01 * np.abs(change).mean()


def test_halving_ends_at_neighbors():
    random = np.random.default_rng(0)
    here, there = (sampling.uniform(SCHEMA, 200, random) for _ in range(2))
    for _ in range(14):
        middle, side = halfway(SCHEMA, here, there, random), random.random((200, 1)) < 0.5
        assert ((middle - here) * (there - middle) >= 0).all()
        here, there = np.where(side, middle, here), np.where(side, there, middle)
    assert np.abs(here - there)[:, :3].max() <= 1
    assert np.median((here != there)[:, [0, 2, 3, 4, 5]].sum(axis=1)) <= 1
