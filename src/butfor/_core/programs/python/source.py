"""Finds the syntax tree of a live function, and reads what its names are for."""

import ast
import linecache
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType
from typing import Literal, NamedTuple

from butfor._core.errors import UnsupportedError

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_BLIND_TO_ORDER = ("all", "any", "frozenset", "max", "min", "set", "sorted", "sum")
_KEEPING_ORDER = ("enumerate", "filter", "iter", "join", "list", "map", "str", "tuple", "zip")


class Use(NamedTuple):
    """A name with the attributes that follow it. With no names, a set that is made on the spot."""

    names: tuple[str, ...]
    how: Literal["named", "called", "asked for now", "looped", "imported"]


class Names(NamedTuple):
    """What the text of a function says of its variables."""

    own: frozenset[str]
    shared: frozenset[str]  # declared global
    outer: frozenset[str]  # declared nonlocal
    yields: bool


def tree_of(file: str) -> ast.Module:
    linecache.checkcache(file)
    return _parsed("".join(linecache.getlines(file)))


@lru_cache(maxsize=64)
def _parsed(text: str) -> ast.Module:
    try:
        tree = ast.parse(text)
        _mangle(tree, "")
    except (SyntaxError, RecursionError):
        return ast.Module([], [])
    return tree


def _mangle(node: ast.AST, owner: str) -> None:
    """Spell a class's private names as Python does."""
    owner = node.name.lstrip("_") if isinstance(node, ast.ClassDef) else owner
    key = {ast.Attribute: "attr", ast.Name: "id", ast.arg: "arg"}.get(type(node))
    if owner and key and (name := getattr(node, key)).startswith("__") and name[-2:] != "__":
        setattr(node, key, f"_{owner}{name}")
    for child in ast.iter_child_nodes(node):
        _mangle(child, owner)


def definition_of(code: CodeType) -> Definition:
    found = _definitions(tree_of(code.co_filename)).get((code.co_firstlineno, code.co_name), [])
    if len(found) != 1:
        raise UnsupportedError(f"the source of {code.co_name} cannot be followed")
    return found[0]


@lru_cache(maxsize=64)
def _definitions(tree: ast.Module) -> dict[tuple[int, str], list[Definition]]:
    found: dict[tuple[int, str], list[Definition]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            found.setdefault((first, node.name), []).append(node)
        elif isinstance(node, ast.Lambda):
            found.setdefault((node.lineno, "<lambda>"), []).append(node)
    return found


def _in_scope(nodes: list[ast.AST]) -> Iterator[ast.AST]:
    """Walk through statements, but not into what has variables of its own."""
    while nodes:
        yield (node := nodes.pop())
        if isinstance(node, ast.comprehension):
            nodes += [node.iter, *node.ifs]
        elif not isinstance(node, Definition | ast.ClassDef):
            nodes += ast.iter_child_nodes(node)


def _assigned(nodes: list[ast.AST]) -> Iterator[str]:
    for node in _in_scope(nodes):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, ast.alias):
            yield node.asname or node.name.partition(".")[0]
        elif isinstance(name := getattr(node, "name", None), str):
            yield name


@lru_cache(maxsize=1024)
def names_of(definition: Definition) -> Names:
    body = definition.body if isinstance(definition.body, list) else [definition.body]
    nodes = list(_in_scope([*body]))
    shared, outer = (
        frozenset(name for node in nodes if isinstance(node, kind) for name in node.names)
        for kind in (ast.Global, ast.Nonlocal)
    )
    yields = any(isinstance(node, ast.Yield | ast.YieldFrom) for node in nodes)
    return Names(frozenset(_assigned([*body])) - shared - outer, shared, outer, yields)


def statement_at(file: str, line: int) -> range:
    """Return the lines of the statement of a module around a line."""
    spans = (range(x.lineno, (x.end_lineno or x.lineno) + 1) for x in tree_of(file).body)
    return next((span for span in spans if line in span), range(line, line + 1))


def assigned_at(file: str, line: int) -> list[str]:
    """Return the globals that the statement of a module around a line sets, or writes into."""
    around = [x for x in tree_of(file).body if x.lineno <= line <= (x.end_lineno or x.lineno)]
    written = (
        node.value
        for node in _in_scope([*around])
        if isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store)
    )
    return [*_assigned([*around]), *(name for node in written for name in _chain(node)[:1])]


def renamed_in(file: str) -> list[tuple[str, str]]:
    """Return each name that a file imports under another, with that other."""
    names = (node for node in ast.walk(tree_of(file)) if isinstance(node, ast.alias))
    return [(node.name, node.asname) for node in names if node.asname]


def texts_in(file: str) -> list[str]:
    """Return a file's texts, its docstrings aside."""
    nodes = list(ast.walk(tree_of(file)))
    prose = {node.value for node in nodes if isinstance(node, ast.Expr)}
    constants = (node for node in nodes if isinstance(node, ast.Constant) and node not in prose)
    return [node.value for node in constants if isinstance(node.value, str)]


def uses_in(file: str) -> dict[int, list[Use]]:
    found: dict[int, list[Use]] = {}
    done, unordered = set[ast.AST](), set[ast.AST]()

    def add(node: ast.expr, how: Literal["named", "called", "asked for now", "looped"]) -> None:
        if (names := _chain(node)) or (how == "looped" and _makes_a_set(node)):
            found.setdefault(node.lineno, []).append(Use(names, how))

    for node in ast.walk(tree_of(file)):  # which comes to a node before its parts
        if isinstance(node, ast.Call):
            done.add(node.func)
            first = getattr(node.args[0], "value", None) if node.args else None
            add(node.func, "asked for now" if first in ("now", "today") else "called")
            name = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
            if name == "pop" and isinstance(node.func, ast.Attribute):
                add(node.func.value, "looped")
            for argument in node.args:
                if name in _BLIND_TO_ORDER and not node.keywords:
                    unordered.update([argument, *getattr(argument, "generators", ())])
                elif name in (*_KEEPING_ORDER, *_BLIND_TO_ORDER) and node not in unordered:
                    add(argument, "looped")
        elif isinstance(node, ast.For | ast.comprehension) and node not in unordered:
            add(node.iter, "looped")
        elif isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            names, source = [alias.name for alias in node.names], getattr(node, "module", None)
            wanted = [(source, *names)] if source else [(name,) for name in names]
            found.setdefault(node.lineno, []).extend(Use(one, "imported") for one in wanted)
        elif isinstance(node, ast.Starred):
            add(node.value, "looped")
        elif isinstance(node, ast.Attribute | ast.Name) and isinstance(node.ctx, ast.Load):
            if node not in done:
                add(node, "named")
            done.add(getattr(node, "value", node))
    return found


def _chain(node: ast.expr) -> tuple[str, ...]:
    if isinstance(node, ast.Attribute):
        return (*owner, node.attr) if (owner := _chain(node.value)) else ()
    return (node.id,) if isinstance(node, ast.Name) else ()


def _makes_a_set(node: ast.expr) -> bool:
    if isinstance(node, ast.BinOp):
        return _makes_a_set(node.left) or _makes_a_set(node.right)
    if isinstance(node, ast.Call):
        name = getattr(node.func, "attr", None) or getattr(node.func, "id", None)
        return name in ("set", "frozenset", "union", "intersection", "difference")
    return isinstance(node, ast.Set | ast.SetComp)
