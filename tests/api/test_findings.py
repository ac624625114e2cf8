import json

import h5py
import numpy as np
import pandas as pd
import pytest

import butfor
from butfor._core.formats.keras.create import dense_network_file
from butfor._core.formats.registry import read_network
from butfor._core.formats.training import LayerSettings
from butfor._core.mutate import refit
from butfor._core.repair.source import Script

X = np.random.default_rng(0).uniform(-1, 1, (450, 3))
SIDE, RING = 1 * (X[:, 0] > 0), 1 * (np.square(X[:, :2]).sum(axis=1) < 0.6)
THIRDS, LINE = np.digitize(X[:, 0], (-0.3, 0.3)), 3 * X[:, 0] - X[:, 1]
LOGITS = {"class_name": "BinaryCrossentropy", "config": {"from_logits": True}}
BINARY, ONE_HOT = "binary_crossentropy", "categorical_crossentropy"


@pytest.fixture(autouse=True)
def short_refits(monkeypatch):
    monkeypatch.setattr(refit, "_MOST_STEPS", 200)


def saved(folder, layers, loss):
    (file := folder / "model.h5").write_bytes(dense_network_file(layers))
    with h5py.File(file, "r+") as content:
        content.attrs["training_config"] = json.dumps({"loss": loss})
    return file


def drawn(*stack):
    """Layers with random weights, from each one's units, activation and bias."""
    rng, layers, width = np.random.default_rng(1), [], X.shape[1]
    for units, activation, *bias in stack:
        layers.append((rng.normal(size=(width, units)), np.full(units, bias or 0.1), activation))
        width = units
    return layers


def located(model, targets, inputs=X, **options):
    return butfor.locate(model, inputs=inputs, targets=targets, select=0.02, workers=1, **options)


RELU, YES = (16, "relu"), (1, "sigmoid")
FAULTS = [
    ([RELU, (1, "softmax")], BINARY, X, SIDE, "dense_2 single-softmax", "use sigmoid"),
    ([RELU, YES], "mse", X, 1e5 * LINE, "dense_2 reach", "remove the sigmoid and standardize"),
    ([RELU, (2, "softmax")], BINARY, X, X[:, :2] > 0, "dense_2 reach", "use sigmoid"),
    ([RELU, YES], "mse", X, 2 * SIDE - 1, "dense_2 reach", "use tanh"),
    ([RELU, (3, "relu")], ONE_HOT, X, np.eye(3)[THIRDS], "dense_2 loss", "use softmax"),
    ([RELU, YES], ONE_HOT, X, SIDE, "dense_2 loss", f"train with the loss {BINARY}"),
    ([RELU, YES], LOGITS, X, SIDE, "dense_2 loss", "remove the sigmoid"),
    ([RELU, YES], BINARY, X, THIRDS, "dense_2 shape", "give it 3 units, use softmax"),
    ([RELU, YES], "mse", X, np.eye(3)[THIRDS], "dense_2 shape", "give it 3 units, use softmax"),
    ([RELU, (3, "linear")], "mse", X, LINE, "dense_2 shape", "give it one unit"),
    ([RELU, (1, "linear")], "mse", X, X[:, :2], "dense_2 shape", "give it 2 units"),
    ([(16, "linear"), YES], BINARY, X, RING, "dense_1 linear", "use relu"),
    ([YES], BINARY, X, RING, "dense_1 linear", "add a dense layer"),
    ([(1, "relu"), YES], BINARY, X, RING, "dense_1 narrow", "give it 32 units"),
    ([RELU, (16, "relu", -99), YES], BINARY, X, RING, "dense_2 dead", "use leaky_relu"),
    ([(16, "tanh", 99), YES], BINARY, X, RING, "dense_1 saturated", "use relu"),
    ([RELU, YES], BINARY, 500 * X + 2000, RING, "dense_1 input-scale", "standardize the inputs"),
    ([RELU, (1, "sigmoid", np.nan)], BINARY, X, SIDE, "dense_2 not-finite", "lower the learning"),
]


