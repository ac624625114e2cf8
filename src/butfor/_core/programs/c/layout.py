"""The harness, as a layout of memory: where each input, argument and result lies.

A signature does not say how many items a pointer leads to, so the names in the case do. A run that
goes outside such an object shows that the case gives too few.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from butfor._core.errors import InputError
from butfor._core.programs.c.datatypes import Array, CType, Leaf, Opaque, Pointer, Record, Vector
from butfor._core.programs.c.program import Program
from butfor._core.programs.scalar import OTHER_TEXT, Scalar
from butfor._core.programs.subject import RESULT, Mention, is_result
from butfor._core.programs.wasm.memory import Memory
from butfor._core.programs.wasm.objects import MARGIN
from butfor._core.programs.wasm.operators import as_bits, as_float, flag, is_zero, lifted, lowered
from butfor._core.smt import formulas as f
from butfor._core.smt.semantics import float_of_bits
from butfor._core.smt.terms import BOOL, Term, bits, constant

MAX_INPUTS = 100_000

_LISTED_BYTES = 512  # of a larger array in the state, only the items that a case names are inputs
_NULL = Scalar("int", bits(32), "a null pointer", 0, 0, {0: "NULL"}, closed=True)


@dataclass(frozen=True)
class Slot:
    """One scalar in memory."""

    type: Scalar
    address: int
    size: int
    first_bit: int = 0  # of a bit-field, whose type then has its width
    required: bool = False
    lasting: bool = True
    spare: bool = False
    is_field: bool = False  # of bits, so that its bytes may hold others

    def read(self, memory: Memory) -> Term:
        word = lifted(memory.load(self.address, self.size), 8 * self.size)
        word = f.extract(word, self.first_bit, self.type.sort.width or 1)
        if self.type.sort == BOOL:
            return f.negate(is_zero(word))
        if self.type.kind != "float":
            return word
        if word.is_constant:  # here one NaN is as good as another
            return constant(float_of_bits(word.detail, word.sort.width), self.type.sort)
        return as_float(word)

    def write(self, memory: Memory, term: Term) -> None:
        word = flag(term, 1 if self.is_field else 8 * self.size) if term.sort == BOOL else term
        word = as_bits(word) if self.type.kind == "float" else word
        around, end = (
            lifted(memory.load(self.address, self.size), 8 * self.size),
            self.first_bit + word.sort.width,
        )
        if end < 8 * self.size:
            word = f.concat(f.extract(around, end, 8 * self.size - end), word)
        if self.first_bit:
            word = f.concat(word, f.extract(around, 0, self.first_bit))
        memory.store(self.address, self.size, lowered(word))


class TextSlot(Slot):
    """A string that is one of its type's labels. The last of those stands for all other texts."""

    def _texts(self) -> list[bytes]:
        return [str(text).encode() + b"\0" for text in self.type.labels.values()][:-1]

    def is_other(self, term: Term) -> Term:
        return f.equal(term, constant(self.type.high, term.sort))

    def read(self, memory: Memory) -> Term:
        held = [lifted(memory.load(self.address + at, 1), 8) for at in range(self.size)]
        found = constant(self.type.high, self.type.sort)
        for code, text in enumerate(self._texts()):
            same = (f.equal(x, constant(byte, x.sort)) for x, byte in zip(held, text, strict=False))
            found = f.ite(f.all_of(same), constant(code, found.sort), found)
        return found

    def write(self, memory: Memory, term: Term) -> None:
        texts = [text.ljust(self.size, b"\0") for text in self._texts()]
        for at in range(self.size):
            byte = constant(0, bits(8))
            for code, text in enumerate(texts):
                is_it = f.equal(term, constant(code, term.sort))
                byte = f.ite(is_it, constant(text[at], bits(8)), byte) if text[at] else byte
            memory.store(self.address + at, 1, lowered(byte))


class Argument(NamedTuple):
    """What a call is given: the number at an address or, with no size, the address itself."""

    address: int
    size: int = 0
    signed: bool = False


class _Role(NamedTuple):
    required: bool
    lasting: bool


_COPIED, _POINTED_TO, _STATE = _Role(True, False), _Role(True, True), _Role(False, True)
_SET_UP = _Role(False, False)


