"""The two ways to call a Python subject: for real, and in the interpreter."""

from typing import Any

from butfor._core.programs import numbers
from butfor._core.programs.features import is_code
from butfor._core.programs.python import operators as op
from butfor._core.programs.python.interpreter import Interpreter
from butfor._core.programs.python.objects import Record
from butfor._core.programs.python.results import outputs
from butfor._core.programs.python.signature import Leaf, Step
from butfor._core.programs.python.values import (
    Fields,
    Items,
    OtherText,
    Value,
    kind_of,
    merge,
    merge_all,
    settled,
)
from butfor._core.programs.scalar import Typed
from butfor._core.programs.subject import RESULT, Cause
from butfor._core.smt import formulas as f
from butfor._core.smt.terms import TRUE, Term, constant

OTHER_TEXT = "(any other text)"


class Native:
    """Builds, reads and calls for real."""

    def __init__(self, module: dict[str, Any]) -> None:
        self._module = module

    def call(self, function: Any, /, *given: Value, **named: Value) -> Value:
        return function(*given, **named)

    def result(self, value: Value) -> dict[str, Typed]:
        return outputs(RESULT, value)

    def value(self, leaf: Leaf, term: Term) -> Value:
        if leaf.meanings:
            return leaf.meanings[leaf.type.position(term.detail)]
        return leaf.type.plain(term.detail)

    def make(self, maker: Any, parts: dict[Any, Value]) -> Value:
        return maker(parts.values()) if maker in (list, tuple) else self.call(maker, **parts)

    def read(self, owner: Value, step: Step) -> Value:
        return (
            owner[step]
            if isinstance(owner, dict) or isinstance(step, int)
            else getattr(owner, step)
        )

    def write(self, owner: Value, step: Step, value: Value) -> None:
        if isinstance(owner, dict | list):
            owner[step] = value  # type: ignore[index]
        else:
            object.__setattr__(owner, str(step), value)


class Symbolic(Native):
    """Builds, reads and calls in an interpreter."""

    def __init__(self, interpreter: Interpreter, module: dict[str, Any]) -> None:
        super().__init__(module)
        self._interpreter, self._flow = interpreter, interpreter.flow

    def call(self, function: Any, /, *given: Value, **named: Value) -> Value:
        return self._interpreter.objects.call(function, *given, **named)

    def result(self, value: Value) -> dict[str, Typed]:
        inexact: list[Term] = []
        found = outputs(RESULT, value, inexact)
        self._flow.stop(Cause.LIMIT, "its result is a float or a huge integer", f.any_of(inexact))
        if not found:
            self._flow.give_up(
                Cause.LIMIT, "its result mixes types, or has one that cannot be followed"
            )
        return found

    def value(self, leaf: Leaf, term: Term) -> Value:
        if term.is_constant:
            return super().value(leaf, term)
        if leaf.meanings:
            other = OtherText(frozenset(leaf.meanings.values()) - {OTHER_TEXT})
            return merge_all(
                (is_code(term, code), other if meaning is OTHER_TEXT else meaning)
                for code, meaning in leaf.meanings.items()
            )
        number = numbers.Number(term)
        if leaf.type.kind == "int":
            whole = numbers.Number(term, leaf.type.low, leaf.type.high + leaf.type.missing)
            number = numbers.bounded(whole, *self._flow.exploration.ranges[term][:2])
        if not leaf.type.missing:
            return settled(number)
        gap = (
            op.is_nan(number)
            if number.is_float
            else f.equal(term, constant(leaf.type.high + 1, term.sort))
        )
        return merge(self._flow.exploration.settled(gap), None, number)

    def make(self, maker: Any, parts: dict[Any, Value]) -> Value:
        if maker is list:
            return Items([(TRUE, part) for part in parts.values()])
        return super().make(maker, parts)

    def read(self, owner: Value, step: Step) -> Value:
        if owner is self._module:
            return self._interpreter.read_global(owner, str(step))
        if isinstance(step, int) or kind_of(owner) in (dict, Record):
            return op.item(self._flow, owner, step)
        return self._interpreter.objects.attribute(owner, step)

    def write(self, owner: Value, step: Step, value: Value) -> None:
        if owner is self._module:
            self._interpreter.write_global(owner, str(step), value)
        elif isinstance(owner, Fields):
            owner.entries[step] = value
        else:
            op.set_item(self._flow, owner, step, value)
