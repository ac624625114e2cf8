"""Building formulas. Every constructor folds constants, so fixed inputs leave nothing behind.

Operators have their SMT-LIB names (see `semantics`), with five conversions of our own: `convert`
between floats, `from_signed`, `to_signed` (toward zero; 0 outside the range), `from_bits`, and
`to_bits` (any NaN pattern for a NaN).
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from butfor._core.smt.semantics import QUIET_NAN, rule
from butfor._core.smt.terms import (
    BOOL,
    FALSE,
    TRUE,
    Function,
    Sort,
    Term,
    bits,
    constant,
    node,
    walk,
)

# An operation on picks among constants is done on each constant, up to this many.
MAX_CHOICES = 32

_PREDICATES = frozenset(("=", "<", "<=", "bvult", "bvslt", "fp.lt", "fp.leq", "fp.eq", "fp.isNaN"))
# These are done on each constant of any pick: a question about a tree then keeps only its leaves.
_NEVER_GROWING = _PREDICATES | {"zero_extend", "sign_extend"}


def negate(term: Term) -> Term:
    if term.is_constant:
        return FALSE if term is TRUE else TRUE
    return term.operands[0] if term.operator == "not" else node("not", BOOL, (term,))


def all_of(terms: Iterable[Term]) -> Term:
    return _connect("and", terms, neutral=TRUE)


def any_of(terms: Iterable[Term]) -> Term:
    return _connect("or", terms, neutral=FALSE)


def both(*terms: Term) -> Term:
    return all_of(terms)


def either(*terms: Term) -> Term:
    return any_of(terms)


def _connect(operator: str, terms: Iterable[Term], neutral: Term) -> Term:
    kept = dict.fromkeys(term for term in terms if term is not neutral)
    for term in kept:
        if term.is_constant or (term.operator == "not" and term.operands[0] in kept):
            return negate(neutral)
    return node(operator, BOOL, tuple(kept)) if len(kept) > 1 else next(iter(kept), neutral)


def ite(test: Term, then: Term, otherwise: Term) -> Term:
    """Return `then` where `test` holds, else `otherwise`."""
    if test.is_constant:
        return then if test is TRUE else otherwise
    if test.operator == "not":
        test, then, otherwise = test.operands[0], otherwise, then
    then, otherwise = given(then, test, True), given(otherwise, test, False)
    if then is otherwise:
        return then
    if then.sort == BOOL:
        if then.is_constant:
            return either(test, otherwise) if then is TRUE else both(negate(test), otherwise)
        if otherwise.is_constant:
            return either(negate(test), then) if otherwise is TRUE else both(test, then)
    arms = (then, otherwise)
    if not (then.choices and otherwise.choices) and all(map(_holds_a_float, arms)):
        # Programs move floats as bits. Picking among the floats keeps them in their own theory.
        sort = Sort("float", then.sort.width)
        picked = ite(test, *(apply("from_bits", arm, sort=sort) for arm in arms))
        return apply("to_bits", picked, sort=then.sort)
    return node("ite", then.sort, (test, then, otherwise))


def _holds_a_float(term: Term) -> bool:
    return term.operator == "to_bits" or 0 < term.choices <= MAX_CHOICES


def given(term: Term, test: Term, holds: bool) -> Term:
    """Return the arm of `term` that is taken, if it picks by `test`; else `term` itself."""
    if term.operator == "ite" and term.operands[0] is test:
        return term.operands[1 if holds else 2]
    return term


def equal(a: Term, b: Term) -> Term:
    """Say that two terms are the same value. Unlike `fp.eq`, NaN is itself and -0 is not 0."""
    return apply("=", a, b)


def extract(term: Term, low: int, width: int) -> Term:
    return apply("extract", term, sort=bits(width), detail=low)


def concat(high: Term, low: Term) -> Term:
    return apply("concat", high, low, sort=bits(high.sort.width + low.sort.width))


def resize(term: Term, width: int, *, signed: bool) -> Term:
    """Cut or extend a bit-vector to a width."""
    if width <= term.sort.width:
        return extract(term, 0, width)
    return apply("sign_extend" if signed else "zero_extend", term, sort=bits(width))


def call(function: Function, sort: Sort, *arguments: Term) -> Term:
    if all(argument.is_constant for argument in arguments):
        return constant(function.evaluate([[argument.detail for argument in arguments]])[0], sort)
    return node("call", sort, arguments, function)


def apply(operator: str, *operands: Term, sort: Sort | None = None, detail: Any = None) -> Term:
    """Apply an operator. `sort` is needed only where the result's differs from the operands'."""
    sort = sort or (BOOL if operator in _PREDICATES else operands[0].sort)
    choices = math.prod(operand.choices for operand in operands)
    if choices == 1:
        values = [operand.detail for operand in operands]
        value = rule(operator, sort, operands[-1].sort, detail)(*values)
        # A NaN has many patterns, so nothing is known of one's bits, and bits stay as they are.
        usual = operator == "from_bits" and values[0] == QUIET_NAN[sort.width]
        if (
            usual
            or operator not in ("from_bits", "to_bits")
            or all(x == x for x in (value, *values))
        ):
            return constant(value, sort)
    elif 0 < choices <= MAX_CHOICES and not (operator == "to_bits" and _may_be_nan(operands[0])):
        test = next(operand for operand in operands if operand.choices > 1).operands[0]
        then, otherwise = (
            apply(
                operator,
                *(given(operand, test, side) for operand in operands),
                sort=sort,
                detail=detail,
            )
            for side in (True, False)
        )
        return ite(test, then, otherwise)
    elif choices and operator in _NEVER_GROWING and any(o.choices == choices for o in operands):
        return _on_each_choice(operator, operands, sort)
    simplify = _SIMPLIFIERS.get(operator)
    return (simplify and simplify(operands, sort, detail)) or node(operator, sort, operands, detail)


def _may_be_nan(pick: Term) -> bool:
    return any(map(_may_be_nan, pick.operands[1:])) if pick.operands else pick.detail != pick.detail


def _on_each_choice(operator: str, operands: tuple[Term, ...], sort: Sort) -> Term:
    """Apply an operator to one large pick and constants, visiting each of the pick's terms once."""
    picked = max(operands, key=lambda each: each.choices)
    done: dict[Term, Term] = {}
    stack = [picked]
    while stack:
        term = stack.pop()
        if term.is_constant:
            done[term] = apply(operator, *(term if o is picked else o for o in operands), sort=sort)
        elif waiting := [arm for arm in term.operands[1:] if arm not in done]:
            stack += [term, *waiting]
        else:
            done[term] = ite(term.operands[0], done[term.operands[1]], done[term.operands[2]])
    return done[picked]


