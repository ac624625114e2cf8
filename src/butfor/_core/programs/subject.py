"""The one interface to whatever is questioned: C or C++, Python, a model, or another engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from itertools import takewhile
from pathlib import Path
from typing import Any

from butfor._core.errors import InputError, abridge, suggest
from butfor._core.programs.scalar import Plain, Scalar, Typed
from butfor._core.runtime.budget import Budget
from butfor._core.smt import formulas as f
from butfor._core.smt.evaluation import Plan, Point
from butfor._core.smt.satisfy import satisfy
from butfor._core.smt.smtlib_reader import from_smtlib
from butfor._core.smt.terms import FALSE, TRUE, Sort, Term, constant, variable, variables_in

RESULT = "result"
UNINITIALIZED = "uninitialized memory"  # starts the name of each variable that stands for it

_NEVER_SET = "the decision can depend on a variable that was never set"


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
    spare: bool = False  # it needs no value, unless the decision depends on it


@dataclass(frozen=True)
class Mention:
    """What a case shows of one name, by which a subject finds a type that its code leaves open."""

    example: Any = None  # a fact; of several texts, the longest
    texts: tuple[str, ...] = ()  # each that it is given, or compared with
    compared: bool = False  # with a text, in an expression
    closed: bool = False  # it can be nothing but `texts`
    missing: bool = False  # in some fact
    varied: bool = False


class Cause(Enum):
    """Why a run gives no decision."""

    CRASH = "crash"  # the subject itself ends it: an abort, a failed assertion, an exception
    UNDEFINED = "undefined behavior"  # another build might do anything
    LIMIT = "limit"  # we gave up: on time, or on a loop
    UNMODELED = "unmodeled"  # it does something that we cannot follow
    UNDESCRIBED = "undescribed"  # it reads what the case does not give, so even a run says nothing


FAULTS = (Cause.CRASH, Cause.UNDEFINED)  # the subject's own; the other causes are gaps of ours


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
    doubt: str | None = None  # of a real run: why it is no proof of what another would do
    varies: bool = False  # and that another may well differ, so that it tells nothing of the past

    @property
    def terms(self) -> list[Term]:
        return [*(x.term for x in self.outputs.values()), *(x.condition for x in self.stops)]

    def with_terms(self, terms: Iterable[Term]) -> "Behavior":
        new = iter(terms)
        outputs = {name: Typed(next(new), value.type) for name, value in self.outputs.items()}
        stops = tuple(replace(stop, condition=next(new)) for stop in self.stops)
        return replace(self, outputs=outputs, stops=stops)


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
    holds = plan.every([[point.get(variable, 0) for variable in plan.variables]])
    return next((stop for stop in behavior.stops if holds[stop.condition][0]), None)


def garbage(key: object, sort: Sort, reason: str | None = None) -> Term:
    """Return a variable for what no case states. `reason` is told if a decision depends on it."""
    return variable(f"{UNINITIALIZED} {key}: {reason or _NEVER_SET}", sort)


def garbage_in(*terms: Term) -> list[Term]:
    return [term for term in variables_in(*terms) if term.detail.startswith(UNINITIALIZED)]


def without_garbage(behavior: Behavior) -> Behavior:
    """Return the behavior if all uninitialized memory holds zeros."""
    zeros = {term: constant(0, term.sort) for term in garbage_in(*behavior.terms)}
    return behavior.with_terms(f.substitute(behavior.terms, zeros)) if zeros else behavior


def swayed_by_garbage(behavior: Behavior, assumed: Term, budget: Budget) -> str | None:
    """Return which garbage may change how a run ends, or what it gives, if any may."""
    if not (unset := garbage_in(*behavior.terms)):
        return None
    other = without_garbage(behavior)
    pairs = zip(behavior.outputs.values(), other.outputs.values(), strict=True)
    alike = f.all_of(f.equal(a.term, b.term) for a, b in pairs)
    same = f.ite(decides(behavior), f.both(decides(other), alike), f.negate(decides(other)))
    solution = satisfy(differs := f.both(assumed, f.negate(same)), budget)
    if solution.status == "unsat":
        return None
    point, plan = dict(solution.values), Plan(differs)
    for term in unset if solution.status == "sat" else ():
        if not plan.at(point := {**point, term: 0}):  # so this is one that it takes
            return str(term.detail.partition(": ")[2])
    return str(unset[0].detail.partition(": ")[2])


class Subject(ABC):
    """A decision procedure that can be run on one input, and written as formulas for all.

    `ask` takes one wherever it takes a program.
    """

    # In `encode` and `run`, `inputs` has a term for each input that does not keep its initial
    # value, and `reads` names the state that is wanted after the call. `result` always comes.

    name: str
    replayer: str  # what `run` runs, such as "the compiled program"
    inputs: Mapping[str, Input]
    constants: Mapping[str, Typed] = {}  # names that expressions may use, such as enumerators
    notes: tuple[str, ...] = ()
    files: tuple[Path, ...] = ()  # those that it was found to use, such as headers
    unread: frozenset[str] = frozenset()  # inputs that it is known never to read
    taken_as_whole: frozenset[str] = frozenset()  # numbers of no stated type, first seen as whole
    most_runs = 2**17  # for one question
    tolerance = 0.0  # by how much a float of a run may differ from that of the formulas

    @abstractmethod
    def encode(
        self, inputs: Mapping[str, Term], assumed: Term, reads: Collection[str], budget: Budget
    ) -> Behavior:
        """Return the behavior as formulas, which need to be right only where `assumed` holds."""

    @abstractmethod
    def run(self, inputs: Mapping[str, Term], reads: Collection[str], budget: Budget) -> Behavior:
        """Run on constants, by means that share as little as possible with `encode`."""

    def replay(
        self, inputs: Mapping[str, Term], reads: Collection[str], budget: Budget
    ) -> Behavior:
        """Do as `run`, for evidence: also look for the faults that a run itself cannot show."""
        return self.run(inputs, reads, budget)

    def replay_all(
        self, scenarios: Iterable[Mapping[str, Term]], reads: Collection[str], budget: Budget
    ) -> list[Behavior]:
        """Replay scenarios in turn, until the time runs out."""
        waiting = takewhile(lambda _: not budget.spent, scenarios)
        return [self.replay(inputs, reads, budget) for inputs in waiting]

    def unconfirmed(self) -> str | None:
        """Return why its formulas prove nothing, if so. This may be slow: a proof is at hand."""
        return None

    def with_fractions(self, names: Collection[str]) -> "Subject":
        """Return the same subject, with some of `taken_as_whole` as floats."""
        return self

    def requires(self, inputs: Mapping[str, Term]) -> Mapping[str, Term]:
        """Return what must hold between the inputs besides their types, each under its text."""
        return {}

    @property
    def outputs(self) -> Mapping[str, Scalar] | None:
        """The type of the result, or of each of its parts, if that is known before a run."""
        return None

    def coded(self, facts: Mapping[str, Plain], origin: str) -> dict[str, Any]:
        """Return the code of each fact, rounded to its input's type."""
        codes = {}
        for name, value in self._spelled_out(facts, origin):
            if name not in self.inputs:
                raise InputError(f"{origin}: {self.no_input(name)}")
            try:
                codes[name] = self.inputs[name].type.code(value)
            except InputError as error:
                raise InputError(f"{origin}: {name} {error}") from None
        return codes

    def plain(self, codes: Mapping[str, Any]) -> dict[str, Plain]:
        return {name: self.inputs[name].type.plain(code) for name, code in codes.items()}

    def holds_text(self, name: str) -> bool:
        """Tell whether a name is that of a C string, whose characters are the inputs."""
        first = self.inputs.get(f"{name}[0]")
        return bool(first and first.type.name == "char")

    def _spelled_out(self, facts: Mapping[str, Plain], origin: str) -> Iterator[tuple[str, Plain]]:
        """Yield the facts, with a C string as its characters and the zeros that end it."""
        for name, value in facts.items():
            if isinstance(value, list):  # an empty one, which has no inputs
                continue
            if not (isinstance(value, str) and self.holds_text(name)):
                yield name, value
                continue
            items, text = self.parts_of(name), value.encode()
            if len(text) > len(items):
                raise InputError(f"{origin}: {name} holds at most {len(items)} bytes.")
            for item, byte in zip(items, text.ljust(len(items), b"\0"), strict=True):
                yield item, byte - 256 * (byte > self.inputs[item].type.high)

    def parts_of(self, name: str) -> list[str]:
        """Return the inputs that a name stands for: itself, or all its fields and items."""
        return [name] if name in self.inputs else [x for x in self.inputs if is_within(x, name)]

    def no_input(self, name: str) -> str:
        if parts := self.parts_of(name):
            return f"{name} has parts, each of which needs a value: {abridge(parts, 6)}."
        if name in self.constants:
            return f"{name} is a constant of {self.name}, so it cannot be given or varied."
        hint = suggest(name, self.inputs) if self.inputs else "It takes none."
        return f"{self.name} has no input {name!r}. {hint}"

    @staticmethod
    def from_smtlib(text: str, name: str = "the formula") -> "Subject":
        """Take a subject from another engine, as the text of an SMT-LIB script.

        - `declare-const` names an input: a Bool, a bit-vector, a Float32 or a Float64. Bit-vectors
          are signed unless `(set-info :unsigned "NAME")` names them.
        - `assert` says what holds of the inputs.
        - `define-fun` defines `result` or its parts `result.NAME`, and an input's value after the
          call as `after.NAME`. Where `crash`, `undefined` or `unknown` holds, there is no decision.

        Scenarios are checked on the formula, as there is nothing else to run.
        """
        return FormulaSubject(text, name)


