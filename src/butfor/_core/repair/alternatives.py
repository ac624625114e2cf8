"""A blind, and if asked less discriminatory, copy of a tree ensemble or a linear model."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from butfor._core.errors import InputError, abridge, option
from butfor._core.fairness.caveats import describe_unvaried, find_unvaried
from butfor._core.fairness.findings import Findings
from butfor._core.fairness.grouping import GroupCount, check_groups, unused_in
from butfor._core.fairness.people import People
from butfor._core.fairness.steps import links_in, with_links
from butfor._core.formats.writing import Writer
from butfor._core.graph.trees import TreeEnsemble
from butfor._core.groups.gates import check_shares, group_gates
from butfor._core.groups.tally import distinct
from butfor._core.loading.problem import Problem
from butfor._core.loading.vetting import vet
from butfor._core.repair.basis import Basis, Core, blind_basis, most_rows
from butfor._core.repair.comparing import Comparison
from butfor._core.repair.frontier import Sample, find_path
from butfor._core.repair.options import DEFAULT_LOSS, Options
from butfor._core.repair.retuning import MIN_ROWS
from butfor._core.repair.trial import labeled, left_out
from butfor._core.results.alternatives import Alternative, Refit, StillLinked
from butfor._core.results.gates import Gate
from butfor._core.results.repair import RepairResult, Standing
from butfor._core.results.result import Provenance
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.context import Context
from butfor._core.runtime.files import replacing
from butfor._core.runtime.progress import Progress
from butfor._core.search.data_check import check_rows
from butfor._core.space.schema import Floats, Indices, Mask

MAX_GROUPS = 100  # of all groupings together, since each takes a regression

_HELD_OUT = 0
_DEALT = np.array([_HELD_OUT, 1, 2, 1, _HELD_OUT, 2, 1, 2])  # and the two halves of the others
_FEWEST = 10  # rows of a group that is fitted for
_BY_HEART = 0.99  # an accuracy that suggests that the rows were trained on
_ROUNDING = 1e-3  # of the scores' spread: how far the file may be from what was fitted


def write_alternative(options: Options, provenance: Provenance) -> RepairResult:
    loaded, out = options.subject(), os.fspath(options.out)
    _check(loaded, options)
    writer = Writer.of(options.imported_model, loaded.model.name, out, options.trust)
    # Their own thresholds do not matter, and a file may have lost the names of its classes.
    label = loaded.model.schema.decision.label
    plain = replace(options, label=label, favorable=None, threshold=None)
    candidates = {n: replace(plain, model=m).subject() for n, m in options.named_candidates.items()}
    with options.open(provenance) as context:
        budget = context.budget
        problem = _opened(loaded, context)
        model, core = problem.model.opened(), Core.of(problem.model.opened())
        comparison, first_half = _split(problem, most_rows(core), context.seed)
        before, outcomes = comparison.standing(problem, model.name, context)
        scores = core.scores(comparison.held_out.rows)
        original = {"name": "Original", "kind": "original", "blind": bool(before.proof)}
        frontier = [comparison.alternative(outcomes, scores, **original)]
        others = [
            comparison.candidate(vet(other, budget, context.seed), name)
            for name, other in candidates.items()
        ]

        context.progress(Progress("Fitting the alternatives"))
        basis = blind_basis(model, core, problem.variants.changed, comparison.seen.rows)
        sample = _sample(comparison, basis, first_half)
        path = find_path(basis, sample, budget.portion(0.7))
        chosen = path.points[0]
        if options.min_ratio is not None:
            chosen = path.choose(options.min_ratio, len(comparison.held_out))
        near = [p for p in path.milestones()[1:] if abs(p.ratio - chosen.ratio) > 0.03]
        points = sorted({path.points[0], *near, chosen}, key=lambda point: point.ratio)
        parameters = np.column_stack([path.parameters(point) for point in points])
        fitted = basis.scores(comparison.held_out.rows, parameters)

        context.progress(Progress("Writing the model, and reading it back"))
        with replacing(out) as scratch:  # only a file that has passed its checks gets the name
            writer.write(basis.edit(parameters[:, points.index(chosen)]), scratch)
            again = replace(plain, threshold=options.threshold, trust=True)
            written = _read_back(again, scratch, problem, context)
            scores = Core.of(written.model.opened()).scores(
                comparison.rows_for(written, comparison.held_out)
            )
            _check_as_fitted(scores, fitted[:, points.index(chosen)], out)
            after, outcomes = comparison.standing(written, out, context)
        for point, own in zip(points, fitted.T, strict=True):
            name = "Blind" if point is path.points[0] else f"Aim {point.ratio:.2f}"
            fields = {"name": name, "kind": "repair", "blind": True}
            if point is chosen:
                frontier.append(comparison.alternative(outcomes, scores, written=True, **fields))
            elif basis.removed or point is not path.points[0]:
                frontier.append(comparison.alternative(1.0 * (own > core.cut), own, **fields))
        doubts = tuple(_doubts(written, frontier, context))
    # With more leaves than rows, a model can have learned each of them by heart.
    memorized = before.accuracy > _BY_HEART and len(basis.start) > len(comparison.seen)
    assert problem.data is not None and written.model.library is not None
    return RepairResult(
        kind="fairness",
        before=before,
        after=after,
        frontier=(*frontier, *others),
        refit=Refit(
            parts="leaves" if isinstance(core.step, TreeEnsemble) else "weights",
            ignored=tuple(model.schema.names[index] for index in problem.variants.changed),
            removed=basis.removed,
            min_group=comparison.min_group,
            raised=chosen is not path.points[0],
            rows=len(comparison.seen),
            library=written.model.library.name,
            threshold=options.threshold,
            linked=_still_linked(comparison, written),
            doubts=doubts,
        ),
        gates=_gates(problem, after, options.min_ratio, memorized),
        held_out=len(comparison.held_out),
        protected=problem.variants.names,
        favorable=None if problem.favorable is None else model.classes[problem.favorable],
        model=model.name,
        origin=problem.data.origin,
        notes=(*problem.notes, *left_out(problem.data), *_unused(options)),
        seconds=round(budget.elapsed, 3),
        cut_short=path.cut_short,
        provenance=provenance,
    )


def _check(problem: Problem, options: Options) -> None:
    model = problem.model
    if options.blind_out is not None:
        raise InputError(f"{option('blind_out')} is for networks. Here {option('out')} is blind.")
    if not model.is_open:
        raise InputError(f"{model.name}: cannot be repaired, because {model.reason}.")
    if len(model.classes) != 2 or options.stated_task == "regression":
        raise InputError(f"{model.name}: only a classifier with two classes can be repaired.")
    if options.min_ratio is not None:
        check_shares({"min_ratio": options.min_ratio})
        if problem.favorable is None:
            raise InputError(
                f"{option('min_ratio')} needs the decision that people want. Name one of "
                f"{abridge(model.classes)} with {option('favorable')}."
            )
    data, labels, _ = labeled(problem, "class")
    check_groups(problem, options.label is not None)
    if len(data) < MIN_ROWS:
        raise InputError(
            f"{data.origin}: has {len(data)} usable rows, but a repair needs at least {MIN_ROWS}."
        )
    if np.ptp(labels) == 0:
        raise InputError(f"{data.origin}: every true outcome is the same. Give other rows too.")


def _opened(loaded: Problem, context: Context) -> Problem:
    """Compare a model with its library, without which nothing could be proved of the file."""
    model = (problem := vet(loaded, context.budget, context.seed, context.progress)).model
    if not model.is_open:
        raise InputError(f"{model.name}: cannot be repaired, because {model.reason}.")
    if model.library is None:
        raise InputError(f"{model.name}: is from a later release of its library. Upgrade that.")
    return problem


def _split(problem: Problem, most: int, seed: int) -> tuple[Comparison, Mask]:
    """Deal out each group's rows, label by label, so that every group has some held out."""
    data, rng = problem.data, np.random.default_rng(seed)
    assert data is not None
    cells, _ = distinct([*GroupCount.of(problem).groups_of(data).values()], len(data))
    labels = data.outcomes(problem.model.classes)
    order = np.lexsort([rng.random(len(data)), labels, cells])
    place = np.arange(len(data)) - np.searchsorted(cells[order], cells[order])
    dealt = np.empty(len(data), np.intp)
    dealt[order] = _DEALT[place % len(_DEALT)]
    seen = np.sort(rng.permutation(np.flatnonzero(dealt != _HELD_OUT))[:most])
    if min((~np.isnan(labels[seen]) & (dealt[seen] == half)).sum() for half in (1, 2)) < 5:
        raise InputError(f"{data.origin}: has too few labeled rows for so many groups.")
    held_out = data.take(np.flatnonzero(dealt == _HELD_OUT))
    return Comparison(problem, data.take(seen), held_out), dealt[seen] == 1


