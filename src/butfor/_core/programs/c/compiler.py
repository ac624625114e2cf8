"""Compiles C and C++ to WebAssembly, with the clang in the ziglang package. Nothing is run."""

import hashlib
import json
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from butfor._core.errors import InputError, suggest
from butfor._core.programs.c import portability
from butfor._core.programs.c.bounds import add_checks
from butfor._core.programs.c.ir import Unit
from butfor._core.programs.c.order import add_order_stops
from butfor._core.programs.c.toolchain import (
    RUNTIME,
    Target,
    Toolchain,
    cache_of_builds,
    library_folder,
)
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.files import read_text, write_atomically
from butfor._core.runtime.progress import OnProgress, Progress

C_SUFFIXES = frozenset((".c", ".h"))
CPP_SUFFIXES = frozenset((".cpp", ".cc", ".cxx", ".c++", ".hpp", ".hh", ".hxx"))
STACK_BYTES = 2**20
REGISTER = "butfor_register"  # starts the name of the function that lists each file's globals

_MAX_ERROR_LINES = 12
_FLAGS = (
    "-O0", "-g", "-fstandalone-debug", "-fno-stack-protector", "-fsanitize=undefined",
    "-fsanitize-trap=undefined", "-fno-sanitize=pointer-overflow", "-fno-discard-value-names",
    "-fkeep-persistent-storage-variables", "-fbracket-depth=2048", "-fno-color-diagnostics",
)  # fmt: skip
_LINKER_FLAGS = (
    "--no-entry", "--stack-first", "-z", f"stack-size={STACK_BYTES}", "--export-table",
    "--import-undefined", *(f"--export=butfor_{name}" for name in ("entry", "object", "console")),
)  # fmt: skip
_ENTRY = re.compile(r"(::)?\w+(<[\w\s,:<>]*>)?(::\w+(<[\w\s,:<>]*>)?)*")
_DEFINITION = re.compile(r"[A-Za-z_]\w*(=[^\n]*)?")
_FUNCTION = re.compile(r"\b([A-Za-z_]\w*)\s*\([^;{}()]*(?:\([^;{}()]*\)[^;{}()]*)*\)[\w\s]*\{")


@dataclass(frozen=True)
class Build:
    """What to compile: the files, the function to question, and the preprocessor's settings."""

    sources: tuple[Path, ...]
    entry: str
    include: tuple[Path, ...] = ()
    define: tuple[str, ...] = ()
    within: Path | None = None  # the only folder that the compiler may read, besides its own
    target: Target = "lp64"

    @cached_property
    def texts(self) -> dict[Path, str]:
        return {source: read_text(source) for source in self.sources}

    @cached_property
    def home(self) -> Path:
        """The file that defines the entry, or else the first."""
        name = re.sub("<.*>", "", self.entry).rpartition("::")[2]
        defining = (path for path, text in self.texts.items() if name in _FUNCTION.findall(text))
        return next(defining, self.sources[0])

    def may_read(self, file: Path) -> bool:
        inside = not self.within or file.resolve().is_relative_to(self.within.resolve())
        return inside and file.is_absolute() and file.is_file()

    @property
    def units(self) -> list[Path]:
        """The files as the compiler gets them. The harness includes `home`."""
        others = [path for path in self.sources if path != self.home and path.suffix[1] != "h"]
        language = "cpp" if _is_cpp(self.home) else "c"
        return [RUNTIME / f"harness.{language}", *map(Path.resolve, others)]


class Compiled(NamedTuple):
    content: bytes
    files: tuple[Path, ...]  # all that the compiler read of the user's


def compile_module(build: Build, budget: Budget, progress: OnProgress) -> Compiled:
    """Return the linked program. A function that no file defines becomes an import."""
    if not _ENTRY.fullmatch(build.entry):
        raise InputError(f"{build.home}: the entry {build.entry!r} is not the name of a function.")
    for definition in build.define:
        if not _DEFINITION.fullmatch(definition):
            raise InputError(f"{build.home}: define {definition!r} must be NAME or NAME=VALUE.")
    progress(Progress(f"Reading {build.home.name}"))
    with tempfile.TemporaryDirectory(prefix="butfor-") as folder, budget.paused():
        job = _Job(build, Toolchain(build.target, budget, progress), Path(folder))
        expanded = [job.clang(unit, "-E") for unit in build.units]
        lines = list(map(portability.own_lines, expanded))
        # A #line directive can name any file, which is then not one that was read.
        files = [[file for file in own if build.may_read(file)] for own in lines]
        doubts = [
            [*portability.folded(own), *job.doubts_of_builds(unit, read)]
            for unit, own, read in zip(build.units, lines, files, strict=True)
        ]
        key = repr((_own_code(), build.target, expanded, doubts)).encode(errors="surrogateescape")
        cached = cache_of_builds() / f"{hashlib.sha256(key).hexdigest()}.wasm"
        if not cached.exists():
            write_atomically(cached, job.link(doubts))
        return Compiled(cached.read_bytes(), tuple(sorted({x for read in files for x in read})))


@cache
def _own_code() -> list[bytes]:
    """Return what decides which checks are added: a program built with others is not reused."""
    return [file.read_bytes() for file in sorted(RUNTIME.parent.glob("*.py"))]


def is_compiled(path: Path) -> bool:
    return path.suffix.lower() in C_SUFFIXES | CPP_SUFFIXES


def _is_cpp(path: Path) -> bool:
    return path.suffix == ".C" or path.suffix.lower() in CPP_SUFFIXES


