"""What an audit assumed, and the signs that it was set up wrongly."""

import numpy as np

from butfor._core.errors import abridge
from butfor._core.graph.decision import Tolerance
from butfor._core.runtime.budget import Budget
from butfor._core.tasks.checks import doubt_spelling
from butfor._core.tasks.people import People
from butfor._core.tasks.vetting import Vetted

# A model that agrees with its labels less than this is likelier misread than that bad.
_LEAST_AGREEMENT = 0.4
_LEAST_LABELS = 30


def doubts(
    subject: Vetted, people: People | None, witnessed: bool, budget: Budget, seed: int
) -> tuple[str, ...]:
    """Return the signs of a mistake in the schema that would turn the findings around."""
    found, classes = [], subject.model.classes
    agreeing, labeled = people.tally.agreement() if people and len(classes) == 2 else (0, 0)
    if labeled >= _LEAST_LABELS and agreeing < _LEAST_AGREEMENT * labeled:
        found.append(
            f"The model agrees with only {agreeing / labeled:.0%} of the table's labels. If the "
            f"classes, {abridge(classes)}, are in the wrong order, then so is every group figure."
        )
    if not (witnessed or budget.spent or subject.ignores(subject.variants)):
        found += filter(None, [doubt_spelling(subject, seed)])
    return tuple(found)


def assumptions(subject: Vetted, people: People | None) -> list[str]:
    model, notes = subject.model, []
    if people and subject.favorable is None and not isinstance(model.rule, Tolerance):
        notes.append(
            f"Which of {abridge(model.classes)} is the decision that people want? Name it with "
            "--favorable, to see who loses, the approval rates and the proxies."
        )
    if people and people.sample:
        notes.append(
            f"The table was streamed. Links, proxies and the population come from a random "
            f"{len(people.sample):,} of its rows."
        )
    notes += _unused_labels(subject)
    for index, partition in people.tally.partitions.items() if people else ():
        if partition.by_quantile:
            name = model.schema.names[index]
            notes.append(
                f"The groups of {name} are the table's quartiles; --bands {name}=N,N sets others."
            )
    if not subject.variants.complete and not subject.ignores(subject.variants):
        notes.append(
            "A protected feature has too many values to try them all, so a grid of them was tried. "
            "The true figures can only be higher."
        )
    return notes


def _unused_labels(subject: Vetted) -> list[str]:
    data, classes, label = subject.data, subject.model.classes, subject.model.schema.decision.label
    if data is None or data.labels is None or subject.favorable is None:
        return []
    if not len(odd := data.labels[np.isnan(data.outcomes(classes))]):
        return []
    return [
        f"Error rates leave out the rows where {label} is none of {abridge(classes)}, such as "
        f"{str(odd[0])!r}."
    ]
