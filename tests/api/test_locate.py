import csv
import json
import signal

import numpy as np
import pandas as pd
import pytest

import butfor
from butfor._core.formats.keras.create import dense_network_file
from tests.api import faulty

SOUND = ("tanh", "tanh", "linear")


@pytest.fixture
def regression(tmp_path):
    return faulty.swapped_activation(tmp_path, SOUND, ("tanh", "tanh", "relu"))


@pytest.fixture
def classifier(tmp_path):
    return faulty.swapped_activation(
        tmp_path, ("tanh", "tanh", "softmax"), ("tanh", "relu", "softmax"), 3
    )


def test_the_fix_of_a_regression_is_named_and_confirmed(regression):
    model, inputs, targets = regression
    result = butfor.locate(model, inputs=inputs, targets=targets, delta=0.001)
    negative = int((targets < -0.001).sum())
    assert (result.tests.kind, result.tests.failing) == ("regression", negative)
    assert (result.layers[0].name, result.layers[0].tied) == ("dense_3", False)
    assert result.mutants == 8 * (8 + 6 + 1) + 3 * 12
    assert (
        f"dense_3: relu → linear {negative} 0 {result.changes[0].held_out.fixed} fixed, 0 broken"
        in " ".join(str(result).split())
    )
    assert 0 < result.changes[0].held_out.fixed < negative


def test_classes_may_be_indices_one_hot_or_probabilities(classifier):
    model, inputs, shares = classifier
    indices = shares.argmax(axis=1)
    results = [
        butfor.locate(model, inputs=inputs, targets=targets, task=task)
        for targets, task in (
            (indices, None),
            (indices[:, None], None),
            (np.eye(3)[indices], None),
            (shares, "class"),
        )
    ]
    assert all(result.layers == results[0].layers for result in results)
    best = results[0].changes[0]
    assert (best.layer, best.change, best.broken) == ("dense_2", "relu → tanh", 0)
    assert results[0].layers[0].name == "dense_2"


def test_the_command_writes_the_contract_and_a_matrix_that_gives_its_scores(
    classifier, cli, tmp_path
):
    model, inputs, shares = classifier
    np.save(tmp_path / "x.npy", inputs)
    np.save(tmp_path / "y.npy", shares.argmax(axis=1))
    arrays = ("--inputs", tmp_path / "x.npy", "--targets", tmp_path / "y.npy")
    run = cli(
        "locate",
        model,
        *arrays,
        "--json",
        "-",
        "--matrix",
        tmp_path / "m.csv",
        "--formula",
        "ochiai-2-mean",
        "--html",
        tmp_path / "r.html",
    )
    report = json.loads(run.out)
    scores = [layer["score"] for layer in report["layers"]]
    assert (run.status, report["format"], scores) == (0, 1, sorted(scores, reverse=True))
    table = pd.read_csv(tmp_path / "m.csv")
    fails, cells = table.iloc[0, 3:].to_numpy(bool), table.iloc[1:, 3:].to_numpy()
    assert (len(cells), np.isnan(cells).all(axis=1).sum()) == (
        report["mutants"],
        report["nonviable"],
    )
    changed = cells >= 2
    ochiai = changed[:, fails].sum(axis=1) / np.sqrt(
        np.maximum(changed.sum(axis=1), 1) * fails.sum()
    )
    for layer in report["layers"]:
        assert layer["score"] == pytest.approx(ochiai[table.layer[1:] == layer["name"]].mean())
    assert (tmp_path / "r.html").read_text().count('title="neuron ') == 8 + 6 + 3


def test_a_layers_name_stays_text_in_the_page_and_the_matrix(regression, tmp_path):
    import h5py

    model, inputs, targets = regression
    name = "=1+1,<b>"
    with h5py.File(model, "r+") as file:
        file.attrs["model_config"] = file.attrs["model_config"].replace("dense_3", name)
        file["model_weights"].move("dense_3", name)
        file["model_weights"].attrs["layer_names"] = ["dense_1", "dense_2", name]
    result = butfor.locate(model, inputs=inputs, targets=targets, matrix=tmp_path / "m.csv")
    assert result.layers[0].name == name
    assert "<b>" not in result.to_html()
    with (tmp_path / "m.csv").open(encoding="utf-8") as file:
        assert {line[0] for line in csv.reader(file)} == {
            "layer",
            "",
            "dense_1",
            "dense_2",
            f"'{name}",
        }


