"""Finds where native builds of one program may differ, so that a run which gets there stops."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from butfor._core.programs.c.ir import Function, Instruction, Unit, type_of, value_of
from butfor._core.programs.c.toolchain import Target, is_users

_LONG_DOUBLE = "it computes in long double, whose precision differs between machines"
_WIDE_FIELD = "it computes with a bit-field of over 32 bits, for which compilers differ in the type"
_NAN_SIGN = "it reads the sign of a NaN, which differs between machines"

_MARKER = re.compile(r'# (\d+) "(.*)"')
_NOT_CODE = re.compile(r"""//.*|(?s:/\*.*?\*/)|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""")
# The compiler computes these by itself, so they leave no instruction to find.
_FOLDED = {
    r"(?<![\w.])(\d*\.\d*(e[-+]?\d+)?|\d+e[-+]?\d+|0x[\da-f.]+p[-+]?\d+)l\b": _LONG_DOUBLE,
    r"[(<] *long +double *[)>]|\bconst(expr)? +long +double +\w+ *=": _LONG_DOUBLE,
    r"\bdefault_random_engine\b": "it uses random numbers that differ between C++ libraries",
    r"\bsizeof *\( *std *::": "it uses the size of a class, which differs between C++ libraries",
}
_OF_THE_BUILD = re.compile(r"\b__(DATE|TIME|TIMESTAMP|VERSION|GNUC\w*|clang\w*)__\b")
_OF_THE_LIBRARY = re.compile(
    r"_ZNK?St3__1\d+(?:(?:vector|basic_string|unordered_\w+?)I.*\d(?=capacityB|bucket_countB))?"
    r"(hash(?=I)|[a-z_]+_distribution|shuffle|random_shuffle|sample|generate_canonical"
    r"|capacity|bucket_count|nth_element|partial_sort|partition(?=[BI])"
    r"|unordered_[a-z]+(?=I.*\dc?beginB)|[a-z]+_heap|priority_queue(?=I(?![a-y]N|NS_4pair)))"
)
_ARITHMETIC = frozenset(("add", "sub", "mul", "shl", "xor", "or", "and", "icmp", "udiv", "urem"))
_HARMLESS = re.compile(r"\s*(# *(pragma|define +\w+(\(.*?\))? *(__attribute__|__inline|$))|$)")

# How another compiler, or another machine of the same kind, would answer an #if.
_OTHER_COMPILER = {
    "__clang__": None, "__clang_major__": None, "__llvm__": None, "__GNUC__": 12,
    "_LIBCPP_VERSION": None, "__GLIBCXX__": 1, "__OPTIMIZE__": 1, "__SSE__": 1, "__SSE2__": 1,
    "__ELF__": 1, "linux": 1, "unix": 1, "__FLOAT128__": None, "__SIZEOF_FLOAT80__": 16,
}  # fmt: skip
_OTHER_MACHINES = re.compile(
    r"\b(__(arm|ARM|thumb|i386|riscv|mips|powerpc|PPC|xtensa|XTENSA|AVR|linux|unix)\w*|_WIN32)\b"
)


class Doubt(NamedTuple):
    file: Path
    line: int
    reason: str


def own_lines(preprocessed: str) -> dict[Path, list[tuple[int, str]]]:
    """Return the lines that each of the user's files adds to the preprocessor's output."""
    files: dict[str, list[tuple[int, str]] | None] = {}
    lines, number = None, 0
    for text in preprocessed.split("\n"):
        if marker := _MARKER.match(text):
            number, name = int(marker[1]), marker[2]
            if name not in files:
                files[name] = [] if name[:1] != "<" and is_users(_path(name)) else None
            lines = files[name]
            continue
        if lines is not None and text.strip():
            lines.append((number, text))
        number += 1
    return {_path(name): lines for name, lines in files.items() if lines is not None}


def _path(escaped: str) -> Path:
    raw = escaped.encode(errors="surrogateescape").decode("unicode_escape").encode("latin-1")
    return Path(raw.decode(errors="surrogateescape"))


def _code(text: str) -> str:
    return _NOT_CODE.sub(lambda found: "\n" * found[0].count("\n"), text)


def folded(lines: dict[Path, list[tuple[int, str]]]) -> Iterator[Doubt]:
    for file, numbered in lines.items():
        for number, text in numbered:
            for pattern, reason in _FOLDED.items():
                if re.search(pattern, _code(text), re.IGNORECASE):
                    yield Doubt(file, number, reason)


def other_build(texts: Sequence[str], target: Target, settled: Collection[str]) -> list[str]:
    """Return flags under which the macros that some files test have their other values."""
    directives = "\n".join(re.findall(r"(?m)^\s*#(?:.*\\\n)*.*", _code("\n".join(texts))))
    macros = {k: v for k, v in _OTHER_COMPILER.items() if re.search(rf"\b{k}\b", directives)}
    if target == "ilp32":
        macros |= {found[0]: 1 for found in _OTHER_MACHINES.finditer(directives)}
    return [f"-U{k}" if v is None else f"-D{k}={v}" for k, v in macros.items() if k not in settled]


def conditional(ours: str, theirs: str) -> Iterator[Doubt]:
    """Compare two builds' text, with their macros not expanded."""
    first, second = own_lines(ours), own_lines(theirs)
    for file in {**first, **second}:
        for number, text in sorted({*first.get(file, ())} ^ {*second.get(file, ())}):
            if not _HARMLESS.match(_code(text)):
                yield Doubt(file, number, "whether this is compiled depends on the compiler")


