"""Works out a report's figures again: those of the table, and the rate."""

import math
import secrets
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from pydantic_core import to_jsonable_python
from scipy.special import bdtr, bdtrc

from butfor._core.errors import option
from butfor._core.fairness.findings import Findings
from butfor._core.fairness.people import People, check_people
from butfor._core.fairness.provers import Outcome
from butfor._core.fairness.rates import contradicts, rate_of
from butfor._core.fairness.sampling import count_everybody, sample_rate
from butfor._core.fairness.steps import has_auc
from butfor._core.loading.checks import is_noisy
from butfor._core.loading.problem import Problem
from butfor._core.results.evidence import DataCheck, Rate
from butfor._core.results.fairness import AuditResult, FairnessResult
from butfor._core.results.search import SearchResult
from butfor._core.results.verify import Check
from butfor._core.search.estimate import Estimate
from butfor._core.space import sampling
from butfor._core.verification.check import differences, faults_in, judged, pending, unchecked
from butfor._core.verification.request import Request

# In a table this large, another processor's order of summation may tip so many tied rows.
_LARGE_TABLE, _ROWS_AT_A_TIE = 10_000, 2
_BY_CHANCE = 1e-9  # how seldom a sample may fail a true claim
_STANDARD_ERRORS, _MOST_SAMPLES = 6, 10**12
_SAMPLED = "statistical estimate interval samples found enumerated"
_SHARE_FOR_A_SAMPLE = 0.25
_ROWS_TO_REPEAT, _ROWS_TO_REPEAT_ON_A_SERVICE = 10_000, 1_000


