"""Logs of decisions for the tests of groups."""

import numpy as np
import pandas as pd


def counted(counts, *features):
    """Return a row for each person, from {group: (people, selected)}."""
    rows = [
        (*(group if isinstance(group, tuple) else [group]), int(person < selected))
        for group, (people, selected) in counts.items()
        for person in range(people)
    ]
    return pd.DataFrame(rows, columns=[*(features or ["race"]), "selected"])


def random_log(seed, rows=600):
    rng = np.random.default_rng(seed)
    race = rng.choice(["Asian", "Black", "White", "Pacific"], rows, p=[0.2, 0.3, 0.47, 0.03])
    merit = rng.normal(size=rows)
    score = (merit + rng.normal(size=rows) - 0.5 * (race == "Black")).round(seed % 3)
    return pd.DataFrame(
        {
            "race": race,
            "sex": rng.choice(["female", "male"], rows),
            "office": rng.choice(["north", "south", "west"], rows),
            "count": rng.integers(0, 4, rows),
            "score": score,
            "selected": 1 * (score + rng.normal(0, 0.5, rows) > 0.2),
            "able": 1 * (merit > 0),
        }
    )


def by_name(result, grouping=0):
    """Return a grouping's groups, by their value or, in a crossing, their values."""
    groups = result.groupings[grouping].groups
    keys = (tuple(group.values.values()) for group in groups)
    return {key[0] if len(key) == 1 else key: g for key, g in zip(keys, groups, strict=True)}


def flat(result):
    return " ".join(str(result).split())
