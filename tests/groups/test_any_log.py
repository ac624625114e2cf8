"""Whatever a small log holds, it gets a message, or a report that can be shown and verified."""

import numpy as np
import pandas as pd
import pytest

import butfor

COLUMNS = {
    "race": ["a", "b", "c", None], "sex": ["f", "m", ""], "hired": [1, 0, 0, None],
    "tier": ["x", "y", "z"], "old": [1, 0, None], "able": [1, 0, None], "office": [1, 2, None],
    "score": [0.5, -2, 7, 7, None], "count": [1, 0, 40, 2.5], "p": [0, 1, 0.3, None],
}  # fmt: skip
OUTCOMES = [
    {"decision": "hired"},
    {"decision": "hired", "score": "score", "previous": "old"},
    {"decision": "tier", "favorable": "x,y"},
    {"score": "score"},
    {"score": "score", "favorable": "low", "threshold": 0.5},
]
OPTIONS = [
    {"label": "able", "favorable_label": 1, "max_error_gap": 0.2}, {"weight": "count"},
    {"within": "office"}, {"min_group": 0.2}, {"unknown": "b"}, {"reference": "sex=f"},
    {"min_ratio": 0.8}, {"template": "ll144"},
]  # fmt: skip


def check(seed):
    rng = np.random.default_rng(seed)
    rows = rng.choice([1, 3, 12, 90])
    cells = {
        name: rng.permutation(np.array(v, object))[: rng.integers(1, 6)]
        for name, v in COLUMNS.items()
    }
    log = pd.DataFrame({name: rng.choice(values, rows) for name, values in cells.items()})
    log["q"] = 1 - log.p.astype(float)
    asked = {"protected": rng.choice(["sex", "race,sex", "sex,race=p+q"]).item()}
    for options in [rng.choice(OUTCOMES), *(own for own in OPTIONS if rng.random() < 0.4)]:
        asked |= options
    try:
        result = butfor.disparity(log, **asked)
    except butfor.InputError:
        return False
    shown = str(result) + result.to_html() + result.to_csv() + result.to_json()
    assert not {"nan", "NaN", "inf", "Infinity"} & set(shown.replace('"', " ").split()), seed
    assert butfor.verify(result, data=log, workers=1).passed, seed
    return True


@pytest.mark.filterwarnings("error")
def test_any_small_log():
    assert sum(map(check, range(30))) > 15
