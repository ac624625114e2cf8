"""Decision code in many styles, whose formulas are compared with running it."""

import bisect
import logging
import math
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from functools import cache
from typing import Literal, NamedTuple


class Housing(Enum):
    RENT = "rent"
    OWN = "own"
    FREE = "free"


class Decision(IntEnum):
    DENY = 0
    REVIEW = 1
    APPROVE = 5


@dataclass(frozen=True)
class Applicant:
    age: int
    housing: Housing
    income: float
    late: bool

    @property
    def is_young(self):
        return self.age < 25


@dataclass
class Verdict:
    points: float
    reasons: list = field(default_factory=list)
    count: int = 0

    def __post_init__(self):
        self.points = max(self.points, 0.0)

    def blame(self, reason):
        self.reasons.append(reason)
        self.count += 1


class Point(NamedTuple):
    x: float
    y: float = 1.0


POINTS = {Housing.RENT: 1, Housing.OWN: 3}
BANDS = [(0, "none"), (2, "low"), (10, "high")]
RATES = [0.5, 1.5, -2.0]


def loan(who: Applicant):
    points = POINTS.get(who.housing, 0) + (who.income > 25_000) - 2 * who.late
    logging.getLogger("loans").debug(f"{points} points")
    if who.is_young and who.housing is not Housing.OWN:
        return Decision.DENY
    return Decision.APPROVE if points > 4 else Decision.REVIEW if points > 1 else Decision.DENY


def integers(a: int, b: int):
    return a + b, a * b - 1, a // b, a % b, -a & b, a | ~b, a ^ 5, abs(a) >> 2, a << 3, a**2, a / b


def floats(x: float, y: float):
    return x + y, x * y, -x - y, abs(x), x / y, x % y, x // y, min(x, y), max(x, y, 1.0)


def mixed(a: int, x: float):
    return a < x, a == x, x <= a, a >= 2.5, a != 3.0, 2.5 < a <= 12 > x, a + x, a * 0.5, x or a


def rounding(x: float):
    return round(x, 1), math.floor(x), math.ceil(x), int(x), round(x), math.isinf(x)


def powers(x: float, y: float):
    return math.sqrt(x) + math.exp(y) if y != 7 else math.log(x) + x**2 + math.hypot(x, y)


def loops(a: int, b: int):
    total = 0
    for i in range(min(a, 6)):
        if i == b:
            continue
        for j in (1, 2, 3):
            if i * j > b + 4:
                break
            total += j
        else:
            total *= 2
        if total > 20:
            return -total
    while 0 < b < 20:
        b, total = b * 3, total + 1
    return total


def containers(xs: list[int], i: int):
    kept = [x * 2 for x in xs if x > 0]
    table = {"n": len(kept), "sum": sum(kept)}
    xs[i] += 1
    table["last"] = kept[-1] if kept else RATES[i]
    return table, sorted(xs), any(x == i for x in xs), i in xs, max(kept, default=-1)


def objects(who: Applicant, at: Point):
    verdict = Verdict(at.x - who.income)
    if who.late:
        verdict.blame("late")
    if who.housing in (Housing.RENT, Housing.FREE):
        verdict.blame(who.housing.value)
    x, y = at
    return verdict.points, verdict.count, "rent" in verdict.reasons, verdict.reasons[0], x < y


def labels(x: float, job: Literal["pilot", "chef"], bonus: int | None):
    name = None
    for edge, band in BANDS:
        if x >= edge:
            name = band
    match job.upper(), name:
        case "PILOT", "low" | "none":
            name = "grounded"
        case _ if bonus is not None and bonus > 2:
            name = job
    assert name != "none"
    return name, bisect.bisect([0, 2, 10], x)


@cache
def _steps(n):
    return 0 if n <= 0 else 1 + _steps(n - 2)


def functions(a: int, x: float, *, scale: float):
    def weigh(value, by=2):
        return value * by * scale

    pick = (lambda v: v + 1) if a % 2 else weigh
    if a == 3:
        raise ValueError(f"{a} is not allowed")
    return (
        pick(x),
        _steps(min(a, 9)),
        sum(weigh(v, by=w) for v, w in zip(RATES, (x, 1.0, x), strict=True)),
    )


RULES = (
    loan,
    integers,
    floats,
    mixed,
    rounding,
    powers,
    loops,
    containers,
    objects,
    labels,
    functions,
)
