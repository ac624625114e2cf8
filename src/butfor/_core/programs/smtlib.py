"""A subject that another engine hands over as SMT-LIB."""

from collections.abc import Collection, Mapping

from butfor._core.errors import InputError
from butfor._core.programs.scalar import Scalar, Typed
from butfor._core.programs.subject import RESULT, Behavior, Cause, Input, Stop, Subject, is_result
from butfor._core.runtime.budget import Budget
from butfor._core.smt import formulas as f
from butfor._core.smt.smtlib_reader import from_smtlib
from butfor._core.smt.terms import FALSE, Sort, Term

_AFTER = "after."
_STOPS = {
    "crash": (Cause.CRASH, "it crashes"),
    "undefined": (Cause.UNDEFINED, "its behavior is undefined"),
    "unknown": (Cause.UNMODELED, "its engine could not follow it"),
}


class FormulaSubject(Subject):
    """Declared constants are the inputs, and assertions limit them.

    The definitions that count are `result` or its parts, `after.NAME` for state, and `crash`,
    `undefined` and `unknown`, each true where there is no decision.
    """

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
