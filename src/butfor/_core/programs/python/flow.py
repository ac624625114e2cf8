"""Which runs are at the statement in hand, and the ways in which some of them stop."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from butfor._core.errors import UnsupportedError
from butfor._core.programs.exploration import Exploration
from butfor._core.programs.python.values import (
    Choice,
    Copies,
    Fields,
    Guarded,
    Items,
    Value,
    merge_all,
)
from butfor._core.programs.subject import Cause, Stop
from butfor._core.smt import formulas as f
from butfor._core.smt.terms import FALSE, TRUE, Term


class DeadEndError(Exception):
    """Every run that had come this far has stopped."""


class Flow:
    """`guard` holds on the runs that are here, and perhaps on some that have already stopped."""

    def __init__(self, exploration: Exploration) -> None:
        self.exploration, self.copies = exploration, Copies()
        self.guard: Term = TRUE
        self.place: str | None = None
        self.stops: list[Stop] = []
        self.changes = 0  # how often a global, or an object that one leads to, has been written
        self.handlers = 0  # how many `try` blocks are open
        self.order_matters = (
            True  # false for a reader such as `any`, which a set's order cannot sway
        )

    def stop(self, cause: Cause, reason: str, test: Term = TRUE) -> None:
        if (test := self.exploration.settled(test)) is not FALSE:
            self.stops.append(Stop(cause, reason, self.place, f.both(self.guard, test)))
            self.exploration.exclude(self.stops[-1].condition)
            if test is TRUE:
                raise DeadEndError

    def give_up(self, cause: Cause, reason: str) -> NoReturn:
        self.stop(cause, reason)
        raise DeadEndError

    def throw(self, exception: type[BaseException], test: Term = TRUE) -> None:
        if self.handlers:
            self.stop(
                Cause.LIMIT, f"{exception.__name__} may be caught, which is not followed", test
            )
        else:
            self.stop(Cause.CRASH, f"it raises {exception.__name__}", test)

    def natively(self, function: Callable[..., Any], *arguments: Any, **named: Any) -> Value:
        """Call a pure function on real values."""
        try:
            return self.copies.of(function(*arguments, **named))
        except UnsupportedError:
            raise
        except Exception as error:
            self.throw(type(error))
            raise DeadEndError from None

    def under(self, test: Term, action: Callable[[], Value]) -> list[Guarded]:
        """Do something on the runs where a test holds. Return its result, unless none gives one."""
        guard, place = self.guard, self.place
        self.guard = f.both(guard, test)
        try:
            return [] if self.guard is FALSE else [(test, action())]
        except DeadEndError:
            return []
        except UnsupportedError as error:
            self.stops.append(Stop(Cause.LIMIT, str(error), self.place, self.guard))
            self.exploration.exclude(self.guard)
            return []
        finally:
            self.guard, self.place = guard, place

    def among(self, cases: Iterable[Guarded], action: Callable[[Value], Value]) -> Value:
        """Do something with the value of each case, of which one holds, and merge the results."""
        results = [
            result
            for test, value in cases
            for result in self.under(self.exploration.settled(test), lambda: action(value))  # noqa: B023
        ]
        if not results:
            raise DeadEndError
        return merge_all(results)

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
        self.changes += thing in self.copies
        return self.since(thing.born)

    def since(self, born: Term) -> Term:
        """Return the condition of a change to an object: none, if all who have it are here."""
        return TRUE if self.guard is born else self.guard
