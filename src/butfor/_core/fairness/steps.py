"""The stages that put the table's people to the model, and that confirm what was found."""

from contextlib import nullcontext
from dataclasses import replace

from butfor._core.fairness.findings import Findings
from butfor._core.fairness.grouping import check_groups
from butfor._core.fairness.people import check_people
from butfor._core.fairness.provers import Outcome
from butfor._core.fairness.rates import rate_of
from butfor._core.fairness.replay import WITNESSES_SHOWN, confirm, replay
from butfor._core.fairness.sampling import sample_rate
from butfor._core.loading.problem import Problem
from butfor._core.loading.vetting import confirm_for_proof
from butfor._core.results.fairness import Linked
from butfor._core.runtime.checkpoint import Checkpoint
from butfor._core.runtime.context import Context
from butfor._core.search.estimate import flips_again
from butfor._core.space.links import find_links
from butfor._core.space.schema import Link

_LINKED_WITNESSES = 4
_SHARE_TO_SAMPLE_LINKS, _BRIEF_CALLS_FOR_LINKS = 0.1, 10_000


def check_table(findings: Findings, context: Context) -> None:
    """Unless the user set the seconds, a streamed table is read to its end outside them."""
    problem, budget = findings.problem, context.budget
    if problem.data is None:
        return
    untimed = findings.options.seconds is None and problem.stream and not problem.model.remote
    with budget.paused() if untimed else nullcontext():
        people = check_people(problem, context.within(budget.limited()) if untimed else context)
    findings.people = people
    if people.sample is not None:
        findings.problem = replace(problem, data=people.sample or None, stream=None)


def study_labels(findings: Findings, context: Context) -> None:
    """Check the labels against an opaque model's classes, and see how its scores rank them."""
    problem, people = findings.problem, findings.people
    if people is None or problem.data is None:
        return
    if not problem.model.named_classes:
        check_groups(problem, findings.options.label is not None)
    if has_auc(findings) and not people.groups.add_scores(problem.data, context.budget):
        findings.notes.append("There was not enough time for the AUC and calibration.")


def has_auc(findings: Findings) -> bool:
    problem, people, model = findings.problem, findings.people, findings.problem.model
    labeled = problem.data is not None and problem.data.labels is not None
    whole = people is not None and not (people.unchecked or people.unread or findings.noisy)
    two_sided = len(model.classes) == 2 and problem.favorable is not None
    return labeled and whole and two_sided and not model.remote


def replay_found(findings: Findings, context: Context) -> None:
    """Run the witnesses of the table, and then those of the sample, once more."""
    if findings.noisy:
        return
    people, problem = findings.people, findings.problem
    noisy = not flips_again(problem.model, problem.relation, findings.estimate, context.budget)
    enough = len(findings.witnesses) == WITNESSES_SHOWN or not findings.estimate.pairs
    if findings.witnesses and enough and not noisy:
        return
    found = people.witnesses() if people else []
    found += [(pair, None) for pair in findings.estimate.pairs[: WITNESSES_SHOWN - len(found)]]
    noisy |= bool(people and people.flipped and not found)
    findings.witnesses, findings.noisy = confirm(problem, found, noisy, context)


def confirm_model(findings: Findings, context: Context) -> None:
    """Have the model's own library, however slow to start, back a proof or a gate."""
    options = findings.options
    if findings.proved or options.certificate is not None or options.limits:
        findings.veto = confirm_for_proof(findings.problem, context.budget, context.seed)


def links_in(problem: Problem) -> list[Link]:
    """Return the links that the table shows and the schema does not declare."""
    if problem.data is None:
        return []
    return find_links(problem.model.schema, problem.data.rows, problem.variants.protected)


def with_links(problem: Problem, links: list[Link]) -> Problem:
    relation = replace(problem.relation, variants=problem.variants.with_links(links))
    return replace(problem, relation=relation)


def study_links(findings: Findings, context: Context) -> None:
    """Ask the same question again, with the linked features changing too."""
    if findings.noisy or context.budget.spent or not (links := links_in(findings.problem)):
        return
    problem = with_links(findings.problem, links)
    people = check_people(problem, replace(context, checkpoint=Checkpoint()))
    witnesses = replay(problem.model, people.witnesses(_LINKED_WITNESSES))
    estimate = sample_rate(
        problem,
        context.within(context.budget.portion(_SHARE_TO_SAMPLE_LINKS)),
        calls=_BRIEF_CALLS_FOR_LINKS if findings.options.brief else None,
    )
    findings.parts["linked"] = Linked(
        links=tuple(links),
        data=people.summary(),
        groupings=people.groupings(),
        rate=rate_of(Outcome(), estimate, complete=problem.relation.complete),
        witnesses=tuple(witnesses),
    )