def substitute(terms: Sequence[Term], replacements: Mapping[Term, Term]) -> list[Term]:
    """Put other terms in the place of some, usually variables, and simplify again."""
    return rewrite(terms, lambda term, rebuilt: replacements.get(term, rebuilt))


def rewrite(terms: Sequence[Term], change: Callable[[Term, Term], Term]) -> list[Term]:
    """Rebuild terms from the bottom up. `change` gets each as it was, and as it is by then."""
    done: dict[Term, Term] = {}
    for term in walk(terms):
        operands = tuple(done[operand] for operand in term.operands)
        done[term] = change(term, term if operands == term.operands else _rebuild(term, operands))
    return [done[term] for term in terms]


def _rebuild(term: Term, operands: tuple[Term, ...]) -> Term:
    match term.operator:
        case "not":
            return negate(*operands)
        case "and":
            return all_of(operands)
        case "or":
            return any_of(operands)
        case "ite":
            return ite(*operands)
        case "call":
            return call(term.detail, term.sort, *operands)
    return apply(term.operator, *operands, sort=term.sort, detail=term.detail)


# A simplifier takes (operands, sort, detail), and returns an equal, simpler term or None.
_Operands = tuple[Term, ...]
_Simplifier = Callable[[_Operands, Sort, Any], Term | None]


def _simplify_equal(operands: _Operands, *_: Any) -> Term | None:
    a, b = operands
    if a.sort == BOOL:
        return TRUE if a is b else ite(a, b, negate(b))
    return TRUE if a is b else None


