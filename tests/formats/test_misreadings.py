"""Files that were once misread, and files that are newer than their reader."""

import json
import os
import re
import sys
from itertools import permutations, product
from types import SimpleNamespace

import h5py
import joblib
import numpy as np
import onnx
import pandas as pd
import pytest
import sklearn
import xgboost
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import butfor
from butfor import InputError
from butfor._core.formats.keras import library as keras_library
from butfor._core.formats.keras.create import dense_network_file
from butfor._core.formats.registry import read_network
from butfor._core.formats.releases import release_of
from butfor._core.formats.xgboost import integrity
from butfor._core.graph.model import GraphModel
from butfor._core.graph.witness import has_witness
from butfor._core.loading.load import load, load_model
from butfor._core.loading.vetting import vet
from butfor._core.runtime.budget import Budget
from butfor._core.space.schema import Schema
from tests.formats.edits import assert_close, four_numbers
from tests.formats.keras_models import inputs_for, predict, quick_keras, randomized
from tests.formats.recorded.releases import applicants
from tests.formats.tabular_cases import as_json, as_text
from tests.formats.test_releases import recorded

pytestmark = pytest.mark.filterwarnings("ignore")

GRID = pd.DataFrame(product(range(2), range(100)), columns=["sex", "x"])
QUESTION = {"data": GRID, "protected": "sex"}
LGBM = {"n_estimators": 4, "min_data_per_group": 5, "cat_smooth": 1, "verbose": -1, "n_jobs": 1}


@pytest.fixture
def alone(monkeypatch):
    """Call it to leave butfor without the models' own libraries."""

    def uninstall():
        for module in ("xgboost", "lightgbm", "onnxruntime"):
            monkeypatch.setitem(sys.modules, module, None)
        monkeypatch.setattr(keras_library, "optional", lambda _: None)

    return uninstall


@pytest.fixture(scope="module")
def keras():
    with quick_keras() as module:
        yield module


def flips(model, **given):
    subject = vet(load(model, protected="sex", **given), Budget(), 0)
    assert isinstance(subject.model, GraphModel), subject.model.reason
    assert not subject.data.skipped
    return has_witness(subject.model, subject.variants, subject.data.rows).sum()


@pytest.mark.parametrize("installed", [True, False], ids=["with its library", "alone"])
@pytest.mark.parametrize(
    ("name", "flipped"),
    [
        ("xgboost-3.4-dart.json", 297),
        ("lightgbm-categories.txt", 609),
        ("sklearn-1.3-forest.joblib", 300),
        ("keras-3-frozen.h5", 40),
        ("lightgbm-categories-onnx.onnx", 778),
    ],
)
def test_each_reported_file_gives_its_true_count(name, flipped, installed, shared, alone):
    if not installed:
        alone()
    path = shared.parent / "cases" / name
    table = GRID if path.suffix == ".h5" else path.with_suffix(".csv")
    if path.suffix == ".joblib" and release_of(sklearn.__version__) >= (1, 10):
        with pytest.raises(InputError, match=r"saved with scikit-learn 1\.3, and 1\.\d+"):
            flips(path, data=table, trust=True)
    else:
        assert flips(path, data=table, trust=True) == flipped


def test_a_forest_with_counts_in_its_leaves_is_refused_once_it_is_loaded(tmp_path):
    forest = RandomForestClassifier(2, random_state=0).fit(GRID, GRID.sex)
    for member in forest.estimators_:
        member.tree_.value[...] *= member.tree_.weighted_n_node_samples[:, None, None]
    joblib.dump(forest, tmp_path / "again.joblib")
    for source in (forest, tmp_path / "again.joblib"):
        with pytest.raises(InputError, match=r"counts, as before scikit-learn 1\.4"):
            flips(source, data=GRID, trust=True)


@pytest.mark.skipif(
    "categorical_features" not in RandomForestClassifier().get_params(),
    reason="needs scikit-learn 1.10",
)
def test_a_forest_that_splits_on_categories_runs_on_its_library():
    table = GRID.assign(sex=pd.Categorical(np.where(GRID.sex, "m", "f"), ["m", "f"]))
    forest = RandomForestClassifier(3, categorical_features=["sex"], random_state=0)
    forest.fit(table, GRID.x + 9 * GRID.sex > 50)
    flipped = forest.predict(table[:100]) != forest.predict(table[100:])
    result = butfor.audit(forest, data=table, protected="sex", seconds=1)
    assert result.data.flipped == 2 * flipped.sum() > 0
    assert "split on categories" in result.obstacle


