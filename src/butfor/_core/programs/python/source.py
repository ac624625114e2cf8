"""Finds the syntax tree of a live function."""

import ast
import linecache
from functools import lru_cache
from types import CodeType

from butfor._core.errors import UnsupportedError

Definition = ast.FunctionDef | ast.Lambda


def definition_of(code: CodeType) -> Definition:
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename))
    found = _definitions(text).get((code.co_firstlineno, code.co_name), [])
    if len(found) != 1:
        raise UnsupportedError(f"the source of {code.co_name} cannot be found")
    return found[0]


@lru_cache(maxsize=32)
def _definitions(text: str) -> dict[tuple[int, str], list[Definition]]:
    found: dict[tuple[int, str], list[Definition]] = {}
    try:
        tree = ast.parse(text)
    except (SyntaxError, RecursionError):
        return found
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef):
            first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            found.setdefault((first, node.name), []).append(node)
        elif isinstance(node, ast.Lambda):
            found.setdefault((node.lineno, "<lambda>"), []).append(node)
    return found


@lru_cache(maxsize=1024)
def local_names(definition: Definition) -> tuple[frozenset[str], frozenset[str]]:
    """Return the names that a function assigns as its own, and those that it declares global."""
    own, shared = set[str](), set[str]()
    stack: list[ast.AST] = list(definition.body) if isinstance(definition.body, list) else []
    while stack:
        node = stack.pop()
        if isinstance(node, ast.Yield | ast.YieldFrom | ast.Nonlocal):
            raise UnsupportedError("a function with yield or nonlocal cannot be followed")
        if isinstance(node, ast.Global):
            shared.update(node.names)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            own.add(node.id)
        elif isinstance(node, ast.comprehension):
            stack += [node.iter, *node.ifs]
        elif not isinstance(node, Definition):
            stack += ast.iter_child_nodes(node)
    return frozenset(own - shared), frozenset(shared)
