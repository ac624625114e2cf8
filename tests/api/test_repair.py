import json

import numpy as np
import pandas as pd
import pytest

import butfor
from butfor._core.formats.keras.create import dense_network_file
from butfor._core.formats.registry import read_network
from butfor._core.graph.decision import Argmax, Threshold
from butfor._core.graph.dense import Dense
from butfor._core.mutate import guided
from butfor._core.mutate.problem import LabeledRows, dense_layers, with_layers
from butfor._core.mutate.tuning import Tuner
from butfor._core.repair import repairing as repair_task
from tests.api import faulty
from tests.mutate import networks

pytestmark = pytest.mark.usefixtures("small_samples")


@pytest.fixture(scope="module")
def repaired(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repair")
    files, _ = faulty.lender(folder)
    original = files["model"].read_bytes()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(repair_task, "_SECONDS_TO_MEASURE", 0.5)
        # The blind network is within the limit here, so the guided one must be asked for.
        patch.setattr(repair_task, "_is_within", lambda *_: False)
        result = butfor.repair(
            **files, protected="sex", out=folder / "guided.h5", blind_out=folder / "blind.h5"
        )
    assert files["model"].read_bytes() == original
    return files, result


def rate_by_brute_force(file):
    graph, (income, debt) = read_network(file).graph, np.mgrid[:101, :101].reshape(2, -1)
    return np.not_equal(
        *(graph.evaluate(np.c_[income, debt, 0 * debt + sex]) > 0.5 for sex in (0, 1))
    ).mean()


def test_the_guided_repair_lowers_the_rate_and_keeps_the_accuracy(repaired):
    _, result = repaired
    before, after = (rate_by_brute_force(each.file) for each in (result.before, result.after))
    assert after < before / 10
    assert result.after.accuracy >= result.before.accuracy - 0.01
    assert result.after.data.flipped < result.before.data.flipped
    for standing, rate in ((result.before, before), (result.after, after)):
        assert standing.rate.lower - 1e-12 <= rate <= standing.rate.upper + 1e-12


def test_the_guided_repair_does_not_cut_off_the_protected_input(repaired):
    _, result = repaired
    before, after = (
        list(dense_layers(read_network(each.file).graph).values())
        for each in (result.before, result.after)
    )
    assert (before[0].weights[2] == after[0].weights[2]).all()
    moved = sum((a.weights != b.weights).sum() for a, b in zip(before, after, strict=True))
    assert 0 < moved == sum(result.after.tuned.values()) < result.weights


def test_the_blind_network_is_proved_fair_by_an_audit_of_its_file(repaired):
    files, result = repaired
    assert (result.blind.proof, rate_by_brute_force(result.blind.file)) == ("structure", 0)
    assert result.blind.accuracy >= result.before.accuracy
    audit = butfor.audit(result.blind.file, schema=files["schema"], protected="sex")
    assert audit.verdict == "fair"


def test_the_report_compares_all_three_with_each_groups_approval(repaired):
    _, result = repaired
    for text in (str(result), result.to_html()):
        assert all(
            words in text
            for words in (
                "Repaired",
                "Guided",
                "Blind",
                "Approved: female",
                "Approval ratio",
                "0%, proved",
            )
        )


def test_repaired_files_load_in_keras_and_predict_the_same(repaired):
    keras = pytest.importorskip("keras")
    rows = np.random.default_rng(0).integers((101, 101, 2), size=(200, 3)).astype(np.float32)
    for standing in (repaired[1].after, repaired[1].blind):
        theirs = np.asarray(keras.saving.load_model(standing.file, compile=False)(rows))
        assert theirs == pytest.approx(read_network(standing.file).graph.evaluate(rows), abs=1e-4)


def test_labels_that_are_unfair_themselves_limit_the_repair_and_the_report_says_so(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(repair_task, "_SECONDS_TO_MEASURE", 0.2)
    monkeypatch.setattr(guided, "_ATTEMPTS", 1)
    files, _ = faulty.lender(tmp_path, bias=40)
    table = pd.read_csv(files["data"])
    scores = read_network(files["model"]).graph.evaluate(
        np.c_[table.income, table.debt, table.sex == "male"]
    )
    files["data"] = table.assign(loan=np.where(scores[:, 0] > 0.5, "approved", "refused"))
    result = butfor.repair(**files, protected="sex", out=tmp_path / "new.h5")
    assert result.after.accuracy >= 0.98 > result.blind.accuracy
    assert not str(result).startswith("Repaired")
    assert "labels themselves may depend on it" in result.to_html()


def test_a_fair_network_is_left_as_it_is(tmp_path):
    files, _ = faulty.lender(tmp_path, bias=0)
    result = butfor.repair(**files, protected="sex", out=tmp_path / "new.h5")
    assert str(result).startswith("Nothing to repair") and not result.after.tuned


def test_the_blind_network_is_written_where_it_is_within_the_limit_even_with_no_time(tmp_path):
    files, _ = faulty.lender(tmp_path)
    result = butfor.repair(**files, protected="sex", out=tmp_path / "new.h5", seconds=0)
    assert result.cut_short and result.guided.file is None and not result.guided.tuned
    assert (result.after.proof, rate_by_brute_force(tmp_path / "new.h5")) == ("structure", 0)
    assert result.after.accuracy >= result.before.accuracy - 0.01


def test_a_label_with_one_class_is_refused(tmp_path):
    files, _ = faulty.lender(tmp_path)
    files["data"] = pd.read_csv(files["data"]).assign(loan="refused")
    for protected in ("sex", None):
        with pytest.raises(butfor.InputError, match="every true outcome is the same"):
            butfor.repair(**files, protected=protected, out=tmp_path / "new.h5")
    assert not (tmp_path / "new.h5").exists()


def test_two_faults_are_repaired_one_after_the_other(tmp_path, cli):
    model, inputs, shares = faulty.swapped_activation(
        tmp_path, ("tanh", "tanh", "sigmoid"), ("tanh", "relu", "linear"), rows=1200
    )
    np.save(tmp_path / "x.npy", inputs)
    np.save(tmp_path / "y.npy", shares > 0.5)
    arrays = ("--inputs", tmp_path / "x.npy", "--targets", tmp_path / "y.npy")
    run = cli(
        "repair",
        model,
        *arrays,
        "--out",
        tmp_path / "new.h5",
        "--json",
        tmp_path / "r.json",
        "--html",
        tmp_path / "r.html",
    )
    report = json.loads((tmp_path / "r.json").read_text())
    assert run.status == 0 and run.out.startswith("Repaired")
    assert [(each["layer"], each["change"]) for each in report["changes"]] == [
        ("dense_3", "linear → sigmoid"),
        ("dense_2", "relu → tanh"),
    ]
    assert (report["after"]["accuracy"], report["held_out"]) == (1, 300)
    assert read_network(tmp_path / "new.h5").graph.evaluate(inputs) == pytest.approx(
        shares, abs=1e-5
    )


def test_a_layer_too_many_is_deleted_from_a_keras_file(tmp_path):
    keras = pytest.importorskip("keras")
    random, dense = np.random.default_rng(0), keras.layers.Dense
    model = keras.Sequential(
        [keras.Input((3,)), dense(4, "tanh"), dense(4, name="extra"), dense(3)]
    )
    model.set_weights([random.normal(size=array.shape) for array in model.get_weights()])
    model.save(tmp_path / "m.keras")
    inputs = random.normal(size=(200, 3)).astype(np.float32)
    targets = np.asarray(model.layers[2](model.layers[0](inputs)))
    result = butfor.repair(
        tmp_path / "m.keras", inputs=inputs, targets=targets, out=tmp_path / "new.keras"
    )
    assert [(each.layer, each.change) for each in result.changes] == [("extra", "delete the layer")]
    assert np.asarray(keras.saving.load_model(tmp_path / "new.keras")(inputs)) == pytest.approx(
        targets, abs=1e-5
    )


def test_an_onnx_network_is_repaired_into_onnx(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    from butfor._core.formats.onnx.write import serialize

    sound, wrong = ("tanh", "tanh", "linear"), ("relu", "tanh", "linear")
    model, inputs, targets = faulty.swapped_activation(tmp_path, sound, wrong)
    (tmp_path / "m.onnx").write_bytes(serialize(read_network(model).graph))
    table = pd.DataFrame(inputs, columns=list("abcd")).assign(price=targets)
    butfor.repair(tmp_path / "m.onnx", data=table, label="price", out=tmp_path / "new.onnx")
    session = runtime.InferenceSession(tmp_path / "new.onnx")
    (theirs,) = session.run(None, {session.get_inputs()[0].name: inputs.astype(np.float32)})
    assert theirs == pytest.approx(targets, abs=1e-4)


def test_a_one_hot_feature_of_three_classes_is_repaired(tmp_path, monkeypatch):
    monkeypatch.setattr(repair_task, "_SECONDS_TO_MEASURE", 0.2)
    random = np.random.default_rng(0)
    files, _ = faulty.lender(tmp_path)
    schema = faulty.SCHEMA.replace('"male"] }', '"male"], columns = ["f", "m"] }')
    files["schema"].write_text(schema.replace('["refused", ', '["refused", "review", '))
    first = np.array([[0.1, 0, 0.02], [0, 0.1, 0], [0, 0, 0], [0, 0, 1.5]])
    second = np.array([[-0.8, 0, 0.8], [1, 0, -1], [-1, 0, 1]])
    layers = [(first, np.zeros(3), "relu"), (second, [0.75, 2, -0.75], "softmax")]
    files["model"].write_bytes(dense_network_file(layers))
    table = pd.read_csv(files["data"])
    grade = np.digitize(table.income - table.debt + random.normal(0, 3, len(table)), (-20, 20))
    files["data"] = table.assign(loan=np.array(["refused", "review", "approved"])[grade])
    result = butfor.repair(**files, protected="sex", out=tmp_path / "new.h5")
    assert result.after.data.flipped < result.before.data.flipped / 5
    assert result.blind.proof == "structure"
    passed = butfor.locate(**files | {"model": tmp_path / "new.h5"}).tests.passing
    assert passed / len(table) == pytest.approx(result.after.accuracy, abs=0.05)


def test_giving_everyone_the_commonest_class_is_no_repair(tmp_path):
    names = ("tanh", "tanh", "sigmoid")
    model, inputs, _ = faulty.swapped_activation(tmp_path, names, names)
    mostly_one = np.arange(len(inputs)) % 50 > 0
    butfor.repair(model, inputs=inputs, targets=mostly_one, out=tmp_path / "new.h5")
    assert np.ptp(np.rint(read_network(tmp_path / "new.h5").graph.evaluate(inputs))) > 0


def test_labels_that_are_noise_confirm_no_change(tmp_path):
    names = ("tanh", "tanh", "sigmoid")
    model, inputs, _ = faulty.swapped_activation(tmp_path, names, names)
    noise = np.random.default_rng(0).integers(2, size=len(inputs))
    result = butfor.repair(model, inputs=inputs, targets=noise, out=tmp_path / "new.h5")
    assert not result.changes and "no change was confirmed" in str(result)


def test_what_would_overwrite_or_cannot_work_is_refused_before_any_file_is_written(tmp_path):
    files, _ = faulty.lender(tmp_path)
    (tmp_path / "link.h5").symlink_to(files["model"])
    table, present = pd.read_csv(files["data"]), set(tmp_path.iterdir())
    for wrong, message in (
        ({"out": files["model"]}, "also an input"),
        ({"out": tmp_path / "link.h5"}, "also an input"),
        ({"blind_out": tmp_path / "new.h5"}, "another output"),
        ({"out": tmp_path / "new.onnx"}, r"must end in \.h5"),
        ({"max_loss": 1}, "0.01 for one point"),
        ({"data": None}, "Give a table"),
        ({"data": table.drop(columns="loan")}, "no column 'loan'"),
        ({"data": table[:20]}, "at least 50"),
        ({"delta": 0.1}, "only a classifier"),
        ({"protected": None, "blind_out": tmp_path / "b.h5"}, "needs `protected`"),
    ):
        with pytest.raises(butfor.InputError, match=message):
            butfor.repair(**files | {"protected": "sex", "out": tmp_path / "new.h5"} | wrong)
    assert set(tmp_path.iterdir()) == present


@pytest.mark.parametrize(
    ("outputs", "last", "rule"), [(3, "softmax", Argmax()), (1, "sigmoid", Threshold())]
)
def test_the_tuners_gradient_is_that_of_its_loss(outputs, last, rule):
    graph = networks.graph_of(
        lambda s: s.dense(s.dense(s.input, 3, "tanh", "a"), outputs, last, "b")
    )
    random = np.random.default_rng(0)
    half = random.normal(size=(5, 4))
    examples = LabeledRows(
        np.concatenate([half, -half]), random.integers(2, size=10)
    )  # of mean zero
    pairs, pull = random.normal(size=(6, 2, 4)), random.random(6)
    tuner, position = Tuner(graph, rule), min(dense_layers(graph))
    tuner.calibrate(
        examples.rows, {p: np.ones(d.weights.shape, bool) for p, d in dense_layers(graph).items()}
    )

    def loss(array):
        changed = with_layers(graph, {position: Dense(array[:-1], array[-1])})

        def shares(rows):
            scores = changed.evaluate(rows)
            return scores if outputs > 1 else np.c_[1 - scores, scores]

        gaps = np.abs(shares(pairs[:, 0]) - shares(pairs[:, 1])).sum(axis=1) / 2
        return (pull * gaps).mean() - np.log(
            shares(examples.rows)[range(10), examples.labels]
        ).mean()

    at, direction = tuner.arrays[position], random.normal(size=(5, 3))
    slope = (loss(at + 1e-6 * direction) - loss(at - 1e-6 * direction)) / 2e-6
    assert (tuner.gradient(examples, pairs, pull)[position] * direction).sum() == pytest.approx(
        slope
    )