@pytest.mark.parametrize(
    ("stack", "loss", "inputs", "targets", "fault", "edit"), FAULTS, ids=[f[4] for f in FAULTS]
)
def test_a_fault_is_named_with_an_edit_that_a_refit_confirms(
    tmp_path, stack, loss, inputs, targets, fault, edit
):
    result = located(saved(tmp_path, drawn(*stack), loss), targets, inputs)
    (found,) = result.findings
    assert (f"{found.layer} {found.kind}", found.confirmed) == (fault, True)
    assert found.edit.startswith(edit) and found.refit.after < result.tests.loss_of_guessing / 2
    assert (result.layers[0].name, result.layers[0].tied) == (found.layer, False)
    assert found.cause in result.to_html()
    assert butfor.LocateResult.model_validate_json(result.to_json()).findings == result.findings


def side_network(last):
    """The sign of the first input, by a stack that is linear, narrow and sound."""
    return [(np.eye(3), np.full(3, 0.1), "linear"), (np.c_[[9.0, 0, 0]], [-0.9], last)]


@pytest.mark.parametrize(("last", "loss"), [("sigmoid", BINARY), ("linear", LOGITS)])
def test_a_sound_network_gets_no_finding_though_its_labels_are_noisy(tmp_path, last, loss):
    noisy = SIDE ^ (np.arange(len(X)) % 6 == 0)
    result = located(saved(tmp_path, side_network(last), loss), noisy)
    assert (result.tests.failing, result.findings, result.longer_training) == (75, (), None)
    assert str(result).startswith("No fault was found")


def test_a_logit_is_read_by_its_sign_in_a_table_too(tmp_path):
    table = pd.DataFrame(X, columns=list("abc")).assign(label=SIDE)
    model = saved(tmp_path, side_network("linear"), LOGITS)
    assert butfor.locate(model, data=table, label="label").tests.failing == 0


def test_a_table_of_prices_shows_that_a_sigmoid_cannot_reach_them(tmp_path):
    table = pd.DataFrame(X, columns=list("abc")).assign(price=LINE)
    result = butfor.locate(saved(tmp_path, drawn(RELU, YES), "mse"), data=table, label="price")
    assert result.findings[0].edit == "remove the sigmoid"
    assert result.tests.delta == pytest.approx(LINE.std() / 10, rel=0.05)


def test_too_little_training_is_no_layers_fault(tmp_path):
    result = located(saved(tmp_path, drawn(RELU, YES), BINARY), RING)
    assert not result.findings and "needs more training" in str(result)


def test_four_tests_give_a_finding_that_cannot_be_confirmed(tmp_path):
    corners = np.array([[0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1]])
    model = saved(tmp_path, drawn((4, "linear"), (1, "sigmoid", 50)), BINARY)
    (found,) = located(model, [0, 1, 1, 0], corners).findings
    assert (found.kind, found.refit, found.confirmed) == ("linear", None, False)


def test_a_regression_is_scored_by_the_loss_that_a_mutant_takes_away(tmp_path):
    layers = [(np.eye(3), np.full(3, 0.1), "tanh"), (np.c_[[1.0, 1, 1]], [0.1], "linear")]
    exact = np.tanh(X + 0.1).sum(axis=1) + 0.1
    result = butfor.locate(saved(tmp_path, layers, "mse"), inputs=X, targets=exact + 1.25, delta=0)
    assert not result.tests.passing and result.layers[0].name == "dense_2"
    assert result.layers[0].score == pytest.approx(1 - (0.25 / 1.25) ** 2, abs=1e-4)


def test_repair_makes_two_edits_and_keras_runs_the_file_on_raw_inputs(tmp_path):
    keras = pytest.importorskip("keras")
    model, raw = saved(tmp_path, drawn(RELU, (1, "softmax")), BINARY), 500 * X + 2000
    result = butfor.repair(model, inputs=raw, targets=RING, out=tmp_path / "new.h5", workers=1)
    assert [found.kind for found in result.findings] == ["single-softmax", "input-scale"]
    theirs = np.asarray(keras.saving.load_model(tmp_path / "new.h5")(raw.astype(np.float32)))
    assert (np.rint(theirs[:, 0]) == RING).mean() > 0.9 and str(result).startswith("Repaired")


