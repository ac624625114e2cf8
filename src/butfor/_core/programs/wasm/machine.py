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
from butfor._core.programs.wasm.dangling import Dangling
from butfor._core.programs.wasm.memory import part, pick
from butfor._core.programs.wasm.module import Module
from butfor._core.programs.wasm.objects import MARGIN, NULL_PAGE, Extent, Fault, Kind, Objects
from butfor._core.programs.wasm.operators import Operator, Word, is_zero, lifted, lowered
from butfor._core.programs.wasm.state import State
from butfor._core.smt import formulas as f
from butfor._core.smt.semantics import signed
from butfor._core.smt.terms import FALSE, TRUE, Term, constant

MAX_MEMORY = 256 * 2**20
OUT_OF_BOUNDS = "it uses memory outside the program's own"
STACK_OVERFLOW = "the stack overflows"

_MAX_SOLVED = 2048  # values of an address that only a solver can bound
_MAX_STORED = 64  # a store at more addresses than this is first narrowed by a solver
_MAX_FIELD_DEPTH = 10  # of the masks that are seen through: a few fields of one word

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
    """Arithmetic and memory."""

    def __init__(
        self,
        exploration: Exploration,
        module: Module,
        objects: Objects,
        trace: Callable[[], Trace],
    ) -> None:
        self.halts: list[Halt] = []
        self.punned: dict[Term, Trace] = {}  # where the bits of each float were first used as such
        self._globals, self._pointer_size = module.globals, module.pointer_size
        self._dangling = Dangling()
        self.steering: set[Term] = set()  # tests that have picked an address
        self._exploration, self._objects, self._trace = exploration, objects, trace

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
            if isinstance(word, Term) and word.operator == "extract":
                self._note_bits(word.operands)
            stack.append(word if 8 * operand.size == operand.width else _widen(word, operand))
        elif op is Op.STORE:
            word = stack.pop()
            word = word if 8 * operand.size == operand.width else part(word, 0, operand.size)
            word = word if isinstance(word, int) else _settled(word)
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
            state.stack_pointer = lifted(stack.pop(), 64).detail
        else:
            self.halt(state, Cause.UNMODELED, "it manages WebAssembly's memory by itself")

    def _compute(self, state: State, operator: Operator) -> None:
        stack = state.stack
        operands: list[Any] = stack[-len(operator.widths) :]
        del stack[-len(operands) :]
        if operator.on_integers and type(operands[0]) is type(operands[-1]) is int:
            stack.append(operator.on_integers(*operands))
            return
        if operator.reads_bits:
            self._note_bits(operands)
        if operator.trap:
            test = operator.trap(*map(lifted, operands, operator.widths))
            self.halt(state, Cause.UNDEFINED, "an integer division has no result", test)
        stack.append(operator.apply(*operands))

    def _note_bits(self, words: Sequence[Word]) -> None:
        for word in words:
            if isinstance(word, Term) and word.operator == "to_bits" and word not in self.punned:
                self.punned[word] = self._trace()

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
            solved = [value for value in found if solved[0] <= value <= solved[-1]]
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
            self._check(state, base + offset, size, writes=True)
            state.memory.store(base + offset, size, word)
            return
        for at in self._usable(state, base, offset, size, _MAX_STORED, writes=True):
            here, before = (
                f.equal(base, constant(at, base.sort)),
                state.memory.load(at + offset, size),
            )
            state.memory.store(at + offset, size, pick(here, word, before, 8 * size))

    def copy(self, state: State, target: Word, source: Word, count: Word) -> None:
        def pieces(length: int) -> list[tuple[int, Word]]:
            if isinstance(source, int):
                self._check(state, source, length)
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

    def _usable(
        self, state: State, base: Term, offset: int, size: int, most: int, *, writes: bool = False
    ) -> list[int]:
        self.halt(state, *self._objects.explain(Fault.GONE), self._dangling.where(base))
        usable: list[int] = []
        faults: dict[tuple[Cause, str, Term], list[int]] = {}
        for at in self.values(state, base, "an address", most):
            fault = self._fault(state, at + offset, size, writes=writes)
            if fault:
                faults.setdefault(fault, []).append(at)
            if not fault or fault[2] is not TRUE:
                usable.append(at)
        for (cause, reason, test), targets in faults.items():
            self.halt(state, cause, reason, f.both(test, among(base, targets)))
        if not usable:
            raise DeadEndError
        return usable

    def _check(self, state: State, address: int, size: int, *, writes: bool = False) -> None:
        cell = state.memory.stack.get(address)  # which was checked when it was written
        if not (cell and cell[0] >= size) and (
            fault := self._fault(state, address, size, writes=writes)
        ):
            self.halt(state, *fault)

    def _fault(
        self, state: State, address: int, size: int, *, writes: bool
    ) -> tuple[Cause, str, Term] | None:
        """Return why an address must not be used, with the condition on which that is so."""
        if address < NULL_PAGE or address + size > state.memory.size:
            if not NULL_PAGE <= state.stack_pointer <= state.memory.stack_top:
                return Cause.LIMIT, STACK_OVERFLOW, TRUE
            return Cause.UNDEFINED, OUT_OF_BOUNDS, TRUE
        if (extent := self.object_at(state, address)) is None:
            return None
        if not extent.start <= address <= extent.start + extent.size - size:
            return *self._objects.explain(Fault.OUTSIDE, extent.start), TRUE
        if writes and extent.kind == Kind.CONSTANT:
            return *self._objects.explain(Fault.READ_ONLY), TRUE
        if extent.kind == Kind.ALLOCATED and (freed := _is_freed(state, extent)) is not FALSE:
            return *self._objects.explain(Fault.GONE), freed
        return None

    def object_at(self, state: State, address: int) -> Extent | None:
        """Return the object that has an address within it, or in its margins."""
        if address >= state.memory.stack_top:
            return self._objects.find(address)
        for extent in reversed(state.memory.locals):
            if address < extent.start + extent.size + MARGIN:
                return extent if extent.is_near(address) else None
        return None

    def move(self, state: State, source: Word, target: Word) -> None:
        """Stop the runs on which arithmetic takes a pointer away from its object."""
        sources: dict[Extent | None, list[int]] = {}
        for at in [source] if isinstance(source, int) else self.values(state, source, "an address"):
            sources.setdefault(self.object_at(state, at), []).append(at)
        for extent, addresses in sources.items():
            if extent is None or (isinstance(target, int) and extent.is_near(target)):
                continue
            leaves = TRUE
            if isinstance(target, Term):
                offset = f.apply("bvsub", target, constant(extent.start - MARGIN, target.sort))
                leaves = f.negate(
                    f.apply("bvult", offset, constant(extent.size + 2 * MARGIN, target.sort))
                )
            if isinstance(source, Term):
                # A constant step, as to a field, needs no solver.
                step = _step(source, target)
                if step is not None and all(extent.is_near(at + step) for at in addresses):
                    continue
                leaves = f.both(leaves, among(source, addresses) if len(sources) > 1 else TRUE)
            self.halt(state, *self._objects.explain(Fault.OUTSIDE, extent.start), leaves)

    def leave(self, state: State, highest: int, returned: Word) -> None:
        """End the objects on the stack from one address down."""
        test = self._dangling.end(state.memory, highest, returned, self._pointer_size)
        self.halt(state, *self._objects.explain(Fault.GONE), test)
        state.memory.leave(highest)

    def allocate(self, state: State, size: int) -> int:
        if size > MAX_MEMORY or state.memory.size > 8 * MAX_MEMORY:
            self.halt(state, *self._objects.explain(Fault.FULL))
        extent = self._objects.allocate(state.memory.size, size)
        state.memory.size = extent.start + size + MARGIN
        state.memory.store(extent.start - 1, 1, 0)
        return extent.start

    def allocated_size(self, state: State, start: int, frees: int) -> int:
        extent = self.object_at(state, start)
        is_allocated = extent and extent.start == start and extent.kind == Kind.ALLOCATED
        test = _is_freed(state, extent) if extent and is_allocated else TRUE
        self.halt(state, *self._objects.explain(Fault.BAD_FREE), test)
        assert extent
        state.memory.store(start - 1, 1, frees)
        return extent.size


