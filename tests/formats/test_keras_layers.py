"""Keras files are read, and written back, so that they compute what Keras computes."""

import zipfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from butfor._core.errors import InputError, UnsupportedError
from butfor._core.formats.registry import read_network
from butfor._core.graph.activations import Activation
from butfor._core.graph.columnwise import Arithmetic
from butfor._core.graph.dense import Dense
from butfor._core.graph.sequences import GRU, LSTM, Embedding
from butfor._core.graph.windows import Convolution, Pooling
from tests.formats.edits import assert_close, changed, duplicated, without
from tests.formats.keras_models import MODELS, inputs_for, predict, quick_keras, randomized

pytestmark = pytest.mark.filterwarnings("ignore")
SUFFIXES = (".h5", ".keras")


@pytest.fixture(scope="module")
def keras():
    with quick_keras() as module:
        yield module


@pytest.fixture(scope="module")
def saved(keras, tmp_path_factory):
    """Give the path of a model in each version and format, and what that version predicts."""
    folder = tmp_path_factory.mktemp("keras")
    zipfile.ZipFile(Path(__file__).parent / "recorded" / "keras2.zip").extractall(folder / "2")

    @cache
    def save(name):
        model = randomized(MODELS[name](keras))
        for suffix in SUFFIXES:
            model.save(folder / f"{name}{suffix}")
        return model

    def find(name, version, suffix):
        if version == 2:
            return folder / "2" / f"{name}{suffix}", lambda _: np.load(folder / "2" / f"{name}.npy")
        model = save(name)
        return folder / f"{name}{suffix}", lambda x: predict(model, x)

    return find


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("name", MODELS)
def test_a_file_scores_as_in_the_keras_that_saved_it(saved, name, version, suffix):
    path, theirs = saved(name, version, suffix)
    graph = read_network(path).graph
    x = inputs_for(name, graph.nodes[0].shape)
    assert_close(graph.evaluate(x), theirs(x))


def test_the_two_versions_mean_different_hard_sigmoids(saved):
    one = np.ones((1, 1))
    old, new = (read_network(saved("binary", v, ".h5")[0]).activations for v in (2, 3))
    assert old["hard_sigmoid"].apply(one) == pytest.approx(0.7)
    assert new["hard_sigmoid"].apply(one) == pytest.approx(2 / 3)


def test_channels_may_come_first(keras):
    layers, first = keras.layers, {"data_format": "channels_first"}
    steps = [layers.Conv2D(3, 2, activation="relu", **first), layers.MaxPooling2D(**first)]
    steps += [layers.BatchNormalization(axis=1), layers.Flatten(**first)]
    model = randomized(keras.Sequential([keras.Input((2, 5, 7)), *steps]))
    x = inputs_for("image", (2, 5, 7))
    assert_close(read_network(model).graph.evaluate(x), predict(model, x))


def test_three_dimensions_give_what_keras_gives(keras):
    layers = keras.layers
    steps = [layers.ZeroPadding3D(((0, 1), (1, 0), (0, 0))), layers.Conv3D(3, (2, 1, 2), (1, 2, 1))]
    steps += [layers.SpatialDropout3D(0.1), layers.MaxPooling3D(padding="same")]
    steps += [layers.AveragePooling3D((1, 2, 1)), layers.GlobalMaxPooling3D()]
    model = randomized(keras.Sequential([keras.Input((4, 6, 5, 2)), *steps]))
    x = np.random.default_rng(0).normal(size=(5, 4, 6, 5, 2))
    assert_close(read_network(model).graph.evaluate(x), predict(model, x))


@pytest.mark.parametrize(("value", "functional"), [(0, True), (-1, True), (-1, False)])
def test_masking_skips_the_steps_that_keras_skips(keras, value, functional):
    layers, given = keras.layers, keras.Input((4, 2))
    steps = [layers.Masking(value), layers.Dense(3), layers.SimpleRNN(2)]
    model = randomized(
        keras.Model(given, steps[2](steps[1](steps[0](given))))
        if functional
        else keras.Sequential([given, *steps])
    )
    x = np.random.default_rng(0).integers(-1, 1, size=(30, 4, 2)).astype(np.float32)
    assert_close(read_network(model).graph.evaluate(x), predict(model, x))


