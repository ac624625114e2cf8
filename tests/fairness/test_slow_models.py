"""Models that are slow or hang. Their time is a fake clock's, except where a call must be ended."""

import json
import os
import signal
import threading
import time
from functools import partial

import numpy as np
import pandas as pd
import pytest

import butfor
from butfor._core.loading.load import load
from butfor._core.runtime import watch

SORTED = pd.DataFrame({"income": np.arange(1_500) + 0.5, "sex": ["f", "m"] * 750})


def lender(people):
    return ((people.income >= 800) & (people.sex == "m")).astype(int)


@pytest.fixture
def slowed(monkeypatch):
    """Make a function take time that passes only on the clock."""
    passed = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: passed[0])

    def slow(function, call=0.0, row=0.0):
        def model(people):
            passed[0] += call + row * len(people)
            return function(people)

        return model

    return slow


@pytest.fixture
def impatient(monkeypatch):
    for name in ("_PATIENCE", "_FIRST_PATIENCE", "_AFTER_CTRL_C"):
        monkeypatch.setattr(watch, name, 0.5)


def test_a_model_that_is_slow_for_each_call_gets_few_calls(slowed):
    result = butfor.audit(slowed(lender, call=0.25), data=SORTED, protected="sex", seconds=3)
    assert (result.verdict, result.data.rows, result.data.flipped) == ("unfair", 1_500, 700)
    assert result.data.interval is None
    assert result.seconds <= 3.5


def test_the_rows_that_there_is_time_for_are_a_fair_sample(slowed):
    model = slowed(lender, row=0.003)
    result = butfor.audit(model, data=SORTED, protected="sex", seconds=3, seed=4, max_flipped=0.6)
    data = result.data
    assert 300 < data.rows < 500
    assert data.interval[0] < 700 / 1_500 < data.interval[1]
    assert result.seconds <= 3.5
    assert result.gates[0].outcome == "undecided"
    assert all(SORTED.income[w.row - 1] == w.a["income"] for w in result.witnesses)
    assert "a random part of the table" in str(result)
    assert butfor.verify(result, model=slowed(lender, row=1e-4), data=SORTED).passed
    edited = result.model_copy(update={"data": data.model_copy(update={"seed": 5})})
    assert butfor.verify(edited, model=slowed(lender, row=1e-4), data=SORTED).status == 1


@pytest.mark.parametrize("cost", [{"call": 0.25}, {"row": 0.005}])
@pytest.mark.parametrize("space", ["", " "])
def test_a_slow_function_pays_seconds_for_a_padded_table(slowed, tmp_path, cost, space):
    rng = np.random.default_rng(0)
    words = {f"c{n}": rng.choice([" low", " high"], 5_000) for n in range(8)}
    table = pd.DataFrame({"id": rng.random(5_000), "sex": [" f", " m"] * 2_500, **words})
    table.to_csv(tmp_path / "padded.csv", index=False)

    def model(people):
        return ((people.sex == f"{space}m") & (people.c7 == f"{space}high")).astype(int)

    problem = load(slowed(model, **cost), data=tmp_path / "padded.csv", protected="sex")
    assert time.monotonic() < 10
    decided = [*map(problem.model.decision, problem.model.decide(problem.data.rows))]
    assert decided == ((table.sex == " m") & (table.c7 == " high")).tolist()


def hanging(hangs):
    def model(people):
        try:
            if hangs(people):
                threading.Event().wait(120)
        except Exception:
            pass
        return lender(people)

    return model


def off_the_table(people):
    return (people.income % 1 != 0.5).any()


def test_a_hung_call_is_named_and_the_budget_ends_the_run(impatient):
    stages, before = [], signal.getsignal(signal.SIGINT)
    asked = {"data": SORTED, "protected": "sex", "max_flipped": 0.1}
    result = butfor.audit(hanging(off_the_table), **asked, seconds=2, progress=stages.append)
    assert (result.verdict, result.data.flipped, result.status) == ("unfair", 700, 1)
    assert result.doubts[-1].startswith("model: had not answered a call of ")
    assert "Waiting for model, which has not yet answered" in [update.stage for update in stages]
    assert signal.getsignal(signal.SIGINT) is before


def test_a_model_that_never_answers_leaves_all_undecided(impatient, cli, tmp_path):
    (tmp_path / "m.py").write_text("import time\ndef decide(people):\n    time.sleep(600)\n")
    SORTED.to_csv(tmp_path / "t.csv", index=False)
    run = cli(
        "audit", f"{tmp_path / 'm.py'}:decide", "--data", tmp_path / "t.csv", "--protected", "sex",
        "--seconds", 0.2, "--max-flipped", 0.1, "--json", "-",
    )  # fmt: skip
    report = json.loads(run.out)
    assert (run.status, report["verdict"], report["data"]["unchecked"]) == (3, "unknown", 1_500)
    assert "Waiting for" in run.err


def test_one_ctrl_c_ends_a_hung_call_and_keeps_what_was_found(impatient):
    def progress(update):
        if update.stage.startswith("Waiting"):
            os.kill(os.getpid(), signal.SIGINT)

    model = hanging(off_the_table)
    result = butfor.audit(model, data=SORTED, protected="sex", seconds=600, progress=progress)
    assert (result.interrupted, result.verdict, result.data.flipped) == (True, "unfair", 700)


@pytest.mark.parametrize("handler", [signal.default_int_handler, signal.SIG_IGN])
def test_a_call_that_hangs_while_loading_is_named(impatient, tmp_path, handler, request):
    request.addfinalizer(
        partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, handler))
    )
    SORTED.assign(sex=" " + SORTED.sex).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(butfor.InputError, match="model: had not answered a call of"):
        butfor.audit(hanging(len), data=tmp_path / "t.csv", protected="sex", seconds=0.1)
