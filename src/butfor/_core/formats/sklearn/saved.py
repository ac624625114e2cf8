"""Estimators that another release of scikit-learn saved. It loads them, and only warns."""

from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np
import sklearn

from butfor._core.errors import InputError
from butfor._core.formats.releases import Release, release_of, spelled
from butfor._core.graph.model import Model
from butfor._core.space import sampling

_OLDEST_TESTED = (0, 24)


def other_release(release: Release | None) -> str | None:
    """Name the two releases, if the one that saved a model is not the one that is installed."""
    if release is None or release == release_of(sklearn.__version__):
        return None
    return f"it was saved with scikit-learn {spelled(release)}, and {sklearn.__version__} is here"


def is_tested(release: Release) -> bool:
    """Tell whether the estimators that butfor opens up are known to have kept their meaning."""
    return _OLDEST_TESTED <= release <= release_of(sklearn.__version__)


def modernize(model: Any, release: Release) -> None:
    """Before 1.4 the leaves of a classifier's tree held counts. Make them today's fractions."""
    for tree in _class_trees(model) if release < (1, 4) else ():
        totals = tree.value.sum(axis=2, keepdims=True)
        tree.value[...] /= np.where(totals == 0, 1, totals)


def check_leaves(model: Any) -> None:
    """Refuse trees from before 1.4 that the user loaded, or saved again, in a later release."""
    for tree in _class_trees(model):
        if tree.value[0].sum(axis=1).max() > 1.001:
            raise InputError(
                "has trees whose leaves hold counts, as before scikit-learn 1.4, and "
                f"{sklearn.__version__} takes those for fractions. Give the file as that release "
                "saved it, or train the model again."
            )


def check_runs(model: Model, other: str) -> None:
    """Name the releases where an estimator loads, but lacks what the installed one needs to run."""
    try:
        model.replay(sampling.uniform(model.schema, 2, np.random.default_rng(0)))
    except InputError as error:
        if isinstance(error.__cause__, AttributeError | TypeError):
            raise InputError(f"{error}: {other}. Install the release that saved it.") from error


def _class_trees(model: Any) -> Iterator[Any]:
    for part in objects(model):
        if "tree_" in vars(part) and "classes_" in vars(part) and hasattr(part.tree_, "value"):
            yield part.tree_


def objects(root: Any) -> Iterator[Any]:
    """Yield each instance that can be reached from one."""
    waiting, seen = [root], set()
    while waiting:
        if id(part := waiting.pop()) in seen:
            continue
        seen.add(id(part))
        if isinstance(part, dict):
            waiting += part.values()
        elif isinstance(part, list | tuple | set):
            waiting.extend(part)  # += would call on a subclass, as of pandas
        elif isinstance(part, np.ndarray):
            waiting += part.flat if part.dtype == object else ()
        elif hasattr(part, "__dict__") and not isinstance(part, type | ModuleType):
            waiting += vars(part).values()
            yield part
