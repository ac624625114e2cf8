import os
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings

from butfor._core.cli.app import main

os.environ.setdefault("KERAS_BACKEND", "jax")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=50,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="run every case of a crossed test")


def pytest_collection_modifyitems(config, items):
    """Of a slow test whose parameters are crossed, keep enough cases to try each value once."""
    crossed, kept = {}, set()
    for item in items:
        if item.get_closest_marker("crossed") and not config.getoption("thorough"):
            values = {(name, id(value)) for name, value in item.callspec.params.items()}
            crossed.setdefault(item.function, {})[item] = values
    for cases in crossed.values():
        untried = set().union(*cases.values())
        while untried:
            kept.add(best := max(cases, key=lambda item: len(cases[item] & untried)))
            untried -= cases[best]
    dropped = {item for cases in crossed.values() for item in cases} - kept
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]


@pytest.fixture(scope="session", autouse=True)
def _checkpoints_in_a_scratch_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = tmp_path_factory.mktemp("cache")
        patch.setattr("butfor._core.runtime.checkpoint.cache_folder", lambda: folder)
        yield


@pytest.fixture
def small_samples(monkeypatch):
    """Make the sampling stages of an audit brief."""
    monkeypatch.setattr("butfor._core.fairness.sampling._CALLS", 40_000)
    monkeypatch.setattr("butfor._core.fairness.sampling._CALLS_TO_A_SERVICE", 200)
    monkeypatch.setattr("butfor._core.fairness.gap._WALKS", 100)
    monkeypatch.setattr("butfor._core.fairness.provers._SEARCH_CALLS", 500)
    monkeypatch.setattr("butfor._core.fairness.explaining.who._SAMPLE_NUMBERS", 40_000)


@pytest.fixture(scope="session")
def shared():
    """The folder of real models and tables, which is not part of the project."""
    from benchmarks.nets import DATA

    if not DATA.is_dir():
        reason = f"needs the benchmark models and tables in {DATA}, or in BUTFOR_DATA"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    return DATA


@dataclass
class Run:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run the butfor command in this process."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Run(stop.value.code or 0, *capsys.readouterr())

    return run
