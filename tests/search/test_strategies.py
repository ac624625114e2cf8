"""What every strategy that only calls the model must do."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

from butfor._core.search import auto, sg, themis
from butfor._core.search.journal import fingerprints
from butfor._core.search.oracle import Oracle, Spent
from butfor._core.search.strategies import run_to_end
from butfor._core.search.tester import own_variants
from butfor._core.space import sampling
from butfor._core.space.schema import Schema
from butfor._core.space.variants import Variants
from tests.search.lenders import FEATURES, SCHEMA, Logged, applicants, lend, merit, start

STRATEGIES = {
    "auto": auto.run,
    "themis": themis.run,
    "sg": partial(sg.run, settings=sg.SG(samples=40)),
}
LINKED = Schema.model_validate(
    {
        "features": [FEATURES[0], FEATURES[1] | {"missing": True}, *FEATURES[2:]],
        "constraints": ["age >= 30 or job != 'pilot'", "income > 2 * age"],
        "links": [
            {"feature": "role", "follows": "sex", "values": [{"female": "Wife", "male": "Husband"}]}
        ],
    }
)


@pytest.fixture(params=STRATEGIES)
def strategy(request):
    return STRATEGIES[request.param]


@pytest.mark.parametrize("calls", [0, 1, 3, 97, 600])
@pytest.mark.parametrize("protected", ["sex", "job,sex"])
def test_the_budget_of_calls_is_kept(strategy, calls, protected):
    model = Logged()
    tester = start(model, protected=protected, calls=calls, rows=applicants())
    assert run_to_end(strategy, tester) == "calls"
    assert calls - 40 <= len(model.sent) == tester.oracle.calls <= calls


@pytest.mark.parametrize("tests", [0, 1, 75])
def test_the_budget_of_tests_is_met_exactly(strategy, tests):
    tester = start(tests=tests, rows=applicants())
    assert run_to_end(strategy, tester) == "tests"
    assert tester.tests == sum(tester.tests_by_source.values()) == tests


class Clock:
    """A budget of 10 seconds that only the model spends."""

    elapsed, cancelled = 0.0, False
    remaining = property(lambda self: max(0.0, 10 - self.elapsed))


@pytest.mark.parametrize(("per_request", "per_row"), [(0, 0.05), (0.7, 0), (0.2, 0.004), (0, 1)])
def test_a_slow_model_is_not_sent_more_than_it_can_answer_in_time(strategy, per_request, per_row):
    clock = Clock()

    def slow(frame):
        clock.elapsed += per_request + per_row * len(frame)
        return lend(frame)

    tester = start(slow, rows=applicants())
    tester.oracle = Oracle(tester.model, clock)
    assert run_to_end(strategy, tester) == "seconds"
    assert 5 < clock.elapsed <= 10


@pytest.mark.parametrize("data", [True, False])
def test_finds_are_true_distinct_and_within_the_constraints_and_links(strategy, data):
    model, variants = Logged(), Variants.of(LINKED, "sex")
    rows = applicants()[variants.admits(applicants())] if data else None
    tester = start(model, LINKED, rows=rows, tests=150)
    run_to_end(strategy, tester)
    sent = model.sent
    assert ((sent.age >= 30) | (sent.job != "pilot")).all()
    assert (sent.income > 2 * sent.age).all()
    assert sent.income.between(0, 999).all()
    assert sent.debt.dropna().between(0, 50).all()

    pairs = [find.pair(tester.relation, 0) for find in tester.finds]
    a, b = (LINKED.to_frame(np.array([getattr(p, side) for p in pairs])) for side in "ab")
    assert (lend(a) != lend(b)).all()
    both = pd.concat([a, b])
    assert not ((both.sex == "male") & (both.role == "Wife")).any()
    same = ["income", "debt", "age", "job"]
    assert a[same].equals(b[same])
    assert not a[same].assign(single=a.role == "Single").duplicated().any()


def test_the_seed_alone_decides_the_result(strategy):
    def tested(seed):
        tester = start(rows=applicants(), tests=60, seed=seed)
        run_to_end(strategy, tester)
        return list(tester.has_witness.items())

    assert tested(1) == tested(1) != tested(2)


@pytest.mark.parametrize("name", ["auto", "themis"])
def test_a_small_domain_is_searched_to_its_end_with_no_row_sent_twice(name):
    small = Schema(features=[FEATURES[0] | {"max": 40, "missing": True}, *FEATURES[3:]])
    model = Logged(lambda f: (f.income > 30) & (f.job == "nurse") & (f.role == "Single"))
    tester = start(model, small, "sex,job")
    assert run_to_end(STRATEGIES[name], tester) == "finished"
    assert (tester.tests, len(tester.finds)) == (42 * 3, 10)
    assert len(model.sent) == len(model.sent.drop_duplicates()) == 42 * 3 * 8


def test_constraints_that_nobody_meets_end_the_search(strategy):
    tester = start(Logged(), SCHEMA.model_copy(update={"constraints": ("age > 99",)}))
    assert run_to_end(strategy, tester) == "finished"
    assert tester.oracle.calls == tester.tests == 0


def test_only_uniform_draws_enter_the_sample_and_they_give_the_true_rate():
    everybody = SCHEMA.to_frame(sampling.uniform(SCHEMA, 400_000, np.random.default_rng(9)))
    women = merit(everybody, bias=0)
    truth = ((women <= 0) & (women > -20)).mean()
    tester = start(tests=30_000)
    run_to_end(themis.run, tester)
    assert tester.sampled == 30_000
    assert tester.sampled_found / tester.sampled == pytest.approx(truth, abs=0.003)


def test_an_unfinished_test_is_not_counted():
    tester = start(protected="job", calls=10)
    with pytest.raises(Spent):
        tester.sample(5)
    assert tester.sampled == 2


@pytest.mark.parametrize("protected", ["sex", "job,age", "debt,sex"])
def test_one_variant_is_that_entry_of_all_variants(protected):
    variants, random = Variants.of(LINKED, protected), np.random.default_rng(0)
    rows = sampling.uniform(LINKED, 200, random)
    which = random.integers(len(variants), size=len(rows))
    chosen = variants.one(rows, which)
    np.testing.assert_array_equal(chosen, variants.expand(rows)[np.arange(len(rows)), which])
    np.testing.assert_array_equal(own_variants(variants, chosen), which)


def test_fingerprints_tell_rows_apart_and_nothing_else():
    grid = np.indices((12, 12, 12, 12), dtype=float).reshape(4, -1).T.copy()
    assert len(set(fingerprints(grid).tolist())) == len(grid)
    alike = fingerprints(np.array([[0.0, np.nan], [-0.0, -np.nan]]))
    assert alike[0] == alike[1]
