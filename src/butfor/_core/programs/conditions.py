"""Expressions over a subject's inputs and outputs, as formulas: `assume` and `outcome`."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial, reduce

from butfor._core.errors import InputError, UnsupportedError, suggest
from butfor._core.programs import numbers
from butfor._core.programs.numbers import Number, number
from butfor._core.programs.scalar import ANY_NUMBER, Plain, Typed, shortest
from butfor._core.smt import formulas as f
from butfor._core.smt.semantics import rounded
from butfor._core.smt.terms import FALSE, FLOAT32, TRUE, Term, constant
from butfor._core.space import expression as syntax
from butfor._core.space.expression import COMPARISONS, Apply, Constant, Expression, Name

WORDS = {"nan": math.nan, "inf": math.inf, "true": True, "false": False}

# What an operand comes to: a number, something with a type, or text that must be a label.
_Operand = Number | Typed | str


class _Word(str):
    """A bare name that is not in scope, and so can only be a label."""


def condition(
    expression: Expression, scope: Mapping[str, Typed], part: syntax.Term | None = None
) -> Term:
    """Return the formula that says that an expression, or a part of it, is true."""
    try:
        return _Translator(scope).truth(part or expression.term)
    except (InputError, UnsupportedError) as error:
        raise expression.error(
            str(error).removesuffix(".") + "." * (str(error)[-1] != "?")
        ) from None


class _Translator:
    def __init__(self, scope: Mapping[str, Typed]) -> None:
        self._scope = scope

    def truth(self, term: syntax.Term) -> Term:
        value = self._operand(term)
        if isinstance(value, Typed) and value.type.kind == "label":
            return _where(value, bool)
        holds = numbers.truth(found := self._number(value, term))
        if isinstance(value, Typed) and value.type.name == ANY_NUMBER and value.type.missing:
            return f.both(holds, numbers.compare("==", found, found))  # NaN stands for None
        return holds

    def _operand(self, term: syntax.Term) -> _Operand:
        match term:
            case Constant(str(text)):
                return text
            case Constant(bool() | int() | float() as value):
                return number(value)
            case Name(path) if path in self._scope:
                return self._scope[path]
            case Name(path):
                return number(WORDS[path.lower()]) if path.lower() in WORDS else _Word(path)
        assert isinstance(term, Apply)
        return self._apply(term.operator, term.operands)

    def _apply(self, name: str, operands: tuple[syntax.Term, ...]) -> Number:
        if name in ("and", "or"):
            return Number((f.all_of if name == "and" else f.any_of)(map(self.truth, operands)))
        if name == "not":
            return Number(f.negate(self.truth(operands[0])))
        if name in COMPARISONS:
            return Number(self._compare(name, *operands))
        only = self._operand(operands[0]) if name == "missing" else None
        if isinstance(only, Typed) and only.type.kind == "label":
            return Number(_where(only, lambda label: label is None))
        values = [
            self._number(self._operand(operand), operand) for operand in operands[name == "if" :]
        ]
        if name == "if":
            return numbers.choose(self.truth(operands[0]), *values)
        if name in ("missing", "isnan", "isinf", "isfinite"):
            size = numbers.unary("abs", values[0])
            if name in ("missing", "isnan"):
                return Number(numbers.compare("!=", size, size) if size.is_float else FALSE)
            return Number(numbers.compare("==" if name == "isinf" else "<", size, number(math.inf)))
        if len(values) == 1:
            return numbers.unary(name, values[0])
        return reduce(partial(_combine, name), values)

    def _compare(self, name: str, left: syntax.Term, right: syntax.Term) -> Term:
        a, b = self._operand(left), self._operand(right)
        if name in ("==", "!="):
            for one, other, term in ((a, b, left), (b, a, right)):
                if isinstance(one, Typed) and (same := self._is_label(one, other, term)):
                    return same if name == "==" else f.negate(same)
        x, y = self._beside(a, b, left), self._beside(b, a, right)
        return numbers.compare(name, _as_written(x, y), _as_written(y, x))

    def _is_label(self, one: Typed, other: _Operand, term: syntax.Term) -> Term | None:
        """Compare a label for equality; None if the two are to be compared as numbers."""
        if one.type.kind != "label":
            return None
        if isinstance(other, Typed) and other.type.kind == "label":
            return f.any_of(
                f.both(_is(one, code), _where(other, lambda theirs, label=label: theirs == label))  # type: ignore[misc]
                for code, label in one.type.labels.items()
            )
        if isinstance(other, Typed) and other.term.is_constant:
            other = numbers.number_of(other)
        if (isinstance(other, Number) and not other.term.is_constant) or isinstance(other, Typed):
            return None
        value = other.value if isinstance(other, Number) else other
        if not one.type.closed and not isinstance(value, _Word):  # as the program would compare
            exact = _where(one, lambda label: label == value)
            return _is(one, one.type.aliases[value]) if value in one.type.aliases else exact
        if (code := one.type.labeled(value)) is not None:
            return _is(one, code)
        if isinstance(value, str) or not _is_numeric(one.type.labels.values()):
            self._refuse(value, term, one)
        return None

    def _beside(self, value: _Operand, other: _Operand, term: syntax.Term) -> Number:
        """Return an operand as a number; text is a name for a value of the other operand."""
        if isinstance(value, str) and isinstance(other, Typed) and other.type.kind != "label":
            if (code := other.type.labeled(value)) is not None:
                return number(code)
            if other.type.name == ANY_NUMBER and other.term.is_constant and type(value) is str:
                return number(math.nan)
            if other.type.labels:
                self._refuse(value, Name("it"), other)
        is_open = isinstance(other, Typed) and other.type.kind == "label" and not other.type.closed
        if is_open and type(value) is str and list(other.type.labels.values()) == [None]:  # type: ignore[union-attr]
            return number(math.nan)  # on another run it is a date
        return self._number(value, term)

    def _refuse(self, value: Plain, term: syntax.Term, owner: Typed) -> None:
        labels = [str(label) for label in owner.type.labels.values()]
        if isinstance(value, _Word):
            raise InputError(f"no name {value!r}. {suggest(value, [*labels, *self._scope])}")
        subject = term.path if isinstance(term, Name) else "it"
        raise InputError(f"{subject} has no value {value!r}. {suggest(str(value), labels)}")

    def _number(self, value: _Operand, term: syntax.Term) -> Number:
        if isinstance(value, _Word):
            raise InputError(f"no name {value!r}. {suggest(value, self._scope)}")
        if isinstance(value, str):
            raise InputError(f"the text {value!r} can only be compared with what has labels")
        if isinstance(value, Number):
            return value
        if value.type.kind != "label":
            return numbers.number_of(value)
        if value.type.closed and not _is_numeric(value.type.labels.values()):
            name, example = getattr(term, "path", "it"), next(iter(value.type.labels.values()))
            raise InputError(f'{name} is not a number: compare it as in {name} == "{example}"')
        (_, result), *others = (
            (code, number(label if isinstance(label, int | float) else math.nan))
            for code, label in value.type.labels.items()
        )
        for code, label in others:
            result = numbers.choose(_is(value, code), label, result)
        return result


def _combine(name: str, a: Number, b: Number) -> Number:
    """Compute as Python does, except that division and NaN follow IEEE, as on a table."""
    result = numbers.binary(name, Number(numbers.double(a)) if name == "/" else a, b)
    if name in ("//", "%") and (by_zero := f.negate(numbers.truth(b))) is not FALSE:
        instead = numbers.binary("/", a, b) if name == "//" else number(math.nan)
        return numbers.choose(by_zero, instead, result)
    if name in ("min", "max") and b.is_float:
        return numbers.choose(numbers.compare("!=", b, b), b, result)
    return result


def _is(value: Typed, code: int) -> Term:
    return f.equal(value.term, constant(code, value.term.sort))


def _where(value: Typed, holds: Callable[[Plain], object]) -> Term:
    codes = [code for code, label in value.type.labels.items() if holds(label)]
    return TRUE if len(codes) == len(value.type.labels) else f.any_of(_is(value, c) for c in codes)


def _is_numeric(labels: Iterable[Plain]) -> bool:
    return not any(isinstance(label, str) for label in labels)


def _as_written(value: Number, beside: Number) -> Number:
    """Beside a float32, take 0.1 to mean the float32 that is written 0.1, as a fact would."""
    if beside.term.sort == FLOAT32 and value.term.is_constant and value.term.sort != FLOAT32:
        single = rounded(value.value, 32)
        if single == value.value or (value.is_float and shortest(single) == value.value):
            return Number(constant(single, FLOAT32))
    return value