_AFTER = "after."
_STOPS = {
    "crash": (Cause.CRASH, "it crashes"),
    "undefined": (Cause.UNDEFINED, "its behavior is undefined"),
    "unknown": (Cause.UNMODELED, "its engine could not follow it"),
}


class FormulaSubject(Subject):
    """One that another engine hands over, as `Subject.from_smtlib` describes."""

    replayer = "the formula itself"

    def __init__(self, text: str, name: str) -> None:
        self.name, self._script = name, from_smtlib(text, name)
        self._unsigned = self._script.info.get("unsigned", "").split()
        defined = self._script.definitions
        self.inputs = {
            key: Input(key, self._type(key, term.sort), None, _AFTER + key in defined)
            for key, term in self._script.variables.items()
        }
        if not self.outputs:
            raise InputError(f"{name}: needs (define-fun {RESULT} () SORT ...).")
        for key in _STOPS.keys() & defined.keys():
            if defined[key].sort.kind != "bool":
                raise InputError(f"{name}: {key} must be a Bool.")

    @property
    def outputs(self) -> Mapping[str, Scalar]:
        defined = self._script.definitions.items()
        return {name: self._type(name, term.sort) for name, term in defined if is_result(name)}

    def requires(self, inputs: Mapping[str, Term]) -> Mapping[str, Term]:
        terms = self._given(self._script.assertions, inputs)
        return {f"assertion {index} of {self.name}": term for index, term in enumerate(terms, 1)}

    def encode(
        self, inputs: Mapping[str, Term], assumed: Term, reads: Collection[str], budget: Budget
    ) -> Behavior:
        return self.run(inputs, reads, budget)

    def run(self, inputs: Mapping[str, Term], reads: Collection[str], budget: Budget) -> Behavior:
        defined = self._script.definitions
        keys = {**{name: name for name in self.outputs}, **{name: _AFTER + name for name in reads}}
        terms = self._given([defined[key] for key in keys.values()], inputs)
        conditions = self._given([defined.get(key, FALSE) for key in _STOPS], inputs)
        return Behavior(
            {name: Typed(t, self._type(name, t.sort)) for name, t in zip(keys, terms, strict=True)},
            tuple(
                Stop(cause, reason, self.name, condition)
                for (cause, reason), condition in zip(_STOPS.values(), conditions, strict=True)
                if condition is not FALSE
            ),
        )

    def _given(self, terms: list[Term], inputs: Mapping[str, Term]) -> list[Term]:
        return f.substitute(terms, {self._script.variables[k]: term for k, term in inputs.items()})

    def _type(self, name: str, sort: Sort) -> Scalar:
        match sort.kind:
            case "bool":
                return Scalar.boolean()
            case "float":
                return Scalar.floating(sort.width, f"Float{sort.width}")
            case "bits":
                signed = name not in self._unsigned and sort.width > 1
                return Scalar.integer(
                    sort.width, signed=signed, name=f"{'' if signed else 'u'}int{sort.width}"
                )
        raise InputError(f"{self.name}: {name} must be a Bool, a bit-vector or a float.")
