"""The one interface to whatever is questioned: C or C++, Python, a model, or another engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any

from butfor._core.programs.scalar import Scalar, Typed
from butfor._core.runtime.budget import Budget
from butfor._core.smt import formulas as f
from butfor._core.smt.evaluation import Plan, Point
from butfor._core.smt.terms import FALSE, TRUE, Term, variables_in

RESULT = "result"
UNINITIALIZED = "uninitialized memory"  # starts the name of each variable that stands for it
GARBAGE = "the decision can depend on a variable that was never set"


def is_within(name: str, whole: str) -> bool:
    """Tell whether a name is another, or a field or item of it."""
    return name.startswith(whole) and name[len(whole) : len(whole) + 1] in ("", ".", "[")


def is_result(name: str) -> bool:
    return is_within(name, RESULT)


@dataclass(frozen=True)
class Input:
    """Something that a decision depends on: a parameter, a field of one, a global, a feature."""

    name: str
    type: Scalar
    initial: Any = None  # the code that it has unless it is given; None if it must be given
    lasting: bool = False  # whether the call can change it for the caller


class Cause(Enum):
    """Why a run gives no decision."""

    CRASH = "crash"  # the subject itself ends it: an abort, a failed assertion, an exception
    UNDEFINED = "undefined behavior"  # another build might do anything
    LIMIT = "limit"  # we gave up: on time, or on a loop
    UNMODELED = "unmodeled"  # it does something that we cannot follow
    UNDESCRIBED = "undescribed"  # it reads what the case does not give, so even a run says nothing


@dataclass(frozen=True)
class Stop:
    """A way for a run to end with no decision, and the inputs on which it does."""

    cause: Cause
    reason: str  # a clause, such as "signed integer overflow"
    place: str | None = None  # file:line
    condition: Term = TRUE

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}" if self.place else self.reason


@dataclass(frozen=True)
class Behavior:
    """What a subject does on every input at once, or on one.

    A run ends at the first of `stops` whose condition holds. Where none does, `outputs` are its
    result and the state after it. They may be missing if every run stops.
    """

    outputs: Mapping[str, Typed] = field(default_factory=dict)
    stops: tuple[Stop, ...] = ()
    paths: int = 1
    notes: tuple[str, ...] = ()


def decides(behavior: Behavior) -> Term:
    """Say that a run gives a decision."""
    return f.all_of(f.negate(stop.condition) for stop in behavior.stops)


def stops_at(behavior: Behavior, wanted: Callable[[Stop], bool]) -> Term:
    """Say that a run ends at one of some stops: that it meets one before any other."""
    later = FALSE
    for stop in reversed(behavior.stops):
        later = f.ite(stop.condition, TRUE if wanted(stop) else FALSE, later)
    return later


def stop_at(behavior: Behavior, point: Point) -> Stop | None:
    """Return the stop that a run ends at, by its formulas."""
    plan = Plan(*(stop.condition for stop in behavior.stops), FALSE)
    holds = plan.every([[point.get(each, 0) for each in plan.variables]])
    return next((stop for stop in behavior.stops if holds[stop.condition][0]), None)


def reads_garbage(*terms: Term) -> bool:
    return any(term.detail.startswith(UNINITIALIZED) for term in variables_in(*terms))


class Subject(ABC):
    """A decision procedure that can be run on one input, and written as formulas for all.

    In both methods, `inputs` has a term for each input that does not keep its initial value, and
    `reads` names the state that is wanted after the call. `result`, or its parts, always comes.
    """

    name: str
    replayer: str  # what `run` runs, such as "the compiled program"
    inputs: Mapping[str, Input]
    constants: Mapping[str, Typed] = {}  # names that expressions may use, such as enumerators
    notes: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()  # those that it was found to use, such as headers

    @abstractmethod
    def encode(
        self, inputs: Mapping[str, Term], assumed: Term, reads: Collection[str], budget: Budget
    ) -> Behavior:
        """Return the behavior as formulas, which need to be right only where `assumed` holds."""

    @abstractmethod
    def run(self, inputs: Mapping[str, Term], reads: Collection[str], budget: Budget) -> Behavior:
        """Run on constants, by means that share as little as possible with `encode`."""

    def requires(self, inputs: Mapping[str, Term]) -> Mapping[str, Term]:
        """Return what must hold between the inputs besides their types, each under its text."""
        return {}

    @property
    def outputs(self) -> Mapping[str, Scalar] | None:
        """The type of the result, or of each of its parts, if that is known before a run."""
        return None

    @staticmethod
    def from_smtlib(text: str, name: str = "the formula") -> "Subject":
        """Take a subject from another engine: inputs are declared, and outputs are defined."""
        from butfor._core.programs.smtlib import FormulaSubject

        return FormulaSubject(text, name)
