"""What a run assumed, what it could not vary, and the signs that it was set up wrongly."""

import re
from collections.abc import Iterator

import numpy as np

from butfor._core.errors import InputError, abridge, option
from butfor._core.fairness.findings import Findings
from butfor._core.fairness.people import People
from butfor._core.graph.decision import Tolerance
from butfor._core.loading.checks import doubt_spelling
from butfor._core.loading.favorable import unmet_favorable
from butfor._core.loading.problem import Problem
from butfor._core.results.evidence import Unvaried
from butfor._core.runtime.context import Context
from butfor._core.search.estimate import Estimate
from butfor._core.space.schema import Feature, Rows
from butfor._core.space.tables.spelling import fold

# A model that agrees with its labels less than this is likelier misread than that bad.
_LEAST_AGREEMENT = 0.4
_LEAST_LABELS = 30
_LEAST_KAPPA, _LABELS_FOR_KAPPA = 0.15, 100  # agreement beyond chance, of a model with its label
_ROWS_TO_COMPARE, _ROWS_TO_SHUFFLE = 5_000, 200
_LEAST_EVIDENCE = 10
_WORDS_IN_A_TEXT, _DISTINCT_TEXTS = 3, 0.25  # on average; and as a share of the rows
_IDENTIFIER = re.compile(r"(.*[ _])?(id|key|index|number|no|ref|row)|unnamed:? 0")


def find_unvaried(findings: Findings, context: Context) -> None:
    """Name the inputs through which a protected feature may act, and which kept their values."""
    problem = findings.problem
    findings.unvaried = tuple(_derived(problem))
    if problem.data is None or problem.model.is_open:
        return
    rows, features = problem.data.rows[:_ROWS_TO_COMPARE], problem.model.schema.features
    may_call = not (findings.witnesses or findings.noisy or "search" in findings.parts)
    for index in sorted(problem.read.difference(problem.relation.changed)):
        feature, distinct = features[index], len(np.unique(rows[:, index]))
        if _is_text(feature) and distinct > _DISTINCT_TEXTS * len(rows):
            findings.unvaried += (Unvaried(feature=feature.name, kind="text"),)
        elif may_call and _identifies(feature, rows, index) and _answers_follow(problem, index):
            findings.unvaried += (Unvaried(feature=feature.name, kind="identifier"),)


def describe_unvaried(unvaried: Unvaried) -> str:
    name, source = unvaried.feature, unvaried.source
    return {
        "derived": f"In this table {source} settles {name!r}, which the model reads, and which did "
        f"not change with it. If that is made from {source}, these figures miss its effect: "
        "protect it instead, or audit a function that makes it.",
        "text": f"The text in {name!r} was not varied, so whatever it tells of a person, such as "
        "their name, stayed as it was.",
        "identifier": f"The answers follow {name!r}, which identifies a row and was not varied. A "
        "function that looks up recorded decisions cannot say what would have been decided.",
    }[unvaried.kind]


def check_spelling(findings: Findings, context: Context) -> None:
    try:
        findings.doubts += filter(None, [doubt_spelling(findings.problem, context.seed)])
    except InputError:
        findings.people, findings.estimate = None, Estimate()  # of the wrong cells, so not to show
        raise


def add_caveats(findings: Findings, context: Context) -> None:
    problem, people, proof = findings.problem, findings.people, findings.certified.proof
    findings.doubts += _label_doubts(problem, people) if people else ()
    findings.doubts += map(describe_unvaried, findings.unvaried)
    if unmet := unmet_favorable(problem.model, problem.stated_favorable):
        findings.doubts.append(f"The model never answered {abridge(unmet)}. Is that misspelled?")
    if problem.inferred and proof not in (None, "structure"):
        findings.doubts.append(
            "The proof covers only people within the ranges of the table's own values. To cover "
            "everyone who may apply, give a schema with wider ones."
        )
    findings.notes += _assumptions(problem, people) if people else ()
    if not (problem.relation.complete or findings.proved):
        findings.notes.append(
            "Each person has too many relatives to try them all, so a grid of them was tried. "
            "The true figures can only be higher."
        )


def offer_more(findings: Findings, context: Context) -> None:
    """Say what an audit that ended by itself would do with more time."""
    model = findings.problem.model
    if findings.witnesses and not (context.budget.spent or model.remote or findings.noisy):
        more = "tighter and certified bounds" if model.is_open else "tighter bounds"
        findings.notes.append(
            f"The audit ended once it had its answer. Give {option('seconds')} for {more}, and "
            "for the rate among realistic people and the largest change in score."
        )


