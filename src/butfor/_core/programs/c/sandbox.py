"""Runs the compiled program in wasmtime, where it reaches no file, network or clock."""

import struct
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from butfor._core.programs.exploration import LONG_LOOP
from butfor._core.programs.subject import Cause
from butfor._core.programs.wasm.machine import MAX_MEMORY, OUT_OF_BOUNDS, STACK_OVERFLOW, Trace
from butfor._core.programs.wasm.module import F32, F64, I32, I64, PAGE, SIZES, Function, Module
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.extras import require
from butfor._core.smt.semantics import bits_of_float, float_of_bits, signed

_POLL_SECONDS = 0.05
_TYPE_NAMES = {I32: "i32", I64: "i64", F32: "f32", F64: "f64"}
_BAD_FILE = 8
_TRAPS = {
    "INTERRUPT": (Cause.LIMIT, LONG_LOOP),
    "STACK_OVERFLOW": (Cause.LIMIT, STACK_OVERFLOW),
    "MEMORY_OUT_OF_BOUNDS": (Cause.UNDEFINED, OUT_OF_BOUNDS),
    "UNREACHABLE": (None, ""),
}


class TrapError(Exception):
    """A run has stopped. Where `cause` is None, the functions on the stack tell why."""

    def __init__(self, cause: Cause | None, reason: str, trace: Trace, inside: list[Function]):
        self.cause, self.reason, self.trace, self.inside = cause, reason, trace, inside


class Sandbox:
    """One compiled module. Hold `lock` while an instance of it runs."""

    def __init__(self, module: Module) -> None:
        self.wasmtime = wasmtime = require("wasmtime", extra="c", purpose="Questioning C or C++")
        config = wasmtime.Config()
        config.epoch_interruption = config.cranelift_nan_canonicalization = True
        config.cranelift_opt_level = "none"
        self.module, self.engine, self.lock = module, wasmtime.Engine(config), threading.Lock()
        self.compiled = wasmtime.Module(self.engine, module.content)
        # An import traps from a module of its own, so that the trace shows who called it.
        stubs = "".join(
            f'(func (export "{index}") {_wat(function)} unreachable)'
            for index, function in enumerate(module.imports)
        )
        self.stubs = wasmtime.Module(self.engine, f"(module $missing {stubs})")
        for each in (self.engine, self.compiled, self.stubs):
            weakref.finalize(self, each.close)  # at exit too, while wasmtime is still loaded

    @contextmanager
    def limited(self, budget: Budget) -> Iterator[None]:
        """Interrupt whatever runs when the budget ends."""
        done = threading.Event()

        def watch() -> None:
            while not done.wait(_POLL_SECONDS):
                if budget.spent:
                    self.engine.increment_epoch()

        with self.lock:
            watcher = threading.Thread(target=watch, daemon=True)
            watcher.start()
            try:
                yield
            finally:
                done.set()
                watcher.join()


class Instance:
    """The program with its own memory, after its constructors have run."""

    def __init__(self, sandbox: Sandbox) -> None:
        wasmtime = sandbox.wasmtime
        self._sandbox, self._store = sandbox, wasmtime.Store(sandbox.engine)
        weakref.finalize(self, self._store.close)
        self._store.set_limits(memory_size=MAX_MEMORY)
        missing = wasmtime.Instance(self._store, sandbox.stubs, []).exports(self._store)
        imports = [
            self._host(function.name, wanted.type) or missing[str(index)]
            for index, (function, wanted) in enumerate(
                zip(sandbox.module.imports, sandbox.compiled.imports, strict=True)
            )
        ]
        exports = wasmtime.Instance(self._store, sandbox.compiled, imports).exports(self._store)
        self._exports, self._memory = exports, exports["memory"]
        self.exported("_initialize")

    def exported(self, name: str, *arguments: int) -> int:
        return (self._call(self._exports[name], arguments) or 0) % 2**32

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
            raise TrapError(cause, reason, trace, inside) from None

    def _host(self, name: str, signature: Any) -> Any:
        """Return what stands for the system where a program only prints, or starts up."""
        stand_ins: Mapping[str, Any] = {
            "fd_write": self._swallow,
            "environ_sizes_get": lambda *counts: self._put(0, *counts),
            "environ_get": lambda *_: 0,
            **dict.fromkeys(("fd_close", "fd_seek", "fd_fdstat_get"), lambda *_: _BAD_FILE),
        }
        return name in stand_ins and self._sandbox.wasmtime.Func(
            self._store, signature, stand_ins[name]
        )

    def _swallow(self, _: int, pieces: int, count: int, written: int) -> int:
        listed = self._memory.read(self._store, pieces, pieces + 8 * count)
        return self._put(sum(size for _, size in struct.iter_unpack("<II", listed)), written)

    def _put(self, number: int, *addresses: int) -> int:
        for address in addresses:
            self._memory.write(self._store, struct.pack("<I", number % 2**32), address)
        return 0


def _wat(function: Function) -> str:
    parameters, results = (" ".join(_TYPE_NAMES[k] for k in kinds) for kinds in function.signature)
    return f"(param {parameters}) (result {results})"
