"""SMT-LIB 2 text as formulas: booleans, bit-vectors, floats and linear arithmetic."""

import math
import re
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial, reduce
from itertools import combinations, pairwise
from typing import Any

from butfor._core.errors import InputError
from butfor._core.smt import formulas as f
from butfor._core.smt.semantics import float_of_bits, rounded
from butfor._core.smt.terms import (
    BOOL,
    FALSE,
    FLOAT32,
    FLOAT64,
    INT,
    REAL,
    TRUE,
    Sort,
    Term,
    bits,
    constant,
    variable,
)

MAX_WIDTH = 4096

_TOKEN = re.compile(r'\s+|;[^\n]*|(\(|\)|\|[^|]*\||"(?:[^"]|"")*"|[^\s()|";]+|.)')
_SORTS = {"Bool": BOOL, "Int": INT, "Real": REAL, "Float32": FLOAT32, "Float64": FLOAT64}
_FORMATS = {("8", "24"): FLOAT32, ("11", "53"): FLOAT64}
_SPECIAL_FLOATS = {"+oo": math.inf, "-oo": -math.inf, "+zero": 0.0, "-zero": -0.0, "NaN": math.nan}
_MODES = {
    "roundNearestTiesToEven": "RNE", "roundTowardZero": "RTZ", "roundTowardPositive": "RTP",
    "roundTowardNegative": "RTN", "RNE": "RNE", "RTZ": "RTZ", "RTP": "RTP", "RTN": "RTN",
}  # fmt: skip
_IGNORED = ("set-logic", "set-option", "check-sat", "get-model", "get-value", "exit")


@dataclass
class Script:
    """What a script declares, defines (without parameters), asserts, and says about itself."""

    variables: dict[str, Term] = field(default_factory=dict)
    definitions: dict[str, Term] = field(default_factory=dict)
    assertions: list[Term] = field(default_factory=list)
    info: dict[str, str] = field(default_factory=dict)


def from_smtlib(text: str, origin: str) -> Script:
    """Read a script; `origin` names it in messages."""
    reader = _Reader()
    for line, command in _commands(text, origin):
        try:
            reader.run(command)
        except ValueError as error:
            raise InputError(f"{origin}:{line}: {error}.") from None
        except (TypeError, LookupError, AttributeError, ArithmeticError):
            raise InputError(f"{origin}:{line}: an operator has the wrong operands.") from None
        except RecursionError:
            raise InputError(f"{origin}:{line}: nested too deeply; use define-fun.") from None
    return reader.script


def _commands(text: str, origin: str) -> Iterator[tuple[int, list[Any]]]:
    nest: list[list[Any]] = []
    line = start = 1
    for match in _TOKEN.finditer(text):
        token = match[1]
        if token == "(":
            start = start if nest else line
            nest.append([])
        elif token and not nest:
            raise InputError(f"{origin}:{line}: expected '(', not {token[:40]!r}.")
        elif token == ")":
            done = nest.pop()
            if nest:
                nest[-1].append(done)
            else:
                yield start, done
        elif token:
            nest[-1].append(token.strip("|"))
        line += match[0].count("\n")
    if nest:
        raise InputError(f"{origin}:{start}: a '(' is never closed.")


def _sort(form: Any) -> Sort:
    match form:
        case str(name) if name in _SORTS:
            return _SORTS[name]
        case ["_", "BitVec", width] if 0 < int(width) <= MAX_WIDTH:
            return bits(int(width))
        case ["_", "FloatingPoint", *sizes] if tuple(sizes) in _FORMATS:
            return _FORMATS[tuple(sizes)]
    raise ValueError(f"the sort {_show(form)} is not supported")


def _show(form: Any) -> str:
    return form if isinstance(form, str) else f"({' '.join(map(_show, form))})"[:80]