def test_a_mask_that_releases_of_keras_3_treat_differently_is_not_guessed(keras):
    layers = keras.layers
    stack = [layers.Embedding(5, 2, mask_zero=True), layers.GRU(2, return_sequences=True)]
    with pytest.raises(InputError, match="'second' follows a masked recurrent layer"):
        read_network(keras.Sequential([keras.Input((3,)), *stack, layers.GRU(2, name="second")]))


def _binary_edit(graph):
    graph = changed(graph, "square", Dense, lambda d: Dense(d.weights * 2, d.bias + 1))
    graph = changed(graph, "first", Activation, lambda _: Activation("softsign"))
    graph = changed(graph, "leak", Activation, lambda _: Activation("selu"))
    return duplicated(graph, "square")


def _image_edit(graph):
    graph = changed(graph, "wide", Convolution, lambda c: replace(c, weights=c.weights[:, :2] + 1))
    graph = changed(graph, "spaced", Convolution, lambda c: replace(c, bias=c.bias + 1))
    return changed(graph, "pool", Pooling, lambda _: Pooling("max", (3, 2), (1, 2), "valid"))


def _text_edit(graph):
    graph = changed(graph, "tokens", Embedding, lambda e: Embedding(e.weights / 2))
    graph = changed(graph, "gru", GRU, lambda g: replace(g, bias=g.bias + 1))
    graph = changed(graph, "both/backward", GRU, lambda g: replace(g, recurrent=-g.recurrent))
    return changed(graph, "lstm", LSTM, lambda g: replace(g, activation=Activation("softsign")))


@pytest.mark.parametrize(
    ("name", "edit", "version", "suffix"),
    [
        ("binary", _binary_edit, 2, ".h5"),
        ("binary", _binary_edit, 2, ".keras"),
        ("binary", lambda graph: without(graph, "square"), 3, ".keras"),
        ("residual", lambda graph: duplicated(graph, "square"), 2, ".keras"),
        ("residual", lambda graph: duplicated(graph, "stem"), 3, ".h5"),
        ("residual", lambda graph: without(graph, "stem"), 2, ".h5"),
        ("residual", lambda graph: without(graph, "last"), 3, ".keras"),
        ("tangled", lambda graph: graph, 2, ".h5"),
        ("tangled", lambda graph: graph, 3, ".keras"),
        ("image", _image_edit, 3, ".keras"),
        ("text", _text_edit, 2, ".h5"),
    ],
)
def test_a_written_file_predicts_the_same_in_keras_3(
    keras, saved, tmp_path, name, edit, version, suffix
):
    network = read_network(saved(name, version, suffix)[0])
    graph, out = edit(network.graph), tmp_path / f"changed{suffix}"
    network.write(graph, out)
    x = inputs_for(name, graph.nodes[0].shape)
    assert_close(predict(keras.models.load_model(out), x), graph.evaluate(x))
    assert_close(read_network(out).graph.evaluate(x), graph.evaluate(x))


def test_an_old_file_with_no_input_layer_is_written_with_one(keras, shared, tmp_path):
    network = read_network(shared / "nets" / "AC-13.h5")
    network.write(network.graph, tmp_path / "same.h5")
    x = inputs_for("table", (12,))
    model = keras.models.load_model(tmp_path / "same.h5")
    assert_close(predict(model, x), network.graph.evaluate(x))


def test_a_change_that_the_format_cannot_hold_is_refused(saved, tmp_path):
    network = read_network(saved("binary", 2, ".h5")[0])
    norm = next(n.source for n in network.graph.nodes if isinstance(n.operation, Arithmetic))
    graph = changed(network.graph, norm, Arithmetic, lambda a: replace(a, kind="maximum"))
    with pytest.raises(UnsupportedError, match=norm):
        network.write(graph, tmp_path / "changed.h5")
    with pytest.raises(InputError, match=r"must end in \.h5"):
        network.write(network.graph, tmp_path / "changed.keras")
    assert not list(tmp_path.iterdir())
