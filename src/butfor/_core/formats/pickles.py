"""Pickle and joblib files, which run code as they load."""

import io
from pathlib import Path
from typing import Any

from butfor._core.errors import InputError
from butfor._core.runtime.files import read_bytes

MAX_PICKLE_BYTES = 4 * 2**30


def load_pickle(path: Path, trust: bool) -> Any:
    if not trust:
        raise InputError(
            f"{path}: is a pickle, and loading one can run any code. If you trust its source, pass "
            "--trust (in Python, trust=True). A .skops file needs no such trust."
        )
    import joblib  # which reads plain pickles too

    content = read_bytes(path, MAX_PICKLE_BYTES)
    try:
        return joblib.load(io.BytesIO(content))
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"{path}: needs code that is not at hand ({error}). Install it, or load the model in a "
            "Python file of your own and name that as file.py:name."
        ) from error
    except Exception as error:
        raise InputError(f"{path}: cannot be loaded: {type(error).__name__}: {error}") from error
