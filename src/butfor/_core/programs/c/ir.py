"""A compiled file as LLVM's text, which is read and added to before it becomes WebAssembly.

This is no general parser: it knows what clang writes without optimizing.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from butfor._core.programs.c.toolchain import is_users

NAME = r'(?:[\w.$-]+|"[^"]*")'

_MARKS = re.compile(r'"[^"]*"|[][(){}<>, ]')
_HEAD = re.compile(rf"  (?:(%{NAME}) = )?(?:(?:must|no)?tail )?(\w+) ?(.*)", re.DOTALL)
_VALUE = re.compile(rf"(?:(?:getelementptr|inttoptr|ptrtoint) .*\)|[%@]{NAME}|\S+)$")
_CALLEE = re.compile(rf"([%@]{NAME})\(")
_LINES = re.compile(r"\n(?!    [^#]|  \])")  # a switch, an invoke or a landing pad has several


def split(text: str, separator: str = ",") -> Iterator[str]:
    """Cut a text at separators outside brackets and quotes. It ends at a bracket too many."""
    depth = start = 0
    for mark in _MARKS.finditer(text):
        depth += (mark[0] in "[({<") - (mark[0] in "])}>")
        if depth < 0:
            text = text[: mark.start()]
            break
        if not depth and mark[0] == separator:
            yield text[start : mark.start()].strip()
            start = mark.end()
    if text[start:].strip():
        yield text[start:].strip()


def value_of(operand: str) -> str:
    """Return an operand without its type and attributes."""
    found = _VALUE.search(operand)
    return found[0] if found else ""


def type_of(operand: str) -> str:
    return next(word for word in split(operand, " ") if not re.fullmatch(_MODIFIER, word))


_MODIFIER = "volatile|atomic|inbounds|nuw|nusw|nsw"


@dataclass(eq=False)
class Instruction:
    """Also a label, whose opcode is "label", and a record for debuggers, whose opcode is empty."""

    text: str
    name: str = ""
    opcode: str = ""
    rest: str = ""
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, text: str) -> "Instruction":
        if head := _HEAD.match(text):
            return cls(text, head[1] or "", "call" if head[2] == "invoke" else head[2], head[3])
        label = re.match(rf"({NAME}):", text)
        return cls(text, f"%{label[1]}", "label") if label else cls(text)

    @cached_property
    def callee(self) -> str:
        found = _CALLEE.search(self.rest) if self.opcode == "call" else None
        return found[1] if found else ""

    @cached_property
    def operands(self) -> list[str]:
        """With their types. Those of a call are its arguments."""
        text = self.rest.partition(f"{self.callee}(")[2] if self.callee else self.rest
        text = re.sub(r" (unordered|monotonic|acquire|release|seq_cst),", ",", text)
        return [part for part in split(text) if not part.startswith(("!", "align "))]

    @cached_property
    def uses(self) -> list[str]:
        return re.findall(rf"[%@]{NAME}", self.rest)

    @property
    def access(self) -> tuple[str, str] | None:
        """The type and the address of a load or a store."""
        if self.opcode not in ("load", "store"):
            return None
        return type_of(self.operands[0]), value_of(self.operands[1])

    @property
    def is_sanitizers(self) -> bool:
        return "!nosanitize" in self.rest

    def call(self, hook: str, *arguments: str) -> str:
        """Return a call of one of our functions, at this instruction's place in the source."""
        place = re.search(r", !dbg !\d+", self.rest)
        return f"  call void @butfor_{hook}({', '.join(arguments)}){place[0] if place else ''}"


@dataclass(eq=False)
class Function:
    head: str
    body: list[Instruction]

    @cached_property
    def name(self) -> str:
        found = _CALLEE.search(self.head, self.head.index("@"))
        assert found
        return found[1]

    @cached_property
    def parameters(self) -> list[str]:
        return list(split(self.head.partition(f"{self.name}(")[2]))

    @property
    def scope(self) -> str | None:
        found = re.search(r" !dbg (!\d+)", self.head)
        return found[1] if found else None


class Unit:
    """`lines` has all that is outside the functions. `word` is the type of a size."""

    def __init__(self, text: str, bits: int, *, is_cpp: bool) -> None:
        self.word, self.is_cpp = f"i{bits}", is_cpp
        self.lines: list[str] = []
        self.functions: list[Function] = []
        self._texts: dict[str, str] = {}
        lines = iter(_LINES.split(text))
        for line in lines:
            if line.startswith("define "):
                body = map(Instruction.read, iter(lines.__next__, "}"))
                self.functions.append(Function(line, list(body)))
            else:
                self.lines.append(line)
        self.metadata = dict(line.split(" = ", 1) for line in self.lines if line.startswith("!"))

    def field(self, node: str | None, name: str) -> str | None:
        """Return one field of a node of the debug information."""
        found = re.search(rf'\b{name}: ("[^"]*"|[^,)]+)', self.metadata.get(node or "", ""))
        return found[1] if found else None

    def file_of(self, function: Function) -> Path | None:
        """Return the user's file in which a function is written, if it is in one."""
        node = self.field(function.scope, "file")
        parts = [(self.field(node, key) or "").strip('"') for key in ("directory", "filename")]
        file = Path(*map(_unescaped, parts))
        return file if node and is_users(file) else None

    def text(self, content: str) -> str:
        """Return the operand for a string that is added to the program."""
        return f"ptr {self._texts.setdefault(content, f'@butfor.text{len(self._texts)}')}"

    def write(self) -> str:
        lines = list(self.lines)
        for function in self.functions:
            lines.append(function.head)
            lines += (x for one in function.body for x in (*one.before, one.text, *one.after))
            lines.append("}")
        for content, name in self._texts.items():
            codes = "".join(f"\\{byte:02X}" for byte in content.encode(errors="replace") + b"\0")
            lines.append(f'{name} = private constant [{len(codes) // 3} x i8] c"{codes}"')
        word = self.word
        hooks = {
            "doubt": "i32, ptr", "global": f"ptr, {word}, {word}", "local": f"ptr, {word}",
            "leave": "ptr, ptr", "move": "ptr, ptr", "use": f"ptr, {word}, i32",
        }  # fmt: skip
        declared = "\n".join(line for line in self.lines if line.startswith("declare "))
        lines += (
            f"declare void @butfor_{name}({parameters})"
            for name, parameters in hooks.items()
            if f"@butfor_{name}(" not in declared
        )
        return "\n".join([*lines, "@butfor_state = external global ptr", ""])


def _unescaped(text: str) -> str:
    raw = re.sub(rb"\\(\\|[0-9A-F]{2})", _byte, text.encode())
    return raw.decode(errors="surrogateescape")


def _byte(escape: re.Match[bytes]) -> bytes:
    return b"\\" if escape[1] == b"\\" else bytes([int(escape[1], 16)])
