"""Explains each refusal in a table, and compares the groups' cost of change."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import stdtrit

from butfor._core.loading.vetting import confirm_for_proof
from butfor._core.reasons.applicants import Applicants
from butfor._core.reasons.moves import differs
from butfor._core.results.reasons import Alarm, GroupCost, Ranking, Reason, ReasonsResult, Refusal
from butfor._core.results.result import Provenance
from butfor._core.runtime.context import Context
from butfor._core.runtime.progress import Progress
from butfor._core.space.groups import Partition
from butfor._core.space.schema import Floats, Mask, Rows

_NEARLY_AS_MUCH = 0.9
_ROUNDING, _NEGLIGIBLE = 1e-9, 0.01  # of a person's greatest points, and of their greatest loss
_MOST_TO_REFUSE = 256  # approved people, on whom a value is tried before it counts as automatic


def explain(applicants: Applicants, context: Context, provenance: Provenance) -> ReasonsResult:
    notes = list(applicants.loaded.notes)
    ranked = list(rank(applicants, context))
    people = list(_with_changes(applicants, ranked, context))
    searched = len(people)
    model = applicants.loaded.model
    if not model.is_open:
        notes.append(f"No change is proved to be the smallest, because {model.reason}.")
    elif any(map(_claims_proof, people)) and (
        doubt := confirm_for_proof(applicants.loaded, context.budget, context.seed)
    ):
        notes.append(f"No change is proved to be the smallest, because {doubt}.")
        unproved = {"fewest": False, "impossible": False}
        people = [p.model_copy(update=unproved) if _claims_proof(p) else p for p in people]
    people += ranked[searched:]
    return ReasonsResult(
        **summary(applicants, people, searched),
        people=tuple(people),
        searched=searched,
        model=model.name,
        origin=applicants.data.origin,
        notes=tuple(notes),
        seconds=round(context.budget.elapsed, 3),
        provenance=provenance,
    )


def summary(applicants: Applicants, people: Sequence[Refusal], searched: int) -> dict[str, Any]:
    """Return the fields of a result that follow from the table and its people."""
    names, ranking = applicants.schema.names, None
    if len(applicants.refused):
        points, against = applicants.points, applicants.options.against
        ranking = Ranking(against=against, people=len(points.reference), method=points.method)
    named = Counter(r.feature for person in people for r in person.reasons if r.protected)
    first = Counter(reason.feature for person in people for reason in person.reasons[:1])
    return {
        "alarms": tuple(Alarm(feature=f, people=n, first=first[f]) for f, n in named.most_common()),
        "rows": len(applicants.data),
        "left_out": tuple(map(str, applicants.data.skipped)),
        "refused": len(applicants.refused),
        "groups": tuple(_groups(applicants, people[:searched])),
        "ranking": ranking,
        "favorable": tuple(
            applicants.loaded.model.classes[i] for i in applicants.margin.favorables
        ),
        "protected": tuple(names[index] for index in applicants.protected),
        "fixed": tuple(names[i] for i in applicants.read if i not in applicants.moves.movable),
    }


def rank(applicants: Applicants, context: Context) -> Iterator[Refusal]:
    """Yield each refused row with its principal reasons, until time runs out."""
    refused, schema = applicants.refused, applicants.schema
    if not len(refused):
        return
    automatic = _automatic(applicants)
    for start in range(0, len(refused), batch := applicants.points.batch):
        context.progress(Progress("Ranking the reasons", done=start, total=len(refused)))
        rows = refused.rows[start : start + batch]
        if context.budget.spent or (found := applicants.points.of(rows, context.budget)) is None:
            return
        points, errors = found
        for at, (row, lost) in enumerate(zip(rows, points, strict=True)):
            reasons = tuple(
                Reason(
                    feature=schema.features[index].name,
                    points=lost[index],
                    wording=applicants.wording[index],
                    value=schema.features[index].value(row[index]),
                    error=None if errors is None else errors[at, index],
                    automatic=bool(automatic[start + at, index]),
                    protected=index in applicants.sensitive,
                )
                for index in _principal(lost, automatic[start + at], applicants.options.top)
            )
            yield Refusal(row=int(refused.numbers[start + at]), reasons=reasons)


def with_change(applicants: Applicants, person: Refusal, row: Floats, changed: Floats) -> Refusal:
    features = applicants.schema.features
    if not len(moved := np.flatnonzero(differs(row, changed))):
        return person
    change, before = (
        {features[index].name: features[index].value(codes[index]) for index in moved}
        for codes in (changed, row)
    )
    cost = float(applicants.moves.costs(row, changed).sum())
    return person.model_copy(update={"change": change, "before": before, "cost": cost})


def seek_changes(
    applicants: Applicants, rows: Rows, context: Context
) -> Iterator[tuple[Floats, float]]:
    """Yield each row's change and its proved least size, until time runs out."""
    for start in range(0, len(rows), batch := applicants.changes.batch if len(rows) else 1):
        context.progress(Progress("Seeking the smallest changes", done=start, total=len(rows)))
        if context.budget.spent:
            return
        changed, least = applicants.changes.of(rows[start : start + batch])
        yield from zip(changed, least.tolist(), strict=True)


