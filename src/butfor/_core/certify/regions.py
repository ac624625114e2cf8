"""Cuts the domain into boxes on which the constraints have one answer, so bounders need none."""

from dataclasses import dataclass

import numpy as np

from butfor._core.certify.intervals import Interval, truth
from butfor._core.errors import InputError, abridge
from butfor._core.space.boxes import Boxes
from butfor._core.space.expression import Apply, Constant, Name, Term
from butfor._core.space.measure import Measure
from butfor._core.space.schema import Floats, Indices, Mask
from butfor._core.space.variants import Variants

# A constraint such as a + b < c is a staircase of boxes. Past this many, its edge stays unsure.
MAX_REGIONS = 4096
_MAX_CELLS = 2**20  # regions times variants


@dataclass(frozen=True, eq=False)
class Regions:
    """Boxes that do not overlap, and hold everybody whom the constraints admit.

    Each intervals every value of the protected features, and a range of each category's codes. A
    bounder compares the `variants` of a region as if all of them were somebody.
    """

    boxes: Boxes
    variants: Mask  # (regions, variants): those that may be somebody
    sure: Mask  # (regions,): whether those are somebody throughout the box
    least: Floats  # (regions,): bounds on the share of the box that is itself admitted
    most: Floats

    @classmethod
    def of(cls, variants: Variants, measure: Measure) -> "Regions":
        boxes = Boxes.domain(variants.schema)
        if not variants.constraints:
            one = np.ones(1)
            return cls(boxes, np.ones((1, len(variants)), bool), one > 0, one, one)
        boxes = _carve(variants, measure, boxes)
        surely, maybe, _ = _admitted(variants, boxes, linked=True)
        own_surely, own_maybe, _ = _admitted(variants, boxes, linked=False)
        kept, chances = np.flatnonzero(own_maybe.any(axis=1)), _chances(variants, measure)
        if not len(kept):
            texts = abridge(constraint.text for constraint in variants.constraints)
            raise InputError(f"Nobody in the domain meets {texts}.")
        return cls(
            boxes[kept],
            maybe[kept],
            (surely == maybe).all(axis=1)[kept],
            own_surely[kept] @ chances,
            own_maybe[kept] @ chances,
        )

    def __len__(self) -> int:
        return len(self.boxes)


def _carve(variants: Variants, measure: Measure, boxes: Boxes) -> Boxes:
    """Cut the heaviest unsure boxes, until none is left or there are too many."""
    landmarks = _landmarks(variants)
    done = [boxes[:0]]
    left = min(MAX_REGIONS, _MAX_CELLS // len(variants)) - 1
    while len(boxes) and left > 0:
        _, own_maybe, own_undecided = _admitted(variants, boxes, linked=False)
        undecided = own_undecided | _admitted(variants, boxes, linked=True)[2]
        features = _widest(variants, boxes, undecided)
        somebody = own_maybe.any(axis=1)
        left += int((~somebody).sum())
        done.append(boxes[somebody & (features < 0)])
        unsure = np.flatnonzero(somebody & (features >= 0))
        mass = measure.mass(boxes[unsure])
        heavy = np.argsort(-mass, kind="stable")[
            : min(left, (4 * mass >= mass.max(initial=0)).sum())
        ]
        chosen, parts = unsure[heavy], [boxes[np.delete(unsure, heavy)]]
        for feature in np.unique(features[chosen]).tolist():
            own = boxes[chosen[features[chosen] == feature]]
            parts += own.cut(feature, _where_to_cut(own, feature, landmarks[feature]))
        boxes, left = Boxes.joined(parts), left - len(chosen)
    return Boxes.joined([*done, boxes])


def _widest(variants: Variants, boxes: Boxes, undecided: Mask) -> Indices:
    """Choose the marked feature that has been cut least, or -1 where none can be cut."""
    domain = Boxes.domain(boxes.schema)
    share = (boxes.high - boxes.low) / np.maximum(domain.high - domain.low, 1e-300)
    share = np.where(share > 1e-15, share, 0) + (boxes.missing & (boxes.low <= boxes.high))
    share[:, variants.protected] = 0
    return np.where((share * undecided).max(axis=1) > 0, (share * undecided).argmax(axis=1), -1)


def _where_to_cut(boxes: Boxes, feature: int, landmarks: Floats) -> Floats:
    """Part missing from the rest, else cut at the constant nearest the middle, else halve."""
    low, high = boxes.low[:, feature], boxes.high[:, feature]
    middle = low / 2 + high / 2
    inside = (low[:, None] <= landmarks) & (landmarks < high[:, None])
    nearest = np.where(inside, np.abs(landmarks - middle[:, None]), np.inf).argmin(axis=1)
    marked = inside.any(axis=1) & ~boxes.missing[:, feature]
    return np.where(marked, landmarks[nearest], boxes.middle(feature))


def _landmarks(variants: Variants) -> list[Floats]:
    """Return, for each feature, the codes after which a comparison with a constant may change."""
    found: list[list[float]] = [[np.inf] for _ in variants.schema.features]

    def visit(term: Term) -> None:
        match term:
            case Apply(_, (Name(path), Constant(value)) | (Constant(value), Name(path))):
                at = float(value)
                found[variants.schema.index(path)] += [float(np.nextafter(at, -np.inf)), at]
            case Apply(_, operands):
                for operand in operands:
                    visit(operand)

    for constraint in variants.constraints:
        visit(constraint.term)
    return [
        np.unique(np.floor(codes) if feature.discrete else codes)
        for feature, codes in zip(variants.schema.features, found, strict=True)
    ]


def _admitted(variants: Variants, boxes: Boxes, *, linked: bool) -> tuple[Mask, Mask, Mask]:
    """Tell which combinations are admitted throughout each box, and which may be somewhere.

    Both have shape (boxes, variants). The third result, (boxes, features), marks the features of
    the constraints that are unsure. Links apply to variants, and not to the individual itself.
    """
    names = variants.schema.names
    intervals = {
        name: Interval(boxes.low[:, [j]], boxes.high[:, [j]], boxes.missing[:, [j]])
        for j, name in enumerate(names)
    }
    for feature, codes in zip(variants.protected, variants.combinations.T, strict=True):
        intervals[names[feature]] = Interval.exactly(codes[None])
    for feature, table in variants.links.items() if linked else ():
        members = boxes.members[feature][:, None, :]
        intervals[names[feature]] = Interval(
            np.where(members, table, np.inf).min(axis=2),
            np.where(members, table, -np.inf).max(axis=2),
            boxes.missing[:, [feature]],
        )
    surely, maybe = np.ones((2, len(boxes), len(variants)), bool)
    answers = [truth(constraint.term, intervals) for constraint in variants.constraints]
    for can_hold, can_fail in answers:
        surely &= ~can_fail
        maybe &= can_hold
    undecided = np.zeros(boxes.low.shape, bool)
    for constraint, (_, can_fail) in zip(variants.constraints, answers, strict=True):
        undecided[:, sorted(constraint.features)] |= (maybe & can_fail).any(axis=1, keepdims=True)
    return surely, maybe, undecided


def _chances(variants: Variants, measure: Measure) -> Floats:
    """Return the chance that an individual's own protected values are each combination."""
    chances = np.ones(len(variants))
    for feature, codes in zip(variants.protected, variants.combinations.T, strict=True):
        marginal = measure.marginals[feature]
        chances *= np.where(np.isnan(codes), marginal.missing, marginal.weight(codes, codes))
    return chances
