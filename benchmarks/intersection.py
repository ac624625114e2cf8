"""The five questions about the crash, for each driver, beside the answers that soid gave.

python -m benchmarks.intersection [--seeds N]
"""

import argparse
import random
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import butfor
from benchmarks.nets import print_table
from butfor._core.results.ask import Answer
from butfor._examples.intersection import training
from butfor._examples.intersection.crash import CRASH, five_questions
from butfor._examples.intersection.queries import Change, Query, case_of, write_case
from butfor._examples.intersection.scene import CHOICES, DRIVERS, LIMITS, Car, Driver, Scene
from butfor._examples.intersection.simulator import simulate

ORIGINAL = {
    "defensive": ("no", "yes", "no", "yes", "yes"),
    "standard": ("yes", "yes", "no", "yes", "yes"),
    "reckless": ("yes", "no", "no", "no", "no"),
    "pathological": ("yes", "no", "yes", "yes", "no"),
    "ideal": ("yes", "yes", "no", "yes", "yes"),
}
RUNS = 200

_APPROACHES = {0: (1.5875, 2.3), 90: (0.625, 1.5875), 180: (1.3375, 0.625), 270: (2.3, 1.3375)}


def timed(case: Path, query: Query) -> tuple[Answer, float]:
    """Ask as the page does, and time the whole call."""
    start = time.perf_counter()
    answer = butfor.ask(case, [query.question(case_of(CRASH))]).answers[0]
    return answer, time.perf_counter() - start


def would_move(query: Query) -> Query:
    return query.model_copy(update={"kind": "would", "action": "move"})


def compare(case: Path) -> None:
    seconds: list[float] = []

    def cells(number: int, driver: Driver) -> str:
        query = list(five_questions(driver).values())[number]
        asked = [timed(case, each) for each in (query, would_move(query))]
        seconds.extend(each for _, each in asked)
        own, would = (answer.answer for answer, _ in asked)
        return f"{own} ({ORIGINAL[driver][number]}) / {would}"

    rows = (
        (name, *(cells(number, driver) for driver in DRIVERS), f"{max(seconds[-10:]):.2f}")
        for number, name in enumerate(five_questions())
    )
    print_table(("Question: butfor (soid) / would it move", *DRIVERS, "Slowest, s"), rows)


def wide_questions(case: Path) -> Iterator[tuple[object, ...]]:
    """Set free all that the page can, for one car after another."""
    fields = [{"field": name, "low": low, "high": high} for name, (low, high) in LIMITS.items()]
    fields += [{"field": name, "values": values} for name, values in CHOICES.items()]
    for others in (1, 2, 4):
        changes = [Change(car=car + 1, **each) for car in range(others) for each in fields]
        added = [Car(x=0.1, y=0.1, angle=0)] * (others - 1)
        asked = [
            timed(
                case,
                Query(moment=moment, kind="might", action="stop", changes=changes, added=added),
            )
            for moment in (CRASH.model_copy(update={"driver": driver}) for driver in DRIVERS)
        ]
        yield others, len(changes), *(f"{a.answer}, {seconds:.1f} s" for a, seconds in asked)


def driving(driver: Driver) -> tuple[object, ...]:
    """Count how random scenes end, in which each other car signals truly."""
    draws, endings = random.Random(0), Counter[str]()
    for _ in range(RUNS):
        cars = []
        for angle in draws.sample(sorted(_APPROACHES), draws.randint(2, 3)):
            (x, y), turn = _APPROACHES[angle], draws.choice(CHOICES["turn"])
            signal, speed = turn.replace("straight", "none"), draws.uniform(0, 0.45)
            cars.append(Car(x=x, y=y, angle=angle, speed=speed, turn=turn, signal=signal))
        endings[simulate(Scene(driver=driver, cars=cars)).ending] += 1
    through, crashed = endings["finished"], endings["crashed"]
    return driver, through, crashed, RUNS - through - crashed


def agreement(folder: Path, seed: int) -> tuple[object, ...]:
    """Train afresh, and name the cells that differ from the original's."""
    case = write_case(folder, CRASH)
    (folder / "tables.h").write_text(training.tables(seed))
    differing = [
        f"{driver}, question {number + 1}"
        for driver in DRIVERS
        for number, query in enumerate(five_questions(driver).values())
        if timed(case, query)[0].answer != ORIGINAL[driver][number]
    ]
    return seed, 25 - len(differing), "; ".join(differing) or "none"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, help="train with seeds 1 to N, and only compare")
    seeds = parser.parse_args().seeds
    with tempfile.TemporaryDirectory() as name:
        if seeds:
            rows = (agreement(Path(name), seed) for seed in range(1, seeds + 1))
            return print_table(("Seed", "Cells that agree, of 25", "Those that differ"), rows)
        case = write_case(Path(name), CRASH)
        start = time.perf_counter()
        butfor.ask(case, [])
        print(f"Importing and compiling, once: {time.perf_counter() - start:.1f} s\n")
        compare(case)
        print()
        print_table(("Other cars", "Free inputs", *DRIVERS), wide_questions(case))
        print()
        return print_table(("Driver", "Through", "Crashed", "Other"), map(driving, DRIVERS))


if __name__ == "__main__":
    main()
