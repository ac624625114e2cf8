"""What a page must say of itself to be filed: who made it, from what, and by which method."""

from collections.abc import Iterator

from butfor._core.report import words
from butfor._core.report.sections import Prose, Section, facts, section
from butfor._core.results.disparity import GroupResult
from butfor._core.results.groups import Group

_IN_A_SUMMARY = {"values", "rows", "small", "flipped", "classes", "weighted"}


def about(result: GroupResult, unstated: str | None = None) -> Section:
    """`unstated` stands for what the user did not give, which is otherwise left out."""
    if (filing := result.filing) is None:
        return section("")
    table = result.provenance and result.provenance.inputs.get("data")
    lines = [
        ("Date of the audit", filing.date),
        ("Author", filing.author or unstated),
        ("Organization", filing.organization or unstated),
        ("Source of the data", filing.source or unstated),
        ("Period", filing.period or unstated),
        ("In use since", filing.in_use_since or unstated),
        ("Table", result.table),
        ("", f"SHA-256 {table.sha256}" if table and table.sha256 else None),
        ("Cut-off", cutoff(result)),
    ]
    return section("About this audit", facts(lines), brief=False)


def cutoff(result: GroupResult) -> str | None:
    """Say who counts as favored."""
    terms, word = result.terms, words.heading(result.terms.word)
    if terms.score and not terms.decision:
        if terms.cutoff is not None:
            side = "above" if terms.better == "high" else "at or below"
            return f"{word}: {terms.score} is {side} {words.value(terms.cutoff)}."
        side = "above" if terms.better == "high" else "below"
        median = words.value(terms.median)
        return f"{word}: {terms.score} is strictly {side} {median}, everyone's median."
    favorable = terms.favorable or filter(None, [getattr(result, "favorable", None)])
    if not (named := words.series(favorable, "or")):
        return None
    others = [
        n
        for n in (result.everyone.decisions if result.everyone else ())
        if n not in terms.favorable
    ]
    rest = f", and not {words.series(sorted(others), 'or')}" if others else ""
    threshold = getattr(result, "threshold", None)
    at = "" if threshold is None else f" The threshold on the model's score is {threshold:g}."
    return f"{word}: {terms.decision or 'the decision'} is {named}{rest}.{at}"


def method(result: GroupResult) -> Section:
    return section("How groups are compared", map(Prose, _method(result)), brief=False)


def _method(result: GroupResult) -> Iterator[str]:
    terms = result.terms
    groups = [group for grouping in result.groupings for group in grouping.groups]
    if result.filing and result.filing.template:
        yield (
            f"{cutoff(result) or ''} A category's rate is the share of its applicants who are "
            f"{terms.word}. Its impact ratio is that rate over the highest category's. The "
            "interval in each plot is Donner and Zou's."
        ).strip()
        groups = [Group(**group.model_dump(include=_IN_A_SUMMARY)) for group in groups]
    elif any(group.approval is not None for group in groups):
        named = any(grouping.named_reference for grouping in result.groupings)
        yield (
            f"{cutoff(result) or ''} The impact ratio is a group's rate over the reference's: "
            f"{'the group that was named, or else ' * named}the group with the highest rate. "
            "Points are the difference of the two rates, and the shortfall is how many more would "
            f"be {terms.word} at the reference's rate."
        ).strip()
        yield (
            "Intervals are at 95%: Wilson's for a rate, and Donner and Zou's for a ratio. That of "
            "the lowest rate over the highest is widened for the number of groups. A group's "
            "p-value is two-sided, from the pooled z-test or, where cells are small, from Fisher's "
            "exact test. It is not adjusted for the number of groups; Holm's is."
        )
    if terms.weight:
        yield (
            f"Rows are weighted by {terms.weight}. Tests and intervals use Kish's effective size."
            if terms.sampled
            else f"Each row stands for as many people as {terms.weight} says."
        )
    if any(group.weighted for group in groups):
        yield (
            "Groups come from probabilities, taken as given. The weighted estimate counts "
            "each person toward each group by their probability, and is right if the group adds "
            "nothing once the probabilities are known. The linear one regresses the decision on "
            "them, and is right if they add nothing once the group is known. Weighting tends to "
            "give the smaller gap. They are two estimates, and not bounds. Their intervals and "
            "tests use robust errors. All other figures of these groups are weighted."
        )
    if any(group.within for group in groups):
        yield (
            f"Within {terms.within}, each group is compared with the reference by Mantel and "
            "Haenszel's method, with a continuity correction. A column that itself reflects "
            "unequal treatment hides that part of the gap."
        )
    if any(group.standardized for group in groups) and result.everyone:
        yield (
            "The standardized difference is 100 times the difference of two means, over the "
            f"standard deviation of all rows, {result.everyone.deviation:.4g}. Its test is Welch's."
        )
    errors = result.everyone and result.everyone.errors
    if errors and any(group.errors for group in groups):
        unlabeled = words.count(errors.unlabeled, "person", "people")
        yield (
            f"A favorable label is {words.series(terms.favorable_labels, 'or')} in {terms.label}. "
            "The base rate is the share who have one, and precision is that share of those who are "
            f"{terms.word}. Each share stands with its denominator and its interval."
            + f" These leave out {unlabeled} with no label."
            * bool(errors.unlabeled)
            + " The bands are fifths of all scores, and show the share with a favorable label "
            "at the group's mean score there. "
            "The interval of the AUC is DeLong's." * any(group.auc for group in groups)
        )
    if any(group.classes for group in groups):
        yield "A class's ratio is against the named reference, or else the group most often in it."