@pytest.mark.parametrize("depth", [0, 1, 2])
def test_a_layer_that_throws_the_answer_away_is_found_though_no_mutant_mends_it(tmp_path, depth):
    random = np.random.default_rng(0)
    layers = [
        (np.linalg.qr(random.normal(size=(3, 3)))[0], np.zeros(3), "linear") for _ in range(4)
    ]
    inputs = random.normal(size=(400, 3))
    targets = faulty.forward(layers, inputs)
    layers[depth] = (
        np.outer(*random.normal(size=(2, 3))) / 3,
        np.zeros(3),
        "linear",
    )  # of rank one
    (tmp_path / "m.h5").write_bytes(dense_network_file(layers))
    result = butfor.locate(tmp_path / "m.h5", inputs=inputs, targets=targets)
    assert (result.layers[0].name, result.layers[0].tied) == (f"dense_{depth + 1}", False)
    assert result.findings[0].kind == "collapsed" and not any(c.confirmed for c in result.changes)


def test_layers_that_cannot_be_told_apart_are_tied(tmp_path):
    doubling = [(np.full((1, 1), 2.0), np.zeros(1), "linear")] * 2
    (tmp_path / "m.h5").write_bytes(dense_network_file(doubling))
    inputs = np.linspace(1, 2, 30)
    result = butfor.locate(
        tmp_path / "m.h5", inputs=inputs, targets=2 * inputs, formula="ochiai-1-max"
    )
    assert [(layer.rank, layer.tied) for layer in result.layers] == [(1, True), (1, True)]
    assert "tied: dense_2 and dense_1" in str(result)
    assert "No test passes" in str(result)
    assert result.changes[0].confirmed


def test_with_no_failing_test_it_says_what_the_outcomes_depend_on(tmp_path):
    model, inputs, targets = faulty.swapped_activation(tmp_path, SOUND, SOUND)
    result = butfor.locate(model, inputs=inputs, targets=targets, delta=0.001)
    assert str(result).startswith("No test fails")
    assert not result.changes
    assert all(layer.score == 0 and layer.tied and layer.influence > 0.5 for layer in result.layers)
    assert "Suspicion needs a failing test" in result.to_html()


def test_a_delta_that_nothing_meets_is_pointed_out(regression):
    model, inputs, targets = regression
    result = butfor.locate(model, inputs=inputs, targets=np.maximum(targets, 0) + 0.37)
    assert "median error is 0.37" in str(result)


def test_a_share_of_the_mutants_and_a_spent_budget_are_accounted_for(regression):
    model, inputs, targets = regression
    half = butfor.locate(model, inputs=inputs, targets=targets, select=0.5)
    assert (half.mutants, half.unselected) == (78, 78)
    none = butfor.locate(model, inputs=inputs, targets=targets, seconds=0)
    assert (none.mutants, none.unfinished) == (0, 156)
    assert [(found.layer, found.refit) for found in none.findings] == [("dense_3", None)]
    none = butfor.locate(model, inputs=inputs, targets=np.abs(targets), seconds=0)
    assert "No mutant was run" in str(none) and "No mutant was run" in none.to_html()


@pytest.mark.parametrize("protected", [None, "sex"])
def test_a_run_that_is_interrupted_and_resumed_gives_the_scores_of_a_whole_one(tmp_path, protected):
    files, _ = faulty.lender(tmp_path)
    asked, updates = (
        files | {"protected": protected, "checkpoint": tmp_path / "kept", "workers": 1},
        [],
    )

    def interrupt(progress):
        if progress.done and progress.done > 10 and not updates:
            updates.append(progress)
            signal.raise_signal(signal.SIGINT)

    part = butfor.locate(**asked, progress=interrupt)
    resumed = butfor.locate(**asked, resume=True, progress=updates.append)
    whole = butfor.locate(**files, protected=protected)
    assert 0 < part.unfinished == updates[-1].total < whole.mutants
    findings = {"layers", "neurons", "changes", "mutants"}
    assert resumed.model_dump(include=findings) == whole.model_dump(include=findings)
    assert "started afresh" in butfor.locate(**asked, resume=True, seed=1).notes[-1]


def test_a_table_gives_the_scores_of_the_same_rows_as_arrays(tmp_path):
    files, _ = faulty.lender(tmp_path)
    table = pd.read_csv(files["data"])
    inputs = np.c_[table.income, table.debt, table.sex == "male"]
    arrays = butfor.locate(files["model"], inputs=inputs, targets=table.loan == "approved")
    assert butfor.locate(**files).layers == arrays.layers
    table.loc[:4, "loan"] = "pending"
    partly = butfor.locate(**files | {"data": table})
    assert partly.tests.passing + partly.tests.failing == len(table) - 5
    assert "5 where the true outcome is not one of" in partly.notes[-1]


def test_a_table_of_numbers_is_a_regression_with_no_schema(regression):
    model, inputs, targets = regression
    table = pd.DataFrame(inputs, columns=list("abcd")).assign(price=targets)
    result = butfor.locate(model, data=table, label="price")
    assert (result.tests.kind, result.changes[0].change) == ("regression", "relu → linear")


