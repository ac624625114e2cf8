"""Formulas as SMT-LIB 2 text. Solvers get this text too, so a saved formula is the one solved."""

import re
from collections.abc import Iterable, Sequence
from fractions import Fraction

from butfor._core.smt.semantics import bits_of_float, rounded
from butfor._core.smt.terms import Function, Sort, Term, walk

_FORMATS = {32: "8 24", 64: "11 53"}
_ROUNDED = frozenset(("fp.add", "fp.sub", "fp.mul", "fp.div", "fp.sqrt"))

# Solvers take |and| for and, so a variable cannot have a name that SMT-LIB or a solver uses.
_RESERVED = re.compile(
    r"true|false|not|and|or|xor|ite|distinct|let|as|par|match|forall|exists|abs|div|mod|rem|pi|e"
    r"|select|store|concat|extract|repeat|NaN|fp|R(NE|NA|TP|TN|TZ)|(bv|fp\.|to_|is_|round).*"
    r"|[^A-Za-z].*|.*![0-9]*|"
)


def symbols(variables: Iterable[Term]) -> dict[Term, str]:
    """Give each variable a distinct symbol, as near to its name as SMT-LIB allows."""
    chosen: dict[Term, str] = {}
    taken: set[str] = set()
    for variable in variables:
        name = re.sub(r"[^ -~]|[|\\]", "_", variable.detail)
        name = f"input {name}'" if _RESERVED.fullmatch(name) else name
        while name in taken:
            name += "'"
        taken.add(name)
        chosen[variable] = name
    return chosen


def to_smtlib(assertions: Sequence[Term], comments: Iterable[str] = ()) -> str:
    """Return a script that asks whether all the assertions can hold."""
    heading = [f"; {line}" for comment in comments for line in comment.splitlines()]
    return "\n".join([*heading, declarations(assertions)[0], "(check-sat)", ""])


def declarations(assertions: Sequence[Term]) -> tuple[str, dict[Term, str]]:
    """Return the script up to its `check-sat`, and the symbol of each variable."""
    terms = list(walk(assertions))
    names = symbols(term for term in terms if term.operator == "variable")
    writer = _Writer(names)
    for term in terms:
        writer.define(term)
    writer.lines.extend(f"(assert {writer.text[assertion]})" for assertion in assertions)
    return "\n".join(writer.lines), names


def _sort(sort: Sort) -> str:
    if sort.kind == "bits":
        return f"(_ BitVec {sort.width})"
    if sort.kind == "float":
        return f"(_ FloatingPoint {_FORMATS[sort.width]})"
    return sort.kind.capitalize()


def _float(value: float, width: int) -> str:
    digits = f"{bits_of_float(value, width):0{width}b}"
    split = 9 if width == 32 else 12
    return f"(fp #b{digits[0]} #b{digits[1:split]} #b{digits[split:]})"


def _constant(term: Term) -> str:
    value, sort = term.detail, term.sort
    match sort.kind:
        case "bool":
            return "true" if value else "false"
        case "bits":
            return f"(_ bv{value} {sort.width})"
        case "float":
            return _float(value, sort.width)
    size = Fraction(abs(value))
    text = str(size) if sort.kind == "int" else f"(/ {size.numerator}.0 {size.denominator}.0)"
    return f"(- {text})" if value < 0 else text


class _Writer:
    def __init__(self, names: dict[Term, str]) -> None:
        self.lines = ["(set-logic ALL)"]
        self.text: dict[Term, str] = {}
        self._names = names
        self._functions: dict[Function, str] = {}

    def define(self, term: Term) -> None:
        if term.is_constant:
            self.text[term] = _constant(term)
            return
        sort, operands = _sort(term.sort), [self.text[operand] for operand in term.operands]
        name = f"|{self._names[term]}|" if term in self._names else f"t!{len(self.text)}"
        self.text[term] = name
        if term.operator in ("variable", "to_bits"):
            self.lines.append(f"(declare-const {name} {sort})")
            if operands:  # a NaN has many patterns, so its bits are a free choice among them
                as_float = f"((_ to_fp {_FORMATS[term.sort.width]}) {name})"
                self.lines.append(f"(assert (= {as_float} {operands[0]}))")
        else:
            self.lines.append(f"(define-fun {name} () {sort} {self._body(term, operands)})")

    def _body(self, term: Term, operands: list[str]) -> str:
        operator, width, text = term.operator, term.sort.width, " ".join(operands)
        match operator:
            case "extract":
                return f"((_ extract {term.detail + width - 1} {term.detail}) {text})"
            case "zero_extend" | "sign_extend":
                return f"((_ {operator} {width - term.operands[0].sort.width}) {text})"
            case "from_bits":
                return f"((_ to_fp {_FORMATS[width]}) {text})"
            case "convert" | "from_signed":
                return f"((_ to_fp {_FORMATS[width]}) RNE {text})"
            case "to_signed":
                source = term.operands[0].sort.width
                limit = rounded(1 << (width - 1), source)
                fits = f"(and (fp.leq {_float(-limit, source)} {text}) "
                fits += f"(fp.lt {text} {_float(limit, source)}) (not (fp.isInfinite {text})))"
                return f"(ite {fits} ((_ fp.to_sbv {width}) RTZ {text}) (_ bv0 {width}))"
            case "fp.roundToIntegral":
                return f"({operator} {term.detail} {text})"
            case "call":
                return f"({self._function(term)} {text})"
        return f"({operator} RNE {text})" if operator in _ROUNDED else f"({operator} {text})"

    def _function(self, call: Term) -> str:
        if call.detail not in self._functions:
            name = f"{re.sub('[^A-Za-z0-9]', '_', call.detail.name)}!{len(self.text)}"
            domain = " ".join(_sort(operand.sort) for operand in call.operands)
            self.lines.append(f"(declare-fun {name} ({domain}) {_sort(call.sort)})")
            self._functions[call.detail] = name
        return self._functions[call.detail]
