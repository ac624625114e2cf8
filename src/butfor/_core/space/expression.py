"""The one expression language: Python's syntax, parsed into a small tree and never run as Python.

Constraints, `--where`, `assume` and `outcome` all use it. A name that is not an identifier goes
between backticks: `hours-per-week` > 40.
"""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from butfor._core.errors import InputError, suggest

MAX_LENGTH = 20_000
MAX_DEPTH = 100

# Each function's least and greatest number of arguments.
FUNCTIONS = {
    "abs": (1, 1),
    "min": (2, 64),
    "max": (2, 64),
    "isnan": (1, 1),
    "isinf": (1, 1),
    "isfinite": (1, 1),
    "missing": (1, 1),
}

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%",
    ast.Pow: "**", ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.LShift: "<<",
    ast.RShift: ">>", ast.USub: "neg", ast.Invert: "~", ast.Not: "not", ast.And: "and",
    ast.Or: "or", ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">",
    ast.GtE: ">=",
}  # fmt: skip
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")

_STRING_OR_QUOTED_NAME = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|`([^`]+)`""")


@dataclass(frozen=True)
class Constant:
    value: bool | int | float | str


@dataclass(frozen=True)
class Name:
    """A variable, with its fields and items spelled out: `age`, `car.speed`, `x[0]`."""

    path: str


@dataclass(frozen=True)
class Apply:
    """An operator or function of its operands.

    `if` takes (test, then, otherwise); `and` and `or` take any number. Chained comparisons become
    an `and`, and `in` becomes an `or` of equalities, so interpreters need no rule for them.
    """

    operator: str
    operands: tuple["Term", ...]


Term = Constant | Name | Apply


@dataclass(frozen=True)
class Expression:
    """A parsed expression, with its text and where it came from, for messages."""

    text: str
    origin: str
    term: Term

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(names_in(self.term)))

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.origin}: in {self.text!r}: {cause}")


def names_in(term: Term) -> Iterator[str]:
    if isinstance(term, Name):
        yield term.path
    elif isinstance(term, Apply):
        for operand in term.operands:
            yield from names_in(operand)


def parse(text: str, origin: str) -> Expression:
    """Parse `text`; `origin` names the file and key, or the option, that it came from."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"{origin}: the expression is longer than {MAX_LENGTH:,} characters.")
    return Expression(text, origin, _Parser(text, origin).parse())


class _Parser:
    def __init__(self, text: str, origin: str) -> None:
        self._text, self._origin = text, origin
        self._quoted: dict[str, str] = {}

    def parse(self) -> Term:
        source = _STRING_OR_QUOTED_NAME.sub(self._stand_in, self._text.strip().replace("\n", " "))
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(source, mode="eval")
        except SyntaxError as error:
            hint = " Equality is written ==." if re.search(r"[^=!<>]=[^=]", source) else ""
            column = error.offset or len(source)
            raise self._error(column, f"{error.msg}.{hint}") from None
        except (RecursionError, MemoryError, ValueError):
            raise self._error(1, "it is nested too deeply, or is not text.") from None
        return self._term(tree.body, 0)

    def _stand_in(self, match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        identifier = f"_q{len(self._quoted)}".ljust(len(match[0]), "_")  # keeps the columns
        self._quoted[identifier] = match[1]
        return identifier

    def _error(self, column: int, cause: str) -> InputError:
        return InputError(f"{self._origin}: in {self._text!r}, at column {column}: {cause}")

    def _term(self, node: ast.expr, depth: int) -> Term:
        if depth > MAX_DEPTH:
            raise self._error(node.col_offset + 1, f"nested deeper than {MAX_DEPTH} levels.")

        def apply(operator: str, *operands: ast.expr) -> Apply:
            return Apply(operator, tuple(self._term(operand, depth + 1) for operand in operands))

        match node:
            case ast.Constant(value=bool() | int() | float() | str() as value):
                return Constant(value)
            case ast.UnaryOp(ast.USub(), ast.Constant(value=int() | float() as value)):
                return Constant(-value)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self._term(operand, depth + 1)
            case ast.Name() | ast.Attribute() | ast.Subscript():
                return Name(self._path(node, depth))
            case ast.UnaryOp(operator, operand):
                return apply(_OPERATORS[type(operator)], operand)
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return apply(_OPERATORS[type(operator)], left, right)
            case ast.BoolOp(operator, operands):
                return apply(_OPERATORS[type(operator)], *operands)
            case ast.IfExp(test, then, otherwise):
                return apply("if", test, then, otherwise)
            case ast.Compare(first, operators, rest):
                links = tuple(
                    self._comparison(operator, left, right, depth + 1)
                    for operator, (left, right) in zip(
                        operators, pairwise([first, *rest]), strict=True
                    )
                )
                return links[0] if len(links) == 1 else Apply("and", links)
            case ast.Call(ast.Name(function), arguments, []):
                self._check_call(function, len(arguments), node.col_offset + 1)
                return apply(function, *arguments)
        raise self._error(node.col_offset + 1, f"{ast.unparse(node)!r} is not allowed here.")

    def _check_call(self, function: str, count: int, column: int) -> None:
        if function not in FUNCTIONS:
            raise self._error(column, f"no function {function!r}. {suggest(function, FUNCTIONS)}")
        least, most = FUNCTIONS[function]
        if not least <= count <= most:
            raise self._error(column, f"{function} cannot take {count} argument(s).")

    def _comparison(self, operator: ast.cmpop, left: ast.expr, right: ast.expr, depth: int) -> Term:
        subject = self._term(left, depth)
        if type(operator) in _OPERATORS:
            return Apply(_OPERATORS[type(operator)], (subject, self._term(right, depth)))
        if isinstance(operator, ast.Is | ast.IsNot):
            raise self._error(left.col_offset + 1, "use == or missing(...) in place of 'is'.")
        if not isinstance(right, ast.List | ast.Tuple | ast.Set) or not right.elts:
            raise self._error(right.col_offset + 1, "'in' needs a list of values, like [1, 2].")
        member = Apply(
            "or", tuple(Apply("==", (subject, self._term(e, depth))) for e in right.elts)
        )
        return member if isinstance(operator, ast.In) else Apply("not", (member,))

    def _path(self, node: ast.expr, depth: int) -> str:
        if depth <= MAX_DEPTH:
            match node:
                case ast.Name(name):
                    return self._quoted.get(name, name)
                case ast.Attribute(owner, field):
                    return f"{self._path(owner, depth + 1)}.{field}"
                case ast.Subscript(owner, ast.Constant(value=int() as index)):
                    return f"{self._path(owner, depth + 1)}[{index}]"
        raise self._error(node.col_offset + 1, "expected a name, like age, car.speed or x[0].")
