"""Keras files that mislead, are damaged, or would run code."""

import io
import json
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pytest

from butfor._core.errors import InputError
from butfor._core.formats.keras import files, hdf5, library
from butfor._core.formats.registry import open_model, open_object, read_network
from butfor._core.graph.opaque import OpaqueModel
from butfor._core.space.schema import Schema
from tests.formats.edits import assert_close, four_numbers
from tests.formats.keras_models import inputs_for, predict, quick_keras, randomized
from tests.formats.onnx_cases import recorded

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(scope="module")
def keras():
    with quick_keras() as module:
        yield module


@pytest.fixture
def binary(tmp_path):
    return recorded("keras2", "binary.h5", tmp_path)


@pytest.fixture
def audit(cli, tmp_path):
    def run(model, names="abcd"):
        parts = [f'[[features]]\nname = "{n}"\ntype = "integer"\nmin = 0\nmax = 3\n' for n in names]
        (schema := tmp_path / "schema.toml").write_text("".join(parts))
        return cli("audit", model, "--schema", schema, "--protected", "a", "--seconds", 1)

    return run


def assert_refused(run, *words):
    assert run.status == 2
    assert "Traceback" not in run.err
    assert all(word in " ".join(run.err.split()) for word in words), run.err


def edit_layer(path, name, **changes):
    with h5py.File(path, "r+") as file:
        model = json.loads(file.attrs["model_config"])
        (entry,) = (each for each in model["config"]["layers"] if each["config"]["name"] == name)
        entry["class_name"] = changes.pop("class_name", entry["class_name"])
        entry["config"] |= changes
        file.attrs["model_config"] = json.dumps(model)


def test_weights_in_a_zip_go_by_order_and_not_by_name(keras, tmp_path):
    first, second = keras.layers.Dense(1, name="dense_1"), keras.layers.Dense(1, name="dense")
    model = keras.Sequential([keras.Input((1,)), first, second])
    model.set_weights([np.array(value, "f") for value in ([[2]], [1], [[3]], [0])])
    model.save(tmp_path / "model.keras")
    assert read_network(tmp_path / "model.keras").graph.evaluate(np.ones((1, 1))) == 9


def test_a_file_is_read_without_importing_a_deep_learning_library(binary):
    code = (
        "import sys; from butfor._core.formats.registry import read_network; "
        "read_network(sys.argv[1]); print(set(sys.modules) & {'keras', 'jax', 'torch', 'onnx'})"
    )
    assert subprocess.check_output([sys.executable, "-c", code, binary], text=True) == "set()\n"