def _settled(term: Term) -> Word:
    """Return a constant for a word whose bit-fields have all been set, over whatever it held."""
    known, value = _known_bits(term, _MAX_FIELD_DEPTH)
    return value if known == (1 << term.sort.width) - 1 else term


def _known_bits(term: Term, depth: int) -> tuple[int, int]:
    """Return a mask of the bits that masking has fixed, and those of them that are ones."""
    every = (1 << term.sort.width) - 1
    if term.is_constant:
        return every, term.detail
    if not depth or term.operator not in ("bvand", "bvor", "extract", "zero_extend"):
        return 0, 0
    (known, ones), *other = (_known_bits(operand, depth - 1) for operand in term.operands)
    if term.operator == "extract":
        return known >> term.detail & every, ones >> term.detail & every
    if term.operator == "zero_extend":
        return known | every & -(1 << term.operands[0].sort.width), ones
    ((their_known, their_ones),) = other
    zeros, their_zeros = known & ~ones, their_known & ~their_ones
    if term.operator == "bvand":
        return zeros | their_zeros | ones & their_ones, ones & their_ones
    return ones | their_ones | zeros & their_zeros, ones | their_ones


def _is_freed(state: State, extent: Extent) -> Term:
    word = state.memory.load(extent.start - 1, 1)
    if isinstance(word, int):
        return TRUE if word else FALSE
    return f.negate(is_zero(state.simplified(word)))


def _step(source: Term, target: Word) -> int | None:
    """Return the constant by which one address is past another, if its shape shows that."""
    if isinstance(target, Term) and target.operator == "bvadd" and source in target.operands:
        other = target.operands[target.operands[0] is source]
        return signed(other.detail, other.sort.width) if other.is_constant else None
    return None


def _widen(word: Word, access: Access) -> Word:
    if isinstance(word, int) and not access.signed:
        return word
    return lowered(f.resize(lifted(word, 8 * access.size), access.width, signed=access.signed))
