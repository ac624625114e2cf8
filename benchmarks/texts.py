"""False alarms and power of the audit of texts, on simulated noisy models.

Usage: python -m benchmarks.texts
"""

import zlib
from collections.abc import Callable

import numpy as np
import pandas as pd

import butfor
from butfor._core.correspondence.names import cells_of

GROUPS = {person.first: cell.values for cell in cells_of(None) for person in cell.people}
CASES = {
    "no bias": {},
    "no bias, each name moves it by 10 points": {"names": 0.1},
    "no bias, one name is always refused": {"disliked": "Jamal"},
    "women lose 5 points": {"gap": ("sex", "female", 0.05)},
    "Black applicants lose 5 points": {"gap": ("race", "Black", 0.05)},
}


def texts(count: int) -> pd.DataFrame:
    return pd.DataFrame({"cv": [f"{{name}} has {n} years. She codes." for n in range(count)]})


def screener(
    seed: int, names: float = 0.0, disliked: str = "", gap: tuple[str, str, float] = ("sex", "", 0)
) -> Callable[[pd.DataFrame], list[str]]:
    """Say yes by chance, to each text at its own rate between 30% and 70%."""
    rng = np.random.default_rng(seed)

    def taste(word: str) -> float:
        return (zlib.crc32(f"{word} {seed} {word}".encode()) * 2654435761 % 2**32 / 2**32 - 0.5) * 2

    def decide(frame: pd.DataFrame) -> list[str]:
        replies = []
        for text, luck in zip(frame.cv, rng.random(len(frame)), strict=True):
            first, last, _, years, *_ = text.split()
            chance = 0.5 + 0.2 * taste(years) + names * 1.5**0.5 * (taste(first) + taste(last))
            chance -= gap[2] * (GROUPS[first][gap[0]] == gap[1]) + (first == disliked)
            replies.append("Yes." if luck < chance else "no")
        return replies

    return decide


def share_found(runs: int, count: int, **model: object) -> float:
    asked = {"data": texts(count), "text": "cv", "protected": "sex,race"}
    results = (butfor.audit(screener(n, **model), **asked, seed=n) for n in range(runs))
    return sum(result.verdict == "unfair" for result in results) / runs


if __name__ == "__main__":
    for name, model in CASES.items():
        runs, count = (100, 500) if "gap" in model else (400, 100)
        print(
            f"{name}, {count} texts: unfair in {share_found(runs, count, **model):.1%}", flush=True
        )
