"""What an audit assumed, and the signs that it was set up wrongly."""

import numpy as np

from butfor._core.errors import abridge
from butfor._core.fairness.people import People
from butfor._core.fairness.rates import Proof
from butfor._core.graph.decision import Tolerance
from butfor._core.loading.checks import doubt_spelling
from butfor._core.loading.vetting import Vetted
from butfor._core.runtime.budget import Budget

# A model that agrees with its labels less than this is likelier misread than that bad.
_LEAST_AGREEMENT = 0.4
_LEAST_LABELS = 30
_LEAST_KAPPA, _LABELS_FOR_KAPPA = 0.15, 100  # agreement beyond chance, of a model with its label
_ROWS_TO_COMPARE = 5_000
_LEAST_EVIDENCE = 10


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
    elif labeled >= _LABELS_FOR_KAPPA and subject.inferred and people:
        found += _unrelated_label(subject, people)
    found += _derived_features(subject)
    if not (witnessed or budget.spent or subject.ignores(subject.variants)):
        found += filter(None, [doubt_spelling(subject, seed)])
    return tuple(found)


def narrow_proof(subject: Vetted, proof: Proof | None) -> list[str]:
    """Warn that a proof ends where the table's values do, which for a few rows is soon."""
    if not subject.inferred or proof in (None, "structure"):
        return []
    return [
        "The proof covers only people within the ranges of the table's own values. To cover "
        "everyone who may apply, give a schema with wider ones."
    ]


def _unrelated_label(subject: Vetted, people: People) -> list[str]:
    kappa = people.tally.kappa()
    if kappa is None or abs(kappa) >= _LEAST_KAPPA:
        return []
    return [
        f"The decisions have little to do with column {subject.model.schema.decision.label!r}. If "
        "that is not the true outcome, the error rates mean nothing, and a model that goes by "
        "position may have been given the wrong columns."
    ]


def _derived_features(subject: Vetted) -> list[str]:
    """Name the inputs that a protected feature settles, as sex does sex_code, and age over_40.

    They stay as they are while it changes, so a model that reads only them is proved fair.
    """
    if subject.data is None:
        return []
    schema, rows, found = subject.model.schema, subject.data.rows[:_ROWS_TO_COMPARE], []
    read = [i for i, f in enumerate(schema.features) if f.input]
    others = np.array([i for i in read if i not in subject.variants.changed], np.intp)
    rows = np.nan_to_num(rows, nan=np.finfo(float).min)
    for index in subject.variants.protected:
        _, firsts, group = np.unique(rows[:, index], return_index=True, return_inverse=True)
        settled = others[(rows[:, others] == rows[firsts][group][:, others]).all(axis=0)]
        # Only a row that repeats a protected value is evidence, and only off the usual value.
        repeats = np.delete(rows, firsts, axis=0)
        derived = [
            schema.names[other]
            for other in settled
            if len(repeats) - np.unique(repeats[:, other], return_counts=True)[1].max(initial=0)
            >= _LEAST_EVIDENCE
        ]
        if derived:
            name = schema.names[index]
            found.append(
                f"In this table {name} settles {abridge(derived, 5)}, which the model reads, and "
                f"which did not change with it. If that is made from {name}, these figures miss "
                "its effect: protect it instead, or audit a function that makes it."
            )
    return found


def assumptions(subject: Vetted, people: People | None) -> list[str]:
    model, notes = subject.model, []
    if people and subject.favorable is None and not isinstance(model.rule, Tolerance):
        if len(model.classes) > 1:
            notes.append(
                f"Which of {abridge(model.classes)} is the decision that people want? Name it "
                "with --favorable, to see who loses, the approval rates and the proxies."
            )
        elif model.classes:
            notes.append(f"The model answered {model.classes[0]!r} for everyone.")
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
