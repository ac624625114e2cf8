"""A function's instructions as a flat list, with each branch resolved to a position in it.

clang passes no values along branches and writes no `if`, so a block needs no instruction at all.
A branch back to a loop's start is turned into one forward to its end, its *latch*. Every branch
then goes forward, and running the earliest waiting state first brings states together at each join.
"""

from collections import Counter
from enum import IntEnum
from functools import cached_property
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from butfor._core.programs.wasm.module import SIZES, Function, Module, Reader
from butfor._core.programs.wasm.operators import OPERATORS, REINTERPRETATIONS, result_width


class Op(IntEnum):
    """Those before BRANCH go on to the next instruction; those before CALL, as one state."""

    GET = 0
    CONSTANT = 1
    SET = 2
    NUMERIC = 3
    BINARY = 4  # a NUMERIC of two operands that has a shortcut for integers
    LOAD = 5
    STORE = 6
    TEE = 7
    DROP = 8
    SELECT = 9
    GET_GLOBAL = 10
    SET_GLOBAL = 11
    MEMORY_SIZE = 12
    MEMORY_GROW = 13
    CALL = 14
    CALL_INDIRECT = 15
    MEMORY_COPY = 16
    MEMORY_FILL = 17
    BRANCH = 18
    BRANCH_IF = 19
    BRANCH_TABLE = 20
    LOOP = 21
    LATCH = 22
    TRAP = 23
    UNKNOWN = 24


class Label:
    position = -1


class Access(NamedTuple):
    offset: int
    size: int
    width: int  # of the value on the stack
    signed: bool


# From opcode 0x28 on: the size, the width, and whether it is signed. The first 14 are loads.
_ACCESSES = (
    *((size, 8 * size, False) for size in (4, 8, 4, 8)),
    *((size, 32, signed) for size in (1, 2) for signed in (True, False)),
    *((size, 64, signed) for size in (1, 2, 4) for signed in (True, False)),
    *((size, 8 * size, False) for size in (4, 8, 4, 8)),
    *((size, 32, False) for size in (1, 2)),
    *((size, 64, False) for size in (1, 2, 4)),
)
_INDEXED = {
    0x10: Op.CALL, 0x20: Op.GET, 0x21: Op.SET, 0x22: Op.TEE, 0x23: Op.GET_GLOBAL,
    0x24: Op.SET_GLOBAL, 0x3F: Op.MEMORY_SIZE, 0x40: Op.MEMORY_GROW, 0xFC0B: Op.MEMORY_FILL,
}  # fmt: skip
_BARE = {0x00: Op.TRAP, 0x1A: Op.DROP, 0x1B: Op.SELECT}
# How many values each takes from the stack, and puts on it.
_EFFECTS = {
    Op.GET: (0, 1), Op.CONSTANT: (0, 1), Op.SET: (1, 0), Op.NUMERIC: (0, 1), Op.LOAD: (1, 1),
    Op.STORE: (2, 0), Op.DROP: (1, 0), Op.SELECT: (3, 1), Op.GET_GLOBAL: (0, 1),
    Op.SET_GLOBAL: (1, 0), Op.MEMORY_SIZE: (0, 1), Op.MEMORY_GROW: (1, 1), Op.MEMORY_COPY: (3, 0),
    Op.MEMORY_FILL: (3, 0), Op.BRANCH_IF: (1, 0), Op.BRANCH_TABLE: (1, 0),
}  # fmt: skip
_DECODED: "WeakKeyDictionary[Function, Code]" = WeakKeyDictionary()


