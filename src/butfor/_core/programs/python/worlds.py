"""The two ways to call a Python subject: for real, and in the interpreter."""

import inspect
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from operator import call
from typing import Any

from butfor._core.errors import UnsupportedError
from butfor._core.programs import numbers
from butfor._core.programs.features import is_code
from butfor._core.programs.python import operators as op
from butfor._core.programs.python.interpreter import Interpreter
from butfor._core.programs.python.results import outputs
from butfor._core.programs.python.signature import Leaf, Step, Whole
from butfor._core.programs.python.values import (
    Choice,
    Coroutine,
    Fields,
    OtherText,
    Value,
    is_table,
    merge,
    merge_apart,
    settled,
)
from butfor._core.programs.scalar import OTHER_TEXT, Typed
from butfor._core.programs.subject import RESULT, Cause
from butfor._core.smt import formulas as f
from butfor._core.smt.terms import FALSE, Term, constant


@lru_cache(maxsize=256, typed=True)
def _of_plain(value: bool | int | str) -> dict[str, Typed]:
    """Thousands of runs mostly give a few results."""
    return outputs(RESULT, value)


class Native:
    """Builds, reads and calls for real."""

    def __init__(
        self, module: dict[str, Any], scope: Callable[[Callable[[], Any]], Any] = call
    ) -> None:
        """`scope` runs whatever may reach the user's code."""
        self._module, self._scope = module, scope

    def call(self, function: Any, /, *given: Value, **named: Value) -> Value:
        return self._scope(partial(function, *given, **named))

    def finish(self, value: Value) -> Value:
        """Do the work that a coroutine or a generator has left for its caller."""
        if inspect.iscoroutine(value):
            try:
                self.call(value.send, None)
            except StopIteration as end:
                return end.value
            raise UnsupportedError("it waits for something outside")
        return self.call(list, value) if isinstance(value, Iterator) else value

    def result(self, value: Value) -> dict[str, Typed]:
        return dict(_of_plain(value)) if type(value) in (bool, int, str) else outputs(RESULT, value)

    def value(self, leaf: Leaf, term: Term) -> Value:
        if leaf.meanings:
            return leaf.meanings[leaf.type.position(term.detail)]
        plain = leaf.type.plain(term.detail)
        return leaf.convert(plain) if leaf.convert and plain is not None else plain

    def make(self, whole: Whole, parts: dict[Any, Value]) -> Value:
        if whole.maker in (list, tuple):
            made = self._sequence(whole.maker, list(parts.values()))
        else:
            made = self.call(whole.maker, **{whole.keys.get(k, k): x for k, x in parts.items()})
        return self.call(whole.wrapper, made) if whole.wrapper else made

    def _sequence(self, kind: type, items: list[Value]) -> Value:
        return kind(items)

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

    def finish(self, value: Value) -> Value:
        return value.finish() if isinstance(value, Coroutine) else value

    def result(self, value: Value) -> dict[str, Typed]:
        inexact: list[Term] = []
        found = outputs(RESULT, value, inexact)
        self._flow.stop(
            Cause.LIMIT,
            "its result is a huge integer or NaN, beside other types",
            f.any_of(inexact),
        )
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
            settle = self._flow.exploration.settled
            cases = [(settle(is_code(term, code)), x) for code, x in leaf.meanings.items()]
            return merge_apart(
                [(g, other if x is OTHER_TEXT else x) for g, x in cases if g is not FALSE]
            )
        number = numbers.Number(term)
        if leaf.type.kind == "int":
            whole = numbers.Number(term, leaf.type.low, leaf.type.high + leaf.type.missing)
            number = numbers.bounded(whole, *self._flow.exploration.ranges[term][:2])
        if leaf.convert:
            if not isinstance(cases := self._flow.split(number), Choice):
                raise UnsupportedError(
                    f"{leaf.name} is a {leaf.type.name} with too many values to follow"
                )
            return self._flow.over(lambda x: self.value(leaf, constant(x, term.sort)), cases)
        if not leaf.type.missing:
            return settled(number)
        gap = (
            op.is_nan(number)
            if number.is_float
            else f.equal(term, constant(leaf.type.high + 1, term.sort))
        )
        return merge(self._flow.exploration.settled(gap), None, number)

    def _sequence(self, kind: type, items: list[Value]) -> Value:
        return self._flow.listed(items) if kind is list else tuple(items)

    def read(self, owner: Value, step: Step) -> Value:
        if owner is self._module:
            return self._interpreter.read_global(owner, str(step))
        if isinstance(step, int) or is_table(owner):
            return op.item(self._flow, owner, step)
        return self._interpreter.objects.attribute(owner, step)

    def write(self, owner: Value, step: Step, value: Value) -> None:
        if owner is self._module:
            self._interpreter.write_global(owner, str(step), value)
        elif isinstance(owner, Fields):
            owner.entries[step] = value
        else:
            op.set_item(self._flow, owner, step, value)
