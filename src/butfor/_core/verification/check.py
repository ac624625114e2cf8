"""Makes the outcomes of checks. Each says which fields of the report it accounts for.

A field is written as a path without the places in lists, such as `witnesses.row`.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from butfor._core.results.verify import Check

_FAULTS_NAMED = 5


def judged(claim: str, faults: Iterable[str], otherwise: str, fields: str | None = None) -> Check:
    """Fail a claim with its first faults or, if it has none, confirm it."""
    listed, covered = list(faults), _paths(claim, fields)
    if not listed:
        return Check(claim=claim, outcome="confirmed", detail=otherwise, fields=covered)
    more = f"; and {len(listed) - _FAULTS_NAMED:,} more" if len(listed) > _FAULTS_NAMED else ""
    detail = "; ".join(listed[:_FAULTS_NAMED]) + more
    return Check(claim=claim, outcome="failed", detail=detail, fields=covered)


def pending(claim: str, why: str, fields: str | None = None) -> Check:
    """A check that is due, and could be made with a missing file or more time."""
    return unchecked(claim, why, fields).model_copy(update={"due": True})


def unchecked(claim: str, why: str, fields: str | None = None) -> Check:
    """A claim that `verify` has no means to check."""
    return Check(claim=claim, outcome="unchecked", detail=why, fields=_paths(claim, fields))


def _paths(claim: str, fields: str | None) -> tuple[str, ...]:
    return tuple((claim.replace(",", "") if fields is None else fields).split())


def differences(stated: object, actual: object, path: str) -> Iterator[tuple[str, object, object]]:
    """Yield each place at which JSON differs from what was worked out, with the two values.

    A key that only one side has is no difference. Either the report's format did not have it yet,
    and claims nothing by it, or this version does not know it, and lists it as not checked.
    """
    if isinstance(stated, dict) and isinstance(actual, dict) and not path.endswith(_KEYED):
        for key in actual:
            if key in stated:
                yield from differences(stated[key], actual[key], f"{path}.{key}")
    elif isinstance(stated, list) and isinstance(actual, list):
        if len(stated) != len(actual):
            yield f"the length of {path}", len(stated), len(actual)
        else:
            for place, (one, other) in enumerate(zip(stated, actual, strict=True)):
                yield from differences(one, other, f"{path}[{place}]")
    elif isinstance(actual, float) and type(stated) in (int, float):
        if not math.isclose(stated, actual, rel_tol=1e-7, abs_tol=1e-300):  # type: ignore[arg-type]
            yield path, stated, actual
    elif stated != actual or isinstance(stated, bool) != isinstance(actual, bool):
        yield path, stated, actual


# Objects whose keys are the user's own names, and not fields.
_KEYED = ("epsilon", ".values", ".decisions", ".classes", ".a", ".b")


def faults_in(stated: object, actual: object, path: str) -> list[str]:
    return [
        f"{place} is {_brief(now)}, not {_brief(then)}"
        for place, then, now in differences(stated, actual, path)
    ]


def _brief(value: object) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def unaccounted(document: Mapping[str, object], checks: Sequence[Check]) -> list[str]:
    """Return the fields of a report that no check accounts for."""
    covered = {field for check in checks for field in check.fields}

    def walk(value: object, path: str) -> Iterator[str]:
        if path in covered:
            return
        if isinstance(value, list) and any(isinstance(item, dict) for item in value):
            for item in value:
                yield from walk(item, path)
        elif isinstance(value, dict) and any(field.startswith(f"{path}.") for field in covered):
            for key, item in value.items():
                yield from walk(item, f"{path}.{key}")
        elif value not in (None, []) or not any(field.startswith(f"{path}.") for field in covered):
            yield path

    return list(dict.fromkeys(path for key, item in document.items() for path in walk(item, key)))
