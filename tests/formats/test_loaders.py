"""The checks that every loader must pass, each against the model's own library.

BUTFOR_TEST_ROWS=100000 runs the long version.
"""

import os

import numpy as np
import pytest

from butfor._core.graph.columnwise import Bin
from butfor._core.graph.crossing import Cross
from butfor._core.graph.decision import Tolerance
from butfor._core.graph.encoding import encodings, stretches
from butfor._core.graph.model import GraphModel
from butfor._core.graph.trees import LEAF, TreeEnsemble
from butfor._core.graph.warps import Warp
from butfor._core.loading.load import load_model
from butfor._core.space import sampling
from tests.formats import catboost_cases, network_cases, scoring_cases, tabular_cases

CASES = tabular_cases.CASES | catboost_cases.CASES | network_cases.CASES | scoring_cases.CASES
RANDOM_ROWS = int(os.environ.get("BUTFOR_TEST_ROWS", 20_000))

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture(scope="module", params=CASES)
def loaded(request, tmp_path_factory):
    case = CASES[request.param](tmp_path_factory.mktemp("model"))
    found = load_model(case.model, data=case.data, schema=case.schema, trust=case.trust)
    assert isinstance(found.model, GraphModel), found.model.reason
    assert found.data is None or not found.data.skipped
    return case, found.model


def draw(model, count):
    return sampling.uniform(model.schema, count, np.random.default_rng(0))


def assert_agrees(case, model, rows):
    frame, ours = model.schema.to_frame(rows), model.predict(rows)
    theirs = np.asarray(case.scores(frame)).reshape(len(rows), -1)[:, -ours.scores.shape[1] :]
    np.testing.assert_allclose(ours.scores, theirs, rtol=case.rounding, atol=case.rounding)
    assert isinstance(model.rule, Tolerance) == (case.decisions is None)
    if case.decisions:
        decided = np.array(model.classes)[ours.outcomes.astype(int)]
        np.testing.assert_array_equal(decided, np.ravel(case.decisions(frame)))
    return ours


def split_points(model):
    """Return, for each feature, the first code on the far side of each split or bin edge."""
    prefix = encodings(model.graph)
    edges = [{} for _ in model.schema.features]
    for node in model.graph.nodes[1:]:
        step, given = node.operation, model.graph.nodes[node.inputs[0]]
        crossed = isinstance(given.operation, Cross)  # which keeps its input
        columns = prefix.get(given.inputs[0] if crossed else node.inputs[0], ())
        for place, column in enumerate(columns):
            if isinstance(step, TreeEnsemble):
                own = step.threshold[(step.feature == place) & (step.left != LEAF)]
                edges[column.feature][column] = np.unique([*own, 0.0, -5e-324])
            elif isinstance(step, Bin):
                edges[column.feature][column] = np.nextafter(step.edges, -np.inf)
            elif isinstance(step, Warp) and step.function in ("uniform", "normal"):
                edges[column.feature][column] = step.parameters[0]
    return [stretches(f, own) for f, own in zip(model.schema.features, edges, strict=True)]


def test_agrees_with_its_library_on_random_rows(loaded):
    case, model = loaded
    ours = assert_agrees(case, model, draw(model, RANDOM_ROWS))
    assert len(np.unique(ours.outcomes)) > 1


def test_agrees_with_its_library_on_both_sides_of_every_split(loaded):
    case, model = loaded
    batches = []
    for index, starts in enumerate(split_points(model)):
        feature = model.schema.features[index]
        before = starts - 1 if feature.discrete else np.nextafter(starts, -np.inf)
        codes = np.clip([*starts, *before, feature.high], feature.low, feature.high)
        rows = draw(model, 40 * len(codes))  # each in many settings, so as to reach its split
        rows[:, index] = np.resize(codes, len(rows))
        batches.append(rows)
    assert_agrees(case, model, np.concatenate(batches))


def test_replays_on_its_library(loaded):
    case, model = loaded
    rows = draw(model, 200)
    assert model.library is not None
    ours, slack = model.predict(rows), {"rtol": case.rounding, "atol": case.rounding}
    np.testing.assert_allclose(
        np.reshape(model.library.scores(rows), (200, -1)), ours.scores, **slack
    )
    np.testing.assert_allclose(model.replay(rows), ours.outcomes, **slack)


def test_answers_a_row_alone_as_in_a_batch_and_leaves_it_unchanged(loaded):
    case, model = loaded
    rows = draw(model, 20)
    alone = [model.predict(row[None]).scores[0] for row in rows]
    slack = {"rtol": case.rounding, "atol": case.rounding}
    np.testing.assert_allclose(alone, model.predict(rows).scores, **slack)
    np.testing.assert_array_equal(rows, draw(model, 20))
    assert model.decide(rows[:0]).shape == (0,)