def _label_doubts(problem: Problem, people: People) -> Iterator[str]:
    """Name the signs of a mistake in the schema that would turn the findings around."""
    classes, tally = problem.model.classes, people.groups.tally
    if tally is None or len(classes) != 2 or problem.groups.favorable_label is not None:
        return
    agreeing, labeled = tally.agreement()
    if labeled >= _LEAST_LABELS and agreeing < _LEAST_AGREEMENT * labeled:
        yield (
            f"The model agrees with only {agreeing / labeled:.0%} of the table's labels. If the "
            f"classes, {abridge(classes)}, are in the wrong order, then so is every group figure."
        )
    elif labeled >= _LABELS_FOR_KAPPA and problem.inferred:
        kappa = tally.kappa()
        if kappa is not None and abs(kappa) < _LEAST_KAPPA:
            yield (
                "The decisions have little to do with column "
                f"{problem.model.schema.decision.label!r}. If that is not the true outcome, the "
                "error rates mean nothing, and a model that goes by position may have been given "
                "the wrong columns."
            )


def _derived(problem: Problem) -> Iterator[Unvaried]:
    """Name the inputs that a protected feature settles, as sex does sex_code, and age over_40."""
    if problem.data is None:
        return
    names, rows = problem.model.schema.names, problem.data.rows[:_ROWS_TO_COMPARE]
    others = np.array(sorted(problem.read.difference(problem.variants.changed)), np.intp)
    rows = np.nan_to_num(rows, nan=np.finfo(float).min)
    for index in problem.variants.protected:
        _, firsts, group = np.unique(rows[:, index], return_index=True, return_inverse=True)
        settled = others[(rows[:, others] == rows[firsts][group][:, others]).all(axis=0)]
        # Only a row that repeats a protected value is evidence, and only off the usual value.
        repeats = np.delete(rows, firsts, axis=0)
        for other in settled:
            usual = np.unique(repeats[:, other], return_counts=True)[1].max(initial=0)
            if len(repeats) - usual >= _LEAST_EVIDENCE:
                yield Unvaried(feature=names[other], kind="derived", source=names[index])


def _is_text(feature: Feature) -> bool:
    words = [len(str(value).split()) for value in feature.values]
    return len(words) > _LEAST_EVIDENCE and sum(words) >= _WORDS_IN_A_TEXT * len(words)


def _identifies(feature: Feature, rows: Rows, index: int) -> bool:
    """Tell whether each row has a value of its own, which is no quantity."""
    codes = rows[:, index]
    if not feature.discrete or len(np.unique(codes)) < max(len(codes), _LEAST_EVIDENCE):
        return False
    counts = (np.diff(codes) == 1).all() and codes[0] in (0, 1)
    return bool(feature.values or counts or _IDENTIFIER.fullmatch(fold(feature.name)))


def _answers_follow(problem: Problem, index: int) -> bool:
    """Tell whether any decision changes when rows are given each other's value of a feature."""
    assert problem.data is not None
    rng, real = np.random.default_rng(0), problem.data.rows
    rows = real[rng.permutation(len(real))[:_ROWS_TO_SHUFFLE]]
    swapped = rows.copy()
    swapped[:, index] = np.roll(rows[:, index], 1)
    before, after = np.split(problem.model.decide(np.concatenate([rows, swapped])), 2)
    return bool((np.abs(before - after) > problem.model.rule.gap).any())


def _assumptions(problem: Problem, people: People) -> Iterator[str]:
    model = problem.model
    if not problem.favorables and not isinstance(model.rule, Tolerance):
        if len(model.classes) > 1:
            yield (
                f"Which of {abridge(model.classes)} is the decision that people want? Name it "
                f"with {option('favorable')}, to see who loses, the approval rates and their gaps."
            )
        elif model.classes:
            yield f"The model answered {model.classes[0]!r} for everyone."
    if people.sample:
        yield (
            f"The table was streamed. Links, gaps, the AUC and the population come from a random "
            f"{len(people.sample):,} of its rows."
        )
    yield from _unused_labels(problem)
    for index, partition in people.groups.partitions.items():
        if partition.by_quantile:
            name = model.schema.names[index]
            yield f"The groups of {name} are the table's quartiles; {option('bands')} sets others."


def _unused_labels(problem: Problem) -> list[str]:
    data, classes, label = problem.data, problem.model.classes, problem.model.schema.decision.label
    if data is None or data.labels is None or not problem.favorables:
        return []
    if problem.groups.favorable_label is not None or not len(
        odd := data.labels[np.isnan(data.outcomes(classes))]
    ):
        return []
    return [
        f"Error rates leave out the rows where {label} is none of {abridge(classes)}, such as "
        f"{str(odd[0])!r}."
    ]
