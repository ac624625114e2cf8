"""The fast engine against each mutant built as a graph of its own and run in full."""

import pickle
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from butfor._core.errors import InputError
from butfor._core.graph.decision import Argmax, Tolerance
from butfor._core.mutate import matrix, mutators
from butfor._core.mutate.edits import Blind, Mutant
from butfor._core.mutate.formulas import FORMULAS
from butfor._core.mutate.resume import resume
from butfor._core.mutate.suite import NearestWhole, Suite
from butfor._core.mutate.tally import Counts, Evidence, MutantTally
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import Workers
from tests.mutate import networks

LAYOUTS = [networks.chain, networks.normalized, networks.residual, networks.mixing, networks.shared]


def suite_for(graph, reading, tests=37, copies=1):
    rng = np.random.default_rng(1)
    inputs = rng.normal(size=(tests, copies, *graph.nodes[0].shape))
    own = Suite.of(graph, inputs, np.zeros((tests, 1)), reading).outcomes[:, 0]
    return Suite.of(graph, inputs, own + (rng.random((tests, 1)) < 0.3), reading)


def run(graph, suite, mutants, budget=None, workers=None):
    rng = np.random.default_rng(0)
    return list(matrix.execute(graph, suite, mutants, budget or Budget(), workers, rng))


def lines(bands, tests):
    for band in bands:
        impacts = np.unpackbits([band.swapped, band.changed], axis=-1, count=tests)
        yield from zip(band.mutants, band.viable, impacts.swapaxes(0, 1), strict=True)


def in_full(graph, suite, mutant):
    try:
        built = mutant.build(graph)
    except InputError:
        return None
    if built.output.shape != graph.output.shape:
        return None
    after = suite.run_on(built)
    near = np.isclose(
        after.outcomes, suite.outcomes, rtol=0, atol=suite.reading.gap, equal_nan=True
    )
    return [after.passing != suite.passing, ~near.all(axis=(1, 2))]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("shape", "reading"), [((4,), Argmax()), ((4,), Tolerance(0.1)), ((2, 4), Argmax())]
)
def test_every_cell_of_the_matrix_is_that_of_the_mutant_run_in_full(
    layout, shape, reading, monkeypatch
):
    monkeypatch.setattr(matrix, "_JOB_TESTS", 16)
    graph = networks.graph_of(layout, shape)
    suite, mutants = suite_for(graph, reading), mutators.all_mutants(graph)
    found = list(lines(run(graph, suite, mutants), len(suite)))
    assert Counter(mutant for mutant, _, _ in found) == Counter(mutants)
    for mutant, viable, impacts in found:
        expected = in_full(graph, suite, mutant)
        assert viable == (expected is not None), mutant
        assert (impacts == (expected or 0)).all(), mutant
    assert sum(impacts.any() for _, _, impacts in found) > 10


@pytest.mark.parametrize("layout", LAYOUTS)
def test_pairs_and_blinded_neurons_agree_with_a_full_run(layout):
    graph = networks.graph_of(layout)
    suite = suite_for(graph, Argmax(), copies=2)
    mutants = mutators.blinding_mutants(graph) + mutators.all_mutants(graph)[:16]
    assert {mutant.layer for mutant in mutants if isinstance(mutant.edit, Blind)} <= {"a", "b"}
    for mutant, _, impacts in lines(run(graph, suite, mutants), len(suite)):
        scores = resume(graph, graph.trace(suite.rows), splices=mutant.splices(graph))
        passes, changed = suite.judge(scores, np.arange(len(suite)))
        assert (impacts == [passes != suite.passing, changed]).all(), mutant


def test_a_layer_that_is_used_twice_is_mutated_in_both_places():
    mutants = mutators.all_mutants(networks.graph_of(networks.shared))
    own = [mutant for mutant in mutants if mutant.layer == "a"]
    assert len(own) == 4 * 8 + 2 + 10
    assert {len(mutant.positions) for mutant in own} == {2}


def test_only_a_square_dense_layer_can_be_deleted_or_duplicated():
    graph = networks.graph_of(networks.chain)
    found = lines(run(graph, suite_for(graph, Argmax()), mutators.all_mutants(graph)), 37)
    fits = {(m.layer, m.change): viable for m, viable, _ in found if "the layer" in m.change}
    assert [key for key in sorted(fits) if fits[key]] == [
        ("b", "delete the layer"),
        ("b", "duplicate the layer"),
    ]


