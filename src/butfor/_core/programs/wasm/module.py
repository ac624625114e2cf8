"""The parts of a WebAssembly module that its execution needs. It comes from our own compiler."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

PAGE = 65_536
I32, I64, F32, F64 = 0x7F, 0x7E, 0x7D, 0x7C
SIZES = {I32: 4, I64: 8, F32: 4, F64: 8}

_Item = TypeVar("_Item")


class Reader:
    def __init__(self, content: bytes, start: int = 0) -> None:
        self.content, self.at = content, start

    def byte(self) -> int:
        self.at += 1
        return self.content[self.at - 1]

    def take(self, count: int) -> bytes:
        self.at += count
        return self.content[self.at - count : self.at]

    def number(self, *, signed: bool = False) -> int:
        """Read an integer in LEB128."""
        value = shift = 0
        while True:
            byte = self.byte()
            value |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                return value - (1 << shift) if signed and byte & 0x40 else value

    def text(self) -> str:
        return self.take(self.number()).decode(errors="replace")

    def many(self, read: Callable[[], _Item]) -> list[_Item]:
        return [read() for _ in range(self.number())]

    def initializer(self) -> int:
        """Read the constant expression that places a segment, or starts a global."""
        _, value, _ = self.byte(), self.number(signed=True), self.byte()
        return value


class Signature(NamedTuple):
    parameters: bytes  # one type in each byte
    results: bytes


@dataclass(eq=False)
class Function:
    signature: Signature
    name: str = ""
    start: int = 0  # its code's place in the file; 0 for an import
    end: int = 0


class Module:
    def __init__(self, content: bytes) -> None:
        self.content = content
        self.signatures: list[Signature] = []
        self.functions: list[Function] = []
        self.imports: list[Function] = []
        self.table: dict[int, Function] = {}
        self.globals: list[int] = []  # the first is the stack pointer
        self.custom: dict[str, bytes] = {}
        self.pointer_size = 4
        self.code_start = 0  # debug information counts from here
        reader = Reader(content, 8)
        while reader.at < len(content):
            kind, size = reader.byte(), reader.number()
            self._read_section(kind, Reader(content, reader.at), reader.at + size)
            reader.at += size
        self._read_names(Reader(self.custom.get("name", b"")))

    def _read_section(self, kind: int, reader: Reader, end: int) -> None:
        if kind == 0:
            name = reader.text()
            self.custom[name] = self.content[reader.at : end]
        elif kind == 10:
            self.code_start = reader.at
            reader.number()
            for function in self.functions[len(self.imports) :]:
                size = reader.number()
                function.start, function.end = reader.at, reader.at + size
                reader.at += size
        elif kind in (1, 2, 3, 5, 6, 9):
            reader.many(lambda: self._read_entry(kind, reader))

    def _read_entry(self, section: int, reader: Reader) -> None:
        match section:
            case 1:
                reader.byte()
                parameters = reader.take(reader.number())
                self.signatures.append(Signature(parameters, reader.take(reader.number())))
            case 2:  # the linker imports nothing but functions
                _, name, _ = reader.text(), reader.text(), reader.byte()
                self.imports.append(Function(self.signatures[reader.number()], name))
                self.functions.append(self.imports[-1])
            case 3:
                self.functions.append(Function(self.signatures[reader.number()]))
            case 5:
                self.pointer_size = 8 if reader.byte() & 4 else 4
            case 6:
                reader.take(2)
                self.globals.append(reader.initializer())
            case 9:
                _, first = reader.number(), reader.initializer()
                for slot, index in enumerate(reader.many(reader.number), first):
                    self.table[slot] = self.functions[index]

    def _read_names(self, reader: Reader) -> None:
        while reader.at < len(reader.content):
            kind, section = reader.byte(), Reader(reader.take(reader.number()))
            for _ in range(section.number() if kind == 1 else 0):
                function, name = self.functions[section.number()], section.text()
                function.name = function.name or name
