"""Round numbers to show in the place of the exact edge of a decision."""

import math
from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

_ROUND_DIGITS = 6  # a number with no more is shown as it is
_SLACK = 0.002
_COARSE_SLACK = 0.05


def round_numbers(
    edge: float, origin: float, *, whole: bool = False, coarse: bool = False
) -> Iterator[float]:
    """Yield numbers at or just past `edge`, as seen from `origin`, the roundest first.

    The caller takes the first that still works, and else keeps `edge`. None adds more than 0.2% to
    the change or to the value, whichever is more: from 1.05, 0.96999999 becomes 0.969. With
    `coarse`, which is for advice to a person, one may add 5% to the change.
    """
    exact = Decimal(repr(float(edge)))
    is_round = exact.is_finite() and len(exact.normalize().as_tuple().digits) <= _ROUND_DIGITS
    if not (math.isfinite(edge) and math.isfinite(origin)) or (
        is_round and not coarse and not 0 < abs(edge) < 1e-30
    ):
        yield edge
        return
    slack = 2 * _SLACK * max(abs(edge / 2 - origin / 2), abs(edge / 2))
    slack = max(slack, 2 * _COARSE_SLACK * abs(edge / 2 - origin / 2) * coarse)
    first = math.floor(math.log10(slack if slack > 1e-30 else _SLACK))
    away = ROUND_CEILING if edge > origin else ROUND_FLOOR
    powers = range(max(first, 0) if whole else first, -1 if whole else first - 12, -1)
    found = (exact.scaleb(-power).to_integral_value(away).scaleb(power) for power in powers)
    yield from (float(number) + 0.0 for number in dict.fromkeys(found))
