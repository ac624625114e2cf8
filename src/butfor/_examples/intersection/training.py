"""Trains the four learning drivers, and prints tables.h.

python -m butfor._examples.intersection.training [--seed N] [--episodes N] [--out FILE]
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from butfor._core.runtime.files import write_atomically
from butfor._examples.intersection.scene import DRIVERS, Driver
from butfor._examples.intersection.simulator import learn, shortest

SEED = 0
EPISODES = 10_000

_STATES_ON_A_LINE = 3


def tables(seed: int = SEED, episodes: int = EPISODES) -> str:
    """Return the text of tables.h."""
    lines = [
        f"/* Written by training.py, with seed {seed} and {episodes:,} episodes for each driver.",
        "   [what it sees] = {Q(stop), Q(move)}. What a driver never saw is zero, so it moves. */",
        "",
        "static const float Q[IDEAL][STATES][2] = {",
    ]
    for driver in DRIVERS:
        if driver != "ideal":
            lines += [f"    [{driver.upper()}] = {{", *_rows(driver, seed, episodes), "    },"]
    return "\n".join([*lines, "};", ""])


def _rows(driver: Driver, seed: int, episodes: int) -> Iterator[str]:
    cells = [
        f"[0x{state:03x}] = {{{shortest(stop)}f, {shortest(move)}f}},"
        for state, (stop, move) in enumerate(learn(driver, seed, episodes))
        if stop or move
    ]
    for start in range(0, len(cells), _STATES_ON_A_LINE):
        yield "        " + " ".join(cells[start : start + _STATES_ON_A_LINE])


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the drivers of the intersection.")
    parser.add_argument("--seed", type=int, default=SEED)
    parser.add_argument("--episodes", type=int, default=EPISODES)
    parser.add_argument("--out", type=Path, help="write the tables here, and do not print them")
    options = parser.parse_args()
    text = tables(options.seed, options.episodes)
    if options.out:
        write_atomically(options.out, text)
    else:
        print(text, end="")


if __name__ == "__main__":
    main()
