"""Runs the compiled program in wasmtime, where it reaches no file, network or clock."""

import ctypes
import ctypes.util
import os
import struct
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

from butfor._core.errors import InputError
from butfor._core.programs.c.compiler import REGISTER, STACK_BYTES
from butfor._core.programs.c.toolchain import FROM_HOST, HOST_PREFIX
from butfor._core.programs.exploration import LONG_LOOP
from butfor._core.programs.subject import Cause
from butfor._core.programs.wasm.machine import MAX_MEMORY, OUT_OF_BOUNDS, STACK_OVERFLOW, Trace
from butfor._core.programs.wasm.module import F32, F64, I32, I64, PAGE, SIZES, Function, Module
from butfor._core.programs.wasm.objects import Extent
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.extras import require
from butfor._core.smt.semantics import bits_of_float, float_of_bits, signed

MAX_TEXT = 256

_POLL_SECONDS = 0.05
_TYPE_NAMES = {I32: "i32", I64: "i64", F32: "f32", F64: "f64"}
_TRAPS = {
    "INTERRUPT": (Cause.LIMIT, LONG_LOOP),
    "STACK_OVERFLOW": (Cause.LIMIT, STACK_OVERFLOW),
    "MEMORY_OUT_OF_BOUNDS": (Cause.UNDEFINED, OUT_OF_BOUNDS),
    "UNREACHABLE": (None, ""),
}


class TrapError(Exception):
    """A run has stopped. Where `cause` is None, the functions on the stack tell why."""

    def __init__(
        self, cause: Cause | None, reason: str, trace: Trace, inside: list[Function],
        instance: "Instance",
    ) -> None:  # fmt: skip
        self.cause, self.reason, self.trace, self.inside = cause, reason, trace, inside
        self.instance = instance


class RuntimeState(NamedTuple):
    """`butfor_state` of runtime/objects.c."""

    unportable: int
    fault: int
    subject: int
    objects: int
    length: int


@cache
def host_function(name: str, count: int, width: int) -> Callable[..., float]:
    """Return a function of math.h from this machine's own library. It gets only numbers."""
    library = ctypes.CDLL("ucrtbase" if os.name == "nt" else ctypes.util.find_library("m"))
    kind = ctypes.c_float if width == 32 else ctypes.c_double
    return partial(ctypes.CFUNCTYPE(kind, *[kind] * count)((name, library)))  # which can be hashed


class Sandbox:
    """One compiled module. Hold `lock` while an instance of it runs."""

    def __init__(self, module: Module) -> None:
        self.wasmtime = wasmtime = require("wasmtime", extra="c", purpose="Questioning C or C++")
        config = wasmtime.Config()
        config.epoch_interruption = config.cranelift_nan_canonicalization = True
        config.wasm_memory64 = True
        config.cranelift_opt_level = "none"
        self.module, self.engine, self.lock = module, wasmtime.Engine(config), threading.Lock()
        self._budget: Budget | None = None  # of what is running
        self._watcher: threading.Thread | None = None
        self._handover = threading.Lock()
        try:
            self.compiled = wasmtime.Module(self.engine, module.content)
        except wasmtime.WasmtimeError as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"The compiler made a program that cannot be run: {cause}.") from None
        # An import traps from a module of its own, so that the trace shows who called it.
        stubs = "".join(
            f'(func (export "{index}") {_wat(function)} unreachable)'
            for index, function in enumerate(module.imports)
        )
        self.stubs = wasmtime.Module(self.engine, f"(module $missing {stubs})")
        for handle in (self.engine, self.compiled, self.stubs):
            weakref.finalize(self, handle.close)  # at exit too, while wasmtime is still loaded

    @contextmanager
    def limited(self, budget: Budget) -> Iterator[None]:
        """Interrupt whatever runs when the budget ends."""
        with self.lock:
            with self._handover:
                self._budget = budget
                if not (self._watcher and self._watcher.is_alive()):
                    self._watcher = threading.Thread(target=self._watch, daemon=True)
                    self._watcher.start()
            try:
                yield
            finally:
                with self._handover:
                    self._budget = None

    def _watch(self) -> None:
        """Stay for as long as runs follow each other: a thread costs more than most of them."""
        while True:
            time.sleep(_POLL_SECONDS)
            with self._handover:
                if self._budget is None:
                    self._watcher = None
                    return
                if self._budget.spent:
                    self.engine.increment_epoch()


