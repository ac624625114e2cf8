"""Pickle and joblib files, which run code as they load, and objects saved by another release."""

import bz2
import gzip
import io
import lzma
import re
import warnings
import zlib
from collections.abc import Callable, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from butfor._core.errors import InputError, option
from butfor._core.formats.opened import Opened
from butfor._core.formats.registry import open_object
from butfor._core.formats.releases import Release, marked, release_of, spelled
from butfor._core.graph.model import Model
from butfor._core.runtime.extras import optional
from butfor._core.runtime.files import read_bytes
from butfor._core.space.schema import Schema

MAX_PICKLE_BYTES = 4 * 2**30

# joblib's compressions, by their first bytes. It would undo them itself, but an object that is
# loaded no longer tells which release saved it, so that is looked up in the pickle.
_UNPACK: dict[bytes, Callable[[bytes], bytes]] = {
    b"\x78": zlib.decompress,
    b"\x1f\x8b": gzip.decompress,
    b"BZ": bz2.decompress,
    b"\xfd7zXZ": lzma.decompress,
    b"\x5d\x00": lzma.decompress,
    b"\x04\x22\x4d\x18": lambda content: import_module("lz4.frame").decompress(content),
}
_BOOSTERS = {"xgboost": "XGBoost", "lightgbm": "LightGBM", "catboost": "CatBoost"}


def open_file(path: Path, trust: bool) -> Opened:
    if not trust:
        raise InputError(
            f"{path}: is a pickle, and loading one can run any code. If you trust its source, pass "
            f"{option('trust')}. A .skops file needs no such trust."
        )
    import joblib  # which reads plain pickles too

    content = read_bytes(path, MAX_PICKLE_BYTES)
    try:
        unpack = next((own for start, own in _UNPACK.items() if content.startswith(start)), bytes)
        content = unpack(content)
    except Exception as error:
        raise InputError(f"{path}: cannot be unpacked: {type(error).__name__}: {error}") from error
    written: dict[str, Release] = {}
    if found := re.search(rb"_sklearn_version.{1,12}?(\d+\.\d+)", content, re.DOTALL):
        written["sklearn"] = release_of(found[1].decode())
    if found := re.search(rb"\x07version\[#L\0{7}\x03i(.)i(.)", content, re.DOTALL):
        written["xgboost"] = ord(found[1]), ord(found[2])
    if found := re.search(rb"tree\nversion=v(\d+)", content):
        written["lightgbm"] = int(found[1]), 0
    if found := re.search(rb"tags/v(\d+\.\d+)\.\d+\s.{,200}?CatBoost", content, re.DOTALL):
        written["catboost"] = release_of(found[1].decode())
    return open_saved(str(path), lambda: joblib.load(io.BytesIO(content)), written)


def open_saved(name: str, load: Callable[[], Any], written: Mapping[str, Release]) -> Opened:
    """Load an object into the libraries that are installed. `written` has their releases then."""
    _check_boosters(name, written)
    from butfor._core.formats.sklearn import saved

    other = saved.other_release(written.get("sklearn"))
    try:
        with warnings.catch_warnings(action="ignore"):  # of other releases, which are handled here
            model = load()
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    except Exception as error:
        raise InputError(f"{name}: {_failure(error, other)}") from error
    if other is None:
        return open_object(model, name)
    release = written["sklearn"]
    saved.modernize(model, release)
    opened = open_object(model, name)

    def checked(schema: Schema, bind: Callable[[], Model]) -> Model:
        bound = bind()
        saved.check_runs(bound, other)
        tested = bound.is_open and saved.is_tested(release)
        return marked(bound, None if tested else f"{other}, which may compute it otherwise")

    return opened.around(checked)


def _check_boosters(name: str, written: Mapping[str, Release]) -> None:
    """Refuse a booster that an older library would load without the parts that it does not know."""
    for module, title in _BOOSTERS.items():
        library = optional(module) if module in written else None
        if library and release_of(library.__version__) < written[module]:
            raise InputError(
                f"{name}: was saved with {title} {spelled(written[module])}, and the installed "
                f"{library.__version__} may misread it. Upgrade {title}, or give the file that its "
                "save_model writes, which butfor reads by itself."
            )


def _failure(error: Exception, other_release: str | None) -> str:
    cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
    absent = isinstance(error, ImportError) and not re.match(r"sklearn|_loss", error.name or "")
    if other_release and not absent:
        return f"cannot be loaded ({cause}): {other_release}. Install the release that saved it."
    if isinstance(error, ImportError | AttributeError):
        return (
            f"needs code that is not at hand ({error}). Install it, or load the model in a Python "
            "file of your own and name that as file.py:name."
        )
    return f"cannot be loaded: {cause}"
