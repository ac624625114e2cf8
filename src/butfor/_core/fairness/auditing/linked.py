"""The same question again, with the links that the table shows and the schema does not declare."""

from butfor._core.fairness.evidence import DataCheck, Rate, Witness, replay
from butfor._core.fairness.groups import Grouping
from butfor._core.fairness.people import check_people
from butfor._core.fairness.rates import Certified, combine, sample_rate
from butfor._core.loading.vetting import Vetted
from butfor._core.results.result import Frozen
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import Workers
from butfor._core.runtime.progress import OnProgress
from butfor._core.space.links import find_links
from butfor._core.space.schema import Link

_WITNESSES = 4


class Linked(Frozen):
    """The figures when the linked features change together with the protected ones."""

    links: tuple[Link, ...]
    data: DataCheck
    groupings: tuple[Grouping, ...]
    rate: Rate  # estimated only
    witnesses: tuple[Witness, ...]


def study_links(
    subject: Vetted, budget: Budget, workers: Workers, seed: int, progress: OnProgress
) -> Linked | None:
    if subject.data is None or budget.spent:
        return None
    schema, plain = subject.model.schema, subject.variants
    if not (links := find_links(schema, subject.data.rows, plain.protected)):
        return None
    variants = plain.with_links(links)
    people = check_people(subject, budget, workers, progress, variants)
    found = people.witnesses(_WITNESSES)
    witnesses = replay(subject.model, [pair for pair, _ in found], [row for _, row in found])
    estimate = sample_rate(subject, budget.portion(0.1), workers, seed, progress, variants)
    return Linked(
        links=tuple(links),
        data=people.summary(),
        groupings=people.groupings(),
        rate=combine(Certified(), estimate),
        witnesses=tuple(witnesses),
    )