class Instance:
    """The program with its own memory, after its constructors and the case's setup have run.

    Until then, the stack and all that is allocated hold the byte `filling`.
    """

    def __init__(self, sandbox: Sandbox, filling: int = 0) -> None:
        wasmtime = sandbox.wasmtime
        self._sandbox, self._store = sandbox, wasmtime.Store(sandbox.engine)
        weakref.finalize(self, self._store.close)
        self._store.set_limits(memory_size=MAX_MEMORY)
        missing = wasmtime.Instance(self._store, sandbox.stubs, []).exports(self._store)
        imports = [
            self._host(function, wanted.type) or missing[str(index)]
            for index, (function, wanted) in enumerate(
                zip(sandbox.module.imports, sandbox.compiled.imports, strict=True)
            )
        ]
        exports = wasmtime.Instance(self._store, sandbox.compiled, imports).exports(self._store)
        self._exports, self._memory = exports, exports["memory"]
        self._state = 0  # where memory is blank: the time may end during even this first call
        self._state = self.exported("butfor_locate")
        for name in exports:
            if name.startswith(REGISTER):
                self.exported(name)
        if filling:
            self.write(0, bytes([filling]) * STACK_BYTES)
        self.exported("butfor_fill", filling)
        self.exported("_initialize")
        self.given = self._words(self.exported("butfor_setup"), 256)
        self.exported("butfor_object")
        self.exported("butfor_fill", 0)

    @property
    def state(self) -> RuntimeState:
        return RuntimeState(*self._words(self._state, len(RuntimeState._fields)))

    @property
    def objects(self) -> list[Extent]:
        words = iter(self._words(self.state.objects, 3 * self.state.length))
        return list(map(Extent, words, words, words))

    def _words(self, address: int, count: int) -> tuple[int, ...]:
        form = f"<{count}{'Q' if self._sandbox.module.pointer_size == 8 else 'I'}"
        return struct.unpack_from(form, self._memory.get_buffer_ptr(self._store), address)

    def text(self, address: int) -> str:
        content = self._memory.read(self._store, address, min(self.size, address + MAX_TEXT))
        return str(content.partition(b"\0")[0].decode(errors="replace"))

    def exported(self, name: str, *arguments: int) -> int:
        return self._call(self._exports[name], arguments) or 0

    def call(self, slot: int, arguments: Sequence[int]) -> int | None:
        """Call a function of the table. Arguments and the result are bits."""
        parameters, results = self._sandbox.module.table[slot].signature
        function = self._exports["__indirect_function_table"].get(self._store, slot)
        values = [
            (signed if kind in (I32, I64) else float_of_bits)(word, 8 * SIZES[kind])
            for kind, word in zip(parameters, arguments, strict=True)
        ]
        result = self._call(function, values)
        if not results:
            return None
        width = 8 * SIZES[results[0]]
        return bits_of_float(result, width) if results[0] in (F32, F64) else int(result % 2**width)

    @property
    def size(self) -> int:
        return int(self._memory.data_len(self._store))

    def read(self) -> bytes:
        return bytes(self._memory.get_buffer_ptr(self._store))

    def write(self, address: int, content: bytes) -> None:
        if (short := address + len(content) - self.size) > 0:
            self._memory.grow(self._store, -(-short // PAGE))
        view = memoryview(self._memory.get_buffer_ptr(self._store)).cast("B")
        view[address : address + len(content)] = content

    def _call(self, function: Any, arguments: Sequence[float]) -> Any:
        self._store.set_epoch_deadline(1)
        try:
            return function(self._store, *arguments)
        except self._sandbox.wasmtime.Trap as trap:
            frames, code = trap.frames, trap.trap_code.name if trap.trap_code else ""
            cause, reason = _TRAPS.get(code, (Cause.UNDEFINED, code.lower().replace("_", " ")))
            # A stub has the index of the import that it stands for.
            inside = [self._sandbox.module.functions[frame.func_index] for frame in frames]
            trace = tuple(frame.module_offset for frame in frames if frame.module_name != "missing")
            raise TrapError(cause, reason, trace, inside, self) from None

    def _host(self, function: Function, signature: Any) -> Any:
        if not is_hosted(function):
            return None
        parameters, name = function.signature.parameters, function.name.removeprefix(HOST_PREFIX)
        compute = host_function(name, len(parameters), 8 * SIZES[parameters[0]])
        return self._sandbox.wasmtime.Func(self._store, signature, compute)


def is_hosted(function: Function) -> bool:
    """Tell whether an import is of math.h. A program can import any name, with any types."""
    parameters, results = function.signature
    name = function.name.removeprefix(HOST_PREFIX)
    family = name.removesuffix("f") if F32 in results else name
    is_listed = function.name.startswith(HOST_PREFIX) and FROM_HOST.get(family) == len(parameters)
    return is_listed and not function.start and set(parameters + results) in ({F32}, {F64})


def _wat(function: Function) -> str:
    parameters, results = (" ".join(_TYPE_NAMES[k] for k in kinds) for kinds in function.signature)
    return f"(param {parameters}) (result {results})"
