"""PyFair's two strategies, against brute force."""

from dataclasses import replace

import numpy as np
import pytest

import butfor
from benchmarks import proving_models
from butfor._core.errors import InputError
from butfor._core.graph.decision import Argmax
from butfor._core.graph.witness import has_witness
from butfor._core.loading.load import load
from butfor._core.runtime.budget import Budget
from butfor._core.search import concolic, dual
from butfor._core.search.oracle import Oracle
from butfor._core.search.strategies import run_to_end
from butfor._core.search.tester import Tester, identities
from butfor._core.space.schema import Feature, Schema
from butfor._core.space.variants import Variants
from tests.certify import small_models as small

SCHEMA = small.integers(s=(0, 2), t=(0, 1), x=(-3, 4), fixed=(7, 7))


def search(strategy, model, variants, **options):
    tester = Tester(Oracle(model, Budget()), variants, **options)
    return run_to_end(strategy.run, tester), tester


def random_network(seed, style="plain", outputs=1):
    heard = (1, 0.25 if style == "ties" else 0.02)[seed % 2]
    layers = small.random_layers(
        np.random.default_rng(seed), [4, 3, 2, outputs], style=style, heard=heard
    )
    options = {"last": "softmax", "rule": Argmax()} if outputs > 1 else {}
    return small.centered(SCHEMA, layers, **options)


@pytest.mark.parametrize("style", ["plain", "ties", "huge", "tiny", "mixed"])
def test_the_dual_strategy_finds_a_witness_or_proves_that_there_is_none(style):
    endings, variants = set(), Variants.of(SCHEMA, "s")
    for seed in range(8):
        model = random_network(seed, style)
        ending, _ = search(dual, model, variants, witnesses=1, seed=seed)
        unfair = has_witness(model, variants, small.everybody(SCHEMA)).any()
        assert ending == ("witnesses" if unfair else "proved")
        endings.add(ending)
    assert len(endings) == 2


@pytest.mark.parametrize(
    ("protected", "where", "outputs"), [("s", None, 1), ("s,t", "s + t != 2", 1), ("s", None, 3)]
)
def test_the_concolic_check_of_each_individual_agrees_with_trying_every_variant(
    protected, where, outputs
):
    variants, rows = Variants.of(SCHEMA, protected, where), small.everybody(SCHEMA)
    seen = set()
    for seed in (0, 2, 4):
        model = random_network(seed, outputs=outputs)
        ending, tester = search(concolic, model, variants, seed=seed)
        expected = has_witness(model, variants, rows).tolist()
        assert tester.has_witness == dict(zip(identities(variants, rows), expected, strict=True))
        assert ending == "finished"
        seen.update(expected)
    assert seen == {True, False}


def test_a_witness_off_the_grid_is_never_taken_for_a_proof():
    schema = Schema(features=(Feature(name="age", type="real", min=18, max=90),))
    spike = [([[1, 1, 1]], [-40.01, -40.02, -40.03]), ([[200], [-400], [200]], [-1])]
    ending, tester = search(dual, small.network(schema, spike), Variants.of(schema, "age"))
    assert ending == "finished"
    assert "butfor prove can show it" in tester.notes[0]


def test_a_model_without_paths_is_refused():
    with pytest.raises(InputError, match="cannot follow the paths"):
        butfor.search(lambda frame: frame.x > 0, protected="s", schema=SCHEMA, strategy="dual")


@pytest.fixture
def german(shared):
    nets = shared / "nets"
    subject = load(nets / "GC-4.h5", protected="age", schema=nets / "german.toml")
    return subject.model, subject.variants


def test_the_rare_witness_of_gc_4_is_found(german):
    assert search(dual, *german, witnesses=1)[0] == "witnesses"


def test_gc_4_without_its_weights_for_age_is_proved_fair_path_by_path(german):
    model, variants = german
    layers = proving_models.zeroed(proving_models.layers_of(model), variants.protected[0])
    zeroed = replace(model, graph=small.network(model.schema, layers).graph)
    ending, tester = search(dual, zeroed, variants)
    assert ending == "proved"
    assert tester.counts["tests"] == tester.counts["sat"] + 1 > 10
    assert tester.counts["unsat"] >= tester.counts["tests"]