def test_a_classifier_that_lacks_its_sigmoid_is_told_so(tmp_path):
    model, inputs, shares = faulty.swapped_activation(tmp_path, ("tanh", "tanh", "sigmoid"), SOUND)
    table = pd.DataFrame(inputs, columns=list("abcd")).assign(label=(shares > 0.5) * 1)
    assert butfor.locate(model, data=table).changes[0].change == "linear → sigmoid"
    assert butfor.locate(model, data=table, threshold=0).tests.failing == 0


def test_the_neuron_that_carries_the_protected_feature_is_first(tmp_path):
    files, flipped = faulty.lender(tmp_path)
    result = butfor.locate(**files, protected="sex")
    assert (result.tests.failing, result.tests.passing) == (flipped, 1500 - flipped)
    assert [(n.layer, n.name, n.score) for n in result.neurons if n.score] == [
        ("dense_1", "neuron 2", 1)
    ]
    assert "carries sex most is dense_1, neuron 2" in result.to_html()


def test_witnesses_come_from_the_domain_where_the_table_has_too_few(tmp_path):
    files, _ = faulty.lender(tmp_path)
    table = pd.read_csv(files["data"]).query("income - debt > 30")
    for data in (table, None):
        result = butfor.locate(**files | {"data": data}, protected="sex")
        assert result.tests.failing >= 100 and result.neurons[0].name == "neuron 2"
    fair, _ = faulty.lender(tmp_path, bias=0)
    assert str(butfor.locate(**fair, protected="sex")).startswith("No witness was found")


def test_a_scikit_learn_network_is_located_and_a_tree_is_refused(tmp_path):
    from sklearn.linear_model import LogisticRegression
    from sklearn.tree import DecisionTreeClassifier

    table = pd.read_csv(faulty.lender(tmp_path)[0]["data"]).drop(columns="sex")
    x, y = table[["income", "debt"]], table.loan
    linear = LogisticRegression().fit(x, y)
    assert (
        butfor.locate(linear, data=table, label="loan").tests.failing
        == (linear.predict(x) != y).sum()
    )
    with pytest.raises(butfor.InputError, match="not a network"):
        butfor.locate(DecisionTreeClassifier(max_depth=2).fit(x, y), data=table, label="loan")


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"inputs": np.zeros((400, 5))}, r"shape \(5,\), but the network takes \(4,\)"),
        ({"inputs": np.zeros((3, 4))}, "has 3 rows, but targets has 400"),
        ({"inputs": np.full((400, 4), np.nan)}, "index 0 holds NaN"),
        ({"inputs": np.zeros((0, 4))}, "has no rows"),
        ({"inputs": [[1, 2], [3]]}, "rectangular"),
        ({"targets": np.array(["a"] * 400)}, "must hold numbers"),
        ({"targets": np.full(400, 3)}, "holds 3, but the network's classes are 0 to 2"),
        ({"targets": np.zeros((400, 2))}, r"the network gives \(3,\)"),
        ({"targets": None}, "both `inputs` and `targets`"),
        ({"targets": "absent.npy"}, "absent.npy: cannot be read"),
        ({"protected": "sex"}, "do not go with"),
        ({"task": "ranking"}, "'class' or 'regression'"),
        ({"delta": float("nan")}, "`delta` must be"),
        ({"threshold": 0.3}, "applies to two classes"),
        ({"select": 50}, "`select` must be a share"),
        ({"formula": "mouse"}, "Did you mean 'muse'"),
    ],
)
def test_bad_input_is_refused_with_its_cause(classifier, wrong, message):
    model, inputs, shares = classifier
    with pytest.raises(butfor.InputError, match=message):
        butfor.locate(model, **{"inputs": inputs, "targets": shares.argmax(axis=1)} | wrong)


def test_an_array_file_that_is_pickled_cut_short_or_an_archive_is_refused(regression, tmp_path):
    model, inputs, targets = regression
    np.save(tmp_path / "pickled.npy", inputs.astype(object))
    np.save(tmp_path / "short.npy", inputs)
    (tmp_path / "short.npy").write_bytes((tmp_path / "short.npy").read_bytes()[:500])
    (tmp_path / "empty.npy").touch()
    np.savez(tmp_path / "both.npz", inputs, targets)
    for name in ("pickled.npy", "short.npy", "empty.npy", "both.npz"):
        with pytest.raises(butfor.InputError, match=f"{name}: is (not a whole|an archive)"):
            butfor.locate(model, inputs=tmp_path / name, targets=targets)


def test_an_output_that_may_be_a_logit_is_named(tmp_path):
    model, inputs, logits = faulty.swapped_activation(tmp_path, SOUND, SOUND)
    asked = {"inputs": inputs, "targets": (logits > 0).astype(int), "select": 0.1}
    assert "If it is meant as a logit" in butfor.locate(model, **asked).notes[-1]
    told = butfor.locate(model, **asked, threshold=0)
    assert (told.tests.failing, told.notes) == (0, ())