@dataclass(frozen=True)
class _Job:
    build: Build
    tools: Toolchain
    folder: Path

    def _output(self, arguments: Sequence[str | Path], name: str) -> Path:
        succeeded, said = self.tools.run([*arguments, "-o", name], self.folder)
        if not succeeded:
            raise InputError(_explain(said, self.build))
        return self.folder / name

    @cached_property
    def _flags(self) -> list[str]:
        build, own = self.build, (library_folder(), RUNTIME)
        return [
            *_FLAGS,
            *(_confining(build.within, own, self.folder) if build.within else []),
            *(f"-I{folder.resolve()}" for folder in (*build.include, build.home.parent)),
            *(f"-D{definition}" for definition in build.define),
            f'-DBUTFOR_SOURCE="{build.home.resolve().as_posix()}"',
            f"-DBUTFOR_ENTRY={build.entry}",
        ]

    def clang(self, unit: Path, *flags: str) -> str:
        """Return the text that the compiler makes of one file."""
        cpp, tools = _is_cpp(unit), self.tools
        language = ["-xc++", "-fno-access-control"] if cpp else ["-xc"]
        command = [*tools.clang, *language, *tools.platform(cpp=cpp), *self._flags, *flags]
        return self._output([*command, unit], "text").read_text("utf-8", "surrogateescape")

    def doubts_of_builds(self, unit: Path, files: Sequence[Path]) -> Iterator[portability.Doubt]:
        texts = [file.read_text("utf-8", "replace") for file in files]
        for file, text in zip(files, texts, strict=True):
            yield from portability.built_in(file, text)
        settled = {definition.partition("=")[0] for definition in self.build.define}
        if other := portability.other_build(texts, self.build.target, settled):
            ours = self.clang(unit, "-E", "-fdirectives-only")
            try:
                theirs = self.clang(unit, "-E", "-fdirectives-only", *other)
            except InputError:  # that build needs headers of its own, so all of it is in doubt
                theirs = ""
            yield from portability.conditional(ours, theirs)

    def link(self, doubts: Sequence[Sequence[portability.Doubt]]) -> bytes:
        tools = self.tools
        units = [
            Unit(self.clang(path, "-S", "-emit-llvm"), tools.bits, is_cpp=_is_cpp(path))
            for path in self.build.units
        ]
        add_order_stops(units)
        objects = []
        for index, (unit, found) in enumerate(zip(units, doubts, strict=True)):
            name, start = f"{REGISTER}{index}", portability.add_stops(unit, found)
            head = f'define void @{name}() "wasm-export-name"="{name}" {{'
            start += add_checks(unit)
            text = "\n".join([unit.write(), head, *start, "  ret void", "}", ""])
            (self.folder / "unit.ll").write_text(text, "utf-8", "surrogateescape")
            objects.append(self._output([*tools.clang, "-O0", "-c", "unit.ll"], f"{index}.o"))
        # Of two weak definitions the linker takes the first, so ours come before the libraries'.
        runtime, *libraries = tools.libraries(cpp=any(unit.is_cpp for unit in units))
        linker = ["wasm-ld", f"-mwasm{tools.bits}", *_LINKER_FLAGS]
        whole: list[str | Path] = ["--whole-archive", runtime, "--no-whole-archive"]
        return self._output([*linker, *objects, *whole, *libraries], "linked").read_bytes()


def _explain(errors: str, build: Build) -> str:
    for source in build.sources:
        errors = errors.replace(source.resolve().as_posix(), str(source))
    lines = [line for line in errors.splitlines() if not line.startswith("In file included")]
    first = next((line for line in lines if "error" in line), "")
    if missing := re.search(r"undefined symbol: (.*)", first):
        return f"{build.home}: no file defines {missing[1]}. Add its file to `subject`."
    if not re.match(r".*\bharness\.c(pp)?:\d+", first) or "expected" in first:
        own = lines[: next((i for i, x in enumerate(lines) if i and "harness.c" in x), None)]
        return "\n".join([f"{build.home}: does not compile.", *own[:_MAX_ERROR_LINES]])
    if "no matching function" in first or "overloaded" in first:
        return (
            f"{build.home}: {build.entry!r} is overloaded, or a template. Give its arguments, as "
            f"in {build.entry}<float>, or name a function that calls it."
        )
    known = {name for text in build.texts.values() for name in _FUNCTION.findall(text)}
    known -= {"if", "for", "while", "switch"}
    name = build.entry.rpartition("::")[2]
    hint = suggest(name, sorted(known)) if known else ""
    if name in known:
        hint = f"Name its class or namespace too, as in Name::{name}."
    return f"{build.home}: has no function {build.entry!r}. {hint}".strip()


def _confining(folder: Path, also: Iterable[Path], scratch: Path) -> list[str]:
    """Return flags under which clang sees a file system that has only these folders.

    That covers #include and #embed however they are spelled. The assembler reads files by itself,
    so inline assembly is refused.
    """
    root = folder.resolve()
    for path in root.rglob("*"):
        if not (path.resolve().is_relative_to(root) and (path.is_file() or path.is_dir())):
            raise InputError(f"{path}: is a device, or a link that leaves the case's folder.")
    visible = (path.as_posix() for path in (root, *also))
    roots = [
        {"type": "directory-remap", "name": path, "external-contents": path} for path in visible
    ]
    overlay = json.dumps(
        {"version": 0, "redirecting-with": "redirect-only", "roots": roots}, ensure_ascii=False
    )
    write_atomically(scratch / "overlay.yaml", overlay)
    return ["-Xclang", "-ivfsoverlay", "-Xclang", f"{scratch}/overlay.yaml", "-fno-gnu-inline-asm"]