def _simplify_extract(operands: _Operands, sort: Sort, low: int) -> Term | None:
    (whole,) = operands
    if sort == whole.sort:
        return whole
    if whole.operator == "extract":
        return extract(whole.operands[0], whole.detail + low, sort.width)
    if whole.operator in ("concat", "zero_extend", "sign_extend"):
        tail = whole.operands[-1]
        if low + sort.width <= tail.sort.width:
            return extract(tail, low, sort.width)
        if whole.operator == "concat" and low >= tail.sort.width:
            return extract(whole.operands[0], low - tail.sort.width, sort.width)
        if whole.operator != "concat" and low == 0:
            return apply(whole.operator, tail, sort=sort)
    return None


def _simplify_concat(operands: _Operands, sort: Sort, _: Any) -> Term | None:
    high, low = operands
    adjacent = (
        high.operator == low.operator == "extract"
        and high.operands == low.operands
        and high.detail == low.detail + low.sort.width
    )
    return extract(low.operands[0], low.detail, sort.width) if adjacent else None


def _simplify_extension(name: str) -> _Simplifier:
    def simplify(operands: _Operands, sort: Sort, _: Any) -> Term | None:
        (inner,) = operands
        if inner.operator in (name, "zero_extend"):
            return apply(inner.operator, *inner.operands, sort=sort)
        return None

    return simplify


def _simplify_inverse(name: str) -> _Simplifier:
    return lambda operands, *_: operands[0].operands[0] if operands[0].operator == name else None


def _simplify_neutral(neutral: int, *, commutes: bool, zero_absorbs: bool = False) -> _Simplifier:
    def simplify(operands: _Operands, sort: Sort, _: Any) -> Term | None:
        for kept, other in (operands, operands[::-1]) if commutes else (operands,):
            if other.is_constant:
                if other is constant(neutral, sort):
                    return kept
                if zero_absorbs and other.detail == 0:
                    return other
        return None

    return simplify


def _simplify_sum(operands: _Operands, sort: Sort, _: Any) -> Term | None:
    """Keep a sum's one constant last, so that a counter is one addition however long it runs."""
    a, b = operands
    if a.is_constant and not b.is_constant:
        return apply("bvadd", b, a)
    if b.is_constant and a.operator == "bvadd" and a.operands[1].is_constant:
        return apply("bvadd", a.operands[0], constant(a.operands[1].detail + b.detail, sort))
    return a if b is constant(0, sort) else None


def _simplify_difference(operands: _Operands, sort: Sort, _: Any) -> Term | None:
    a, b = operands
    return apply("bvadd", a, constant(-b.detail, sort)) if b.is_constant else None


def _simplify_step(operands: _Operands, *_: Any) -> Term | None:
    """Turn x + c < x, with which compilers test for overflow, into a plain limit on x."""
    (a, first), (b, second) = (
        (operand.operands[0], operand.operands[1].detail)
        if operand.operator == "bvadd" and operand.operands[1].is_constant
        else (operand, 0)
        for operand in operands
    )
    if a is not b or first == second:
        return None
    # Read from the least value up, the step takes x down exactly where it wraps around.
    last_kept = constant((1 << a.sort.width - 1) - 1 - (first - second), a.sort)
    return apply("bvslt", last_kept, operands[1])


_SIMPLIFIERS: dict[str, _Simplifier] = {
    "=": _simplify_equal,
    "extract": _simplify_extract,
    "concat": _simplify_concat,
    "zero_extend": _simplify_extension("zero_extend"),
    "sign_extend": _simplify_extension("sign_extend"),
    "from_bits": _simplify_inverse("to_bits"),
    "to_bits": _simplify_inverse("from_bits"),
    "bvadd": _simplify_sum,
    "bvslt": _simplify_step,
    "bvor": _simplify_neutral(0, commutes=True),
    "bvxor": _simplify_neutral(0, commutes=True),
    "bvmul": _simplify_neutral(1, commutes=True, zero_absorbs=True),
    "bvand": _simplify_neutral(-1, commutes=True, zero_absorbs=True),
    "bvsub": _simplify_difference,
    "bvshl": _simplify_neutral(0, commutes=False),
    "bvlshr": _simplify_neutral(0, commutes=False),
    "bvashr": _simplify_neutral(0, commutes=False),
}