def test_an_opaque_estimator_from_another_release_passes_no_gate(tmp_path):
    """AdaBoost lost its default algorithm in 1.6, and scores its older files otherwise."""
    path = recorded("sklearn-1.5.2/adaptive.joblib", tmp_path)
    question = {"data": applicants()[0], "protected": "sex", "trust": True}
    with pytest.raises(InputError, match=r"saved with scikit-learn 1\.5"):
        butfor.audit(path, max_flipped=1, **question)


# What a reader does with a file that is newer than it is.


@pytest.fixture
def blind_booster(tmp_path):
    """Return a function that writes a fair XGBoost file, of some release and with more keys."""
    model = xgboost.XGBClassifier(n_estimators=1, max_depth=1).fit(GRID, GRID.x > 40)
    document = json.loads(as_json(model, tmp_path).read_text())

    def write(version=None, **more):
        document["version"] = version or document["version"]
        document["learner"]["gradient_booster"]["model"]["trees"][0] |= more
        (tmp_path / "blind.json").write_text(json.dumps(document))
        return tmp_path / "blind.json"

    return write


def test_a_slightly_newer_file_is_audited_with_no_proof_and_passes_no_gate(blind_booster, tmp_path):
    assert butfor.audit(blind_booster(), boxes=50, **QUESTION).verdict == "fair"
    path, cause = blind_booster([3, 99, 0]), "from XGBoost 3.99, and butfor knows releases up to"
    for command in (butfor.audit, butfor.prove):
        result = command(path, boxes=50, certificate=tmp_path / "proof.npz", **QUESTION)
        assert (result.verdict, result.data.flipped, result.rate.upper) == ("unknown", 0, 1)
        assert cause in result.obstacle
        assert not (tmp_path / "proof.npz").exists()
    assert butfor.search(path, strategy="dual", seconds=0.5, **QUESTION).verdict == "unknown"
    with pytest.raises(InputError, match=cause):
        butfor.audit(path, boxes=50, max_flipped=0.5, **QUESTION)


def test_a_library_as_new_as_the_file_confirms_it(blind_booster, alone, monkeypatch):
    monkeypatch.setattr(integrity, "_NEWEST_KNOWN", (1, 0))
    path = blind_booster(leaf_scale=[1, 1, 1])
    assert butfor.audit(path, boxes=50, **QUESTION).verdict == "fair"
    alone()
    with pytest.raises(InputError, match="holds 'leaf_scale', which butfor does not know"):
        load(path, **QUESTION)


def test_an_unknown_key_or_a_new_major_release_is_refused_beside_an_older_library(blind_booster):
    with pytest.raises(InputError, match=r"from XGBoost 99\.0.*no XGBoost that knows the file"):
        load(blind_booster([99, 0, 0]), **QUESTION)
    with pytest.raises(InputError, match="holds 'leaf_scale'"):
        load(blind_booster([3, 99, 0], leaf_scale=[1, 2, 3]), **QUESTION)
    with pytest.raises(InputError, match=r"is damaged.*from XGBoost 3\.99"):
        load(blind_booster([3, 99, 0], id=7), **QUESTION)


def test_an_older_library_does_not_run_a_file_that_has_no_graph(tmp_path):
    model = xgboost.XGBClassifier(n_estimators=1, objective="binary:hinge").fit(GRID, GRID.sex)
    path = as_json(model, tmp_path)
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": [3, 99, 0]}))
    with pytest.raises(InputError, match=r"binary:hinge.*older than the 3\.99 that wrote"):
        load(path, **QUESTION)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("label_index=0\n", "label_index=0\noutput_scale=2\n", "'output_scale'"),
        ("is_linear=0\n", "is_linear=0\nleaf_scale=2\n", "'leaf_scale'"),
        ("sigmoid:1", "sigmoid:1 shift:2", "'shift'"),
        ("version=v4", "version=v99", "from LightGBM 99"),
    ],
)
def test_what_lightgbm_passes_over_is_not_confirmed_by_it(old, new, cause, tmp_path):
    path = as_text(LGBMClassifier(**LGBM).fit(GRID, GRID.x > 40), tmp_path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=cause):
        load(path, **QUESTION)


