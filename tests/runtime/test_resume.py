"""Runs that are killed, and runs that go on from a checkpoint."""

import json
import os
import random
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import butfor
from butfor._core.api import lending
from butfor._core.runtime.checkpoint import Checkpoint

# The command, but with a checkpoint many times a second, so that a kill often lands inside one.
EAGER = """
import sys
from butfor._core.runtime import checkpoint
from butfor._core.cli.app import main
checkpoint.INTERVAL_SECONDS, checkpoint._LARGEST_SHARE_OF_TIME = 0.02, 1.0
main(sys.argv[1:])
"""


def test_after_kills_outputs_are_whole_or_absent_and_the_resumed_bounds_are_sound(tmp_path):
    lending.write_lender(tmp_path, seed=0)
    command = [sys.executable, "-c", EAGER, "audit", lending.MODEL, "--protected", "sex"]
    command += ["--schema", lending.SCHEMA, "--json", "r.json", "--html", "r.html", "--resume"]
    options = {"cwd": tmp_path, "env": os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}}
    moments = random.Random(0)

    def saved():
        return [path.stat().st_mtime_ns for path in tmp_path.glob("cache/*/*/*/[!.]*.npz")]

    for _ in range(2):
        before = saved()
        with subprocess.Popen([*command, "--seconds", "8"], **options) as process:
            while saved() == before and process.poll() is None:
                time.sleep(0.01)
            time.sleep(moments.uniform(0, 0.3))
            process.kill()
        assert not list(tmp_path.glob("r.*"))
    subprocess.run([*command, "--seconds", "1"], check=True, stdout=subprocess.DEVNULL, **options)
    report = json.loads((tmp_path / "r.json").read_text("utf-8"))
    assert "The run went on from a checkpoint." in report["notes"]
    assert not saved()
    assert butfor.verify(tmp_path / "r.json", seconds=3).passed
    assert 0 < report["rate"]["lower"] < report["rate"]["upper"] < 0.5


def test_rows_that_were_checked_are_not_sent_again(tmp_path, monkeypatch):
    monkeypatch.setattr("butfor._core.fairness.sampling._CALLS", 10)
    monkeypatch.setattr("butfor._core.fairness.gap._WALKS", 10)
    people = pd.DataFrame({"sex": ["f", "m"] * 2_000, "income": np.arange(4_000)})
    (tmp_path / "rule.py").write_text(
        "import pathlib\n"
        "def decide(p):\n"
        "    with pathlib.Path(__file__).with_name('sent').open('a') as f: f.write('.' * len(p))\n"
        "    return (p.income + 99 * (p.sex == 'm') > 3000).map({True: 'approve', False: 'deny'})\n"
    )

    def audit(**options):
        (tmp_path / "sent").write_text("")
        model = f"{tmp_path / 'rule.py'}:decide"
        options["boxes"] = 1  # so that the number of calls does not depend on the clock
        result = butfor.audit(model, data=people, protected="sex", checkpoint=tmp_path, **options)
        return result, len((tmp_path / "sent").read_text())

    def interrupt(progress):
        if (progress.done or 0) > 500:
            os.kill(os.getpid(), 2)

    whole, all_calls = audit()
    cut, _ = audit(progress=interrupt)
    resumed, calls = audit(resume=True)
    assert 0 < cut.data.rows < 4_000
    assert (resumed.data, resumed.groupings) == (whole.data, whole.groupings)
    assert calls <= all_calls - 2 * cut.data.rows


@pytest.mark.parametrize("damage", ["other question", "cut short"])
def test_a_checkpoint_that_does_not_fit_is_not_used(tmp_path, damage):
    checkpoint = Checkpoint(tmp_path, resume=True)
    checkpoint.save("stage", "mine", {"done": np.arange(1_000)})
    assert checkpoint.load("stage", "mine")["done"][-1] == 999
    if damage == "cut short":
        (path,) = tmp_path.iterdir()
        path.write_bytes(path.read_bytes()[:3_000])
    assert checkpoint.load("stage", "mine" if damage == "cut short" else "theirs") is None
