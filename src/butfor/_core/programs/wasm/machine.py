"""What single instructions do to a state, and how it notes the runs that stop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from butfor._core.programs.exploration import Exploration
from butfor._core.programs.subject import Cause
from butfor._core.programs.wasm.addresses import (
    MAX_TARGETS,
    among,
    evident_values,
    look_up,
    solved_values,
)
from butfor._core.programs.wasm.code import Access, Op
from butfor._core.programs.wasm.memory import part, pick
from butfor._core.programs.wasm.module import PAGE
from butfor._core.programs.wasm.operators import Operator, Word, is_zero, lifted, lowered
from butfor._core.programs.wasm.state import State
from butfor._core.smt import formulas as f
from butfor._core.smt.terms import FALSE, TRUE, Term, constant

MAX_MEMORY = 256 * 2**20
OUT_OF_BOUNDS = "it uses memory outside the program's own"
STACK_OVERFLOW = "the stack overflows"

_MAX_SOLVED = 2048  # values of an address that only a solver can bound
_MAX_STORED = 64  # a store at more addresses than this is first narrowed by a solver
_NULL_PAGE = 1024

Trace = tuple[int, ...]  # the places in the file of an instruction and of the calls that led to it


@dataclass(frozen=True)
class Halt:
    """Runs that stop. A trap has no cause yet: only the debug information can tell it."""

    cause: Cause | None
    reason: str
    trace: Trace
    condition: Term


class DeadEndError(Exception):
    """Every run of the state in hand has stopped."""


class Machine:
    """Arithmetic and memory. `forbidden` says why an address must not be used, if so."""

    def __init__(
        self,
        exploration: Exploration,
        fixed_globals: Sequence[int],
        forbidden: Callable[[int], str | None],
        trace: Callable[[], Trace],
    ) -> None:
        self.halts: list[Halt] = []
        self._globals = fixed_globals
        self.steering: set[Term] = set()  # tests that have picked an address
        self._exploration, self._forbidden, self._trace = exploration, forbidden, trace

    def halt(self, state: State, cause: Cause | None, reason: str, test: Term = TRUE) -> None:
        """Stop the runs of a state on which `test` holds.

        The state's path does not grow by it. What it goes on to compute for those runs is never
        read, since the first stop that holds is the one that counts.
        """
        test = self._exploration.settled(state.decided(test))
        if test is not FALSE:
            condition = f.both(state.path.condition, test)
            self.halts.append(Halt(cause, reason, self._trace(), condition))
            self._exploration.exclude(condition)
            if test is TRUE:
                raise DeadEndError
            state.learn(f.negate(test))

    def truth(self, state: State, word: Word) -> Term:
        if isinstance(word, int):
            return TRUE if word else FALSE
        return self._exploration.settled(state.decided(f.negate(is_zero(word))))

    def step(self, state: State, op: Op, operand: Any) -> None:
        stack = state.stack
        if op <= Op.BINARY:
            self._compute(state, operand)
        elif op is Op.LOAD:
            word = self.load(state, stack.pop(), operand.offset, operand.size)
            stack.append(word if 8 * operand.size == operand.width else _widen(word, operand))
        elif op is Op.STORE:
            word = stack.pop()
            word = word if 8 * operand.size == operand.width else part(word, 0, operand.size)
            self.store(state, stack.pop(), operand.offset, operand.size, word)
        elif op is Op.TEE:
            state.locals[operand] = stack[-1]
        elif op is Op.DROP:
            stack.pop()
        elif op is Op.SELECT:
            test, otherwise, then = self.truth(state, stack.pop()), stack.pop(), stack.pop()
            stack.append(pick(test, then, otherwise, operand))
        elif op is Op.GET_GLOBAL:
            stack.append(self._globals[operand] if operand else state.stack_pointer)
        elif op is Op.SET_GLOBAL:
            if operand or isinstance(stack[-1], Term):
                self.halt(state, Cause.LIMIT, "the size of an array depends on an input")
            state.stack_pointer = lifted(stack.pop(), 32).detail
        else:
            stack.append(self._grow(state, stack.pop() if op is Op.MEMORY_GROW else 0))

    def _compute(self, state: State, operator: Operator) -> None:
        stack = state.stack
        operands: list[Any] = stack[-len(operator.widths) :]
        del stack[-len(operands) :]
        if operator.on_integers and type(operands[0]) is type(operands[-1]) is int:
            stack.append(operator.on_integers(*operands))
            return
        if operator.trap:
            test = operator.trap(*map(lifted, operands, operator.widths))
            self.halt(state, Cause.UNDEFINED, "an integer division has no result", test)
        stack.append(operator.apply(*operands))

    def values(self, state: State, term: Term, what: str, most: int = MAX_TARGETS) -> list[int]:
        """Return the values that a term has on the runs that go on."""
        if term.choices > 1:
            self.steering.add(term.operands[0])
        found = evident_values(term, state.known, self._exploration.ranges)
        if found is not None and (len(found) <= most or term.choices):
            if not found:
                raise DeadEndError  # no run passes all of this state's tests
            return found
        solved = solved_values(term, state.path.condition, self._exploration, _MAX_SOLVED)
        if found and solved:
            solved = [each for each in found if solved[0] <= each <= solved[-1]]
        elsewhere = f.negate(among(term, solved)) if solved else TRUE
        self.halt(state, Cause.LIMIT, f"{what} can have too many values to follow", elsewhere)
        return solved

    def load(self, state: State, base: Word, offset: int, size: int) -> Word:
        if isinstance(base, int):
            self._check(state, base + offset, size)
            word = state.memory.load(base + offset, size)
            return word if isinstance(word, int) else lowered(state.simplified(word))
        targets = self._usable(state, base, offset, size, MAX_TARGETS)
        return lowered(
            look_up(
                base, targets, lambda at: lifted(state.memory.load(at + offset, size), 8 * size)
            )
        )

    def store(self, state: State, base: Word, offset: int, size: int, word: Word) -> None:
        if isinstance(base, int):
            self._check(state, base + offset, size)
            state.memory.store(base + offset, size, word)
            return
        for at in self._usable(state, base, offset, size, _MAX_STORED):
            here, before = (
                f.equal(base, constant(at, base.sort)),
                state.memory.load(at + offset, size),
            )
            state.memory.store(at + offset, size, pick(here, word, before, 8 * size))

    def copy(self, state: State, target: Word, source: Word, count: Word) -> None:
        def pieces(length: int) -> list[tuple[int, Word]]:
            if isinstance(source, int):
                self._check_stretch(state, source, length)
                return list(state.memory.pieces(source, length))
            sizes = [(at, min(4, length - at)) for at in range(0, length, 4)]
            return [(size, self.load(state, source, at, size)) for at, size in sizes]

        self._write(state, target, count, pieces)

    def fill(self, state: State, target: Word, value: Word, count: Word) -> None:
        def pieces(length: int) -> list[tuple[int, Word]]:
            byte = part(value, 0, 1)
            if isinstance(byte, Term):
                return [(1, byte)] * length
            return [*[(4, byte * 0x01010101)] * (length // 4), *[(1, byte)] * (length % 4)]

        self._write(state, target, count, pieces)

    def _grow(self, state: State, pages: Word) -> int:
        if isinstance(pages, Term) or state.memory.size + pages * PAGE > MAX_MEMORY:
            self.halt(state, Cause.LIMIT, "it asks for an amount of memory that we cannot follow")
        assert isinstance(pages, int)
        state.memory.size += pages * PAGE
        return state.memory.size // PAGE - pages

    def _write(
        self,
        state: State,
        target: Word,
        count: Word,
        pieces: Callable[[int], Sequence[tuple[int, Word]]],
    ) -> None:
        assert isinstance(count, int)  # the executor has split the state by it
        if count > state.memory.size:
            self.halt(state, Cause.UNDEFINED, OUT_OF_BOUNDS)
        at = 0
        for size, word in pieces(count) if count else ():
            self.store(state, target, at, size, word)
            at += size

    def _usable(self, state: State, base: Term, offset: int, size: int, most: int) -> list[int]:
        usable: list[int] = []
        faults: dict[tuple[Cause, str], list[int]] = {}
        for at in self.values(state, base, "an address", most):
            fault = self._fault(state, at + offset, size)
            (faults.setdefault(fault, []) if fault else usable).append(at)
        for (cause, reason), targets in faults.items():
            self.halt(state, cause, reason, among(base, targets))
        if not usable:
            raise DeadEndError
        return usable

    def _check(self, state: State, address: int, size: int) -> None:
        on_stack = _NULL_PAGE <= address < state.memory.stack_top
        if not on_stack and (fault := self._fault(state, address, size)):
            self.halt(state, *fault)

    def _check_stretch(self, state: State, address: int, size: int) -> None:
        self._check(state, address, size)
        self._check(state, address + size - 1, 1)

    def _fault(self, state: State, address: int, size: int) -> tuple[Cause, str] | None:
        if reason := self._forbidden(address):
            return Cause.UNDESCRIBED, reason
        if address < _NULL_PAGE or address + size > state.memory.size:
            if not _NULL_PAGE <= state.stack_pointer <= state.memory.stack_top:
                return Cause.LIMIT, STACK_OVERFLOW
            return Cause.UNDEFINED, OUT_OF_BOUNDS
        return None


def _widen(word: Word, access: Access) -> Word:
    if isinstance(word, int) and not access.signed:
        return word
    return lowered(f.resize(lifted(word, 8 * access.size), access.width, signed=access.signed))