def _with_changes(
    applicants: Applicants, people: Sequence[Refusal], context: Context
) -> Iterator[Refusal]:
    rows = applicants.refused.rows[: len(people)]
    found = seek_changes(applicants, rows, context)
    for person, row, (changed, least) in zip(people, rows, found, strict=False):
        size = int(differs(row, changed).sum())
        proved = {"fewest": size == least, "impossible": not size and least == np.inf}
        yield with_change(applicants, person, row, changed).model_copy(update=proved)


def _claims_proof(person: Refusal) -> bool:
    """One feature is the fewest for anyone who is refused, whatever is known of the model."""
    return person.impossible or (person.fewest and len(person.change or ()) > 1)


def _principal(points: Floats, automatic: Mask, top: int) -> list[int]:
    order = np.argsort(-points, kind="stable")
    floor = max(_ROUNDING * np.abs(points).max(), _NEGLIGIBLE * points.max())
    lost = order[points[order] > floor]
    least = max(floor, _NEARLY_AS_MUCH * points[lost[:top][-1]]) if len(lost) else np.inf
    return [index for index in order.tolist() if points[index] >= least or automatic[index]]


def _automatic(applicants: Applicants) -> Mask:
    """Tell for each refused row and feature whether its value alone gets the approved refused.

    It is tried on the best of them first, since few values get further than that.
    """
    refused, approved = applicants.refused.rows, applicants.ranked[0][::-1]
    automatic = np.zeros(refused.shape, bool)
    if len(approved) < _MOST_TO_REFUSE // 8:
        return automatic
    tried = approved[np.unique(np.geomspace(1, len(approved), _MOST_TO_REFUSE).astype(int)) - 1]
    for index in applicants.read:
        codes, places = np.unique(refused[:, index], return_inverse=True)
        left = np.flatnonzero(~np.isin(codes, approved[:, index]))
        for person in tried:
            trials = np.tile(person, (len(left), 1))
            trials[:, index] = codes[left]
            if not len(left := left[~applicants.margin.approves(trials)]):
                break
        automatic[:, index] = np.isin(places, left)
    return automatic


def _groups(applicants: Applicants, people: Sequence[Refusal]) -> Iterator[GroupCost]:
    costs = np.array([np.nan if p.cost is None else p.cost for p in people])
    sizes = np.array([len(person.change or ()) for person in people])
    for index in applicants.protected:
        feature, codes = applicants.schema.features[index], applicants.data.rows[:, index]
        partition = Partition.of(feature, codes)
        everyone = partition.group(codes)
        refused = everyone[~applicants.approved]
        for group in np.unique(everyone).tolist():
            changed = (refused[: len(people)] == group) & (sizes > 0)
            own, interval = costs[changed], None
            if len(own) > 1:
                half = stdtrit(len(own) - 1, 0.975) * own.std(ddof=1) / np.sqrt(len(own))
                interval = max(0.0, own.mean() - half), own.mean() + half
            yield GroupCost(
                feature=feature.name,
                group=partition.names[group],
                rows=int((everyone == group).sum()),
                refused=int((refused == group).sum()),
                changed=len(own),
                features=sizes[changed].mean() if len(own) else None,
                cost=own.mean() if len(own) else None,
                cost_interval=interval,
            )
