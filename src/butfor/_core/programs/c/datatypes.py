"""The types of C and C++, read from debug information."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from butfor._core.programs.scalar import Scalar

Entry = Any  # one of pyelftools' debugging information entries

_BOOLEAN, _FLOAT, _SIGNED = (0x02,), (0x04,), (0x05, 0x06)
_UNSIGNED = (0x07, 0x08, 0x10)
_BY_REFERENCE = 0x04
_ALIASES = ("typedef", "const_type", "volatile_type", "restrict_type", "atomic_type")
_RECORDS = ("structure_type", "class_type", "union_type")


@dataclass(frozen=True)
class Leaf:
    scalar: Scalar
    size: int


@dataclass(frozen=True)
class Array:
    item: "CType"
    count: int

    @property
    def size(self) -> int:
        return self.item.size * self.count


@dataclass(frozen=True)
class Pointer:
    target: Callable[[], "CType"]  # read on demand, as a type can point to itself
    size: int


@dataclass(frozen=True)
class Vector:
    """A std::vector: pointers to its start, its end, and the end of its storage."""

    item: "CType"
    size: int


@dataclass(frozen=True)
class Member:
    name: str  # empty for a base class, or a struct or union with no name
    type: "CType"
    offset: int
    bits: tuple[int, int] | None = None  # of a bit-field: the first, and how many


@dataclass(frozen=True)
class Record:
    size: int
    members: list[Member] = field(default_factory=list)
    is_union: bool = False
    by_reference: bool = False  # passed by its address, however small it is


@dataclass(frozen=True)
class Opaque:
    """A type whose values cannot be given in a case."""

    name: str
    size: int = 0


CType = Leaf | Array | Pointer | Vector | Record | Opaque


def tag(entry: Entry) -> str:
    return str(entry.tag).removeprefix("DW_TAG_")


def attribute(entry: Entry, name: str, default: Any = None) -> Any:
    """Return an attribute, which a definition may leave to its declaration."""
    holder = _holder(entry, name)
    value = holder.attributes[f"DW_AT_{name}"].value if holder else default
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def referred(entry: Entry, name: str) -> Entry:
    holder = _holder(entry, name)
    return holder and holder.get_DIE_from_attribute(f"DW_AT_{name}")


def _holder(entry: Entry, name: str) -> Entry:
    while f"DW_AT_{name}" not in entry.attributes:
        links = [
            k for k in ("DW_AT_specification", "DW_AT_abstract_origin") if k in entry.attributes
        ]
        if not links:
            return None
        entry = entry.get_DIE_from_attribute(links[0])
    return entry


def children(entry: Entry, *tags: str) -> Iterator[Entry]:
    return (child for child in entry.iter_children() if tag(child) in tags)


def is_constant(entry: Entry) -> bool:
    """Tell whether a variable is const, or an array of what is."""
    while (entry := referred(entry, "type")) and tag(entry) in (*_ALIASES, "array_type"):
        if tag(entry) == "const_type":
            return True
    return False


class Types:
    """Reads types. `defined` has the records of every file, for one that only declares some."""

    def __init__(self, defined: Mapping[str, Entry], pointer_size: int) -> None:
        self._defined, self._pointer_size = defined, pointer_size
        self._read: dict[int, CType] = {}

    def of(self, owner: Entry) -> CType:
        """Return the type of a variable, a member, or a function's result."""
        entry = referred(owner, "type")
        return self.read(entry) if entry else Opaque("void")

    def read(self, entry: Entry) -> CType:
        if entry.offset not in self._read:
            self._read[entry.offset] = self._type(entry)
        return self._read[entry.offset]

    def _type(self, entry: Entry) -> CType:
        kind, name, size = (
            tag(entry),
            attribute(entry, "name", ""),
            attribute(entry, "byte_size", 0),
        )
        if kind in _ALIASES:
            found = self.of(entry)
            if isinstance(found, Leaf) and name and not name.startswith("_"):
                return Leaf(replace(found.scalar, name=name), found.size)
            return found
        if kind in ("pointer_type", "reference_type", "rvalue_reference_type"):
            return Pointer(lambda: self.of(entry), self._pointer_size)
        if kind == "array_type":
            found = self.of(entry)
            for extent in reversed(list(children(entry, "subrange_type"))):
                found = Array(found, attribute(extent, "count", 0))
            return found
        if kind in _RECORDS:
            return self._record(entry, name, size)
        if kind == "enumeration_type":
            return self._enumeration(entry, name)
        return _base(name, size, attribute(entry, "encoding"))

    def _enumeration(self, entry: Entry, name: str) -> CType:
        base = self.of(entry)
        labels: dict[int, Any] = {}
        for child in children(entry, "enumerator"):
            labels.setdefault(attribute(child, "const_value"), attribute(child, "name"))
        if not labels or not isinstance(base, Leaf) or base.scalar.kind != "int":
            return base
        scalar = replace(base.scalar, name=name or "enum", labels=labels)
        if {1, 2, 4} <= labels.keys() and 3 not in labels and all(map(_is_flag, labels)):
            return Leaf(
                replace(scalar, low=0, high=2 * max(labels) - 1), base.size
            )  # any may be set
        return Leaf(replace(scalar, closed=True), base.size)

    def _record(self, entry: Entry, name: str, size: int) -> CType:
        if attribute(entry, "declaration"):
            return self.read(self._defined[name]) if name in self._defined else Opaque(name)
        members = [
            self._member(child)
            for child in children(entry, "member", "inheritance")
            if not attribute(child, "external")
        ]
        if _is_standard(entry):
            if name.startswith("array<") and members:
                return Record(size, [replace(members[0], name="")])
            if name.startswith("vector<") and not name.startswith("vector<bool"):
                return Vector(self.of(next(children(entry, "template_type_param"))), size)
            if not name.startswith("pair<"):
                return Opaque(f"std::{name.partition('<')[0].removeprefix('basic_')}", size)
        members = [member for member in members if not member.name.startswith("__")]
        by_reference = attribute(entry, "calling_convention") == _BY_REFERENCE
        return Record(size, members, tag(entry) == "union_type", by_reference)

    def _member(self, entry: Entry) -> Member:
        name, kind = attribute(entry, "name", ""), self.of(entry)
        offset = attribute(entry, "data_member_location", 0)
        if not isinstance(offset, int):
            return Member(name, Opaque("a virtual base class"), 0)
        if (width := attribute(entry, "bit_size")) is None:
            return Member(name, kind, offset)
        first = attribute(entry, "data_bit_offset")
        if first is None:  # DWARF 4 counts from the top of the storage unit
            unit = 8 * attribute(entry, "byte_size", kind.size)
            first = 8 * offset + unit - attribute(entry, "bit_offset") - width
        return Member(name, kind, first // 8, (first % 8, width))


def _is_flag(value: int) -> bool:
    return value >= 0 and value & (value - 1) == 0


def _is_standard(entry: Entry) -> bool:
    while (entry := entry.get_parent()) is not None:
        if tag(entry) == "namespace" and attribute(entry, "name") == "std":
            return True
    return False


def _base(name: str, size: int, encoding: int | None) -> CType:
    if encoding in _BOOLEAN:
        return Leaf(Scalar.boolean(), size)
    if encoding in _FLOAT and size in (4, 8):
        return Leaf(Scalar.floating(8 * size, name), size)
    if encoding in _SIGNED + _UNSIGNED and size <= 8:
        return Leaf(Scalar.integer(8 * size, signed=encoding in _SIGNED, name=name), size)
    return Opaque(name or "a function", size)