class _Reader:
    def __init__(self) -> None:
        self.script = Script()
        self._macros: dict[str, tuple[list[str], Any]] = {}
        self._globals = ChainMap(self.script.variables, self.script.definitions)

    def run(self, command: list[Any]) -> None:
        match command:
            case ["declare-const", name, sort] | ["declare-fun", name, [], sort]:
                self.script.variables[name] = variable(name, _sort(sort))
            case ["define-fun", name, [], sort, body]:
                self.script.definitions[name] = self._sorted(body, _sort(sort))
            case ["define-fun", name, parameters, _, body]:
                self._macros[name] = ([parameter for parameter, _ in parameters], body)
            case ["assert", body]:
                self.script.assertions.append(self._sorted(body, BOOL))
            case ["set-info", key, *value]:
                self.script.info[key.lstrip(":")] = " ".join(map(_show, value)).strip('"')
            case [name, *_] if name in _IGNORED:
                pass
            case _:
                raise ValueError(f"the command {_show(command)} is not supported")

    def _sorted(self, form: Any, sort: Sort) -> Term:
        term: Term = self._term(form, {})
        if term.sort != sort:
            raise ValueError(f"{_show(form)} does not have the sort that is needed here")
        return term

    def _term(self, form: Any, bound: Mapping[str, Any]) -> Any:
        while form[0] == "let" and isinstance(form, list):  # a loop, as tools nest these deeply
            bound = {**bound, **{name: self._term(body, bound) for name, body in form[1]}}
            form = form[2]
        match form:
            case str(name):
                return bound.get(name) or self._globals.get(name) or _literal(name)
            case ["!", body, *_]:
                return self._term(body, bound)
            case ["_", name, *sizes] if name in _SPECIAL_FLOATS:
                return constant(_SPECIAL_FLOATS[name], _sort(["_", "FloatingPoint", *sizes]))
            case ["_", name, width]:
                return constant(int(name.removeprefix("bv")), _sort(["_", "BitVec", width]))
        head, operands = form[0], [self._term(operand, bound) for operand in form[1:]]
        if isinstance(head, list):
            return _indexed(head[1], head[2:], operands)
        if head in self._macros:
            parameters, body = self._macros[head]
            return self._term(body, dict(zip(parameters, operands, strict=True)))
        return _operation(head, operands)


def _literal(text: str) -> Term | str:
    if text in ("true", "false"):
        return TRUE if text == "true" else FALSE
    if text in _MODES:
        return _MODES[text]
    if text.startswith(("#b", "#x")):
        digit = 1 if text[1] == "b" else 4
        return constant(int(text[2:], 2**digit), bits(digit * (len(text) - 2)))
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return constant(Fraction(text), REAL if "." in text else INT)
    raise ValueError(f"{text!r} is not declared")


def _indexed(name: str, indices: list[str], operands: list[Any]) -> Term:
    *mode, term = operands
    kind, width = term.sort
    match name, mode, kind:
        case "extract", [], "bits" if 0 <= int(indices[1]) <= int(indices[0]) < width:
            return f.extract(term, int(indices[1]), int(indices[0]) - int(indices[1]) + 1)
        case (("zero_extend" | "sign_extend"), [], "bits") if 0 <= int(indices[0]) <= MAX_WIDTH:
            return f.resize(term, width + int(indices[0]), signed=name == "sign_extend")
        case (("fp.to_sbv" | "fp.to_ubv"), ["RTZ"], "float"):
            # SMT-LIB leaves the result open outside the range, so a variable stands for it there.
            result = _sort(["_", "BitVec", *indices])
            limit = 1 << (result.width - (name == "fp.to_sbv"))
            below = f.apply("fp.lt", term, constant(rounded(limit, width), term.sort))
            lowest = constant(rounded(-limit * (name == "fp.to_sbv"), width), term.sort)
            whole = f.apply("fp.roundToIntegral", term, detail="RTZ")
            fits = f.both(f.apply("fp.leq", lowest, whole), below)
            wide = f.apply("to_signed", term, sort=bits(result.width + 1))
            return f.ite(fits, f.extract(wide, 0, result.width), variable(f"?{id(wide)}", result))
        case (("to_fp" | "to_fp_unsigned"), [] | ["RNE"], _):
            return _to_float(name, _sort(["_", "FloatingPoint", *indices]), term, bool(mode))
    raise ValueError(f"this use of {name} is not supported")


def _to_float(name: str, sort: Sort, term: Term, rounds: bool) -> Term:
    kind, width = term.sort
    if kind == "bits" and rounds:
        extended = f.resize(term, width + 1, signed=name == "to_fp")
        return f.apply("from_signed", extended, sort=sort)
    if kind == "bits" and width == sort.width:
        return f.apply("from_bits", term, sort=sort)
    if kind == "float":
        return f.apply("convert", term, sort=sort)
    if kind in ("int", "real") and term.is_constant:
        return constant(_nearest_float(Fraction(term.detail), sort.width), sort)
    raise ValueError(f"this use of {name} is not supported")


def _nearest_float(number: Fraction, width: int) -> float:
    double = float(number)
    toward = math.nextafter(double, math.inf if number > double else -math.inf)
    if width == 32 and number != double and double.hex().partition("p")[0][-1] in "02468ace":
        double = toward  # rounding to odd first keeps the second rounding right
    return rounded(double, width)


