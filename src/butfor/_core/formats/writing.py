"""Writes an edited copy of a tree ensemble or a linear model, through the model's own library.

A writer is the module `write` beside a format's reader. It has `apply(model, edit)`, which changes
a live model, and for the files in its `SUFFIXES`, `load(path)` and `save(model, path)`.
"""

import copy
import os
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from butfor._core.errors import InputError
from butfor._core.formats.edits import Edit
from butfor._core.formats.registry import open_model, reader_of_file
from butfor._core.formats.sklearn.read import last_step

_BOOSTERS = ("xgboost", "lightgbm", "catboost")


def _pickle(model: Any, path: Path) -> None:
    path.write_bytes(pickle.dumps(model))


# How any object can be saved, by suffix.
_CONTAINERS: dict[str, Callable[[Any, Path], object]] = {
    ".skops": lambda model, path: import_module("skops.io").dump(model, path),
    ".joblib": lambda model, path: import_module("joblib").dump(model, path),
    **dict.fromkeys((".pkl", ".pickle", ".sav"), _pickle),
}


@dataclass(frozen=True, eq=False)
class Writer:
    """Saves copies of one model in one kind of file. The model itself is never changed."""

    live: Any
    module: Any
    save: Callable[[Any, Path], object]
    out: str  # for messages

    @classmethod
    def of(cls, source: object, name: str, out: str, trust: bool) -> "Writer":
        """Refuse a model, or a file's name, that cannot be written. The source has been read."""
        live, suffixes = source, []
        if isinstance(source, str | os.PathLike):
            library = reader_of_file(path := Path(source)).module.partition(".")[0]
            if library in _BOOSTERS:
                live, suffixes = _module(library).load(path), [path.suffix.lower()]
            else:
                live = open_model(source, trust=trust).live
        last = last_step(live)
        library = type(last).__module__.partition(".")[0]
        if library not in _BOOSTERS and not (library == "sklearn" and _module(library).takes(last)):
            raise InputError(
                f"{name}: cannot be repaired and written back. That takes trees or a linear model "
                "of XGBoost, LightGBM, CatBoost or scikit-learn, alone or at the end of a "
                "pipeline, or a dense network of Keras or ONNX."
            )
        module, suffix = _module(library), Path(out).suffix.lower()
        own: tuple[str, ...] = module.SUFFIXES if last is live else ()
        if suffix in _CONTAINERS:
            return cls(live, module, _CONTAINERS[suffix], out)
        if suffix not in own and suffix not in suffixes:
            *most, final = *own, ".skops", ".joblib", ".pkl"
            raise InputError(f"{out}: must end in {', '.join(most)} or {final}, to hold {name}.")
        return cls(live, module, module.save, out)

    def write(self, edit: Edit, path: Path) -> None:
        try:
            model = copy.deepcopy(self.live)
            self.module.apply(last_step(model), edit)
            self.save(model, path)
        except OSError:
            raise
        except Exception as error:  # each library has errors of its own
            cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
            raise InputError(f"{self.out}: cannot be written: {cause}") from error


def _module(library: str) -> Any:
    return import_module(f"{__package__}.{library}.write")
