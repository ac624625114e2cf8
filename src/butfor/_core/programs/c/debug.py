"""What the compiler recorded about the user's own files: names, types, and source lines."""

import io
import os
import struct
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from butfor._core.programs.c.datatypes import (
    CType,
    Entry,
    Leaf,
    Types,
    attribute,
    children,
    is_constant,
    referred,
    tag,
)
from butfor._core.programs.c.toolchain import is_users, library_folder
from butfor._core.programs.scalar import Typed
from butfor._core.programs.wasm.module import Function, Module
from butfor._core.runtime.extras import require
from butfor._core.smt.terms import constant

_DROPPED = 0xFFFFFFFE  # from here on, an address marks what the linker left out
_ADDRESS_OPERATION = 0x03
_TRAP_PREFIX = "__clang_trap_msg$"
_SCOPES = ("namespace", "subprogram", "structure_type", "class_type", "enumeration_type")


@dataclass(frozen=True)
class Variable:
    """A global or a static. `names` goes from its plain name to the most qualified."""

    names: tuple[str, ...]
    type: CType
    address: int | None  # None if no code uses it
    constant: bool


@dataclass(frozen=True)
class Parameter:
    name: str
    type: CType
    line: int


class Debug:
    def __init__(self, module: Module) -> None:
        self._code_start, self._pointer_size = module.code_start, module.pointer_size
        self._ranges = memoryview(module.custom.get(".debug_ranges", b""))
        self._dwarf = _open(module)
        self._units = list(self._dwarf.iter_CUs())  # the libraries have none
        self._entries = [entry for unit in self._units for entry in unit.iter_DIEs() if entry.tag]
        self._types = Types(
            {
                attribute(entry, "name"): entry
                for entry in self._tagged("structure_type", "class_type", "union_type")
                if not attribute(entry, "declaration")
            },
            module.pointer_size,
        )

    def _tagged(self, *tags: str) -> Iterator[Entry]:
        return (entry for entry in self._entries if tag(entry) in tags)

    def signature(self, function: Function) -> tuple[list[Parameter], CType] | None:
        """Return a function's parameters, `this` among them, and the type of its result."""
        if (entry := self.functions.get(function.start)) is None:
            return None
        parameters = [
            Parameter(attribute(p, "name", ""), self._types.of(p), attribute(p, "decl_line", 0))
            for p in children(entry, "formal_parameter")
        ]
        return parameters, self._types.of(entry)

    @cached_property
    def functions(self) -> dict[int, Entry]:
        """The functions that were compiled with the user's files, by where they start."""
        defined = (e for e in self._tagged("subprogram") if "DW_AT_low_pc" in e.attributes)
        return {self._start(entry): entry for entry in defined}

    def _start(self, entry: Entry) -> int:
        return int(entry.attributes["DW_AT_low_pc"].value) + self._code_start

    @cached_property
    def variables(self) -> list[Variable]:
        found = {}
        for entry in self._tagged("variable"):
            location = entry.attributes.get("DW_AT_location")
            operations = location.value if location and isinstance(location.value, list) else []
            is_fixed = len(operations) == 1 + self._pointer_size
            if is_fixed and operations[0] == _ADDRESS_OPERATION and self._is_own(entry):
                address = int.from_bytes(bytes(operations[1:]), "little")
                names, placed = _names(entry), address if address < _DROPPED else None
                found[names, placed] = Variable(
                    names, self._types.of(entry), placed, is_constant(entry)
                )
        return list(found.values())

    @cached_property
    def enumerators(self) -> dict[str, Typed]:
        found: dict[str, Typed] = {}
        clashing = set()
        for entry in self._tagged("enumerator"):
            kind = self._types.read(entry.get_parent())
            if isinstance(kind, Leaf) and self._is_own(entry.get_parent(), named=False):
                value = Typed(
                    constant(attribute(entry, "const_value"), kind.scalar.sort), kind.scalar
                )
                for name in _names(entry):
                    if found.setdefault(name, value).plain != value.plain:
                        clashing.add(name)
        return {name: value for name, value in found.items() if name not in clashing}

    def _is_own(self, entry: Entry, *, named: bool = True) -> bool:
        if named and not attribute(entry, "name"):
            return False
        return self._files(entry.cu).get(attribute(entry, "decl_file")) is not None

    def place(self, trace: Sequence[int]) -> str | None:
        """Return, as file:line, the innermost of some instructions that is in a user's file."""
        addresses, places = self._lines
        for offset in trace:
            if trap := self._traps.get(offset):
                file = self._files(trap.cu).get(attribute(trap, "call_file"))
                found = f"{file.name}:{attribute(trap, 'call_line')}" if file else None
            else:
                found = places[bisect_right(addresses, offset - self._code_start) - 1]
            if found:
                return found
        return None

    def trap_reason(self, offset: int) -> str | None:
        """Return the sanitizer's own words for the trap at an instruction."""
        trap = self._traps.get(offset)
        return trap and attribute(trap, "name").split("$", 2)[2].split(" failed: ")[-1].strip()

    @cached_property
    def _traps(self) -> dict[int, Entry]:
        return {
            start: entry
            for entry in self._tagged("inlined_subroutine")
            if attribute(entry, "name", "").startswith(_TRAP_PREFIX)
            for start in self._starts(entry)
        }

    def _starts(self, entry: Entry) -> Iterator[int]:
        """Yield where each piece of some code starts: one check can have several traps."""
        if "DW_AT_low_pc" in entry.attributes:
            yield self._start(entry)
        elif ranges := entry.attributes.get("DW_AT_ranges"):
            base = self._start(entry.cu.get_top_DIE())
            form = "<QQ" if self._pointer_size == 8 else "<II"
            for start, end in struct.iter_unpack(form, self._ranges[ranges.value :]):
                if start == end == 0:
                    return
                yield base + start

    @cached_property
    def _lines(self) -> tuple[list[int], list[str | None]]:
        rows: dict[int, str | None] = {-1: None}
        for unit in self._units:
            files, dropped = self._files(unit), False
            for entry in self._dwarf.line_program_for_CU(unit).get_entries():
                if state := entry.state:
                    dropped |= state.address >= _DROPPED
                    file = None if state.end_sequence else files.get(state.file)
                    if not dropped and (state.line or not file):  # line 0 continues the last
                        rows[state.address] = f"{file.name}:{state.line}" if file else None
                    dropped &= not state.end_sequence
        return sorted(rows), [rows[address] for address in sorted(rows)]

    def _files(self, unit: Any) -> dict[int, Path]:
        return self._own_files[unit.cu_offset]

    @cached_property
    def _own_files(self) -> dict[int, dict[int, Path]]:
        """For each unit, each of its files that is neither ours nor the compiler's."""
        found = {}
        for unit in self._units:
            header = self._dwarf.line_program_for_CU(unit).header
            folders = [
                library_folder() / os.fsdecode(name) for name in (b"", *header.include_directory)
            ]
            paths = [folders[file.dir_index] / os.fsdecode(file.name) for file in header.file_entry]
            found[unit.cu_offset] = {
                index: path for index, path in enumerate(paths, 1) if is_users(path)
            }
        return found


def _open(module: Module) -> Any:
    dwarf = require("elftools.dwarf.dwarfinfo", extra="c", purpose="Questioning C or C++")
    sections: dict[str, Any] = {
        name: None
        for name in dwarf.DWARFInfo.__init__.__code__.co_varnames
        if name.endswith("_sec")
    }
    for name in ("info", "abbrev", "str", "line"):
        content = module.custom[f".debug_{name}"]
        described = dwarf.DebugSectionDescriptor(io.BytesIO(content), name, 0, len(content), 0)
        sections[f"debug_{name}_sec"] = described
    return dwarf.DWARFInfo(dwarf.DwarfConfig(True, "wasm", module.pointer_size), **sections)


def _names(entry: Entry) -> tuple[str, ...]:
    names = [attribute(entry, "name")]
    entry = referred(entry, "specification") or entry
    while (entry := entry.get_parent()) is not None:
        if tag(entry) in _SCOPES and (scope := attribute(entry, "name")):
            names.append(f"{scope}.{names[-1]}")
    return tuple(names)
