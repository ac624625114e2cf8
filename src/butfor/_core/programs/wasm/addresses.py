"""Where a symbolic address can point, and reading through it."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from itertools import product

from butfor._core.programs.exploration import Exploration
from butfor._core.programs.wasm.operators import is_zero
from butfor._core.smt import formulas as f
from butfor._core.smt.ranges import Ranges
from butfor._core.smt.semantics import rule
from butfor._core.smt.terms import Interval, Term, constant, variable, walk

MAX_TARGETS = 2**16  # of one address

_MAX_PAIRS = 2**18
_MAX_NESTING = 200


class _TooManyError(Exception):
    pass


def evident_values(term: Term, known: Mapping[Term, Interval], ranges: Ranges) -> list[int] | None:
    """Return every value that a term can have, if its shape and the tests passed show a few."""
    found: dict[Term, set[int] | None] = {}

    def values(term: Term, depth: int) -> set[int]:
        if term not in found:
            found[term] = None
            found[term] = narrowed(term, depth)
        if (result := found[term]) is None:
            raise _TooManyError
        return result

    def narrowed(term: Term, depth: int) -> set[int]:
        low, high, _ = ranges[term]
        stated, size = known.get(term, ranges[term]), 1 << term.sort.width
        low, high = max(low, stated.low), min(high, stated.high)
        try:
            if low < high:
                return {
                    part for part in from_parts(term, depth) if (part - low) % size <= high - low
                }
        except _TooManyError:
            if high - low >= MAX_TARGETS:
                raise
        return {value % size for value in range(low, high + 1)}

    def from_parts(term: Term, depth: int) -> set[int]:
        parts = term.operands[term.operator == "ite" :]
        plain = parts and term.operator != "call" and all(p.sort.kind == "bits" for p in parts)
        if not plain or depth > _MAX_NESTING:
            raise _TooManyError
        sets = [values(part, depth + 1) for part in parts]
        if term.operator == "ite":
            result = sets[0] | sets[1]
        elif len(sets) > 1 and len(sets[0]) * len(sets[1]) > _MAX_PAIRS:
            raise _TooManyError
        else:
            function = rule(term.operator, term.sort, parts[-1].sort, term.detail)
            result = {function(*operands) for operands in product(*sets)}
        if len(result) > MAX_TARGETS:
            raise _TooManyError
        return result

    try:
        return sorted(values(term, 0))
    except _TooManyError:
        return None


def solved_values(term: Term, path: Term, exploration: Exploration, most: int) -> list[int]:
    """Ask a solver for the stretch in which a term lies. It may lie elsewhere too."""
    example = exploration.example(f.both(path, f.equal(term, _probe(term))))
    if example.status != "sat":
        return []
    start, step = int(example.values[_probe(term)]), 1 << _fixed_bits(term)

    def reach(sign: int) -> int:
        def goes_past(steps: int) -> bool:
            edge = constant(start + sign * steps * step, term.sort)
            return exploration.possible(f.both(path, f.apply("bvult", *(edge, term)[::sign])))

        room = start if sign < 0 else (1 << term.sort.width) - 1 - start
        limit = min(most // 2, room // step)
        if goes_past(limit):
            return limit
        return bisect_left(range(limit), True, key=lambda steps: not goes_past(steps))

    return list(range(start - reach(-1) * step, start + reach(1) * step + 1, step))


def _probe(term: Term) -> Term:
    return variable("the address", term.sort)


def _fixed_bits(root: Term) -> int:
    """Return a count of low bits that are the same in every value of an address."""
    fixed: dict[Term, int] = {}
    for term in walk([root]):
        parts = [fixed[operand] for operand in term.operands]
        factor = next((o.detail for o in term.operands[::-1] if o.is_constant), None)
        if term.is_constant:
            fixed[term] = 32
        elif term.operator in ("bvadd", "bvsub"):
            fixed[term] = min(parts)
        elif term.operator == "bvshl" and term.operands[1].is_constant:
            fixed[term] = parts[0] + term.operands[1].detail
        elif term.operator == "bvmul" and factor:
            fixed[term] = min(parts) + (factor & -factor).bit_length() - 1
        else:
            fixed[term] = 0
    return min(fixed[root], 16)


def look_up(address: Term, targets: Sequence[int], read: Callable[[int], Term]) -> Term:
    """Return what `read` gives at an address that is one of `targets`, which are sorted.

    A tree that tests the address's bits shares its few tests among all entries of a table.
    """
    if len(targets) == 1:
        return read(targets[0])
    bit = (targets[0] ^ targets[-1]).bit_length() - 1
    cut = bisect_left(targets, targets[-1] >> bit << bit)
    one = f.extract(address, bit, 1)
    high, low = (look_up(address, half, read) for half in (targets[cut:], targets[:cut]))
    return f.ite(f.equal(one, constant(1, one.sort)), high, low)


def among(address: Term, targets: Sequence[int]) -> Term:
    """Say that an address is one of `targets`, which are sorted."""
    first, last = (constant(end, address.sort) for end in (targets[0], targets[-1]))
    step = targets[1] - targets[0] if len(targets) > 1 else 1
    if step & (step - 1) or list(targets) != list(range(targets[0], targets[-1] + 1, step)):
        return f.any_of(f.equal(address, constant(target, address.sort)) for target in targets)
    offset = f.apply("bvsub", address, first)
    aligned = is_zero(f.apply("bvand", offset, constant(step - 1, address.sort)))
    return f.both(aligned, f.negate(f.apply("bvult", f.apply("bvsub", last, first), offset)))
