"""Files from the oldest to the newest release of each library, against what that one predicted."""

import json
import sys
import tarfile
from functools import cache

import numpy as np
import pytest

from butfor import InputError
from butfor._core.formats.keras import library as keras_library
from butfor._core.graph.model import GraphModel
from butfor._core.loading.load import load_model
from butfor._core.space.schema import Schema
from tests.formats.recorded.releases import ARCHIVE, JOBS, ROWS_RECORDED, applicants

with tarfile.open(ARCHIVE) as archive:
    FILES = {member.name: archive.extractfile(member).read() for member in archive}
RELEASES = sorted({name.partition("/")[0] for name in FILES})

pytestmark = pytest.mark.filterwarnings("ignore")


def releases_of(*libraries):
    return [release for release in RELEASES if release.startswith(libraries)]


def recorded(name, folder):
    path = folder / name.partition("/")[2]
    path.write_bytes(FILES[name])
    return path


def models_of(release, folder):
    for name, expected in json.loads(FILES[f"{release}/expected.json"]).items():
        yield recorded(f"{release}/{name}", folder), expected


@cache
def schema_with_codes():
    """What a user gives for a file that does not store the names of its categories."""
    numbers = [("income", 19), ("sex", 1)]
    return {
        "features": [
            *({"name": name, "type": "integer", "min": 0, "max": top} for name, top in numbers),
            {"name": "grade", "type": "category", "values": [1, 2, 3]},
            {"name": "job", "type": "category", "values": JOBS},
        ]
    }


def opened(path, expected, schema=None):
    found = load_model(path, data=applicants(expected["table"])[0], schema=schema, trust=True)
    assert not found.data.skipped
    return found.model, found.data.rows[:ROWS_RECORDED]


def assert_as_recorded(path, expected, model, rows):
    ours = model.predict(rows)
    theirs = np.array(expected["scores"])[:, -ours.scores.shape[1] :]
    np.testing.assert_allclose(ours.scores, theirs, atol=1e-5, err_msg=path.name)
    if expected["decisions"]:
        assert [*map(model.decision, ours.outcomes)] == expected["decisions"], path.name
    np.testing.assert_allclose(model.replay(rows), ours.outcomes, atol=1e-5, err_msg=path.name)


DISPUTED = {
    *(f"xgboost-{version}/raw.json" for version in ("1.0.2", "1.2.1")),
    *(f"lightgbm-{version}/forest.txt" for version in ("2.0.12", "2.1.2", "2.2.3")),
}


@pytest.mark.parametrize("installed", [True, False], ids=["with its library", "alone"])
@pytest.mark.parametrize("release", releases_of("xgboost", "lightgbm", "catboost"))
def test_a_boosters_file_predicts_as_the_release_that_wrote_it(
    release, installed, tmp_path, monkeypatch
):
    if not installed:
        monkeypatch.setitem(sys.modules, release.partition("-")[0], None)
    for path, expected in models_of(release, tmp_path):
        if path.suffix == ".joblib":
            continue
        if path.stem == "zero missing" and release > "xgboost-2":  # whose files do not record it
            with pytest.raises(InputError, match=r"set_params\(missing=0\)"):
                opened(path, expected)
            continue
        nameless = expected["table"] == "categories" and "xgboost" < release < "xgboost-3.1"
        model, rows = opened(path, expected, Schema(**schema_with_codes()) if nameless else None)
        assert isinstance(model, GraphModel)
        assert bool(model.unconfirmed) == (f"{release}/{path.name}" in DISPUTED), path.name
        if not model.unconfirmed:
            assert_as_recorded(path, expected, model, rows)


# Their configurations leave out what sets the order of the weights, so Keras misloads them too.
UNLOADABLE = {
    "keras-2.15.0/frozen_within.h5": "weights in another order than Keras would load them",
    "keras-3.0.5/adapted.h5": "needs 2 arrays of weights, but has 4",
}


@pytest.mark.parametrize("release", releases_of("keras"))
def test_a_keras_file_predicts_as_the_release_that_wrote_it(release, tmp_path, monkeypatch):
    monkeypatch.setattr(keras_library, "optional", lambda _: None)
    for path, expected in models_of(release, tmp_path):
        if cause := UNLOADABLE.get(f"{release}/{path.name}"):
            with pytest.raises(InputError, match=cause):
                opened(path, expected)
            continue
        model, rows = opened(path, expected)
        assert model.unconfirmed is None
        assert_as_recorded(path, expected, model, rows)


@pytest.mark.parametrize("release", releases_of("sklearn"))
def test_a_saved_estimator_predicts_as_it_did_or_both_releases_are_named(release, tmp_path):
    import sklearn

    major, minor, *_ = release.partition("-")[2].split(".")
    both = f"scikit-learn {major}.{minor}, and {sklearn.__version__} is here"
    confirmed = set()
    for path, expected in models_of(release, tmp_path):
        try:
            model, rows = opened(path, expected)
        except InputError as error:
            assert both in str(error)
            continue
        if model.unconfirmed:
            assert both in model.unconfirmed
        elif path.stem == "one against all":  # whose score is its margin
            assert model.decide(rows).tolist() == expected["decisions"]
        else:
            assert_as_recorded(path, expected, model, rows)
            confirmed.add(path.stem)
    release = int(major), int(minor)
    installed = tuple(map(int, sklearn.__version__.split(".")[:2]))
    assert ({"logistic", "three", "network"} <= confirmed) == ((0, 24) <= release <= installed)
    if (1, 3) <= release <= installed < (1, 10):  # those two changed how a tree is stored
        assert {"tree", "forest", "regression"} <= confirmed


@pytest.mark.parametrize("release", [r for r in releases_of("xgboost") if r >= "xgboost-2.1"])
def test_a_pickled_booster_is_not_loaded_into_an_older_library(release, tmp_path):
    xgboost = pytest.importorskip("xgboost")
    path = recorded(f"{release}/dart.joblib", tmp_path)
    expected = json.loads(FILES[f"{release}/expected.json"])["dart.joblib"]
    if release[8:11] > xgboost.__version__[:3]:
        with pytest.raises(InputError, match=f"saved with XGBoost {release[8:11]}.*save_model"):
            opened(path, expected)
    else:
        model, rows = opened(path, expected)
        assert_as_recorded(path, expected, model, rows)