@pytest.mark.parametrize("suffix", [".h5", ".keras"])
def test_a_truncated_file_gets_one_message(audit, tmp_path, suffix):
    path = recorded("keras2", f"binary{suffix}", tmp_path)
    whole = path.read_bytes()
    for size in (20, len(whole) // 2, len(whole) - 30):
        path.write_bytes(whole[:size])
        assert_refused(audit(path), f"binary{suffix}", "cut short")


def test_a_heap_that_would_hang_the_hdf5_library_is_refused(binary):
    content = bytearray(binary.read_bytes())
    first = content.index(b"GCOL") + 16
    content[first : first + 16] = bytes(16)  # an entry of no size, which leads to itself
    binary.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        open_model(binary)


def test_a_wrong_width_gets_one_message(audit, binary):
    assert_refused(audit(binary, "abc"), "takes 4 inputs, but the schema has 3")


def test_an_unknown_layer_gets_one_message(audit, binary):
    edit_layer(binary, "leak", class_name="Wormhole")
    assert_refused(audit(binary), "'leak' is a Wormhole, which is not supported")


def test_a_file_of_weights_alone_gets_one_message(audit, binary):
    with h5py.File(binary, "r+") as file:
        del file.attrs["model_config"]
    assert_refused(audit(binary), "only weights")


def test_a_network_whose_training_diverged_is_refused(binary):
    with h5py.File(binary, "r+") as file:
        file["model_weights/last/last/bias:0"][0] = np.nan
    with pytest.raises(InputError, match="'last' has weights that are not finite"):
        open_model(binary)


@pytest.mark.parametrize(
    "changes",
    [
        {"class_name": "Lambda", "function": ["4wEAAAAA", None, None]},
        {"class_name": "TextVectorization", "vocabulary": "words.txt"},
        {"class_name": "Activation", "activation": "os.getcwd"},
        {
            "class_name": "Activation",
            "activation": {"module": "os", "class_name": "function", "config": "getcwd"},
        },
        {
            "class_name": "LayerNormalization",
            "axis": {"module": "keras.utils", "class_name": "get_file", "config": {}},
        },
    ],
)
def test_a_file_that_holds_or_names_code_never_reaches_keras(binary, changes, monkeypatch):
    monkeypatch.setattr(library, "optional", lambda _: pytest.fail("Keras was asked for"))
    edit_layer(binary, "leak", **changes)
    with pytest.raises(InputError, match=r"'leak' .* runs no code"):
        open_model(binary)


@pytest.mark.parametrize("kind", ["link", "storage", "virtual"])
def test_weights_in_another_file_are_not_read(binary, tmp_path, kind):
    other, place = str(tmp_path / "other.h5"), "model_weights/last/last/bias:0"
    with h5py.File(other, "w") as file:
        file["bias"] = np.ones(1, "f")
    with h5py.File(binary, "r+") as file:
        del file[place]
        if kind == "link":
            file[place] = h5py.ExternalLink(other, "bias")
        elif kind == "storage":
            file.create_dataset(place, (1,), "f", external=[(other, 0, 4)])
        else:
            layout = h5py.VirtualLayout((1,), "f")
            layout[:] = h5py.VirtualSource(other, "bias", (1,))
            file.create_virtual_dataset(place, layout)
    with pytest.raises(InputError, match=r"out of the file|another file"):
        open_model(binary)


def test_a_small_file_that_states_huge_weights_is_refused(binary):
    with h5py.File(binary, "r+") as file:
        file.create_dataset("empty", (hdf5.MAX_WEIGHT_BYTES,), "f", chunks=True)
    with pytest.raises(InputError, match="limit"):
        open_model(binary)


def test_a_small_zip_that_unpacks_to_too_much_is_refused(tmp_path):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("config.json", b" " * (files.MAX_CONFIG_BYTES + 1))
    (path := tmp_path / "model.keras").write_bytes(content.getvalue())
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        open_model(path)


def test_a_standard_layer_with_no_rule_runs_on_keras_and_is_named(keras, tmp_path, monkeypatch):
    steps = [keras.layers.LayerNormalization(name="norm"), keras.layers.Dense(1, "sigmoid")]
    live = randomized(keras.Sequential([keras.Input((4,)), *steps]))
    live.save(path := tmp_path / "model.keras")
    colors = {"name": "color", "type": "category", "values": ["red", "green", "blue"]}
    schema = Schema.model_validate({"features": [*four_numbers("abc").features, colors]})
    rows = inputs_for("table", (4,)).astype(float)
    rows[:, 3] = np.arange(len(rows)) % 3
    for opened in (open_model(path), open_object(live, "live")):
        model = opened.bind(schema)
        assert isinstance(model, OpaqueModel)
        assert "'norm' is a LayerNormalization" in model.reason
        assert_close(model.predict(rows).scores, predict(live, rows))
    monkeypatch.setattr(library, "optional", lambda _: None)
    with pytest.raises(InputError, match=r"'norm' .* Keras, which could run it, cannot be"):
        open_model(path)


def test_a_live_model_of_the_users_own_class_runs_on_keras(keras):
    class Doubler(keras.Model):
        def call(self, x):
            return keras.ops.sigmoid(2 * x[:, :1])

    model = open_object(Doubler(), "live").bind(four_numbers())
    assert model.decide(np.array([[1.0, 0, 0, 0], [-1, 0, 0, 0]])).tolist() == [1, 0]
    assert "Doubler" in model.reason


def test_a_file_is_replayed_on_keras_only_on_request(keras, binary, monkeypatch):
    monkeypatch.delenv("BUTFOR_USE_KERAS", raising=False)
    assert open_model(binary).bind(four_numbers()).library is None
    monkeypatch.setenv("BUTFOR_USE_KERAS", "1")
    model, rows = open_model(binary).bind(four_numbers()), inputs_for("table", (4,))
    assert_close(model.library.scores(rows), model.predict(rows).scores)


def test_named_inputs_are_matched_by_name(keras):
    given = {name: keras.Input((1,), name=name) for name in ("age", "sex")}
    live = keras.Model(given, keras.layers.Subtract()([given["age"], given["sex"]]))
    model, rows = (
        open_object(live, "live").bind(four_numbers(["sex", "age"])),
        np.array([[1.0, 5]]),
    )
    assert model.predict(rows).scores == model.library.scores(rows) == 4
    with pytest.raises(InputError, match="neither by name nor by position"):
        open_object(live, "live").bind(four_numbers(["sex", "years"]))
