"""The same work on a real Dask cluster as on local cores."""

import math
import socket

import psutil
import pytest

import butfor
from benchmarks.dask_cluster import start_cluster
from butfor._core.api import lending

FINDINGS = {"verdict", "data", "rate", "witnesses", "groupings", "gap", "explanation"}


pytestmark = pytest.mark.usefixtures("small_samples")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    lending.write_lender(folder := tmp_path_factory.mktemp("lender"), seed=0)
    names = {"model": lending.MODEL, "data": lending.TABLE, "schema": lending.SCHEMA}
    return {role: folder / name for role, name in names.items()}


def test_results_equal_local_ones_even_if_workers_are_killed(files, tmp_path, monkeypatch):
    monkeypatch.setattr("butfor._core.fairness.sampling._CALLS", 60_000)

    def audit(**where):
        return butfor.audit(**files, protected="sex", boxes=1_500, **where).model_dump(
            include=FINDINGS
        )

    def locate(**where):
        return butfor.locate(**files, **where).model_dump(include={"layers", "mutants"})

    local = audit(workers=1)
    assert 0 < local["rate"]["lower"] < local["rate"]["upper"] < 1
    monkeypatch.setattr("butfor._core.runtime.checkpoint.INTERVAL_SECONDS", 0.01)
    assert audit(workers=2) == local
    with start_cluster(tmp_path) as cluster:
        assert locate(scheduler=cluster.address) == locate()
        assert audit(scheduler=cluster.address) == local

        with monkeypatch.context() as other:
            other.setattr("butfor._core.runtime.cluster._build", lambda: "0.0.1")
            with pytest.raises(butfor.InputError, match=r"is butfor 0\.0\.1, but a worker"):
                audit(scheduler=cluster.address)

        def fall_silent(progress):
            for worker in cluster.workers * (progress.stage == "Sampling the domain"):
                psutil.Process(worker.pid).suspend()

        with monkeypatch.context() as other:  # so that only the budget can end the wait
            other.setattr("butfor._core.runtime.cluster._MOST_SILENT_SECONDS", math.inf)
            options = {"scheduler": cluster.address, "progress": fall_silent}
            result = butfor.audit(**files, protected="sex", seconds=4, **options)
        assert result.data.model_dump() == local["data"] and "were lost" in str(result.notes)
        for worker in cluster.workers:
            psutil.Process(worker.pid).resume()

        for worker in cluster.workers:  # first one of the two, and then the last

            def kill_midway(progress, worker=worker):
                if progress.stage == "Certifying":
                    worker.kill()

            options = {"scheduler": cluster.address, "progress": kill_midway}
            result = butfor.audit(**files, protected="sex", boxes=1_500, **options)
            assert result.model_dump(include=FINDINGS) == local and worker.wait(10) != 0
            assert ("workers were lost" in str(result.notes)) == (worker is cluster.workers[-1])


def test_an_address_with_no_scheduler_is_named(files, monkeypatch):
    monkeypatch.setattr("butfor._core.runtime.cluster._CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(butfor.InputError, match="no Dask scheduler answers"):
            butfor.audit(**files, protected="sex", scheduler=address)