def _sample(comparison: Comparison, basis: Basis, first_half: Mask) -> Sample:
    problem, seen, approving = comparison.problem, comparison.seen, comparison.approving
    if comparison.approvals in (0, len(seen)):
        raise InputError(
            f"{problem.model.name}: decides every row of {seen.origin} alike, so there is no "
            f"approval rate to keep. Say where the decision falls with {option('threshold')}."
        )
    labels = seen.outcomes(problem.model.classes)
    return Sample(
        matrix=basis.matrix(seen.rows),
        original=basis.core.scores(seen.rows),
        approvals=comparison.approvals,
        sign=1 if approving else -1,
        deserving=labels if approving else 1 - labels,
        first_half=first_half,
        groupings=() if problem.favorable is None else _groupings(comparison),
    )


def _groupings(comparison: Comparison) -> list[Indices]:
    """Return the groups to bring together."""
    count, seen, found = GroupCount.of(comparison.problem), comparison.seen, []
    by_feature = count.groups_of(seen)
    for subset in count.layout.subsets:
        groups, _ = distinct([by_feature[name] for name in subset], len(seen))
        large = np.bincount(groups) >= max(_FEWEST, comparison.min_group * len(seen))
        if large.sum() > 1:
            found.append(np.where(large, np.cumsum(large) - 1, -1)[groups])
    if (total := sum(codes.max() + 1 for codes in found)) > MAX_GROUPS:
        raise InputError(
            f"{abridge(by_feature)} make {total:,} groups, and the limit is {MAX_GROUPS}. Leave "
            f"out the small ones with {option('min_group')}, or protect fewer features at once."
        )
    return found


