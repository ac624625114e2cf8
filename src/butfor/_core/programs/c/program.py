"""A compiled program, with all that is read from it once and serves every question."""

from functools import lru_cache

import numpy as np

from butfor._core.errors import InputError
from butfor._core.programs.c.compiler import STACK_BYTES
from butfor._core.programs.c.debug import Debug
from butfor._core.programs.c.library import Library, ending
from butfor._core.programs.c.sandbox import Instance, Sandbox, TrapError
from butfor._core.programs.subject import Cause, Stop
from butfor._core.programs.wasm.machine import Trace
from butfor._core.programs.wasm.module import Module
from butfor._core.programs.wasm.objects import Fault, Objects
from butfor._core.runtime.budget import Budget
from butfor._core.smt.terms import TRUE, Term

MAX_STARTUP_SECONDS = 5  # for the constructors of globals, and the setup


class Program:
    def __init__(self, content: bytes, name: str) -> None:
        self.module = Module(content)
        self.debug = Debug(self.module)
        self.sandbox = Sandbox(self.module)
        try:
            with self.sandbox.limited(Budget(MAX_STARTUP_SECONDS)):
                instance = Instance(self.sandbox)
                self.slot = instance.exported("butfor_entry")
                self.object = instance.exported("butfor_object")  # 0 if there is none
                consoles = {instance.exported("butfor_console", which) for which in range(3)}
                # Whatever comes out otherwise from other garbage was never set.
                twin = Instance(self.sandbox, filling=0xA5)
        except TrapError as trap:
            raise InputError(
                f"{name}: stops before it is called: {self.stop_of(trap, Objects((), {}))}."
            ) from None
        self.image, self.given = instance.read(), instance.given
        if twin.size != instance.size:
            raise InputError(f"{name}: reads a variable that was never set before it is called.")
        ours, theirs = (np.frombuffer(x, np.uint8)[STACK_BYTES:] for x in (self.image, twin.read()))
        self.unset: list[int] = (np.flatnonzero(ours != theirs) + STACK_BYTES).tolist()
        self.library = Library(consoles - {0}, self.debug.functions)
        doubt = instance.state.unportable and instance.text(instance.state.unportable)
        self.unportable = Stop(Cause.UNMODELED, doubt) if doubt else None  # of every run
        entry = self.module.table.get(self.slot)
        signature = entry and self.debug.signature(entry)
        if not entry or not signature:
            raise InputError(
                f"{name}: none of the files has its body, or it is a virtual method of a class "
                "that needs arguments to be made."
            )
        self.entry, (self.parameters, self.result) = entry, signature

    def stop(self, cause: Cause | None, reason: str, trace: Trace, condition: Term = TRUE) -> Stop:
        if cause is None:
            cause, reason = Cause.UNDEFINED, self.debug.trap_reason(trace[0]) or "it traps"
        return Stop(cause, reason[:1].lower() + reason[1:], self.debug.place(trace), condition)

    def stop_of(self, trap: TrapError, objects: Objects) -> Stop:
        state = trap.instance.state
        if state.fault == Fault.DOUBT:
            return self.stop(Cause.UNMODELED, trap.instance.text(state.subject), trap.trace)
        if state.fault in tuple(Fault):
            return self.stop(*objects.explain(Fault(state.fault), state.subject), trap.trace)
        endings = [found for function in trap.inside if (found := ending(function))]
        cause, reason = endings[-1] if endings else (trap.cause, trap.reason)
        return self.stop(cause, reason, trap.trace)


load_program = lru_cache(maxsize=8)(Program)
