"""The library functions that are not simply executed: output, endings, and those of math.h."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache

from butfor._core.programs.c.compiler import STACK_BYTES
from butfor._core.programs.exploration import Exploration
from butfor._core.programs.subject import UNINITIALIZED, Cause
from butfor._core.programs.wasm.executor import Executor, Intrinsic
from butfor._core.programs.wasm.machine import Machine
from butfor._core.programs.wasm.memory import Memory
from butfor._core.programs.wasm.module import F32, F64, Function, Module
from butfor._core.programs.wasm.operators import Word, as_bits, as_float, lifted
from butfor._core.programs.wasm.state import Path, State
from butfor._core.runtime.budget import Budget
from butfor._core.smt import formulas as f
from butfor._core.smt.elementary import BOUNDS, Elementary
from butfor._core.smt.semantics import bits_of_float, float_of_bits
from butfor._core.smt.terms import TRUE, Sort, bits, variable

_PRINTERS = frozenset(
    ["printf", "fprintf", "vprintf", "vfprintf", "puts", "fputs", "putchar", "putc", "fputc",
     "fwrite", "fflush", "perror"]
)  # fmt: skip
_STREAM_OUTPUT = re.compile(r"(basic_ostream<.*>|std::__\w+)::(operator<<|endl|flush)")
_ENDINGS = (
    (r"__assert_fail", Cause.CRASH, "an assertion fails"),
    (r"exit|_Exit|_exit|proc_exit", Cause.CRASH, "it exits"),
    (r"__cxa_allocate_exception|.*::__throw_\w+.*", Cause.UNMODELED, "it throws a C++ exception"),
    (r"abort|std::terminate\(\)|.*__libcpp_verbose_abort.*", Cause.CRASH, "it aborts"),
)


def ending(function: Function) -> tuple[Cause, str] | None:
    """Tell why a run that calls this function gives no decision, if it does not."""
    for pattern, cause, reason in _ENDINGS:
        if re.fullmatch(pattern, _plain_name(function)):
            return cause, reason
    if not function.start:
        return Cause.UNMODELED, f"it calls {function.name}, which is outside the subject's files"
    return None


def _plain_name(function: Function) -> str:
    """Return a function's name in C. Those that are written in Zig carry their module's too."""
    return re.sub(r"^(c|compiler_rt)\.(\w+\.)*", "", function.name)


def start(memory: Memory) -> State:
    return State(memory, STACK_BYTES, defaultdict(int), [], Path(), {})


class Library:
    """Finds the stand-in for a function. A user's own function of the same name has none."""

    def __init__(
        self, module: Module, image: bytes, consoles: Collection[int], own: Collection[int]
    ) -> None:
        self._module, self._image, self._consoles, self._own = module, image, consoles, own
        self._found: dict[Function, Intrinsic | None] = {}

    def __call__(self, function: Function) -> Intrinsic | None:
        if function not in self._found:
            self._found[function] = self._stand_in(function)
        return self._found[function]

    def _stand_in(self, function: Function) -> Intrinsic | None:
        name, (parameters, results) = _plain_name(function), function.signature
        if _STREAM_OUTPUT.search(name):
            return lambda _, __, given: [given[0]] if given[0] in self._consoles else None
        if function.start in self._own and "::" not in name:
            return None
        if why := ending(function):
            return lambda machine, state, _: machine.halt(state, *why)
        if name in _PRINTERS:
            return lambda *_: [variable(f"{UNINITIALIZED} of {name}", bits(32))] * len(results)
        family = name if name in BOUNDS else name.removesuffix("f")
        if family in BOUNDS and set(parameters + results) in ({F32}, {F64}):
            return self._elementary(function, family, 32 if F32 in results else 64)
        return None

    def _elementary(self, function: Function, name: str, width: int) -> Intrinsic:
        """Return a call that solvers do not see into: on a varied input its code is too hard."""

        @lru_cache(maxsize=4096)
        def on_bits(*words: int) -> int:
            executor = Executor(self._module, Exploration(TRUE, Budget()), lambda _: None)
            end = executor.call(function, start(Memory(self._image, STACK_BYTES)), words)
            assert end and isinstance(end.stack[0], int)
            return end.stack[0]

        def compute(*values: float) -> float:
            return float_of_bits(on_bits(*(bits_of_float(each, width) for each in values)), width)

        called = Elementary(name, Sort("float", width), compute)

        def intrinsic(_: Machine, __: State, given: Sequence[Word]) -> list[Word] | None:
            if all(isinstance(word, int) for word in given):
                return [on_bits(*given)]
            arguments = (as_float(lifted(word, width)) for word in given)
            return [as_bits(f.call(called, called.sort, *arguments))]

        return intrinsic