def blind_network(folder, release="2.15.0", **settings):
    layers = [(np.array([[0.0], [1.0]]), np.array([-40.5]), "sigmoid")]
    (path := folder / "blind.h5").write_bytes(dense_network_file(layers))
    with h5py.File(path, "r+") as file:
        model = json.loads(file.attrs["model_config"])
        model["config"]["layers"][-1]["config"] |= settings
        file.attrs.update(model_config=json.dumps(model), keras_version=release)
    return path


def test_a_newer_keras_file_gets_no_proof_and_an_unknown_setting_is_refused(keras, tmp_path):
    result = butfor.audit(blind_network(tmp_path, "3.99.0", new=None), boxes=50, **QUESTION)
    assert (result.verdict, result.data.flipped) == ("unknown", 0)
    assert "from Keras 3.99" in result.obstacle
    for read in (read_network, lambda path: load(path, **QUESTION)):
        with pytest.raises(InputError, match=re.escape("holds 'dense_1.gain'")):
            read(blind_network(tmp_path, gain=2))


def test_a_newer_operator_set_gets_no_proof_and_an_unknown_attribute_is_refused(tmp_path):
    from butfor._core.formats.onnx.write import serialize

    model = onnx.load_from_string(serialize(read_network(blind_network(tmp_path)).graph))
    model.opset_import[0].version = 99
    onnx.save(model, path := tmp_path / "blind.onnx")
    assert "from ONNX operator set 99" in butfor.audit(path, boxes=50, **QUESTION).obstacle
    model.opset_import[0].version = 20
    model.graph.node[-1].attribute.append(onnx.helper.make_attribute("gain", 2.0))
    onnx.save(model, path)
    with pytest.raises(InputError, match=r"holds '\w+\.gain'"):
        load(path, **QUESTION)


# Keras


def test_keras_has_the_last_word_before_a_proof_or_a_certificate(keras, tmp_path, monkeypatch):
    path = blind_network(tmp_path)
    assert butfor.audit(path, boxes=50, **QUESTION).verdict == "fair"
    monkeypatch.setattr("butfor._core.formats.keras.site.Site.bias", lambda _: np.zeros(1, "f"))
    for command in (butfor.audit, butfor.prove):
        result = command(path, boxes=50, certificate=tmp_path / "proof.npz", **QUESTION)
        assert (result.verdict, result.rate.upper) == ("unknown", 1)
        assert "disagrees with Keras" in result.obstacle
        assert not (tmp_path / "proof.npz").exists()
    assert butfor.search(path, strategy="dual", seconds=5, **QUESTION).verdict == "unknown"


def test_an_unfair_network_is_audited_without_keras(tmp_path, monkeypatch):
    monkeypatch.setattr(keras_library, "optional", lambda _: pytest.fail("Keras was asked for"))
    layers = [(np.array([[9.0], [1.0]]), np.array([-40.5]), "sigmoid")]
    (path := tmp_path / "unfair.h5").write_bytes(dense_network_file(layers))
    assert butfor.audit(path, boxes=50, **QUESTION).data.flipped == 18


def test_keras_is_started_on_another_backend_if_its_own_is_missing(monkeypatch):
    monkeypatch.delenv("KERAS_BACKEND")
    modules = {"keras.src.backend.config": "tensorflow", "numpy": np}
    monkeypatch.setattr(keras_library, "sys", SimpleNamespace(modules=modules))
    monkeypatch.setattr(keras_library, "find_spec", lambda name: name == "torch")
    monkeypatch.setattr(keras_library, "optional", lambda _: os.environ.get("KERAS_BACKEND"))
    assert keras_library._import_keras() == "torch"
    assert list(modules) == ["numpy"]
    assert "KERAS_BACKEND" not in os.environ


@pytest.mark.parametrize("suffix", [".h5", ".keras"])
def test_an_operator_is_not_taken_for_the_layer_of_its_name(keras, suffix, tmp_path, alone):
    given = keras.Input((4,))
    hidden = keras.layers.Dense(3)(given)
    joined = keras.ops.softmax(keras.ops.concatenate([hidden, given * 2 - given], axis=-1))
    read = randomized(keras.Model(given, keras.layers.Dense(1)(joined)))
    averaged = keras.Model(given, keras.ops.average(hidden, axis=1))
    read.save(tmp_path / f"read{suffix}")
    averaged.save(tmp_path / f"averaged{suffix}")
    alone()
    rows = inputs_for("table", (4,))
    model = load_model(tmp_path / f"read{suffix}", schema=four_numbers()).model
    assert_close(model.predict(rows).scores, predict(read, rows))
    with pytest.raises(InputError, match=re.escape("is a ops.Average, which is not supported")):
        load_model(tmp_path / f"averaged{suffix}", schema=four_numbers())


