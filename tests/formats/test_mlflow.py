"""An audit through a real `mlflow models serve`, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import butfor
from tests.formats.applicants import people, target, usual

STARTUP_SECONDS = 180


@pytest.fixture
def pipeline():
    return usual(LogisticRegression()).fit(people(gaps=True), np.array(["no", "yes"])[target()])


@pytest.fixture
def served(pipeline, tmp_path, monkeypatch):
    """The URL of the pipeline, whose signature wants integers for age and the loan's amount."""
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("DO_NOT_TRACK", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)
    import mlflow.sklearn

    signature = mlflow.models.infer_signature(people(gaps=True))
    mlflow.sklearn.save_model(
        pipeline, "model", signature=signature, pip_requirements=[], serialization_format="pickle"
    )
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    arguments = f"models serve -m model --env-manager local --host 127.0.0.1 --port {port}"
    with (tmp_path / "log").open("w") as log:
        server = subprocess.Popen(
            ["mlflow", *arguments.split()], stdout=log, stderr=log, start_new_session=True
        )
    try:
        deadline = time.monotonic() + STARTUP_SECONDS
        while "Uvicorn running" not in (said := (tmp_path / "log").read_text()):
            assert server.poll() is None and time.monotonic() < deadline, said
            time.sleep(0.1)
        yield f"http://127.0.0.1:{port}/invocations"
    finally:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@pytest.mark.filterwarnings("ignore::UserWarning:mlflow")
def test_a_served_pipeline_flips_the_same_rows_as_the_pipeline(pipeline, served):
    table = people(gaps=True)[:300]
    other = table.assign(sex=table.sex.map({"male": "female", "female": "male"}))
    flipped = (pipeline.predict(table) != pipeline.predict(other)).sum()
    private = table.assign(name="Ann", ssn=range(300))
    result = butfor.audit(served, data=private, protected="sex", seconds=4)
    assert result.domain.names == tuple(table.columns)  # those of the signature
    assert (result.verdict, result.noisy) == ("unfair", False)
    assert (result.data.rows, result.data.flipped) == (300, flipped)

    lacking = butfor.schema(table.drop(columns="age"))
    with pytest.raises(
        butfor.InputError, match=r"400: Model is missing inputs \['age'\]"
    ) as caught:
        butfor.audit(served, data=table, schema=lacking, protected="sex", seconds=4)
    assert "female" not in str(caught.value)