class Code:
    """Instructions with their one operand, and the place of each in the file.

    The position after the last instruction is the function's exit.
    """

    def __init__(self, module: Module, function: Function) -> None:
        self.instructions: list[tuple[Op, Any]] = []
        self.offsets: list[int] = []
        self._reader = reader = Reader(module.content, function.start)
        declared = reader.many(lambda: _locals(reader))
        types = b"".join([function.signature.parameters, *declared, function.signature.results])
        self.widths = [8 * SIZES.get(kind, 0) for kind in types]  # of the locals, then the result
        self._module, self._stack = module, list[int]()  # the width of each value on the stack
        self._open: list[tuple[Label, int | None]] = [(Label(), None)]
        while self._open:
            self._offset = reader.at
            opcode = reader.byte()
            self._read(0xFC00 + reader.number() if opcode == 0xFC else opcode)
        self._targets = Counter(
            x.position for instruction in self.instructions for x in _labels(*instruction)
        )
        # Where paths can meet. One branch over a trap leads to no such place.
        self.joins = {at for at, n in self._targets.items() if n > 1 or not self.traps_at(at - 1)}
        self.joins.add(len(self.instructions))
        del self._module

    @staticmethod
    def of(module: Module, function: Function) -> "Code":
        return _DECODED.get(function) or _DECODED.setdefault(function, Code(module, function))

    def traps_at(self, position: int) -> bool:
        return position < len(self.instructions) and self.instructions[position][0] is Op.TRAP

    def _add(self, op: Op, operand: Any = None, width: int = 32) -> None:
        """Append an instruction. A select gets as its operand the width of what it picks from."""
        taken, given = _EFFECTS.get(op, (0, 0))
        if op is Op.GET:
            width = self.widths[operand]
        elif op in (Op.GET_GLOBAL, Op.MEMORY_SIZE):
            width = 8 * self._module.pointer_size
        elif op is Op.SELECT:
            width = operand = self._stack[-2] if len(self._stack) > 1 else 32
        elif op is Op.NUMERIC:
            taken, width = len(operand.widths), result_width(operand)
            op = Op.BINARY if taken == 2 and operand.on_integers else op
        elif op is Op.CALL or op is Op.CALL_INDIRECT:
            module, direct = self._module, op is Op.CALL
            called = module.functions[operand].signature if direct else module.signatures[operand]
            taken, given = len(called.parameters) + (not direct), len(called.results)
            width = 8 * SIZES[called.results[0]] if given else 0
        self._stack[max(0, len(self._stack) - taken) :] = [width] * given
        self.instructions.append((op, operand))
        self.offsets.append(self._offset)

    def _label(self) -> Label:
        return self._open[-1 - self._reader.number()][0]

    def _read(self, opcode: int) -> None:
        reader = self._reader
        if opcode in _INDEXED:
            self._add(_INDEXED[opcode], reader.number())
        elif opcode in OPERATORS:
            self._add(Op.NUMERIC, OPERATORS[opcode])
        elif opcode in (0x41, 0x42):
            width = 32 * (opcode - 0x40)
            self._add(Op.CONSTANT, reader.number(signed=True) % (1 << width), width)
        elif opcode in (0x43, 0x44):
            width = 32 * (opcode - 0x42)
            self._add(Op.CONSTANT, int.from_bytes(reader.take(width // 8), "little"), width)
        elif 0x28 <= opcode < 0x28 + len(_ACCESSES):
            reader.number()
            access = Access(reader.number(), *_ACCESSES[opcode - 0x28])
            self._add(Op.LOAD if opcode < 0x36 else Op.STORE, access, access.width)
        elif opcode in _BARE:
            self._add(_BARE[opcode])
        elif opcode in (0x11, 0xFC0A):
            self._add(Op.CALL_INDIRECT if opcode == 0x11 else Op.MEMORY_COPY, reader.number())
            reader.number()
        elif opcode != 0x01 and opcode not in REINTERPRETATIONS:
            self._read_control(opcode)

    def _read_control(self, opcode: int) -> None:
        match opcode:
            case 0x02:
                self._reader.byte()
                self._open.append((Label(), None))
            case 0x03:
                self._reader.byte()
                self._open.append((Label(), len(self.instructions)))
                self._add(Op.LOOP, self._open[-1][0])
            case 0x0B:
                self._close()
            case 0x0C | 0x0D:
                self._add(Op.BRANCH if opcode == 0x0C else Op.BRANCH_IF, self._label())
            case 0x0E:
                self._add(Op.BRANCH_TABLE, [*self._reader.many(self._label), self._label()])
            case 0x0F:
                self._add(Op.BRANCH, self._open[0][0])
            case _:  # its length is not known, so nothing after it can be read
                self._add(Op.UNKNOWN, opcode)
                while self._open:
                    self._open.pop()[0].position = len(self.instructions) - 1

    def _close(self) -> None:
        label, loop = self._open.pop()
        if loop is None:
            label.position = len(self.instructions)
            return
        after = Label()
        self._add(Op.BRANCH, after)
        label.position = len(self.instructions)
        self._add(Op.LATCH, loop)
        after.position = len(self.instructions)

    @cached_property
    def live(self) -> dict[int, frozenset[int]]:
        """For each position that a branch leads to, the locals that may still be read."""
        found: dict[int, frozenset[int]] = {}
        targets = self._targets.keys() | {
            i for i, (op, _) in enumerate(self.instructions) if op is Op.LOOP
        }
        nothing: frozenset[int] = frozenset()
        while True:
            before, live = dict(found), set[int]()
            for position in range(len(self.instructions) - 1, -1, -1):
                op, operand = self.instructions[position]
                if op is Op.GET:
                    live.add(operand)
                elif op is Op.SET or op is Op.TEE:
                    live.discard(operand)
                elif op is Op.LATCH:
                    live = set(found.get(operand, nothing))
                elif op >= Op.BRANCH and op is not Op.LOOP:
                    ahead = (found.get(label.position, nothing) for label in _labels(op, operand))
                    live = (live if op is Op.BRANCH_IF else set()).union(*ahead)
                if position in targets:
                    found[position] = frozenset(live)
            if found == before:
                return {len(self.instructions): nothing, **found}


def _locals(reader: Reader) -> bytes:
    count = reader.number()
    return reader.take(1) * count


def _labels(op: Op, operand: Any) -> list[Label]:
    if op is Op.BRANCH_TABLE:
        return list(operand)
    return [operand] if op in (Op.BRANCH, Op.BRANCH_IF, Op.LOOP) else []