class Layout:
    """`unset` has the bytes that nothing sets unless a fact does, each with what to say of it."""

    def __init__(self, program: Program, named: Mapping[str, Mention], source: str) -> None:
        self.unset = dict.fromkeys(program.unset, "")
        self._named, self._memory = named, bytearray(program.image)
        self._stems = {name[: m.start()] for name in named for m in re.finditer(r"[.\[]|$", name)}
        self._lengths: Counter[str] = Counter()
        for name in named:
            for item in re.finditer(r"\[(\d+)\]", name):
                stem = name[: item.start()]
                self._lengths[stem] = max(self._lengths[stem], int(item[1]) + 1)
        self.objects: dict[int, tuple[str, int]] = {}  # the name and size of each, by its start
        self._word = program.module.pointer_size
        self.inputs: dict[str, Slot] = {}
        self.arguments: list[Argument] = []
        self._place_result(program.result)
        lines = source.splitlines()
        has_object = any(parameter.name == "this" for parameter in program.parameters)
        for index, parameter in enumerate(program.parameters):
            line = lines[parameter.line - 1] if 0 < parameter.line <= len(lines) else ""
            name, own = parameter.name or f"argument{index + 1}", index - has_object
            given = program.given[own] if 0 <= own < len(program.given) else 0
            self._place_parameter(name, parameter.type, line, program, given)
        if len(self.arguments) != len(program.entry.signature.parameters):
            raise InputError("the entry's parameters cannot be given in a case: they are variadic.")
        self._place_state(program)
        self.image = bytes(self._memory + bytes(-len(self._memory) % 2**16))

    def _allocate(self, size: int, name: str) -> int:
        self._memory += bytes(-len(self._memory) % 16 + MARGIN)
        start = len(self._memory)
        self._memory += bytes(size + MARGIN)
        self.objects[start] = name, size
        return start

    def _place_result(self, kind: CType) -> None:
        self.result_address = self._allocate(max(kind.size, 8), RESULT)
        self.text_result = isinstance(kind, Pointer) and _is_character(kind.target())
        if kind.size and _passed_as(kind) is None:
            self.arguments.append(Argument(self.result_address))
        self.results = dict(self._slots(RESULT, kind, self.result_address, _Role(False, False)))

    def _place_parameter(
        self, name: str, kind: CType, line: str, program: Program, given: int
    ) -> None:
        """`given` is where the setup has left its value, if it has."""
        if name == "this" and isinstance(kind, Pointer):
            address = program.object or self._allocate(kind.target().size, name)
            role = _STATE if program.object else _POINTED_TO
            taken = {parameter.name for parameter in program.parameters}
            for path, slot in self._slots(name, kind.target(), address, role):
                bare = path.removeprefix("this.")
                self._add(path if re.split(r"[.\[]", bare)[0] in taken else bare, slot)
            self.arguments.append(Argument(address))
            return
        if (
            declared := re.search(rf"\b{name}\s*\[\s*(\d+)\s*\]", line)
        ) and name not in self._lengths:
            self._lengths[name] = int(declared[1])
        is_named = name in self._stems
        self._stems.add(name)
        address, before = self._allocate(kind.size, name), len(self.inputs)
        if given:
            self._memory[address : address + kind.size] = self._memory[given : given + kind.size]
        for path, slot in self._slots(name, kind, address, _SET_UP if given else _COPIED):
            self._add(path, slot if is_named else replace(slot, spare=False))
        if (direct := _passed_as(kind)) is not None:
            signed = (
                isinstance(direct, Leaf) and direct.scalar.kind == "int" and direct.scalar.signed
            )
            self.arguments.append(Argument(address, direct.size, signed))
        elif len(self.inputs) > before or not isinstance(kind, Record) or kind.members:
            self.arguments.append(Argument(address))

    def _place_state(self, program: Program) -> None:
        self.constants: dict[str, Slot] = {}
        uses = Counter(name for variable in program.debug.variables for name in variable.names)
        uses.update({re.split(r"[.\[]", name)[0] for name in self.inputs} | {RESULT})
        for variable in program.debug.variables:
            free = [
                name
                for name in (*variable.names, f"globals.{variable.names[-1]}")
                if uses[name] <= 1
            ]
            name = next((name for name in free if name in self._stems), free[0])
            if variable.address is None:  # no code uses it, but a log may still have it
                if name not in self._stems or variable.constant:
                    continue
                slots = self._slots(
                    name, variable.type, self._allocate(variable.type.size, name), _STATE
                )
            else:
                slots = self._slots(name, variable.type, variable.address, _STATE)
            for path, slot in slots:
                self._add(path, slot, self.constants if variable.constant else None)

    def _add(self, name: str, slot: Slot, table: dict[str, Slot] | None = None) -> None:
        (self.inputs if table is None else table).setdefault(name, slot)
        if len(self.inputs) > MAX_INPUTS:
            raise InputError(f"{name} is past the limit of {MAX_INPUTS:,} inputs.")

    def _slots(self, name: str, kind: CType, at: int, role: _Role) -> Iterator[tuple[str, Slot]]:
        match kind:
            case Leaf(scalar, size):
                yield name, self._spared(name, Slot(scalar, at, size, 0, *role))
            case Array(item, count) if _is_character(item) and self._is_listed(name):
                yield name, self._spared(name, self._text(name, at, count, role))
            case Array(item, count):
                is_optional = role == _STATE or (role.required and "." in name)
                every = not is_optional or kind.size <= _LISTED_BYTES or self._is_whole(name)
                if not every and role.required:
                    self._leave_unset(name, at, kind.size)
                for index in range(count if every else min(count, self._length(name))):
                    if every or self._is_named(f"{name}[{index}]"):
                        yield from self._slots(
                            f"{name}[{index}]", item, at + index * item.size, role
                        )
            case Record():
                yield from self._members(name, kind, at, role)
            case Pointer() | Vector() if role.required or self._is_named(name):
                if not is_result(name):
                    yield from self._pointed_to(name, kind, at, role)
            case Opaque(type_name, size) if (
                role.required and "." in name and size and "::" not in type_name
            ):
                self._leave_unset(name, at, size)
            case Opaque(type_name) if role.required:
                raise InputError(
                    f"{name} is of type {type_name}, which a case cannot give. Name as the entry a "
                    "function that takes numbers, structs, arrays or vectors, and calls this one."
                )

    def _spared(self, name: str, slot: Slot) -> Slot:
        """Let a field go without a fact. It then holds anything, as far as any proof goes."""
        if slot.required and "." in name:
            self._leave_unset(name, slot.address, slot.size)
        return replace(slot, spare=slot.required and "." in name)

    def _leave_unset(self, name: str, at: int, size: int) -> None:
        reason = f"the decision can depend on {name.removeprefix('this.')}, which has no fact"
        self.unset |= dict.fromkeys(range(at, at + size), reason)

    def _is_listed(self, name: str) -> bool:
        """Tell whether a case takes a string as a whole, and not character by character."""
        return self._shown(name).compared and not self._length(name)

    def _text(self, name: str, at: int, size: int, role: _Role) -> TextSlot:
        texts = self._shown(name).texts
        if long := [text for text in texts if len(text.encode()) >= size]:
            raise InputError(f"{name} holds at most {size - 1} bytes, so it cannot be {long[0]!r}.")
        size = max(len(text.encode()) for text in texts) + 1 if size > _LISTED_BYTES else size
        return TextSlot(Scalar.one_of([*texts, OTHER_TEXT], "string"), at, size, 0, *role)

    def _members(self, name: str, kind: Record, at: int, role: _Role) -> Iterator[tuple[str, Slot]]:
        members = kind.members
        if kind.is_union and role.required:
            members = ([m for m in members if self._is_named(f"{name}.{m.name}")] or members)[:1]
        for member in members:
            path, address = f"{name}.{member.name}" if member.name else name, at + member.offset
            if member.bits and isinstance(member.type, Leaf):
                first, width = member.bits
                scalar = _narrowed(member.type.scalar, width)
                size = min(8, (first + width + 7) // 8)
                yield (
                    path,
                    self._spared(path, Slot(scalar, address, size, first, *role, is_field=True)),
                )
            else:
                yield from self._slots(path, member.type, address, role)

    def _pointed_to(
        self, name: str, kind: Pointer | Vector, at: int, role: _Role
    ) -> Iterator[tuple[str, Slot]]:
        shown = self._shown(name)
        fact = shown.example
        if isinstance(kind, Pointer) and fact in ("NULL", "nullptr"):
            yield name, Slot(_NULL, at, self._word, 0, *role)
            return
        item = kind.target() if isinstance(kind, Pointer) else kind.item
        if _is_character(item) and shown.texts and not self._length(name):
            count = max(len(text.encode()) for text in shown.texts) + 1
            self._stems.add(name)
        else:
            count = (
                0
                if isinstance(item, Array | Vector | Record) and _is_indexed(item)
                else self._length(name)
            )
        if isinstance(item, Array) and self._length(f"{name}[0]") and isinstance(item.item, Leaf):
            count = self._length(name)  # rows of a matrix, and not a reference to one array
        if max(count * item.size, count) > 8 * MAX_INPUTS:
            raise InputError(f"{name}[{count - 1}] is past the limit of {MAX_INPUTS:,} inputs.")
        whole = Array(item, count) if count or isinstance(kind, Vector) else item
        word = self._word
        start, end = (int.from_bytes(self._memory[i : i + word], "little") for i in (at, at + word))
        if start and not role.required and _is_character(item) and self._is_listed(name):
            held = self._memory[
                start : self._memory.index(0, start) + 1
            ]  # too short for the others
            start = self._allocate(count := max(count, len(held)), name)
            self._memory[start : start + len(held)], whole = held, Array(item, count)
            self._memory[at : at + word] = start.to_bytes(word, "little")
        if start and not role.required:  # the program has set it up
            length = (end - start) // item.size if isinstance(kind, Vector) else None
            yield from self._slots(
                name, whole if length is None else Array(item, length), start, _STATE
            )
            return
        given = self._is_named(name) and not (isinstance(item, Opaque) and not item.size)
        size = whole.size if given else 0
        start = self._allocate(size, name)
        ends = (start, start + size, start + size) if isinstance(kind, Vector) else (start,)
        self._memory[at : at + kind.size] = b"".join(end.to_bytes(word, "little") for end in ends)
        if given:
            yield from self._slots(name, whole, start, _POINTED_TO)

    # A field of the object may be named with `this.` or without.

    def _is_named(self, name: str) -> bool:
        return name in self._stems or name.removeprefix("this.") in self._stems

    def _is_whole(self, name: str) -> bool:
        return name.removeprefix("this.") in self._named

    def _shown(self, name: str) -> Mention:
        listed = self._named.get(name.rpartition(".")[2])  # a schema names a field by itself
        if listed and listed.closed:
            return listed
        return self._named.get(name) or self._named.get(name.removeprefix("this."), Mention())

    def _length(self, name: str) -> int:
        return self._lengths[name] or self._lengths[name.removeprefix("this.")]


def _is_character(kind: CType) -> bool:
    return isinstance(kind, Leaf) and kind.scalar.name == "char"


def _is_indexed(kind: CType) -> bool:
    """Tell whether a type has items of its own, which its name's first index then means."""
    if isinstance(kind, Record):
        return (
            len(kind.members) == 1
            and not kind.members[0].name
            and _is_indexed(kind.members[0].type)
        )
    return isinstance(kind, Array | Vector)


def _narrowed(scalar: Scalar, width: int) -> Scalar:
    if scalar.kind == "bool":
        return scalar
    narrow = Scalar.integer(
        width,
        signed=scalar.signed and (not scalar.labels or min(scalar.labels) < 0),
        name=f"{scalar.name}:{width}",
    )
    return replace(narrow, labels=scalar.labels, closed=scalar.closed)


def _passed_as(kind: CType) -> Leaf | Pointer | None:
    """Return the one scalar as which a value is passed, or None if it goes by its address."""
    if isinstance(kind, Leaf | Pointer):
        return kind
    if isinstance(kind, Array):
        return _passed_as(kind.item) if kind.count == 1 else None
    if isinstance(kind, Record) and not kind.by_reference:
        filled = [m for m in kind.members if not isinstance(m.type, Record) or m.type.members]
        only = _passed_as(filled[0].type) if len(filled) == 1 else None
        return only if only and only.size == kind.size else None
    return None
