"""Every operation against every interpreter: each is right by brute force, or refuses."""

import importlib
import inspect
import pkgutil
from itertools import product

import numpy as np
import pytest

from butfor._core import graph as package
from butfor._core.certify import integer
from butfor._core.certify.change.largest import bound_change, change_bounder
from butfor._core.checker.claims import Checker
from butfor._core.checker.grid import Boxes, grid_of
from butfor._core.errors import UnsupportedError
from butfor._core.graph.activations import Activation
from butfor._core.graph.chain import as_chain
from butfor._core.graph.dependence import used_features
from butfor._core.graph.dual import Disagreement, Dual
from butfor._core.graph.folding import FoldedDense
from butfor._core.graph.gradient import backward
from butfor._core.graph.graph import Operation
from butfor._core.graph.ranges import Intervals, bound_scores
from butfor._core.graph.witness import has_witness
from butfor._core.mutate.mutators import all_mutants
from butfor._core.mutate.resume import resume, viable
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import open_workers
from butfor._core.space.relation import Relation
from butfor._core.space.variants import Variants
from tests.certify.rates import assert_closes
from tests.graph.harnesses import HARNESSES, INTERPRETERS, PAGE, ROWS, SCHEMA, support_page

VARIANTS = Variants.of(SCHEMA, "sex")
# Boxes that span both sexes: the whole domain, some parts, and each person alone.
ENDS = [((0, 5), (-2, 2)), ((0, 2), (0, 2)), ((2, 5), (-2, -1))]
ENDS += [((a, a), (b, b)) for a, b in product(range(6), range(-2, 3))]
LOW, HIGH = np.array([[(0, 1), *ends] for ends in ENDS], float).transpose(2, 0, 1)
INSIDE = ((LOW[:, None] <= ROWS) & (HIGH[:, None] >= ROWS)).all(axis=2)


def rate(model):
    assert assert_closes(model, VARIANTS, within=1e-6) > 0


def certificate(model):
    grid = grid_of(VARIANTS, [np.arange(f.low, f.high + 1) for f in SCHEMA.features])
    first, stop = ((ends - LOW[0]).astype(np.uint16) for ends in (LOW, HIGH + 1))
    claims = Checker.of(model, VARIANTS, grid).show(Boxes.of(first, stop))
    share = INSIDE @ (1.0 * has_witness(model, VARIANTS, ROWS)) / INSIDE.sum(axis=1)
    assert (claims.lower <= share).all() and (share <= claims.upper).all()
    assert (claims.upper - claims.lower)[3:].max() < 1e-6


def proof(model):
    """A witness must be found, and one person who has none must be proved so."""
    _, a, b = ROWS[has_witness(model, VARIANTS, ROWS).argmin()]
    for where in (None, f"a == {a} and b == {b}"):
        relation = Relation.of(Variants.of(SCHEMA, "sex", where))
        decision = integer.IntegerProof(Dual.of(model, relation))
        decision.run(Budget())
        assert (decision.fair, decision.witness is None) == (bool(where), bool(where))


def change(model):
    truth = np.ptp(model.graph.evaluate(ROWS).reshape(2, -1), axis=0).max()
    bounder = change_bounder(model, VARIANTS, Budget())
    with open_workers(1) as workers:
        early, late = (
            bound_change(bounder, model, VARIANTS, Budget(), workers, max_boxes=boxes)[1]
            for boxes in (1, None)
        )
    assert truth <= late <= min(early, truth + 0.005)


def ask(model):
    scores = model.graph.evaluate(ROWS)
    boxes = bound_scores(model.graph, Intervals(LOW, HIGH, np.zeros(LOW.shape, bool)))
    assert ((boxes.low <= scores.T) & (boxes.high >= scores.T))[INSIDE].all()
    points = bound_scores(model.graph, Intervals(ROWS, ROWS, np.zeros(ROWS.shape, bool)))
    assert (points.low <= scores).all() and (scores <= points.high).all()
    assert np.quantile(points.high - points.low, 0.9) < 1e-3  # a few may lie on a threshold


def export(model):
    x = ROWS
    for layer in as_chain(model.graph, SCHEMA):
        x = Activation(layer.activation).apply(layer.matrix[0] + x @ layer.matrix[1:])
    np.testing.assert_allclose(x, model.graph.evaluate(ROWS), atol=1e-5)


def gradient(model):
    graph, rows = model.graph, ROWS + 0.137  # away from the steps and kinks at whole numbers
    found = backward(graph, graph.trace(rows), np.ones(1)).nodes[0]
    moved = [graph.evaluate(rows + s) - graph.evaluate(rows - s) for s in 2e-3 * np.eye(3)]
    close = np.abs(np.hstack(moved) / 4e-3 - found) < 2e-3
    assert close.mean() > 0.97  # a difference may still straddle a hidden kink


CHECKS = (rate, certificate, proof, change, ask, export, gradient)
by_name = {"ids": lambda value: getattr(value, "name", None) or value.__name__}


@pytest.mark.parametrize("check", CHECKS, **by_name)
@pytest.mark.parametrize("harness", HARNESSES, **by_name)
def test_an_interpreter_is_right_or_refuses_as_listed(harness, check, monkeypatch):
    monkeypatch.setattr(integer, "_MAX_LISTED", 0)  # listing the box would bypass the program
    if check.__name__.capitalize() in harness.gaps:
        with pytest.raises(UnsupportedError):
            check(harness.model())
    else:
        check(harness.model())


@pytest.mark.parametrize("harness", HARNESSES, **by_name)
def test_the_interpreters_that_take_any_operation(harness):
    graph = harness.model().graph
    scores = graph.evaluate(ROWS)
    alone = np.concatenate([graph.evaluate(row[None]) for row in ROWS[::7]])
    np.testing.assert_allclose(alone, scores[::7], atol=1e-5)
    by_feature = scores.reshape(2, 6, 5)
    used = {axis for axis in range(3) if np.ptp(by_feature, axis=axis).any()}
    assert 0 in used and used <= used_features(graph, SCHEMA)
    mutants = [mutant for mutant in all_mutants(graph) if mutant.layer == "step"][::5]
    for mutant, fits in zip(mutants, viable(graph, mutants), strict=True):
        if fits:
            with np.errstate(all="ignore"):
                resumed = resume(graph, graph.trace(ROWS), splices=mutant.splices(graph))
            np.testing.assert_allclose(resumed, mutant.build(graph).evaluate(ROWS), atol=1e-5)


def test_every_operation_has_a_harness_and_every_column_a_check():
    listed = pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    classes = (vars(importlib.import_module(module.name)).values() for module in listed)
    operations = {
        kind
        for own in classes
        for kind in own
        if inspect.isclass(kind) and Operation in kind.__mro__ and not inspect.isabstract(kind)
    }
    tried = {type(node.operation) for h in HARNESSES for node in h.model().graph.nodes}
    # One only joins the copies of a dual network, and no interpreter is given the other.
    assert operations - tried == {Disagreement, FoldedDense}
    assert [check.__name__.capitalize() for check in CHECKS] == list(INTERPRETERS)


def test_the_support_page_is_current():
    assert PAGE.read_text("utf-8") == support_page(), "run python -m tests.graph.harnesses"
