"""Runs a function on terms, with all of its paths at once.

States that reach the same instruction merge, so that thirty `if`s in a row leave one state. But a
merged pointer makes every later read a choice, and a walk down a tree would never end. So where a
loop or a recursion is seen to steer by a value that is a pick among constants, states stay apart
by that value.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from heapq import heappop, heappush
from itertools import count
from typing import Any

from butfor._core.logic import formulas as f
from butfor._core.logic.terms import FALSE, TRUE, Term, constant
from butfor._core.programs.exploration import (
    DEEP_CALLS,
    ENDLESS_LOOP,
    MAX_DEPTH,
    OUT_OF_TIME,
    Exploration,
    is_time_to_check,
)
from butfor._core.programs.subject import Cause
from butfor._core.programs.wasm.code import Access, Code, Op
from butfor._core.programs.wasm.machine import DeadEndError, Halt, Machine, Trace
from butfor._core.programs.wasm.memory import part, pick
from butfor._core.programs.wasm.module import PAGE, SIZES, Function, Module, Signature
from butfor._core.programs.wasm.operators import Operator, Word, is_zero, lifted, lowered
from butfor._core.programs.wasm.state import State, merge

MAX_APART = 2**15  # states that one loop keeps apart

_MAX_SPLIT = 256  # values of a function pointer or a length
_FRAMES_FOR_A_CALL = 16  # of Python's own

# Takes a call's arguments, and returns its results, or None to have the function's own code run.
Intrinsic = Callable[["Executor", State, Sequence[Word]], list[Word] | None]
Waiting = defaultdict[int, list[State]]


@dataclass
class _Frame:
    function: Function
    code: Code
    arguments: Sequence[Word]
    position: int = 0


@dataclass
class _Loop:
    """What is learned about one loop: the cells by which it steers."""

    steering: set[int] = field(default_factory=set)
    picks: dict[Term, set[int]] = field(default_factory=dict)  # the cells that each test picks


class Executor:
    def __init__(
        self,
        module: Module,
        exploration: Exploration,
        intrinsic: Callable[[Function], Intrinsic | None],
        forbidden: Callable[[int], str | None] = lambda _: None,
    ) -> None:
        self.machine = Machine(exploration, forbidden, self._trace)
        self._module, self._exploration, self._intrinsic = module, exploration, intrinsic
        self._frames: list[_Frame] = []
        self._loops: defaultdict[tuple[Function, int], _Loop] = defaultdict(_Loop)
        self._steering_arguments: defaultdict[Function, set[int]] = defaultdict(set)
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _FRAMES_FOR_A_CALL * MAX_DEPTH))

    @property
    def halts(self) -> list[Halt]:
        return self.machine.halts

    def call(self, function: Function, state: State, arguments: Sequence[Word]) -> State | None:
        """Run a function, and return the one state after it, with any result on its stack."""
        try:
            return self._call(function, state, arguments)
        except DeadEndError:
            return None

    def _trace(self) -> Trace:
        return tuple(frame.code.offsets[frame.position] for frame in reversed(self._frames))

    def _call(self, function: Function, state: State, arguments: Sequence[Word]) -> State:
        saved, stack = state.locals, state.stack
        intrinsic = self._intrinsic(function)
        results = intrinsic(self, state, arguments) if intrinsic else None
        if results is None:
            returned = [
                end
                for start, given in self._entries(function, state, arguments)
                for end in self._body(function, start, given)
            ]
            if not returned:
                raise DeadEndError
            for end in returned:
                end.memory.release(end.stack_pointer)
                end.stack = end.stack[-1:] if function.signature.results else []
            state = merge(returned, (), Code.of(self._module, function).widths)
            results = state.stack
        state.locals, state.stack = saved, [*stack, *results]
        return state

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
            if _is_pick(before) and lifted(before, 32).operands[0] in self.machine.steering:
                steering.add(index)
            moving |= isinstance(now, Term) and now is not before and index not in steering
        check = moving or (len(outer) > 16 and is_time_to_check(len(outer)))
        if check and state.path.depth and not self._exploration.possible(state.path.condition):
            raise DeadEndError
        entries = [(state, arguments)]
        for index in steering:
            entries = [
                (each, [*given[:index], value, *given[index + 1 :]])
                for start, given in entries
                for each, value in self._split(start, given[index])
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
            state = self._merged(waiting.pop(position), position)
            try:
                if self._exploration.budget.spent:
                    frame.position = position
                    self.machine.halt(state, Cause.LIMIT, OUT_OF_TIME)
                self._steps(state, position, send)
            except DeadEndError:
                continue
        return waiting

    def _merged(self, states: list[State], position: int) -> State:
        code = self._frames[-1].code
        return states[0] if len(states) == 1 else merge(states, code.live[position], code.widths)

    def _steps(self, state: State, position: int, send: Callable[[State, int], None]) -> None:
        """Run a state to the end of its basic block."""
        frame, machine = self._frames[-1], self.machine
        instructions, ends = frame.code.instructions, frame.code.joins
        stack, variables = state.stack, state.locals
        while True:
            op, operand = instructions[position]
            frame.position = position
            if op is Op.GET:
                stack.append(variables[operand])
            elif op is Op.CONSTANT:
                stack.append(operand)
            elif op is Op.SET:
                variables[operand] = stack.pop()
            elif op is Op.NUMERIC:
                self._compute(state, operand)
            elif op is Op.LOAD:
                word = machine.load(state, stack.pop(), operand.offset, operand.size)
                stack.append(word if 8 * operand.size == operand.width else _widen(word, operand))
            elif op is Op.STORE:
                word = stack.pop()
                word = word if 8 * operand.size == operand.width else part(word, 0, operand.size)
                machine.store(state, stack.pop(), operand.offset, operand.size, word)
            elif op < Op.BRANCH:
                state = self._other(state, op, operand)
                stack, variables = state.stack, state.locals
            elif op is not Op.BRANCH_IF:
                return self._jump(state, op, operand, send)
            elif not self._branch(state, operand.position, send):
                return None
            position += 1
            if position in ends:
                return send(state, position)

    def _compute(self, state: State, operator: Operator) -> None:
        stack = state.stack
        operands: list[Any] = stack[-len(operator.widths) :]
        del stack[-len(operands) :]
        if operator.on_integers and type(operands[0]) is type(operands[-1]) is int:
            stack.append(operator.on_integers(*operands))
            return
        if operator.trap:
            test = operator.trap(*map(lifted, operands, operator.widths))
            self.machine.halt(state, Cause.UNDEFINED, "an integer division has no result", test)
        stack.append(operator.apply(*operands))

    def _other(self, state: State, op: Op, operand: Any) -> State:
        stack, machine = state.stack, self.machine
        match op:
            case Op.TEE:
                state.locals[operand] = stack[-1]
            case Op.DROP:
                stack.pop()
            case Op.SELECT:
                test = self._truth(state, stack.pop())
                otherwise, then = stack.pop(), stack.pop()
                if test.is_constant:
                    stack.append(then if test is TRUE else otherwise)
                else:
                    stack.append(pick(test, then, otherwise, operand))
            case Op.GET_GLOBAL:
                stack.append(self._module.globals[operand] if operand else state.stack_pointer)
            case Op.SET_GLOBAL:
                pointer = stack.pop()
                if operand or isinstance(pointer, Term):
                    machine.halt(state, Cause.LIMIT, "the size of an array depends on an input")
                assert isinstance(pointer, int)
                state.stack_pointer = pointer
            case Op.MEMORY_SIZE:
                stack.append(state.memory.size // PAGE)
            case Op.MEMORY_GROW:
                stack.append(machine.grow(state, stack.pop()))
            case Op.CALL:
                return self._invoke(self._module.functions[operand], state)
            case Op.CALL_INDIRECT:
                signature = self._module.signatures[operand]
                widths = [8 * SIZES[kind] for kind in signature.results]
                return self._for_each_value(state, partial(self._indirect, signature), widths)
            case _:
                return self._for_each_value(state, partial(self._bulk, op), [])
        return state

    def _invoke(self, function: Function, state: State) -> State:
        kept = len(state.stack) - len(function.signature.parameters)
        state.stack, arguments = state.stack[:kept], state.stack[kept:]
        return self._call(function, state, arguments)

    def _indirect(self, signature: Signature, state: State, slot: int) -> State:
        function = self._module.table.get(slot)
        if function is None or function.signature != signature:
            self.machine.halt(state, Cause.UNDEFINED, "it calls through a bad function pointer")
        assert function
        return self._invoke(function, state)

    def _bulk(self, op: Op, state: State, length: int) -> State:
        source, target = state.stack.pop(), state.stack.pop()
        action = self.machine.copy if op is Op.MEMORY_COPY else self.machine.fill
        action(state, target, source, length)
        return state

    def _for_each_value(
        self, state: State, action: Callable[[State, int], State], widths: list[int]
    ) -> State:
        """Do what needs a constant on top of the stack, once for each value that is there."""
        word = state.stack.pop()
        if isinstance(word, int):
            return action(state, word)
        *others, last = self.machine.values(state, word, "a length or a pointer", _MAX_SPLIT)
        parts = [(state.fork(f.equal(word, constant(each, word.sort))), each) for each in others]
        done = []
        for each, value in (*parts, (state, last)):
            try:
                done.append(action(each, value))
            except DeadEndError:
                continue
        if not done:
            raise DeadEndError
        return merge(done, (), widths or [0])

    def _truth(self, state: State, word: Word) -> Term:
        if isinstance(word, int):
            return TRUE if word else FALSE
        return self._exploration.settled(state.decided(f.negate(is_zero(word))))

    def _branch(self, state: State, target: int, send: Callable[[State, int], None]) -> bool:
        """Send on the runs that take a conditional branch, and tell whether any are left."""
        frame, test = self._frames[-1], self._truth(state, state.stack.pop())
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

    def _jump(self, state: State, op: Op, operand: Any, send: Callable[[State, int], None]) -> None:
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

    def _switch(self, state: State, targets: list[int], send: Callable[[State, int], None]) -> None:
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

    def _loop(
        self, first: State, start: int, latch: int, send: Callable[[State, int], None]
    ) -> None:
        frame, exploration = self._frames[-1], self._exploration
        loop, states, forks = self._loops[frame.function, start], [first], 0
        for turn in count(1):
            watched = _snapshot(states, frame.code, start) if is_time_to_check(turn) else None
            arrived, left = [], False
            for state in states:
                ends = self._region(state, start + 1, latch)
                arrived += ends.pop(latch, [])
                for position, gone in ends.items():
                    for each in gone:
                        left = True
                        send(each, position)
            states = self._regroup(arrived, loop, latch)
            if not states:
                return None
            forks += left
            # A walk through a table ends by itself, and asking about its many states is slow.
            doubtful = left and is_time_to_check(forks) and (forks >= 64 or not loop.steering)
            if doubtful and not exploration.possible(f.any_of(s.path.condition for s in states)):
                return None
            same = watched is not None and watched == _snapshot(states, frame.code, start)
            if reason := ENDLESS_LOOP if same and not left else exploration.must_leave(turn, forks):
                frame.position = start + 1
                self._abandon(states, reason)
                return

    def _abandon(self, states: list[State], reason: str) -> None:
        for state in states:
            try:
                self.machine.halt(state, Cause.LIMIT, reason)
            except DeadEndError:
                continue

    def _regroup(self, arrived: list[State], loop: _Loop, latch: int) -> list[State]:
        """Merge the states at a loop's end, except where they differ in a cell that steers it."""
        for test in loop.picks.keys() & self.machine.steering:
            loop.steering |= loop.picks[test]
        groups: defaultdict[tuple[Word, ...], list[State]] = defaultdict(list)
        for state in arrived:
            parts = [state]
            for address in loop.steering if len(groups) < MAX_APART else ():
                parts = [each for whole in parts for each in self._split_cell(whole, address)]
            for each in parts:
                cells = (each.memory.cells_at(at).get(at, (0, 0))[1] for at in loop.steering)
                groups[tuple(word if isinstance(word, int) else -1 for word in cells)].append(each)
        states = [self._merged(group, latch) for group in groups.values()]
        loop.picks = {}
        for state in states:
            for address, (_, word) in state.memory.stack.items():
                if _is_pick(word):
                    loop.picks.setdefault(lifted(word, 32).operands[0], set()).add(address)
        return states

    def _split_cell(self, state: State, address: int) -> Iterator[State]:
        size, word = state.memory.stack.get(address, (0, 0))
        for each, value in self._split(state, word):
            if size:
                each.memory.store(address, size, value)
            yield each

    def _split(self, state: State, word: Word) -> Iterator[tuple[State, Word]]:
        """Yield a state for each constant that a word picks from."""
        if isinstance(word, Term):
            word = lowered(state.simplified(word))
        if isinstance(word, Term) and 1 < word.choices <= _MAX_SPLIT:
            test, then, otherwise = word.operands
            state.paths = max(1, state.paths // 2)  # this undoes the merge that made the pick
            yield from self._split(state.fork(test), then)
            yield from self._split(state, otherwise)
        else:
            yield state, word


def _is_pick(word: Word) -> bool:
    return isinstance(word, Term) and word.choices > 1


def _widen(word: Word, access: Access) -> Word:
    if isinstance(word, int) and not access.signed:
        return word
    return lowered(f.resize(lifted(word, 8 * access.size), access.width, signed=access.signed))


def _snapshot(states: list[State], code: Code, start: int) -> list[object]:
    """Return all that decides what states do next, to see whether a loop has changed anything."""
    return [
        (s.memory.stack.copy(), s.memory.heap.copy(), [s.locals[i] for i in code.live[start]])
        for s in states
    ]