def check_noise(problem: Problem, report: FairnessResult) -> Check:
    """Noise excuses the counts, so it must show again. A claim of none is tested by them."""
    if not report.noisy:
        return judged("noisy", [], "is not claimed")
    model, rng = problem.model, np.random.default_rng(0)
    count = _ROWS_TO_REPEAT_ON_A_SERVICE if model.remote else _ROWS_TO_REPEAT
    rows = sampling.uniform(model.schema, count // 2, rng)
    rows = rows[problem.variants.admits(rows)]
    if problem.data is not None:
        rows = np.concatenate([rows, rng.choice(problem.data.rows, count // 2)])
    repeats = [] if is_noisy(model, rows, 0) else [f"the model repeated {len(rows):,} answers"]
    return judged("noisy", repeats, "the model gave one row different answers again")


def recount(request: Request, problem: Problem, stated: DataCheck | None) -> People:
    """Check the rows that the report checked. `--seconds` does not limit this."""
    return check_people(problem, request.context.within(request.budget.limited()), stated)


def check_table(
    request: Request, report: FairnessResult, findings: Findings, has_table: bool
) -> Iterator[Check]:
    problem = findings.problem
    if isinstance(report, SearchResult):
        return
    names = ["data", *["groupings", "everyone", "terms"] * isinstance(report, AuditResult)]
    if has_table and "data" not in request.inputs.found:
        yield pending("data.flipped", "needs the table", " ".join(names))
        return
    if findings.noisy:
        counted = report.data and report.data.flipped is not None
        yield judged("data.flipped", ["is given for a noisy model"] * bool(counted), "is null")
        yield unchecked(", ".join(names), "come from answers that the model does not repeat")
        return
    if problem.data is not None:
        findings.people = people = recount(request, problem, report.data)
        if people.sample is not None:
            findings.problem = replace(problem, data=people.sample or None, stream=None)
        # The report may have had no time for the AUC, and then claims none.
        ranked = isinstance(report, AuditResult) and report.terms.better and has_auc(findings)
        if ranked and (rows := findings.problem.data) is not None:
            people.groups.add_scores(rows, request.budget.limited())
        if request.budget.cancelled:
            yield pending("data.flipped", "the table was not finished", " ".join(names))
            return
    data = findings.data
    actual = to_jsonable_python({"data": data, **findings.group_fields})
    stated = {**actual, "data": None, "groupings": [], **request.document}
    apart = [both for name in names for _, *both in differences(stated[name], actual[name], name)]
    counts = [abs(a - b) for a, b in apart if type(a) is type(b) is int]
    if data and data.rows > _LARGE_TABLE and counts and max(counts) <= _ROWS_AT_A_TIE:
        why = "differ by a row or two, as they can where another processor rounds a tie otherwise"
        yield pending("data.flipped", why, " ".join(names))
        return
    count = (
        f"{data.flipped:,} of {data.rows:,} rows have a witness" if data else "there is no table"
    )
    yield judged("data.flipped", faults_in(stated["data"], actual["data"], "data"), count, "data")
    if "groupings" in names:
        faults = [f for name in names[1:] for f in faults_in(stated[name], actual[name], name)]
        confirmed = "have the counts, ratios, intervals and p-values shown"
        yield judged("groupings", faults, confirmed, " ".join(names[1:]))


def check_rate(request: Request, claim: str, problem: Problem, rate: Rate, noisy: bool) -> Check:
    """Work out the interval, and draw a sample that the author could not foresee."""
    fields = " ".join(f"{claim}.{name}" for name in _SAMPLED.split())
    if faults := _arithmetic_faults(rate, problem):
        return judged(claim, faults, "", fields)
    if noisy:
        claims = (rate.lower, rate.upper, rate.estimate, rate.statistical) != (0, 1, None, None)
        return judged(claim, ["is given for a noisy model"] * claims, "claims nothing", fields)
    if not problem.depends_on_protected:
        faults = ["the model ignores them, so it is 0"] if rate.lower or rate.estimate else []
        return judged(claim, faults, "is 0: the model cannot depend on those features", fields)
    if rate.enumerated:
        return _check_count(request, claim, problem, rate, fields)
    within = request.budget.portion(_SHARE_FOR_A_SAMPLE)
    sample = sample_rate(
        problem, replace(request.context, budget=within, seed=secrets.randbits(32))
    )
    if not sample.samples and within.spent:
        return pending(claim, f"no sample was drawn in time; give more {option('seconds')}", fields)
    drawn = f"{sample.found:,} of {sample.samples:,} new draws have a witness"
    faults = [f"{drawn}, which {what}" for what in _conflicts(rate, sample)]
    return judged(claim, faults, f"{drawn}, which fits the report", fields)


def _check_count(request: Request, claim: str, problem: Problem, rate: Rate, fields: str) -> Check:
    """Enumerate the domain again. `--seconds` does not limit this."""
    with request.budget.paused():
        count = count_everybody(problem, request.context.within(request.budget.limited()))
    if request.budget.cancelled:
        return pending(claim, "the domain was not finished", fields)
    if not count.enumerated:
        return judged(claim, ["is of a domain that is too large to enumerate"], "", fields)
    counted = f"{count.found:,} of all {count.samples:,} people have a witness"
    apart = abs(count.found - (rate.found or 0)) if count.samples == rate.samples else math.inf
    tied = _ROWS_AT_A_TIE * len(problem.variants)
    if problem.model.is_open and count.samples > _LARGE_TABLE and 0 < apart <= tied:
        return pending(claim, f"{counted}; another processor may round a tie otherwise", fields)
    outside = contradicts(count, rate.lower, rate.upper, problem.relation.complete)
    return judged(claim, [counted] * bool(apart or outside), counted, fields)


def _arithmetic_faults(rate: Rate, problem: Problem) -> list[str]:
    found = round((rate.estimate or 0) * rate.samples) if rate.found is None else rate.found
    risk, boxes = None, None
    if rate.statistical:
        risk, boxes = rate.statistical.risk, rate.statistical.open_boxes
    counts = [(found, rate.samples), *([(boxes.found, boxes.samples)] if boxes else [])]
    if not (
        0 <= rate.lower <= rate.upper <= 1
        and all(0 <= some <= total < _MOST_SAMPLES for some, total in counts)
        and (risk is None or 0 < risk < 1)
        and (rate.samples or not rate.enumerated)
        and (not boxes or (0 < boxes.share <= 1 and 0 <= boxes.settled[0] <= boxes.settled[1]))
    ):
        return ["is impossible"]
    if (
        rate.found is None
        and rate.samples
        and rate.estimate in (rate.lower or None, rate.upper)
        and not risk
    ):
        return []  # the first release gave no count, and its estimate was moved inside the bounds
    certified = Outcome(rate.lower, rate.upper, None if rate.upper else "bounds")
    estimate = Estimate(rate.samples, found, enumerated=rate.enumerated)
    actual = rate_of(
        certified, estimate, risk, complete=problem.relation.complete, open_boxes=boxes
    )
    stated = rate.model_dump(mode="json", exclude={"found"})
    return faults_in(stated, actual.model_dump(mode="json"), "rate")


def _conflicts(rate: Rate, sample: Estimate) -> Iterator[str]:
    found, count = sample.found, sample.samples
    bounds = {"": (rate.lower, rate.upper)}
    if statistical := rate.statistical:
        # At a greater risk an honest bound is now and then wrong, so a sample cannot fault it.
        if statistical.risk > _BY_CHANCE:
            estimate = Estimate(rate.samples, rate.found or 0)
            wider = rate_of(Outcome(), estimate, _BY_CHANCE, open_boxes=statistical.open_boxes)
            statistical = wider.statistical or statistical
        bounds["statistical "] = statistical.lower, statistical.upper
    for kind, (lower, upper) in bounds.items():
        if found and bdtrc(found - 1, count, upper) < _BY_CHANCE:
            yield f"is above the {kind}upper bound {upper:g}"
        if count and bdtr(found, count, lower) < _BY_CHANCE:
            yield f"is below the {kind}lower bound {lower:g}"
    if rate.estimate is not None and rate.samples and count:
        pooled = (found + rate.estimate * rate.samples) / (count + rate.samples)
        weight = 1 / count + 1 / rate.samples
        error = max(0.0, pooled * (1 - pooled) * weight) ** 0.5 + weight
        if abs(found / count - rate.estimate) > _STANDARD_ERRORS * error:
            yield f"is far from the estimate {rate.estimate:g}"