def _operation(name: str, operands: list[Any]) -> Term:
    if name == "fp":
        pattern = reduce(f.concat, operands)
        sort = _sort(f"Float{pattern.sort.width}")
        if pattern.is_constant:
            return constant(float_of_bits(pattern.detail, sort.width), sort)
        return f.apply("from_bits", pattern, sort=sort)
    if name == "fp.roundToIntegral" and operands[0] in _MODES and operands[1].sort.kind == "float":
        return f.apply(name, operands[1], detail=operands[0])
    if name in ("fp.add", "fp.sub", "fp.mul", "fp.div", "fp.sqrt") and operands.pop(0) != "RNE":
        raise ValueError(f"{name} is supported only with the rounding mode RNE")
    if any(operand.sort == REAL for operand in operands):
        operands = [f.apply("to_real", o, sort=REAL) if o.sort == INT else o for o in operands]
    alike = operands[1:] if name == "ite" and operands[0].sort == BOOL else operands
    build = {**_ANY_SORT, **_BY_KIND[alike[0].sort.kind]}.get(name)
    if build is None:
        raise ValueError(f"{name} is not supported on these operands")
    if name != "concat" and any(operand.sort != alike[0].sort for operand in alike):
        raise ValueError(f"the operands of {name} differ in sort")
    return build(*operands)


_Build = Callable[..., Term]


def _unary(name: str) -> _Build:
    return lambda term: f.apply(name, term)


def _folded(name: str) -> _Build:
    return lambda a, b, *rest: reduce(partial(f.apply, name), (a, b, *rest))


def _chained(name: str, *, swapped: bool = False, negated: bool = False) -> _Build:
    def build(first: Term, second: Term, *rest: Term) -> Term:
        pairs = pairwise((first, second, *rest))
        links = (f.apply(name, *(pair[::-1] if swapped else pair)) for pair in pairs)
        return f.all_of(map(f.negate, links) if negated else links)

    return build


def _minus(first: Term, *rest: Term) -> Term:
    negated = [f.apply("*", constant(-1, first.sort), term) for term in rest or (first,)]
    return f.apply("+", first, *negated) if rest else negated[0]


def _quotient(a: Term, b: Term) -> Term:
    if not b.is_constant:
        raise ValueError("division is supported only by a constant")
    real = a if a.sort == REAL else f.apply("to_real", a, sort=REAL)
    return f.apply("*", constant(1 / Fraction(b.detail), REAL), real)


def _subtracted_from(value: int) -> _Build:
    return lambda a: f.apply("bvsub", constant(value, a.sort), a)


def _is(value: float) -> _Build:
    return lambda a: f.apply("fp.eq", f.apply("fp.abs", a), constant(value, a.sort))


def _has_sign(sign: float) -> _Build:
    def build(a: Term) -> Term:
        zero = constant(0.0 * sign, a.sort)
        return f.either(f.equal(a, zero), f.apply("fp.lt", *((zero, a) if sign > 0 else (a, zero))))

    return build


_ANY_SORT: dict[str, _Build] = {
    "ite": f.ite,
    "=": _chained("="),
    "distinct": lambda *terms: f.all_of(f.negate(f.equal(*p)) for p in combinations(terms, 2)),
}
_ARITHMETIC: dict[str, _Build] = {
    "+": partial(f.apply, "+"),
    "*": _folded("*"),
    "-": _minus,
    "/": _quotient,
    "<": _chained("<"),
    "<=": _chained("<="),
    ">": _chained("<", swapped=True),
    ">=": _chained("<=", swapped=True),
    "to_real": lambda a: f.apply("to_real", a, sort=REAL),
}
_BY_KIND: dict[str, dict[str, _Build]] = {
    "int": _ARITHMETIC,
    "real": _ARITHMETIC,
    "bool": {
        "not": f.negate,
        "and": f.both,
        "or": f.either,
        "xor": lambda *terms: reduce(lambda a, b: f.negate(f.equal(a, b)), terms),
        "=>": lambda *terms: f.either(*map(f.negate, terms[:-1]), terms[-1]),
    },
    "bits": {
        **{
            f"bv{name}": _folded(f"bv{name}")
            for name in "add sub mul udiv urem sdiv srem and or xor shl lshr ashr".split()  # noqa: SIM905
        },
        **{
            f"bv{sign}{name}": _chained(
                f"bv{sign}lt", swapped=name in ("gt", "le"), negated=name in ("le", "ge")
            )
            for sign in "su"
            for name in ("lt", "le", "gt", "ge")
        },
        "bvnot": _subtracted_from(-1),
        "bvneg": _subtracted_from(0),
        "concat": lambda *terms: reduce(f.concat, terms),
    },
    "float": {
        **{name: _folded(name) for name in ("fp.add", "fp.sub", "fp.mul", "fp.div")},
        **{name: _unary(name) for name in ("fp.sqrt", "fp.neg", "fp.abs", "fp.isNaN")},
        **{name: _chained(name) for name in ("fp.lt", "fp.leq", "fp.eq")},
        "fp.gt": _chained("fp.lt", swapped=True),
        "fp.geq": _chained("fp.leq", swapped=True),
        "fp.isZero": _is(0.0),
        "fp.isInfinite": _is(math.inf),
        "fp.isPositive": _has_sign(1.0),
        "fp.isNegative": _has_sign(-1.0),
    },
}