def built_in(file: Path, text: str) -> Iterator[Doubt]:
    for number, line in enumerate(_code(text).split("\n"), 1):
        if (found := _OF_THE_BUILD.search(line)) and not re.match(r"\s*#\s*(if|el)", line):
            yield Doubt(file, number, f"it uses {found[0]}, which differs between builds")


def add_stops(unit: Unit, doubts: Sequence[Doubt]) -> list[str]:
    """Instrument a unit. Return the instructions that note a doubt about the whole program."""
    spans = {function: span for function in unit.functions if (span := _span(unit, function))}
    wide = not unit.is_cpp and any(
        "DIFlagBitField" in node and 32 < int(unit.field(key, "size") or 0) < 64
        for key, node in unit.metadata.items()
    )
    has_math = any(re.match(r"declare .*(double|float) @", line) for line in unit.lines)
    for function in unit.functions:
        _watch_nans(unit, function)
        for one in function.body if function in spans else ():
            if reason := _unportable(one, wide=wide, has_math=has_math):
                one.before.append(one.call("doubt", "i32 1", unit.text(reason)))
            elif found := re.match(r"[us][lg][te] ptr ", one.rest * (one.opcode == "icmp")):
                first = one.operands[0][found.end() :]  # only within one object is there an order
                one.before.append(one.call("move", f"ptr {first}", f"ptr {one.operands[1]}"))
    whole = []
    for file, line, reason in doubts:
        around = [
            k for k, (own, first, last) in spans.items() if own == file and first <= line <= last
        ]
        for function in around:  # its line may have left no code, so the whole function stops
            place = f"!dbg !DILocation(line: {line}, scope: {function.scope})"
            call = f"  call void @butfor_doubt(i32 1, {unit.text(reason)}), {place}"
            function.body[0].after.append(call)
        if not around:
            whole.append(f"  store {unit.text(f'{file.name}:{line}: {reason}')}, ptr @butfor_state")
    return whole[:1]


def add_call_stops(units: Sequence[Unit]) -> None:
    """Stop at a call that no prototype has checked, if its arguments are not of the right types."""
    everywhere = {function.name: function for unit in units for function in unit.functions}
    for unit in units:
        defined = everywhere | {function.name: function for function in unit.functions}
        for one in (one for function in unit.functions for one in function.body if not unit.is_cpp):
            called = defined.get(one.callee)
            if called and "..." not in called.parameters:
                given, taken = (list(map(type_of, x)) for x in (one.operands, called.parameters))
                if given != taken:
                    reason = f"it calls {one.callee[1:]} with arguments of the wrong types"
                    one.before.append(one.call("doubt", "i32 1", unit.text(reason)))


def add_stops_at_globals(unit: Unit, absent: Collection[str], entry: str) -> None:
    """Stop where a global that no file defines is used, and give it a place, so that all links.

    One that the entry itself uses, or that another global points to, is left for the linker.
    """
    for name in {f"@{name}" for name in absent}:
        uses = [(x, one) for x in unit.functions for one in x.body if name in one.uses]
        lines = [i for i, line in enumerate(unit.lines) if re.search(rf"{name}\b(?!\.)", line)]
        is_needed = any(x.name == f"@{entry}" or one.opcode == "phi" for x, one in uses)
        if len(lines) == 1 and " = external " in unit.lines[lines[0]] and not is_needed:
            unit.lines[lines[0]] = f"{name} = internal global i8 0"
            reason = f"it uses {name[1:]}, which no file defines: add its file to `subject`"
            for _, one in uses:
                one.before.append(one.call("doubt", "i32 1", unit.text(reason)))


def _span(unit: Unit, function: Function) -> tuple[Path, int, int] | None:
    """Return the file of one of the user's functions, and its first and last line there."""
    if (file := unit.file_of(function)) is None:
        return None
    places = {place for one in function.body for place in re.findall(r"!dbg (!\d+)", one.rest)}
    first = int(unit.field(function.scope, "line") or 0)
    return file, first, max([first, *(int(unit.field(place, "line") or 0) for place in places)])


def _unportable(one: Instruction, *, wide: bool, has_math: bool) -> str | None:
    if one.opcode in ("alloca", "phi", "load", "store", "getelementptr"):
        return None
    if re.search(r"\bfp128\b", one.rest):
        return _LONG_DOUBLE
    computes = one.opcode in _ARITHMETIC or ".with.overflow." in one.callee
    if wide and computes and "i64" in one.rest and not one.name.startswith("%bf."):
        compares = one.opcode == "icmp" and not re.search(r", -\d", one.rest)
        is_field = any(name.startswith("%bf.") for name in one.uses)
        return _WIDE_FIELD if is_field and not compares else None
    if one.opcode == "ptrtoint" and not (one.is_sanitizers or one.name.startswith("%sub.ptr")):
        return "it uses an address as a number"
    if one.callee == "@__errno_location" and has_math:
        return "it uses errno, which math.h sets in some builds only"
    if found := _OF_THE_LIBRARY.match(one.callee[1:]):
        return f"it uses std::{found[1]}, whose result differs between C++ libraries"
    return None


def _watch_nans(unit: Unit, function: Function) -> None:
    for previous, one in zip(function.body, function.body[1:], strict=False):
        if one.opcode == "bitcast" and not previous.name.startswith("%isinf"):
            operand = one.rest.partition(" to ")[0]
        elif one.callee.startswith("@llvm.copysign."):
            operand = one.operands[1]
        else:
            continue
        if operand.startswith(("float ", "double ")):
            name = f"%butfor.{id(one)}"
            one.before += [
                f"  {name} = fcmp uno {operand}, {value_of(operand)}",
                f"  {name}.flag = zext i1 {name} to i32",
                one.call("doubt", f"i32 {name}.flag", unit.text(_NAN_SIGN)),
            ]
