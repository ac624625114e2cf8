"""No gate on groups passes by accident, and no tiny group sets the headline."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from butfor import disparity
from tests.groups.logs import by_name, counted, flat

ASKED = {"protected": "race", "decision": "selected"}


def headline(result):
    return " ".join(str(result).split("\n\n")[0].split())


@pytest.mark.parametrize("tiny", [(1, 0), (1, 1)])
def test_a_tiny_group_neither_sets_the_headline_nor_hides_a_large_one(tiny):
    log = counted({"White": (300, 240), "Black": (300, 126), "Lone": tiny})
    result = disparity(log, **ASKED, min_ratio=0.8)
    assert headline(result) == (
        "Failed: the min-ratio gate. Below 0.80: Black is selected at 0.53 times the rate of White."
    )
    assert "Black" in [group.name for group in result.gates[0].groups]
    assert "Lone (1 person)" in flat(result)


def test_a_failure_by_a_tiny_group_is_named_and_never_green():
    log = counted({"White": (300, 240), "Black": (300, 230), "Lone": (1, 0)})
    result = disparity(log, **ASKED, min_ratio=0.8)
    assert (result.status, result.groupings[0].ratio) == (1, 0)
    assert "With smaller groups, some are. The lowest: Black" in headline(result)
    assert '<header class="bad">' in result.to_html()
    result = disparity(log, **ASKED, min_ratio=0.8, min_group=0.01)
    assert result.status == 0 and '<header class="good">' in result.to_html()
    alone = disparity(log[log.race != "Black"], **ASKED)
    assert headline(alone) == "No ratio between groups of 30 or more can be given."


def test_a_gate_names_every_group_past_its_limit():
    log = counted({f"town {n}": (40, 10) for n in range(60)} | {"capital": (40, 30)})
    assert len(disparity(log, **ASKED, min_ratio=0.8).gates[0].groups) == 60


def test_a_named_reference_does_not_loosen_the_gate():
    log = counted({"Asian": (100, 70), "White": (100, 55), "Black": (100, 50)})
    result = disparity(log, **ASKED, reference={"race": "white"}, min_ratio=0.8)
    assert (by_name(result)["Black"].ratio, result.status) == (50 / 55, 1)
    assert result.gates[0].groups[0].against.name == "Asian"


def test_a_ratio_just_below_is_not_shown_as_the_limit():
    result = disparity(counted({"White": (10000, 5000), "Black": (10000, 3999)}), **ASKED)
    assert "at 0.7998 times" in headline(result)


def test_unknowns_are_counted_and_decide_nothing():
    log = counted({"White": (50, 25), "Black": (50, 24), "Declined": (40, 1), None: (7, 7)})
    result = disparity(log, **ASKED, unknown="declined", min_ratio=0.8)
    assert (result.status, result.groupings[0].unknown, result.groupings[0].ratio) == (0, 47, 0.96)
    assert "take 'Declined' as a group" in flat(disparity(log, **ASKED))
    assert "No row has 'Declnied'" in flat(disparity(log, **ASKED, unknown="Declnied"))


@pytest.mark.parametrize("seed", range(6))
def test_a_gates_range_holds_whatever_the_empty_cells_would_be(seed):
    rng = np.random.default_rng(seed)
    log = pd.DataFrame({"race": list("abc") * 12, "selected": 1.0 * (rng.random(36) < 0.6)})
    log["able"] = 1.0 * (np.arange(36) < 18)
    rows, columns = rng.choice(36, 3, replace=False), ["selected", "selected", "able"]
    figures = []
    for filling in (*product([0, 1], repeat=3), [np.nan] * 3):
        for row, column, cell in zip(rows, columns, filling, strict=True):
            log.loc[row, column] = cell
        rates = log.groupby("race").selected.mean()
        errors = log.groupby(["able", "race"]).selected.mean().unstack()
        figures.append([rates.min() / rates.max(), (errors.max(axis=1) - errors.min(axis=1)).max()])
    result = disparity(log, **ASKED, label="able", min_ratio=0.8, max_error_gap=0.3)
    for gate, possible in zip(result.gates, np.array(figures[:-1]).T, strict=True):
        assert gate.lower - 1e-12 <= possible.min() and possible.max() <= gate.upper + 1e-12
    assert result.gates[0].lower == pytest.approx(min(ratio for ratio, _ in figures[:-1]))


@pytest.mark.parametrize(("empty", "status"), [(1, 0), (10, 3)])
def test_empty_decisions_are_no_refusals_and_leave_a_gate_open_if_they_can_tip_it(empty, status):
    log = counted({"White": (100, 50), "Black": (100, 42)})
    log = pd.concat([log, pd.DataFrame({"race": ["Black"] * empty})])
    result = disparity(log, **ASKED, min_ratio=0.8)
    black = by_name(result)["Black"]
    assert (black.rows, black.approval, black.undecided) == (100, 0.42, empty)
    assert (result.status, result.data.skipped[0].first_row) == (status, 201)


def test_a_group_with_no_decision_at_all_leaves_the_gate_open():
    log = pd.concat([counted({"a": (50, 25), "b": (50, 25)}), pd.DataFrame({"race": ["c"] * 40})])
    result = disparity(log, **ASKED, min_ratio=0.8)
    assert (result.status, by_name(result)["c"].left_out) == (3, "undecided")
    assert "no decision" in result.to_html()


def test_the_error_gap_is_exact_and_names_its_rate():
    log = counted({("White", 1): (100, 90), ("Black", 1): (100, 60)}, "race", "able")
    log = pd.concat([log, counted({("White", 0): (50, 5), ("Black", 0): (50, 5)}, "race", "able")])
    assert disparity(log, **ASKED, label="able", max_error_gap=0.3).status == 0
    (gate,) = disparity(log, **ASKED, label="able", max_error_gap=0.29).gates
    assert [(g.name, g.figure, g.measure) for g in gate.groups] == [
        ("Black", 0.3, "wrongly_refused")
    ]
    assert disparity(log[log.able == 1], **ASKED, label="able", max_error_gap=0.5).status == 3


@pytest.mark.parametrize(("limit", "status"), [(0.6, 0), (0.8, 3), (0.95, 1)])
def test_a_gate_on_probabilities_is_decided_only_where_both_estimates_agree(limit, status):
    rng = np.random.default_rng(0)
    chance = rng.beta(0.45, 1.05, 20_000)
    hired = 1.0 * (rng.random(20_000) < 0.7 - 0.2 * (rng.random(20_000) < chance))
    hired[:5] = np.nan
    log = pd.DataFrame({"a": 1 - chance, "b": chance, "hired": hired})
    assert disparity(log, protected="race=a+b", decision="hired", min_ratio=limit).status == status


def test_a_score_that_may_be_a_risk_passes_no_gate_until_its_direction_is_given():
    log = pd.DataFrame({"race": ["a", "b"] * 50, "risk": np.arange(100)})
    asked = {"protected": "race", "score": "risk", "min_ratio": 0.8}
    assert [disparity(log, **asked, favorable=way).status for way in (None, "low")] == [3, 0]
