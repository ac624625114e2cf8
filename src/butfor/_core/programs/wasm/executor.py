"""Runs a function on terms, with all of its paths at once.

States that reach the same instruction merge, so that thirty `if`s in a row leave one state. The
exceptions are in `parting`.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count
from typing import Any

from butfor._core.programs.exploration import (
    DEEP_CALLS,
    ENDLESS_LOOP,
    MAX_DEPTH,
    OUT_OF_TIME,
    Exploration,
    is_time_to_check,
)
from butfor._core.programs.subject import Cause
from butfor._core.programs.wasm.code import Code, Op
from butfor._core.programs.wasm.machine import DeadEndError, Machine, Trace
from butfor._core.programs.wasm.module import Function, Module, Signature
from butfor._core.programs.wasm.objects import Objects
from butfor._core.programs.wasm.operators import Word, lifted
from butfor._core.programs.wasm.parting import Steering, by_heap, picking_test, split
from butfor._core.programs.wasm.state import State, merge
from butfor._core.smt import formulas as f
from butfor._core.smt.terms import FALSE, TRUE, Term, constant

# Looking up a member of an enum takes as long as running the instruction.
_GET, _CONSTANT, _SET, _BINARY, _CALL = Op.GET, Op.CONSTANT, Op.SET, Op.BINARY, Op.CALL
_MAX_SPLIT = 256  # values of a function pointer or a length
_ALLOCATORS = "butfor_allocate"  # starts the names of those whose first argument must be a constant
_FRAMES_FOR_A_CALL = 16  # of Python's own

# Takes a call's arguments, and returns its results, or None to have the function's own code run.
Intrinsic = Callable[[Machine, State, Sequence[Word]], list[Word] | None]
Send = Callable[[State, int], None]
Waiting = defaultdict[int, list[State]]


@dataclass
class _Frame:
    function: Function
    code: Code
    arguments: Sequence[Word]
    position: int = 0
    # States that have just left a walk. What comes next usually reads where the walk ended.
    unmerged: set[State] = field(default_factory=set)


class Executor:
    def __init__(
        self,
        module: Module,
        exploration: Exploration,
        intrinsic: Callable[[Function], Intrinsic | None],
        objects: Objects,
    ) -> None:
        self.machine = Machine(exploration, module, objects, self._trace)
        self._module, self._exploration, self._intrinsic = module, exploration, intrinsic
        self._frames: list[_Frame] = []
        self._loops: defaultdict[tuple[Function, int], Steering] = defaultdict(Steering)
        self._steering_arguments: defaultdict[Function, set[int]] = defaultdict(set)
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _FRAMES_FOR_A_CALL * MAX_DEPTH))

    def call(self, function: Function, state: State, arguments: Sequence[Word]) -> State | None:
        """Run a function, and return the one state after it, with any result on its stack."""
        with suppress(DeadEndError):
            if ends := self._call(function, state, arguments):
                return merge(ends, (), Code.of(self._module, function).widths)
        return None

    def _trace(self) -> Trace:
        return tuple(frame.code.offsets[frame.position] for frame in reversed(self._frames))

    def _call(self, function: Function, state: State, arguments: Sequence[Word]) -> list[State]:
        saved, stack = state.locals, state.stack
        intrinsic = self._intrinsic(function)
        if intrinsic and (results := intrinsic(self.machine, state, arguments)) is not None:
            stack += results
            return [state]
        entries = self._entries(function, state, arguments)
        returned = [end for start, given in entries for end in self._body(function, start, given)]
        for end in returned:
            end.memory.release(end.stack_pointer)
            end.stack = end.stack[-1:] if function.signature.results else []
        widths = Code.of(self._module, function).widths
        ends = [
            merge(part, (), widths) for part in by_heap(returned, self._module.pointer_size) if part
        ]
        for end in ends:
            end.locals, end.stack = saved if end is ends[-1] else saved.copy(), stack + end.stack
        return ends

    def _entries(
        self, function: Function, state: State, arguments: Sequence[Word]
    ) -> list[tuple[State, Sequence[Word]]]:
        """Return the states in which a call starts: several, if a recursion steers by a pick."""
        if len(self._frames) >= MAX_DEPTH:
            self.machine.halt(state, Cause.LIMIT, DEEP_CALLS)
        if self._exploration.budget.spent:
            self.machine.halt(state, Cause.LIMIT, OUT_OF_TIME)
        outer = [frame.arguments for frame in self._frames if frame.function is function]
        if not outer:
            return [(state, arguments)]
        steering, moving = self._steering_arguments[function], False
        for index, (before, now) in enumerate(zip(outer[-1], arguments, strict=True)):
            if picking_test(before) in self.machine.steering:
                steering.add(index)
            moving |= isinstance(now, Term) and now is not before and index not in steering
        check = moving or (len(outer) > 16 and is_time_to_check(len(outer)))
        if check and state.path.depth and not self._exploration.possible(state.path.condition):
            raise DeadEndError
        entries = [(state, arguments)]
        for index in steering:
            entries = [
                (part, [*given[:index], value, *given[index + 1 :]])
                for start, given in entries
                for part, value in split(start, given[index])
            ]
        return entries

    def _body(self, function: Function, state: State, arguments: Sequence[Word]) -> list[State]:
        code = Code.of(self._module, function)
        state.locals, state.stack = defaultdict(int, enumerate(arguments)), []
        self._frames.append(_Frame(function, code, arguments))
        try:
            return self._region(state, 0, len(code.instructions))[len(code.instructions)]
        finally:
            self._frames.pop()

    def _region(self, first: State, start: int, end: int) -> Waiting:
        """Run from one position until each state is at `end` or later, and return where."""
        frame, waiting, order = self._frames[-1], Waiting(list), [start]
        waiting[start].append(first)

        def send(state: State, position: int) -> None:
            if not waiting[position]:
                heappush(order, position)
            waiting[position].append(state)

        while order and order[0] < end:
            position = heappop(order)
            for state in self._merged(waiting.pop(position), position):
                with suppress(DeadEndError):
                    if self._exploration.budget.spent:
                        frame.position = position
                        self.machine.halt(state, Cause.LIMIT, OUT_OF_TIME)
                    self._steps(state, position, send)
        return waiting

    def _merged(self, states: list[State], position: int) -> list[State]:
        code, unmerged = self._frames[-1].code, self._frames[-1].unmerged
        apart = [state for state in states if state in unmerged] if unmerged else []
        if apart:
            states = [state for state in states if state not in unmerged]
            unmerged.difference_update(apart)
        if len(states) > 1 and position in code.joins:
            groups = by_heap(states, self._module.pointer_size)
            states = [merge(group, code.live[position], code.widths) for group in groups]
        return states + apart

    def _steps(self, state: State, position: int, send: Send) -> None:
        """Run a state to the end of its basic block."""
        frame, machine = self._frames[-1], self.machine
        instructions, ends = frame.code.instructions, frame.code.joins
        stack, variables = state.stack, state.locals
        while True:
            op, operand = instructions[position]
            frame.position = position
            position += 1
            if op is _GET:  # the commonest are done in place
                stack.append(variables[operand])
            elif op is _CONSTANT:
                stack.append(operand)
            elif op is _SET:
                variables[operand] = stack.pop()
            elif op is _BINARY and type(stack[-1]) is type(stack[-2]) is int:
                right = stack.pop()
                stack[-1] = operand.on_integers(stack[-1], right)
            elif op < _CALL:
                machine.step(state, op, operand)
            elif op < Op.BRANCH:
                after = self._forking(state, op, operand)
                if len(after) != 1:
                    for part in after:
                        send(part, position)
                    return None
                (state,) = after
                stack, variables = state.stack, state.locals
            elif op is not Op.BRANCH_IF:
                return self._jump(state, op, operand, send)
            elif not self._branch(state, operand.position, send):
                return None
            if position in ends:
                return send(state, position)

    def _forking(self, state: State, op: Op, operand: int) -> list[State]:
        """Do a call or a copy. One that needs a constant is done once for each value there."""
        if op is Op.CALL:
            return self._invoke(self._module.functions[operand], state)
        after = []
        for part, value in self._by_value(state, state.stack.pop()):
            with suppress(DeadEndError):
                if op is Op.CALL_INDIRECT:
                    after += self._indirect(self._module.signatures[operand], part, value)
                    continue
                source, target = part.stack.pop(), part.stack.pop()
                action = self.machine.copy if op is Op.MEMORY_COPY else self.machine.fill
                action(part, target, source, value)
                after.append(part)
        return after

    def _by_value(self, state: State, word: Word) -> list[tuple[State, int]]:
        if isinstance(word, int):
            return [(state, word)]
        *others, last = self.machine.values(state, word, "a length or a pointer", _MAX_SPLIT)
        parts = [(state.fork(f.equal(word, constant(v, word.sort))), v) for v in others]
        return [*parts, (state, last)]

    def _invoke(self, function: Function, state: State) -> list[State]:
        kept = len(state.stack) - len(function.signature.parameters)
        state.stack, arguments = state.stack[:kept], state.stack[kept:]
        if not function.name.startswith(_ALLOCATORS):
            return self._call(function, state, arguments)
        after = []
        for part, value in self._by_value(state, arguments[0]):
            with suppress(DeadEndError):
                after += self._call(function, part, [value, *arguments[1:]])
        return after

    def _indirect(self, signature: Signature, state: State, slot: int) -> list[State]:
        function = self._module.table.get(slot)
        if function is None or function.signature != signature:
            self.machine.halt(state, Cause.UNDEFINED, "it calls through a bad function pointer")
        assert function
        return self._invoke(function, state)

    def _branch(self, state: State, target: int, send: Send) -> bool:
        """Send on the runs that take a conditional branch, and tell whether any are left."""
        frame, test = self._frames[-1], self.machine.truth(state, state.stack.pop())
        if test is FALSE:
            return True
        if test is not TRUE:
            # The sanitizer's checks are many, and must not fork.
            for position, traps in ((frame.position + 1, f.negate(test)), (target, test)):
                if frame.code.traps_at(position):
                    back, frame.position = frame.position, position
                    self.machine.halt(state, None, "", traps)
                    frame.position = back
                    if traps is test:
                        return True
                    break
            else:
                send(state.fork(test), target)
                return True
        send(state, target)
        return False

    def _jump(self, state: State, op: Op, operand: Any, send: Send) -> None:
        if op is Op.BRANCH:
            send(state, operand.position)
        elif op is Op.LOOP:
            self._loop(state, self._frames[-1].position, operand.position, send)
        elif op is Op.BRANCH_TABLE:
            self._switch(state, [label.position for label in operand], send)
        elif op is Op.TRAP:
            self.machine.halt(state, None, "")
        else:
            self.machine.halt(state, Cause.UNMODELED, f"the instruction {operand:#x} is not known")

    def _switch(self, state: State, targets: list[int], send: Send) -> None:
        index = lifted(state.stack.pop(), 32)
        *listed, default = targets
        cases: defaultdict[int, list[Term]] = defaultdict(list)
        for value, target in enumerate(listed):
            if target != default and (not index.is_constant or index.detail == value):
                cases[target].append(f.equal(index, constant(value, index.sort)))
        for target, tests in cases.items():
            test = self._exploration.settled(state.decided(f.any_of(tests)))
            if test is TRUE:
                return send(state, target)
            if test is not FALSE:
                send(state.fork(test), target)
        return send(state, default)

    def _loop(self, first: State, start: int, latch: int, send: Send) -> None:
        frame, exploration = self._frames[-1], self._exploration
        loop, states, forks = self._loops[frame.function, start], [first], 0
        for turn in count(1):
            watched = _snapshot(states, frame.code, start) if is_time_to_check(turn) else None
            arrived, left = [], False
            for state in states:
                ends = self._region(state, start + 1, latch)
                arrived += ends.pop(latch, [])
                for position, gone in ends.items():
                    for part in gone:
                        left = True
                        send(part, position)
                    frame.unmerged.update(gone if loop.cells else ())
            groups = loop.groups(arrived, self.machine.steering)
            states = [part for group in groups for part in self._merged(group, latch)]
            loop.watch(states)
            if not states:
                return
            forks += left
            # A walk through a table ends by itself, and asking about its many states is slow.
            doubtful = left and is_time_to_check(forks) and (forks >= 64 or not loop.cells)
            if doubtful and not exploration.possible(f.any_of(s.path.condition for s in states)):
                return
            same = watched is not None and watched == _snapshot(states, frame.code, start)
            if reason := ENDLESS_LOOP if same and not left else exploration.must_leave(turn, forks):
                frame.position = start + 1
                for state in states:
                    with suppress(DeadEndError):
                        self.machine.halt(state, Cause.LIMIT, reason)
                return


def _snapshot(states: list[State], code: Code, start: int) -> list[object]:
    """Return all that decides what states do next, to see whether a loop has changed anything."""
    return [
        (s.memory.stack.copy(), s.memory.heap.copy(), [s.locals[i] for i in code.live[start]])
        for s in states
    ]
