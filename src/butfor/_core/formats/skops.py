"""skops files, which are loaded without running code of their own."""

import io
import json
import re
import zipfile
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from butfor._core.errors import InputError, abridge, option
from butfor._core.formats.lightgbm.booster import LightGBM
from butfor._core.formats.lightgbm.integrity import check_as_stored
from butfor._core.formats.opened import Opened
from butfor._core.formats.pickles import open_saved
from butfor._core.formats.releases import Release, release_of
from butfor._core.formats.sklearn.saved import objects
from butfor._core.formats.xgboost import ubjson
from butfor._core.formats.xgboost.integrity import check_document, origin_of
from butfor._core.graph.graph import Tensor
from butfor._core.runtime.files import read_bytes

MAX_SKOPS_BYTES = 2 * 2**30  # of the file, and of what it unpacks to

# What usual models hold beyond the types that skops trusts. None of them reads or writes files or
# runs code that it is given by name. Trees are checked after loading.
_HARMLESS = re.compile(
    r"""numpy\.dtype | collections\.(OrderedDict|defaultdict) | functools\.partial
    | scipy\.stats\._distn_infrastructure\.rv_(continuous|discrete)_frozen
    | scipy\.stats\._(continuous|discrete)_distns\.[a-z]+_gen
    | sklearn\.tree\._tree\.Tree
    | sklearn\.ensemble\._hist_gradient_boosting\.predictor\.TreePredictor
    | sklearn\.calibration\._(CalibratedClassifier|SigmoidCalibration|TemperatureScaling)
    | sklearn\.compose\._column_transformer\.(make_column_selector|_RemainderColsList)
    | sklearn\.feature_selection\._univariate_selection\.(chi2|f_classif|[fr]_regression)
    | sklearn\.feature_selection\._mutual_info\.mutual_info_(classif|regression)
    | sklearn\.metrics\._(classification|ranking|regression)\.[a-z]\w*_(score|loss|error)
    | sklearn\.metrics\._scorer\._(Passthrough|Curve|Multimetric)?Scorer
    | sklearn\.model_selection\._split\.[A-Z][A-Za-z]*(Fold|Split|Out)
    | sklearn\.neural_network\._stochastic_optimizers\.(Adam|SGD)Optimizer
    | sklearn\.utils\._metadata_requests\.(Method)?MetadataRequest
    | sklearn\.utils\.validation\.check_array
    | xgboost\.(core\.Booster|sklearn\.XGB(RF)?(Classifier|Regressor))
    | lightgbm\.(basic\.Booster|sklearn\.LGBM(Classifier|Regressor))""",
    re.VERBOSE,
)


def open_file(path: Path, trust: bool) -> Opened:
    content = read_bytes(path, MAX_SKOPS_BYTES)
    import skops.io as skops  # slow to import

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_SKOPS_BYTES:
                raise InputError(f"unpacks to over {MAX_SKOPS_BYTES / 2**20:,.0f} MB.")
            written = _inspect(archive)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except Exception as error:
        raise InputError(f"{path}: cannot be loaded: {type(error).__name__}: {error}") from error

    def load() -> Any:
        types = skops.get_untrusted_types(data=content)
        if not trust and (unknown := [name for name in types if not _HARMLESS.fullmatch(name)]):
            raise InputError(
                f"holds {abridge(unknown, 5)}, which butfor does not know to be harmless. If you "
                f"trust its source, pass {option('trust')}."
            )
        model = skops.loads(content, trusted=types)
        if not all(map(_trees_are_whole, objects(model))):
            raise InputError("holds a damaged tree.")
        return model

    return open_saved(str(path), load, written)


def _inspect(archive: zipfile.ZipFile) -> dict[str, Release]:
    """Return the release of each library that wrote a part of the file.

    This also checks the model inside each Booster, which loading hands straight to native code.
    """
    written = {}

    def checked(node: dict[str, Any]) -> dict[str, Any]:
        if isinstance(version := node.get("_sklearn_version"), dict) and "content" in version:
            written["sklearn"] = release_of(version["content"])
        if node.get("__class__") != "Booster" or node.get("__loader__") == "CachedNode":
            return node
        if node["__loader__"] != "ObjectNode":
            raise InputError("holds a Booster that is not a trained model.")
        state = node["content"]["content"]
        if node["__module__"] == "xgboost.core":
            document = ubjson.loads(archive.read(state["handle"]["file"]))["Model"]
            check_document(document)
            written["xgboost"] = origin_of(document).release
        elif node["__module__"] == "lightgbm.basic":
            text = json.loads((state.get("_handle") or state["handle"])["content"])
            check_as_stored(text)
            written["lightgbm"] = LightGBM.parse(text).origin.release
        return node

    json.loads(archive.read("schema.json"), object_hook=checked)
    return written


def _trees_are_whole(owner: Any) -> bool:
    """Check the indices in an estimator's trees, which scikit-learn follows unchecked."""
    if (tree := vars(owner).get("tree_")) is not None:
        children = (tree.children_left, tree.children_right)
        return _in_bounds(tree.children_left != -1, children, tree.feature, owner.n_features_in_)
    if type(owner).__name__.startswith("GradientBoosting") and "estimators_" in vars(owner):
        # It checks the width of its input against its first tree alone.
        return len({member.n_features_in_ for member in owner.estimators_.flat}) == 1
    for predictor in chain.from_iterable(vars(owner).get("_predictors", ())):
        nodes, split = predictor.nodes, predictor.nodes["is_leaf"] == 0
        sets = nodes["bitset_idx"][split & (nodes["is_categorical"] > 0)]
        children = (nodes["left"], nodes["right"])
        if (sets >= len(predictor.raw_left_cat_bitsets)).any() or not _in_bounds(
            split, children, nodes["feature_idx"], owner.n_features_in_
        ):
            return False
    return True


def _in_bounds(split: Tensor, children: Iterable[Tensor], feature: Tensor, width: int) -> bool:
    places = np.flatnonzero(split)
    # Each child comes after its parent, so that every path ends.
    inside = [(places < child[places]) & (child[places] < len(split)) for child in children]
    return bool(len(split) and np.all([*inside, feature[places] >= 0, feature[places] < width]))
