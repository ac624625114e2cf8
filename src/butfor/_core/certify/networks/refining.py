"""The entry of the kernels: splits a batch of boxes, and bounds the parts."""

from butfor._core.certify.kernels import entry, inner
from butfor._core.certify.networks.axes import Integers
from butfor._core.certify.networks.box import *
from butfor._core.certify.networks.grid import mass_of, piece_of
from butfor._core.certify.networks.problem import *
from butfor._core.space.schema import Floats

# The columns of the labels of boxes, and of their masses.
REGION, SPLIT, STATUS, ORIGIN = range(4)


@inner
def _last_of_first_half(domain: Domain, feature: int, low: int, high: int) -> int:
    """Halve a range; or, if it spans several lines, cut where one ends nearest the middle."""
    middle, best, pieces = (low + high) // 2, -1, domain.pieces
    for piece in range(piece_of(domain, feature, low), piece_of(domain, feature, high)):
        nearer = best < 0 or abs(pieces[piece, LAST] - middle) < abs(best - middle)
        if nearer and pieces[piece, LINE] != pieces[piece + 1, LINE]:
            best = pieces[piece, LAST]
    return middle if best < 0 else best


@entry
def refine_boxes(
    network: Network,
    domain: Domain,
    question: Question,
    room: Room,
    parents: Integers,
    parent_labels: Integers,
    boxes: Integers,
    labels: Integers,
    masses: Floats,
) -> int:
    """Write the parts of each parent to `boxes`, `labels` and `masses`, and return their count.

    Boxes have shape (boxes, 3, features), labels (boxes, 4), and masses (boxes, 2): bounds on
    the mass that has a witness. A parent whose SPLIT is -1 is bounded whole.
    """
    count = 0
    for parent in range(len(parents)):
        feature, region = parent_labels[parent, SPLIT], parent_labels[parent, REGION]
        halved = feature >= 0 and domain.features[feature, ROLE] != PROTECTED
        for half in range(1 + halved):
            box = boxes[count]
            for row in range(3):
                for column in range(box.shape[1]):
                    box[row, column] = parents[parent, row, column]
            if halved:
                last = _last_of_first_half(domain, feature, box[0, feature], box[1, feature])
                box[1 - half, feature] = last + half
            elif feature >= 0:
                box[2, feature] += 1
            status, fair, unfair, split = bound_box(network, domain, question, room, box, region)
            mass = mass_of(domain, box)
            masses[count, 0], masses[count, 1] = mass * unfair, mass * (1 - fair)
            labels[count, REGION], labels[count, SPLIT] = region, max(split, 0)
            labels[count, STATUS] = STUCK if status == OPEN and mass == 0 else status
            labels[count, ORIGIN] = parent
            count += 1
    return count
