"""Files of tabular models: trust, damage, and reading them without their libraries."""

import pickle
import re
import sys
from zipfile import ZipFile

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from butfor import InputError
from butfor._core.formats.registry import open_model, reaches_out
from butfor._core.loading.load import load_model
from tests.formats.applicants import people, target
from tests.formats.tabular_cases import LGBM, XGB, as_json, as_skops, as_text, as_ubj

TABLE = people(categories=True)


@pytest.fixture(scope="module", params=[as_json, as_ubj, as_text])
def saved(request, tmp_path_factory):
    xgboost = XGBClassifier(enable_categorical=True, **XGB)
    estimator = LGBMClassifier(**LGBM) if request.param is as_text else xgboost
    path = request.param(estimator.fit(TABLE, target()), tmp_path_factory.mktemp("saved"))
    return path, estimator.predict(TABLE)


def decisions(path):
    found = load_model(path, data=TABLE)
    return found.model.replay(found.data.rows)


def test_a_boosters_file_is_read_without_its_library(saved, monkeypatch):
    monkeypatch.setitem(sys.modules, "xgboost", None)
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    assert load_model(saved[0], data=TABLE).model.library is None
    np.testing.assert_array_equal(decisions(saved[0]), saved[1])


def test_a_file_with_no_graph_says_how_to_install_its_library(tmp_path, monkeypatch):
    path = as_text(LGBMClassifier(linear_tree=True, **LGBM).fit(TABLE, target()), tmp_path)
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    with pytest.raises(InputError, match=r"linear models in its leaves.*pip install"):
        decisions(path)


def test_a_file_is_known_by_its_content_however_an_editor_saved_it(saved, tmp_path):
    content = saved[0].read_bytes()
    if saved[0].suffix != ".ubj":
        content = content.decode().replace("\n", "\r\n").encode("utf-16")
    (tmp_path / "model").write_bytes(content)
    np.testing.assert_array_equal(decisions(tmp_path / "model"), saved[1])


def test_a_file_that_is_cut_short_is_refused(saved, tmp_path):
    content = saved[0].read_bytes()
    for length in np.linspace(0, len(content) - 20, 25).astype(int):
        (tmp_path / "cut").write_bytes(content[:length])
        with pytest.raises(InputError, match=re.escape(f"{tmp_path / 'cut'}: ")):
            decisions(tmp_path / "cut")


@pytest.mark.parametrize(
    ("save", "old", "new"),
    [
        (as_json, r'"left_children":\[1', '"left_children":[0'),
        (as_json, r'"right_children":\[2', '"right_children":[99999'),
        (as_json, r'"split_indices":\[\d', '"split_indices":[77'),
        (as_json, r'"tree_info":\[0', '"tree_info":[999999999'),
        (as_json, r'"num_class":"0"', '"num_class":"999999999999"'),
        (as_json, r'"learner"', '"other"'),
        (as_json, r'"id":0', '"id":99'),
        (as_json, r'"parents":\[2147483647,0', '"parents":[2147483647,99999'),
        (as_json, r'"num_trees":"8"', '"num_trees":"9"'),
        (as_json, r'"iteration_indptr":\[0,1', '"iteration_indptr":[0,99'),
        (as_json, r'"split_type":\[0', '"split_type":[1'),
        (as_text, r"num_class=1", "num_class=7"),
        (as_text, r"decision_type=\d+", "decision_type=1"),
        (as_text, r"split_gain=", "split_gain "),
        (as_text, r"is_linear=0", "is_linear=1"),
        (as_text, r"left_child=-?\d+", "left_child=0"),
        (as_text, r"right_child=-?\d+", "right_child=-9999"),
        (as_text, r"split_feature=\d", "split_feature=77"),
        (as_text, r"num_leaves=\d+", "num_leaves=99999999999"),
        (as_text, r"leaf_value=\S+", "leaf_value=oops"),
        (as_text, r"num_tree_per_iteration=1", "num_tree_per_iteration=0"),
    ],
)
def test_a_damaged_booster_is_refused_before_its_library_sees_it(save, old, new, tmp_path):
    estimator = LGBMClassifier(**LGBM) if save is as_text else XGBClassifier(**XGB)
    path = save(estimator.fit(people(coded=True), target()), tmp_path)
    damaged, count = re.subn(old, new, path.read_text(), count=1)
    assert count == 1
    path.write_text(damaged)
    with pytest.raises(InputError, match=re.escape(f"{path}: ")):
        load_model(path, data=people(coded=True))