def _read_back(options: Options, scratch: Path, original: Problem, context: Context) -> Problem:
    """Load the file as any other, and refuse it unless it is blind and its library agrees."""
    out = os.fspath(options.out)
    try:
        written = _opened(replace(options, model=scratch).subject(), context)
    except InputError as error:
        cause = str(error).replace(str(scratch), "the new file")
        raise InputError(f"{out}: was not written, as it cannot be read back: {cause}") from error
    if written.depends_on_protected:
        names = abridge(original.variants.names)
        raise InputError(f"{out}: was not written, as it could not be proved to ignore {names}.")
    return written


def _check_as_fitted(scores: Floats, fitted: Floats, out: str) -> None:
    """This also bears out the frontier's other models, which are worked out the same way."""
    if not np.allclose(scores, fitted, rtol=1e-5, atol=_ROUNDING * fitted.std() + 1e-6):
        raise InputError(
            f"{out}: was not written, as it scores otherwise than the model that was fitted. This "
            "kind of file may not hold all of the model's settings: try .skops or .joblib."
        )


def _gates(
    problem: Problem, after: Standing, limit: float | None, memorized: bool
) -> tuple[Gate, ...]:
    """Rows that could not be used leave the target undecided, as they do an audit's gate."""
    if limit is None:
        return ()
    assert problem.data is not None and after.data is not None
    people = People(problem, GroupCount.of(problem))
    people.rows, people.skipped = len(problem.data), {s.cause: s for s in problem.data.skipped}
    unused = unused_in(problem, people.summary(), after.groupings)
    unused = replace(unused, rows=0)  # of which the held-out share is not known
    if memorized:
        reason = "The original seems to know these rows by heart, so they cannot confirm a ratio."
        unused = replace(unused, reasons=[*unused.reasons, reason])
    return tuple(group_gates({"min-ratio": limit}, after.groupings, unused))


def _still_linked(comparison: Comparison, written: Problem) -> StillLinked | None:
    """Only declared links are removed, and raising the ratio leans on any other most of all."""
    index = written.model.schema.index
    if not (links := [link for link in links_in(written) if index(link.feature) in written.read]):
        return None

    def flipped(version: Problem) -> int:
        relation = with_links(version, links).relation
        rows = comparison.rows_for(version, comparison.held_out)
        return int(check_rows(version.model, relation, rows, Budget()).flipped.sum())

    return StillLinked(
        links=tuple(links), before=flipped(comparison.problem), after=flipped(written)
    )


def _doubts(written: Problem, frontier: list[Alternative], context: Context) -> Iterator[str]:
    findings = Findings(written)
    find_unvaried(findings, context)
    yield from map(describe_unvaried, findings.unvaried)
    original, ours = frontier[0], next(point for point in frontier if point.written)
    if abs(ours.approval.share - original.approval.share) > np.ptp(original.approval.interval):
        yield (
            f"It approves {ours.approval.share:.1%} of the held-out rows, against "
            f"{original.approval.share:.1%}. Many people share one score, or the table is small."
        )
    if original.accuracy.share > _BY_HEART:
        yield (
            "The original gets nearly every held-out row right. If it was trained on them, these "
            "figures say little about new people, whom the file may treat very differently. Give "
            "rows that the original has not seen."
        )


def _unused(options: Options) -> list[str]:
    note = f"{option('max_loss')} chooses between two repairs of a network, and played no part."
    return [note] * (options.max_loss != DEFAULT_LOSS)