def test_repair_ends_a_recurrent_network_in_a_dense_layer(tmp_path):
    keras = pytest.importorskip("keras")
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((3, 1)), keras.layers.SimpleRNN(1, name="last")])
    model.compile(loss="mse")
    targets = 9 + X[:, 2]
    result = butfor.repair(model, inputs=X, targets=targets, out=tmp_path / "new.keras", workers=1)
    assert result.findings[0].edit == "end in a dense layer of one unit"
    theirs = keras.saving.load_model(tmp_path / "new.keras")(X[..., None].astype(np.float32))
    assert np.abs(np.asarray(theirs)[:, 0] - targets).mean() < 0.1


def test_a_network_that_diverged_is_repaired_and_still_refused_elsewhere(tmp_path):
    model = saved(tmp_path, drawn((16, "relu", np.nan), (1, "linear")), "mse")
    result = butfor.repair(model, inputs=X, targets=LINE, out=tmp_path / "new.h5", workers=1)
    assert result.after.loss < 0.01
    table = pd.DataFrame(X, columns=list("abc")).assign(price=LINE)
    assert butfor.locate(model, data=table, label="price").findings[0].kind == "not-finite"
    with pytest.raises(butfor.InputError, match="not finite"):
        read_network(model)


def test_a_pytorch_module_gets_findings_with_the_loss_and_lines_of_its_script(tmp_path):
    torch = pytest.importorskip("torch")
    (script := tmp_path / "train.py").write_text(
        "raise SystemExit\nnet = nn.Sequential(\n    nn.Linear(3, 1),\n    nn.Sigmoid())\n"
        "loss = nn.BCEWithLogitsLoss()\n"
    )
    logit = torch.nn.Linear(3, 1)
    logit.weight.data[:], logit.bias.data[:] = torch.tensor([9.0, 0, 0]), 0
    sound = located(logit, SIDE)
    assert (sound.tests.failing, sound.findings) == (0, ())
    (found,) = located(torch.nn.Sequential(logit, torch.nn.Sigmoid()), SIDE, source=script).findings
    assert (found.layer, found.line, found.edit) == ("0", 3, "remove the sigmoid")


def test_the_command_gives_the_contracts_fields_and_refuses_a_script_it_cannot_parse(tmp_path, cli):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", SIDE)
    model, script = saved(tmp_path, drawn(RELU, (1, "softmax")), None), tmp_path / "train.py"
    asked = ("--inputs", tmp_path / "x.npy", "--targets", tmp_path / "y.npy", "--source", script)
    script.write_text("m.add(Dense(16))\r\n\r\nm.add(Dense(1, activation='softmax'))", "utf-8-sig")
    (found,) = json.loads(cli("locate", model, *asked, "--json", "-").out)["findings"]
    cause = "softmax over one unit is always 1"
    wanted = {"layer": "dense_2", "cause": cause, "edit": "use sigmoid", "line": 3}
    assert wanted.items() <= found.items()
    script.write_text("\nprint 'old'")
    run = cli("locate", model, *asked)
    assert run.status == 2 and "line 2: is not Python 3" in " ".join(run.err.split())


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("from keras.layers import Dense as D\nD(8)\nD(units=8)\nD(n)", [2, 3, 4]),
        ("y = Dense(1)(\n  Dense(8)(\n    Dense(8)(x)))", [3, 2, 1]),
        ("for n in (8, 8):\n    add(Dense(n))\nadd(Dense(1))", [2, 2, 3]),
        ("Dense(4)\nDense(1)\nDense(8)\nDense(8)\nDense(1)", [3, 4, 5]),
        ("Dense(n)\nDense(n)\nDense(n, name='b')\nDense(n)", [None, 3, None]),
    ],
    ids=["alias", "nested", "loop", "two models", "only a name tells"],
)
def test_a_line_is_given_only_if_the_script_leaves_no_doubt(tmp_path, text, lines):
    (tmp_path / "train.py").write_text(text)
    layers = {name: LayerSettings("Dense", n) for name, n in zip("abc", (8, 8, 1), strict=True)}
    found = Script.read(tmp_path / "train.py").lines(layers)
    assert [found.get(name) for name in layers] == lines