def test_damage_that_only_the_library_sees_is_refused_too(tmp_path):
    path = as_text(LGBMClassifier(**LGBM).fit(TABLE, target()), tmp_path)
    path.write_text(path.read_text().replace("label_index=0\n", ""))
    with pytest.raises(InputError, match="LightGBM cannot load it"):
        decisions(path)


class Marker:
    """Loading this from a pickle creates a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return type(self.path).touch, (self.path,)


@pytest.mark.parametrize(("name", "protocol"), [("m.pkl", 0), ("m.skops", 4), ("m.json", 5)])
def test_a_pickle_is_not_loaded_without_trust(name, protocol, tmp_path):
    (tmp_path / name).write_bytes(pickle.dumps(Marker(tmp_path / "ran"), protocol))
    with pytest.raises(InputError, match="`trust`"):
        open_model(tmp_path / name)
    assert not (tmp_path / "ran").exists()
    with pytest.raises(InputError, match="neither callable nor has predict"):
        open_model(tmp_path / name, trust=True)
    assert (tmp_path / "ran").exists()


def test_a_pickle_says_which_code_it_lacks(tmp_path):
    (tmp_path / "m.pkl").write_bytes(b"cno_such_module\nModel\n.")
    with pytest.raises(InputError, match=r"needs code that is not at hand.*no_such_module"):
        open_model(tmp_path / "m.pkl", trust=True)


@pytest.mark.parametrize(
    ("estimator", "old", "new"),
    [
        (XGBClassifier(**XGB), b"\x02idi\x00", b"\x02idi\x63"),
        (LGBMClassifier(**LGBM), b"tree_sizes=", b"tree_sizes=9"),
    ],
    ids=["XGBoost", "LightGBM"],
)
def test_a_damaged_booster_inside_a_skops_file_is_refused(estimator, old, new, tmp_path):
    whole = as_skops(estimator.fit(people(coded=True), target()), tmp_path)
    with ZipFile(whole) as source, ZipFile(tmp_path / "damaged.skops", "w") as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(old, new))
    with pytest.raises(InputError, match="is damaged"):
        open_model(tmp_path / "damaged.skops")


def doubled(table):
    return 2 * table


def test_a_skops_file_that_names_other_code_needs_trust(tmp_path):
    estimator = make_pipeline(FunctionTransformer(doubled), DecisionTreeClassifier(max_depth=2))
    path = as_skops(estimator.fit(people(coded=True), target()), tmp_path)
    with pytest.raises(InputError, match=r"doubled.*`trust`"):
        open_model(path)
    assert open_model(path, trust=True).columns == tuple(TABLE)


@pytest.mark.parametrize("field", ["left", "feature_idx", "children_right", "feature"])
def test_a_skops_file_with_a_damaged_tree_is_refused(field, tmp_path):
    if field in ("left", "feature_idx"):
        estimator = HistGradientBoostingClassifier(max_iter=1).fit(people(coded=True), target())
        estimator._predictors[0][0].nodes[field][0] = 10**6
    else:
        estimator = DecisionTreeClassifier(max_depth=2).fit(people(coded=True), target())
        getattr(estimator.tree_, field)[0] = 10**6
    with pytest.raises(InputError, match="damaged tree"):
        open_model(as_skops(estimator, tmp_path))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("absent.json", None, "No such file"),
        ("empty.txt", b"", "is empty"),
        ("rows.csv", b"a,b\n1,2\n", "not a kind of model"),
        ("model.py", b"x = 1\n", r"model\.py:predict"),
        ("model.skops", b"PK\x03\x04 broken", "cannot be loaded"),
        ("deep.json", b'{"a":' * 100_000, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_what_is_not_a_model_is_refused(name, content, cause, tmp_path):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        open_model(tmp_path / name)


def test_names_that_run_code_or_call_out_are_told_from_files():
    assert all(map(reaches_out, ["m.py:f", "cmd:score", "HTTP://127.0.0.1/invocations"]))
    assert not any(map(reaches_out, ["m.py", "cmd.json", r"C:\models\m.skops"]))
