"""Witnesses as a table, and as tests."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest
from string import Template

from butfor._core.report import spreadsheet
from butfor._core.results.search import FoundWitness, SearchResult

MOST_TESTS = 500

_HEADER = ("witness", "variant", "decision", "kind", "nearest_row", "distance", "row_differs_in")

# Whatever came from a user's files enters only through `ascii`, as a literal.
_TESTS = Template('''\
"""Pairs that differ only in protected features, and that a model once decided differently.

Written by `butfor search`. A test fails while the model still tells its pair apart. Passing them
all does not make a model fair: search it again. Set BUTFOR_MODEL to test another model.
"""

import os

import pytest

import butfor

MODEL = os.environ.get("BUTFOR_MODEL", $model)
SETTINGS = {
$settings}
PAIRS = [
$pairs]


@pytest.fixture(scope="module")
def witnesses():
    if MODEL is None:
        pytest.fail("Set BUTFOR_MODEL to a model file, a URL or file.py:name.")
    return butfor.recheck(MODEL, PAIRS, **SETTINGS)


@pytest.mark.parametrize("number", range(len(PAIRS)))
def test_the_pair_is_decided_alike(witnesses, number):
    witness = witnesses[number]
    if witness is not None:
        a, b = PAIRS[number]
        changes = {name: (a[name], b[name]) for name in a if a[name] != b[name]}
        pytest.fail(f"{changes} turns {witness.decision_a!r} into {witness.decision_b!r}: {a}")
''')


def as_csv(result: SearchResult) -> str:
    names = result.domain.names
    own = [_unlike(name, names) for name in _HEADER]
    lines: list[Sequence[object]] = [(*own, *names)]
    for number, witness in enumerate(result.witnesses, start=1):
        near: Sequence[object] = (None, None, None)
        if nearest := witness.nearest:
            differences = ", ".join(f"{name}: {was}" for name, was in nearest.differences.items())
            near = (nearest.row, nearest.distance, differences)
        sides = ("a", witness.decision_a, witness.a), ("b", witness.decision_b, witness.b)
        for side, decision, individual in sides:
            cells = (number, side, decision, witness.kind + 1, *near, *individual.values())
            lines.append(cells)
    return spreadsheet.as_csv(lines)


def _unlike(name: str, taken: Sequence[str]) -> str:
    return _unlike(f"{name}_", taken) if name in taken else name


def as_pytest(result: SearchResult, model: str | None, trust: bool) -> str:
    settings = {
        "schema": None if result.text else result.domain.model_dump(exclude_defaults=True),
        "text": result.text,
        "threshold": result.threshold,
        "tolerance": result.tolerance,
        "trust": trust or None,
    }
    return _TESTS.substitute(
        model=ascii(model),
        settings="".join(f"    {k!a}: {v!a},\n" for k, v in settings.items() if v is not None),
        pairs="".join(
            f"    (\n        {witness.a!a},\n        {witness.b!a},\n    ),\n"
            for witness in _kind_by_kind(result.witnesses)[:MOST_TESTS]
        ),
    )


def _kind_by_kind(witnesses: Iterable[FoundWitness]) -> list[FoundWitness]:
    by_kind = defaultdict(list)
    for witness in witnesses:
        by_kind[witness.kind].append(witness)
    return list(filter(None, chain.from_iterable(zip_longest(*by_kind.values()))))
