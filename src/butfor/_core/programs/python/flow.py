"""Which runs are at the statement in hand, and the ways in which some of them stop."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from butfor._core.errors import UnsupportedError
from butfor._core.programs.exploration import OUT_OF_TIME, Exploration
from butfor._core.programs.numbers import Number
from butfor._core.programs.python import outside
from butfor._core.programs.python.values import (
    Choice,
    Copies,
    Fields,
    Guarded,
    Items,
    Value,
    concrete,
    is_concrete,
    kind_of,
    merge_apart,
    picks,
)
from butfor._core.programs.python.watch import Refused, Watch
from butfor._core.programs.subject import Cause, Stop
from butfor._core.smt import formulas as f
from butfor._core.smt.terms import FALSE, TRUE, Term

Catcher = Callable[[Value, Term], None]  # takes an exception, and the runs that raise it


class DeadEndError(Exception):
    """Every run that had come this far has stopped."""


class Flow:
    """`guard` holds on the runs that are here, and perhaps on some that have already stopped.

    Of those, `thrown` holds on the ones whose exception an open `try` has yet to handle.
    """

    call: Callable[..., Value]  # of whatever can be called, the user's functions too

    def __init__(self, exploration: Exploration, watch: Watch) -> None:
        self.exploration, self.watch, self.copies = exploration, watch, Copies()
        self.guard: Term = TRUE
        self.thrown: Term = FALSE
        self.place: str | None = None
        self.stops: list[Stop] = []
        self.catcher: Catcher | None = None
        self.changes = 0  # how often a global, or an object that one leads to, has been written
        self.order_matters = True  # false for a reader such as `any`, which no order can sway

    @property
    def here(self) -> Term:
        return f.both(self.guard, f.negate(self.thrown))

    def stop(self, cause: Cause, reason: str, test: Term = TRUE) -> None:
        if (test := self.exploration.settled(test)) is not FALSE:
            self.stops.append(Stop(cause, reason, self.place, f.both(self.here, test)))
            self.exploration.exclude(self.stops[-1].condition)
            if test is TRUE:
                raise DeadEndError

    def give_up(self, cause: Cause, reason: str) -> NoReturn:
        self.stop(cause, reason)
        raise DeadEndError

    def check_time(self) -> None:
        if self.exploration.budget.spent:
            self.give_up(Cause.LIMIT, OUT_OF_TIME)

    def throw(self, exception: Value, test: Term = TRUE) -> None:
        """Raise an exception, or one of a class, on the runs where a test holds."""
        raised = Fields(exception, {}) if isinstance(exception, type) else exception
        if self.catcher is None:
            self.stop(Cause.CRASH, f"it raises {kind_of(raised).__name__}", test)
        elif (test := self.exploration.settled(test)) is not FALSE:
            self.catcher(raised, condition := f.both(self.here, test))
            self.thrown = f.either(self.thrown, condition)
            if test is TRUE:
                raise DeadEndError

    @contextmanager
    def catching(self, catcher: Catcher | None) -> Iterator[None]:
        before = self.catcher, self.thrown
        self.catcher = catcher
        try:
            yield
        finally:
            self.catcher, self.thrown = before

    def natively(self, function: Any, /, *given: Value, **named: Value) -> Value:
        """Make a library's call for real: once for each value of a number that has only a few."""

        def call(*values: Value) -> Value:
            if not all(map(is_concrete, values)):
                name = getattr(function, "__name__", "a library")
                name = values[1] if function is getattr else name
                raise UnsupportedError(f"{name} cannot be followed on a value that varies")
            real = [concrete(value, self.copies) for value in values]
            made = real[: len(given)], dict(zip(named, real[len(given) :], strict=True))
            try:
                outside.vet(self.watch, self.exploration.budget, self.copies.check, function, *made)
            except Refused as refusal:
                if (doubt := refusal.args[0]) is None:
                    raise UnsupportedError("a library calls back, which is not followed") from None
                self.give_up(Cause.UNMODELED, str(doubt))
            try:
                return self.copies.of(outside.outcome(function, *made))
            except (Exception, SystemExit) as error:
                self.throw(type(error))
                raise DeadEndError from None

        return self.over(call, *map(self.split, (*given, *named.values())))

    def split(self, value: Value) -> Value:
        """Return a number that has only a few values as a choice among them."""
        cases = picks(value, self.exploration.ranges) if isinstance(value, Number) else None
        return Choice(tuple(cases)) if cases else value

    def under(self, test: Term, action: Callable[[], Value]) -> list[Guarded]:
        """Do something on the runs where a test holds. Return its result, unless none gives one."""
        guard, place = self.guard, self.place
        self.guard = f.both(guard, test)
        try:
            return [] if self.guard is FALSE else [(test, action())]
        except DeadEndError:
            return []
        except UnsupportedError as error:
            self.stops.append(Stop(Cause.LIMIT, str(error), self.place, self.here))
            self.exploration.exclude(self.here)
            return []
        finally:
            self.guard, self.place = guard, place

    def among(self, cases: Iterable[Guarded], action: Callable[[Value], Value]) -> Value:
        """Do something with the value of each case, of which one holds, and merge the results."""
        results: list[Guarded] = []
        for test, value in cases:
            self.check_time()
            results += self.under(self.exploration.settled(test), lambda: action(value))  # noqa: B023
        if not results:
            raise DeadEndError
        return merge_apart(results)

    def over(self, action: Callable[..., Value], *values: Value) -> Value:
        """Do something with values, once for each way in which those that are choices can fall."""
        for index, value in enumerate(values):
            if isinstance(value, Choice):
                before, after = values[:index], values[index + 1 :]
                return self.among(value.options, lambda x: self.over(action, *before, x, *after))  # noqa: B023
        return action(*values)

    @contextmanager
    def in_any_order(self) -> Iterator[None]:
        before, self.order_matters = self.order_matters, False
        try:
            yield
        finally:
            self.order_matters = before

    def change(self, thing: Items | Fields) -> Term:
        """Note a write to an object, and return its condition."""
        self.changes += self.copies.write(thing)
        return self.since(thing.born)

    def since(self, born: Term) -> Term:
        """Return the condition of a change to an object: none, if all who have it are here."""
        return TRUE if self.here is born else self.here

    def listed(self, values: Sequence[Value]) -> Items:
        return Items([(TRUE, value) for value in values], self.here)