def test_a_weight_that_was_frozen_by_itself_is_not_taken_for_another(keras, tmp_path):
    norm = keras.layers.BatchNormalization()
    model = randomized(keras.Sequential([keras.Input((4,)), norm, keras.layers.Dense(1)]))
    norm.gamma.trainable = False
    model.save(tmp_path / "model.h5")
    with pytest.raises(InputError, match="weights in another order"):
        read_network(tmp_path / "model.h5")


@pytest.mark.parametrize(
    "name",
    ["3.8.0/adapted.h5", "3.8.0/adapted.keras", "3.8.0/frozen_within.h5", "2.15.0/frozen.h5"],
)
def test_adapted_and_frozen_networks_are_written_as_keras_loads_them(keras, name, tmp_path):
    network, rows = read_network(recorded(f"keras-{name}", tmp_path)), inputs_for("table", (4,))
    network.write(network.graph, path := tmp_path / f"written{network.suffix}")
    assert_close(predict(keras.models.load_model(path), rows), network.graph.evaluate(rows))


# LightGBM's lists of categories


def mixed_columns():
    rng, count = np.random.default_rng(0), 600

    def category(values, ordered=False):
        return pd.Categorical(rng.choice(values, count), values, ordered)

    return {
        "sex": rng.integers(0, 2, count),
        "flag": rng.integers(0, 2, count),
        "band": category(["low", "middle", "high"], ordered=True),
        "level": category([1, 2, 3], ordered=True),
        "region": category([10, 20, 30]),
        "job": category(["clerk", "nurse"]),
    }


def trained(table, declared, before=()):
    codes = table.apply(lambda own: own.cat.codes if own.dtype == "category" else own)
    wanted = (codes % 2).sum(axis=1) > table.shape[1] / 2 - 0.6
    model = LGBMClassifier(**LGBM | {"learning_rate": 1})
    if before:
        model = make_pipeline(*before, model).fit(table, wanted)
    else:
        model.fit(table, wanted, categorical_feature=declared)
    count = (model.predict(table) != model.predict(table.assign(sex=1 - table.sex))).sum()
    assert count
    return model, count


@pytest.mark.parametrize("declare_sex", [False, True])
def test_lists_of_categories_find_their_columns_in_any_order(declare_sex, tmp_path):
    columns, rng = mixed_columns(), np.random.default_rng(1)
    others = [names for size in (1, 2, 4) for names in permutations([*columns][1:], size)]
    for choice in [*range(10), *rng.choice(len(others), 8)]:
        names = list(others[choice])
        names.insert(rng.integers(len(names) + 1), "sex")
        table = pd.DataFrame({name: columns[name] for name in names})
        declared = [name for name in names if name in ("sex", "job")] if declare_sex else "auto"
        model, count = trained(table, declared)
        table.to_csv(tmp_path / "rows.csv", index=False)
        assert flips(model, data=table) == count, names
        assert flips(as_text(model, tmp_path), data=tmp_path / "rows.csv") == count, names


def test_lists_of_categories_find_their_columns_behind_a_pipeline():
    table = pd.DataFrame(mixed_columns())
    steps = make_column_transformer((StandardScaler(), ["flag"]), remainder="passthrough")
    model, count = trained(table, "auto", [steps.set_output(transform="pandas")])
    assert flips(model, data=table) == count


def test_a_list_that_fits_two_columns_alike_is_asked_about(tmp_path):
    columns = mixed_columns()
    backward = pd.Categorical(columns["flag"], [1, 0], ordered=True)
    table = pd.DataFrame({"sex": columns["sex"], "flag": backward})
    model, count = trained(table, ["sex"])
    table.to_csv(rows := tmp_path / "rows.csv", index=False)
    with pytest.raises(InputError, match="does not say whether that was 'sex', 'flag'"):
        flips(as_text(model, tmp_path), data=rows)
    features = [
        {"name": "sex", "type": "integer", "min": 0, "max": 1},
        {"name": "flag", "type": "category", "values": [0, 1]},
    ]
    subject = load_model(model, data=rows, schema=Schema(features=features))
    assert subject.model.decide(subject.data.rows).tolist() == model.predict(table).tolist()
    assert flips(model, data=rows, schema=Schema(features=features)) == count