def test_jobs_survive_pickling_and_do_not_depend_on_the_workers():
    class Distant(ThreadPoolExecutor):
        def submit(self, job, *arguments):
            job, arguments = pickle.loads(pickle.dumps((job, arguments)))
            return super().submit(job, *arguments)

    graph = networks.graph_of(networks.residual)
    suite, mutants = suite_for(graph, Argmax()), mutators.all_mutants(graph)
    with Distant(3) as executor:
        far = run(graph, suite, mutants, workers=Workers(executor, 3))
    near = run(graph, suite, mutants)
    assert len(far) > 1
    assert all((a.swapped == b.swapped).all() for a, b in zip(far, near, strict=True))


def test_work_that_stops_early_has_run_the_likeliest_and_then_whole_neurons_of_every_layer():
    graph, budget, rng = networks.graph_of(networks.chain), Budget(), np.random.default_rng(0)
    mutants, done = mutators.all_mutants(graph), []
    for band in matrix.execute(graph, suite_for(graph, Argmax()), mutants, budget, None, rng):
        done += band.mutants
        if any(mutant.part for mutant in done):
            budget.cancel()
    typed = list(filter(mutators.is_typed, mutants))
    assert len(done) < len(mutants) and done[0].layer == "out"
    assert set(done[: len(typed)]) == set(typed)
    assert {mutant.layer for mutant in done[len(typed) :]} == {"a", "b", "out"}
    assert set(Counter((m.layer, m.part) for m in done if m.part).values()) == {8}


def test_selection_takes_the_layers_in_turn():
    mutants = mutators.all_mutants(networks.graph_of(networks.chain))
    chosen = mutators.select(mutants, 0.25, np.random.default_rng(0))
    assert len(mutants) == 140
    assert sorted(Counter(mutant.layer for mutant in chosen).values()) == [11, 12, 12]
    assert mutators.select(mutants, 1, np.random.default_rng(0)) == mutants


def test_a_test_that_several_mutants_turn_counts_once_for_their_layer():
    graph = networks.graph_of(networks.chain)
    suite = suite_for(graph, Argmax())
    bands = run(graph, suite, mutators.all_mutants(graph))
    evidence = MutantTally(suite.passing, np.zeros(len(suite), bool)).take(bands).evidence()
    for (layer, part), seen in evidence.items():
        own = [i[0] for m, _, i in lines(bands, 37) if m.layer == layer and part in (None, m.part)]
        turned = np.any(own, axis=0)
        assert (seen.ever_fixed, seen.ever_broken) == (
            turned[~suite.passing].sum(),
            turned[suite.passing].sum(),
        )


def test_the_formulas_on_a_worked_example():
    mutant = Mutant("a", None, "", (1,), Blind(0))
    counts = [Counts(mutant, True, 3, 1, 4, 4, 0), Counts(mutant, False, 0, 0, 0, 0, 0)]
    seen = Evidence(counts, ever_fixed=3, ever_broken=2, failing=4, passing=10)
    assert {name: score(seen) for name, score in FORMULAS.items()} == pytest.approx(
        {
            "muse": (0.75 - 3.75 * 0.1) / 2,
            "muse-released": (0.75 - 0.15 * 0.1) / 2,
            "sbi-1-max": 0.75,
            "sbi-1-mean": 0.375,
            "sbi-2-max": 0.5,
            "sbi-2-mean": 0.25,
            "ochiai-1-max": 0.75,
            "ochiai-1-mean": 0.375,
            "ochiai-2-max": 0.5**0.5,
            "ochiai-2-mean": 0.5**0.5 / 2,
        }
    )
    assert {score(Evidence(counts[1:], 0, 0, 0, 0)) for score in FORMULAS.values()} == {0}


@pytest.mark.parametrize(
    ("reading", "width"), [(Argmax(), 2), (NearestWhole(), 1), (Tolerance(1), 1)]
)
def test_an_output_of_nan_fails_and_counts_as_changed(reading, width):
    suite = Suite(np.zeros((1, 1, 1)), np.zeros((1, 1)), reading, np.zeros((1, 1, 1)))
    passes, changed = suite.judge(np.full((1, width), np.nan), np.arange(1))
    assert (passes.tolist(), changed.tolist()) == ([False], [True])
