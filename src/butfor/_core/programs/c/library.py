"""The library functions that are not simply executed: output, endings, and those of math.h."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any

from butfor._core.programs.c.compiler import STACK_BYTES
from butfor._core.programs.c.sandbox import MAX_TEXT, host_function, is_hosted
from butfor._core.programs.c.toolchain import HOST_PREFIX
from butfor._core.programs.subject import Cause, garbage
from butfor._core.programs.wasm.executor import Intrinsic
from butfor._core.programs.wasm.machine import Machine
from butfor._core.programs.wasm.memory import Memory
from butfor._core.programs.wasm.module import F32, SIZES, Function
from butfor._core.programs.wasm.objects import Extent
from butfor._core.programs.wasm.operators import Word, as_bits, as_float, float_word, lifted
from butfor._core.programs.wasm.state import Path, State
from butfor._core.smt import formulas as f
from butfor._core.smt.elementary import BOUNDS, Elementary
from butfor._core.smt.semantics import float_of_bits
from butfor._core.smt.terms import FALSE, Sort, bits

_PRINTERS = frozenset(
    ["printf", "fprintf", "vprintf", "vfprintf", "puts", "fputs", "putchar", "putc", "fputc",
     "fwrite", "fflush", "perror"]
)  # fmt: skip
_STREAM_OUTPUT = re.compile(r"(basic_ostream<.*>|std::__\w+)::(operator<<|endl|flush)")
_ENDINGS = (
    (r"__assert_fail", Cause.CRASH, "an assertion fails"),
    (r"exit|_Exit|_exit|quick_exit", Cause.CRASH, "it exits"),
    (r"__cxa_allocate_exception|.*::__throw_\w+.*", Cause.UNMODELED, "it throws a C++ exception"),
    (r"abort|std::terminate\(\)|.*__libcpp_verbose_abort.*", Cause.CRASH, "it aborts"),
)


def ending(function: Function) -> tuple[Cause, str] | None:
    """Tell why a run that calls this function gives no decision, if it does not."""
    for pattern, cause, reason in _ENDINGS:
        if re.fullmatch(pattern, function.name):
            return cause, reason
    if not function.start and re.fullmatch(r"s?rand(om|_r)?|s?[delmnj]?rand48", function.name):
        return Cause.UNMODELED, f"it calls {function.name}, whose numbers differ between libraries"
    if not function.start:
        return Cause.UNMODELED, f"it calls {function.name}, which is outside the subject's files"
    return None


def start(memory: Memory) -> State:
    return State(memory, STACK_BYTES, defaultdict(int), [], Path(), {})


class Library:
    """Finds the stand-in for a function. A user's own function of the same name has none."""

    def __init__(self, consoles: Collection[int], own: Collection[int]) -> None:
        self._consoles, self._own = consoles, own
        self._found: dict[Function, Intrinsic | None] = {}

    def __call__(self, function: Function) -> Intrinsic | None:
        if function not in self._found:
            self._found[function] = self._stand_in(function)
        return self._found[function]

    def _stand_in(self, function: Function) -> Intrinsic | None:
        name, results = function.name, function.signature.results
        if _STREAM_OUTPUT.search(name):
            return lambda _, __, given: [given[0]] if given[0] in self._consoles else None
        if function.start in self._own and "::" not in name:
            return None
        if name in _HOOKS:
            return _HOOKS[name]
        if is_hosted(function):
            return _elementary(function)
        if why := ending(function):
            return lambda machine, state, _: machine.halt(state, *why)
        if name in _PRINTERS:
            counts = [garbage(f"of {name}", bits(8 * SIZES[x])) for x in results]
            return lambda *_: list(counts)
        return None


def _elementary(function: Function) -> Intrinsic:
    """Return a call that solvers do not see into: on a varied input its code is too hard."""
    name, (parameters, results) = function.name.removeprefix(HOST_PREFIX), function.signature
    family, width = (name.removesuffix("f"), 32) if F32 in results else (name, 64)
    compute = host_function(name, len(parameters), width)
    called = Elementary(family, Sort("float", width), compute)

    def intrinsic(machine: Machine, state: State, given: Sequence[Word]) -> list[Word]:
        if len(numbers := [x for x in given if isinstance(x, int)]) == len(given):
            return [float_word(compute(*(float_of_bits(x, width) for x in numbers)), width)]
        if family not in BOUNDS:
            machine.halt(state, Cause.LIMIT, f"{name} of a varied input has no bounds")
        return [as_bits(f.call(called, called.sort, *(as_float(lifted(x, width)) for x in given)))]

    return intrinsic


def _doubt(machine: Machine, state: State, given: Sequence[Any]) -> list[Word]:
    if (test := machine.truth(state, given[0])) is not FALSE:
        text = state.memory.image[given[1] : given[1] + MAX_TEXT].partition(b"\0")[0]
        machine.halt(state, Cause.UNMODELED, text.decode(errors="replace"), test)
    return []


def _local(machine: Machine, state: State, given: Sequence[Any]) -> list[Word]:
    state.memory.locals += (Extent(*given),)
    return []


def _move(machine: Machine, state: State, given: Sequence[Word]) -> list[Word]:
    machine.move(state, *given)
    return []


def _leave(machine: Machine, state: State, given: Sequence[Any]) -> list[Word]:
    machine.leave(state, *given)
    return []


def _allocate(machine: Machine, state: State, given: Sequence[Any]) -> list[Word]:
    return [machine.allocate(state, *given)]


def _allocated_size(machine: Machine, state: State, given: Sequence[Any]) -> list[Word]:
    return [machine.allocated_size(state, *given)]


# What runtime/objects.c does in a real run.
_HOOKS: dict[str, Callable[[Machine, State, Sequence[Any]], list[Word]]] = {
    "butfor_doubt": _doubt,
    "butfor_local": _local,
    "butfor_move": _move,
    "butfor_leave": _leave,
    "butfor_use": lambda *_: [],  # the machine checks every load and store
    "butfor_allocate": _allocate,
    "butfor_allocated_size": _allocated_size,
}
