"""Who: a few short rules for where witnesses concentrate, each with its own rate."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from butfor._core.fairness.explaining.certifier import Certifier, Question, telling_rate
from butfor._core.fairness.findings import Findings
from butfor._core.loading.problem import Problem
from butfor._core.results.explanation import Covered, Segment
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import Workers
from butfor._core.search.data_check import check_rows
from butfor._core.search.estimate import Estimate, Sample, estimate_rate
from butfor._core.search.rules import find_rules
from butfor._core.space import sampling
from butfor._core.space.clauses import Clause, meet, uniform_within
from butfor._core.space.condition import Condition
from butfor._core.space.measure import Measure
from butfor._core.space.schema import Rows

_SAMPLE_NUMBERS = 4_000_000
_CALLS_FOR_A_RULE = 40_000


def study_rules(
    findings: Findings, certifier: Certifier, budget: Budget, seed: int, boxes: int | None
) -> tuple[Segment, ...]:
    problem, brief, kept = findings.problem, findings.options.brief, findings.estimate.kept
    variants, schema = problem.variants, problem.model.schema
    rng, workers = np.random.default_rng(seed), certifier.workers
    real = findings.people.checked if findings.people else None
    if real is None and problem.data is not None:
        # Shuffled, so that what is checked in time is a fair sample.
        real = _checked(problem, rng.permutation(problem.data.rows), budget.portion(0.2), workers)
    unseen = None
    if brief and kept:
        rows, flipped = zip(*((sample.rows, sample.flipped) for sample in kept), strict=True)
        halves = (np.array_split(np.concatenate(part), 2) for part in (rows, flipped))
        domain, unseen = map(Sample, *halves)
    else:
        drawn = sampling.uniform(schema, _SAMPLE_NUMBERS // max(40, len(schema.features)), rng)
        domain = _checked(problem, drawn[variants.admits(drawn)], budget.portion(0.2), workers)
    found = find_rules(variants, [domain, *filter(None, [real])], budget.portion(0.5), seed)
    texts = [" and ".join(clause.expression for clause in clauses) for clauses in found]
    sampling_time = budget.portion(0.4 if problem.model.is_open else 1)
    estimates = [
        _held_out(clauses, unseen)
        if unseen
        else _estimate(problem, clauses, sampling_time.portion(1 / (len(found) - place)), seed + 1)
        for place, clauses in enumerate(found)
    ]
    narrowed = [
        replace(variants, constraints=(*variants.constraints, Condition.of(schema, text, "rule")))
        for text in texts
    ]
    uniform = Measure.uniform(schema)
    bounds = certifier.bound_rates(
        [Question(inside, uniform) for inside in narrowed], budget, boxes
    )
    return tuple(
        Segment(
            clauses=tuple(clause.words for clause in clauses),
            where=text,
            rate=telling_rate(own.lower, own.upper, estimate, problem.variants.complete)
            if own
            else telling_rate(0, 1, estimate, problem.variants.complete),
            domain=_covered(clauses, domain),
            data=_covered(clauses, real) if real and len(real.rows) else None,
        )
        for clauses, text, estimate, own in zip(found, texts, estimates, bounds, strict=True)
    )


def _checked(problem: Problem, rows: Rows, budget: Budget, workers: Workers) -> Sample:
    flipped = check_rows(problem.model, problem.relation, rows, budget, workers).flipped
    return Sample(rows[: len(flipped)], flipped)


def _held_out(clauses: Sequence[Clause], unseen: Sample) -> Estimate:
    covered = _covered(clauses, unseen)
    return Estimate(covered.people, covered.flipped)


def _estimate(problem: Problem, clauses: Sequence[Clause], budget: Budget, seed: int) -> Estimate:
    """Draw afresh, since the sample that a rule was found in flatters it."""
    model, variants = problem.model, problem.variants
    draw, most = uniform_within(model.schema, clauses).draw, _CALLS_FOR_A_RULE // len(variants)
    return estimate_rate(model, problem.relation, budget, seed=seed, most=most, draw=draw)


def _covered(clauses: Sequence[Clause], sample: Sample) -> Covered:
    inside = meet(clauses, sample.rows)
    return Covered(
        people=int(inside.sum()),
        flipped=int(sample.flipped[inside].sum()),
        all_people=len(inside),
        all_flipped=int(sample.flipped.sum()),
    )
