"""Compiles C and C++ to WebAssembly, with the clang in the ziglang package. Nothing is run."""

import hashlib
import json
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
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
from butfor._core.programs.naming import CPP_SUFFIXES
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.files import read_text, write_atomically
from butfor._core.runtime.progress import OnProgress, Progress

STACK_BYTES = 2**20
REGISTER = "butfor_register"  # starts the name of the function that lists each file's globals

_MAX_ERROR_LINES = 12
_FLAGS = (
    "-O0", "-g", "-fstandalone-debug", "-fno-stack-protector", "-fsanitize=undefined",
    "-fsanitize-trap=undefined", "-fno-sanitize=pointer-overflow", "-fno-discard-value-names",
    "-fkeep-persistent-storage-variables", "-fbracket-depth=2048", "-fno-color-diagnostics",
)  # fmt: skip
# gcc took these with a warning until its release 14, and much C still relies on that.
_OLD_C = ("implicit-function-declaration", "implicit-int", "int-conversion", "return-mismatch",
          "incompatible-pointer-types", "incompatible-function-pointer-types")  # fmt: skip
_CALLED_EARLY = re.compile(
    r"conflicting types for '(\w+)'\n.*\bvoid\s+\1\b.*\n.*\n.*previous implicit"
)
_LINKER_FLAGS = (
    "--no-entry", "--stack-first", "-z", f"stack-size={STACK_BYTES}", "--export-table",
    "--import-undefined",
    *(f"--export=butfor_{name}" for name in ("entry", "object", "console", "setup")),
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
    flags: Mapping[Path, tuple[str, ...]] = field(default_factory=dict)  # of each source
    setup: tuple[str, ...] = ()

    @cached_property
    def texts(self) -> dict[Path, str]:
        return {source: read_text(source) for source in self.sources}

    @cached_property
    def home(self) -> Path:
        """The file that defines the entry, or else the first."""
        name = re.sub("<.*>", "", self.entry).rpartition("::")[2]
        defining = (path for path, text in self.texts.items() if name in _FUNCTION.findall(text))
        return next(defining, self.sources[0])

    def flags_of(self, unit: Path) -> list[str]:
        flags = self.flags.get(self.home.resolve() if unit.parent == RUNTIME else unit, ())
        return [x for x in flags if not x.startswith("-std=") or ("++" in x) == _is_cpp(unit)]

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
        job.prepare_setup()
        expanded = [job.clang(unit, "-E") for unit in build.units]
        lines = list(map(portability.own_lines, expanded))
        # A #line directive can name any file, which is then not one that was read.
        files = [[file for file in own if build.may_read(file)] for own in lines]
        doubts = [
            [*portability.folded(own), *job.doubts_of_builds(unit, read)]
            for unit, own, read in zip(build.units, lines, files, strict=True)
        ]
        settings = build.target, list(map(build.flags_of, build.units))
        key = repr((_own_code(), settings, expanded, doubts)).encode(errors="surrogateescape")
        cached = cache_of_builds() / f"{hashlib.sha256(key).hexdigest()}.wasm"
        if not cached.exists():
            write_atomically(cached, job.link(doubts))
        return Compiled(cached.read_bytes(), tuple(sorted({x for read in files for x in read})))


@cache
def _own_code() -> list[bytes]:
    """Return what decides which checks are added: a program built with others is not reused."""
    return [file.read_bytes() for file in sorted(RUNTIME.parent.glob("*.py"))]


def _is_cpp(path: Path) -> bool:
    return path.suffix == ".C" or path.suffix.lower() in CPP_SUFFIXES


@dataclass
class _Job:
    build: Build
    tools: Toolchain
    folder: Path
    setup: str = ""

    def _output(self, arguments: Sequence[str | Path], name: str) -> Path:
        succeeded, said = self.tools.run([*arguments, "-o", name], self.folder)
        if not succeeded:
            raise InputError(_explain(said, self.build))
        return self.folder / name

    @cached_property
    def _flags(self) -> list[str]:
        build, own = self.build, (library_folder(), RUNTIME, self.folder)
        return [
            *_FLAGS,
            *(_confining(build.within, own, self.folder) if build.within else []),
            *(f"-I{folder.resolve()}" for folder in (*build.include, build.home.parent)),
            *(f"-D{definition}" for definition in build.define),
            f'-DBUTFOR_SOURCE="{build.home.resolve().as_posix()}"',
            f"-DBUTFOR_ENTRY={build.entry}",
        ]

    def _command(self, unit: Path, *flags: str) -> list[str | Path]:
        cpp, tools = _is_cpp(unit), self.tools
        language = (
            ["-xc++", "-fno-access-control"] if cpp else ["-xc", *(f"-Wno-{x}" for x in _OLD_C)]
        )
        own = [*self._flags, *self.build.flags_of(unit), f"-DBUTFOR_SETUP={self.setup}"]
        return [*tools.clang, *language, *tools.platform(cpp=cpp), *own, *flags, unit]

    def clang(self, unit: Path, *flags: str) -> str:
        """Return the text that the compiler makes of one file."""
        succeeded, said = self.tools.run([*self._command(unit, *flags), "-o", "text"], self.folder)
        if (
            not succeeded
            and (early := _CALLED_EARLY.findall(said))
            and not flags[-1].startswith("-Dbutfor")
        ):
            # Unlike clang, gcc lets a function with no result be called before it is declared.
            declared = " ".join(f"void {name}();" for name in early)
            (self.folder / "early.h").write_text(declared)
            return self.clang(
                unit, *flags, "-include", str(self.folder / "early.h"), "-Dbutfor_early"
            )
        if not succeeded:
            raise InputError(_explain(said, self.build))
        return (self.folder / "text").read_text("utf-8", "surrogateescape")

    def prepare_setup(self) -> None:
        """Turn the case's setup into a function's body, in which the entry's parameters exist."""
        lines = (line.strip().removesuffix(";") for line in self.build.setup)
        code = " ".join(
            f"{' '.join(line.splitlines())}{'()' * bool(_ENTRY.fullmatch(line))};" for line in lines
        )
        first, last = [], []
        for index, (name, kind) in enumerate(
            self._parameters() if re.search(r"\([^)]|=", code) else ()
        ):
            if not (name and re.search(rf"(?<![\w.>]){name}\b(?!\s*\()", code)):
                continue
            bare = re.sub(r"\b(const|restrict|__restrict)\b", "", kind).strip()
            first.append(f"static __typeof__({bare.rstrip('&')}) {name};")
            if bare.endswith("*") and not re.search(
                rf"&\s*{name}\b(?!\s*->)|(?<!\*)\b{name}\s*=[^=]", code
            ):
                first.append(f"static __typeof__(*{name}) butfor_{index};")
                last.append(f"{name} = &butfor_{index};")
            if bare.endswith("&"):
                first.append(f"static void *butfor_{index} = &{name};")
            last.append(
                f"butfor_given[{index}] = &{f'butfor_{index}' if bare.endswith('&') else name};"
            )
        self.setup = " ".join([*first, *last, "{", code, "}"])

    def _parameters(self) -> list[tuple[str, str]]:
        """Return the name of each parameter of the entry, and its type as it is spelled."""
        name = re.sub("<.*>", "", self.build.entry)
        dump = ("-fsyntax-only", "-Xclang", "-ast-dump=json", "-Xclang", f"-ast-dump-filter={name}")
        _, said = self.tools.run(self._command(self.build.units[0], *dump), self.folder)
        for start in re.finditer(r"(?m)^\{$", said):
            node = json.JSONDecoder().raw_decode(said, start.start())[0]
            kinds = [part.get("kind") for part in node.get("inner", ())]
            if node.get("name") == name.rpartition("::")[2] and "CompoundStmt" in kinds:
                given = (part for part in node["inner"] if part.get("kind") == "ParmVarDecl")
                return [
                    (
                        x.get("name", ""),
                        (
                            x["type"].get("desugaredQualType", "").endswith("*")
                            and x["type"]["desugaredQualType"]
                        )
                        or x["type"]["qualType"],
                    )
                    for x in given
                ]
        return []

    def doubts_of_builds(self, unit: Path, files: Sequence[Path]) -> Iterator[portability.Doubt]:
        texts = [file.read_text("utf-8", "replace") for file in files]
        for file, text in zip(files, texts, strict=True):
            yield from portability.built_in(file, text)
        stated = (flag[2:] for flag in self.build.flags_of(unit) if flag.startswith(("-D", "-U")))
        settled = {definition.partition("=")[0] for definition in (*self.build.define, *stated)}
        if other := portability.other_build(texts, self.build.target, settled):
            ours = self.clang(unit, "-E", "-fdirectives-only")
            try:
                theirs = self.clang(unit, "-E", "-fdirectives-only", *other)
            except InputError:  # that build needs headers of its own, so all of it is in doubt
                theirs = ""
            yield from portability.conditional(ours, theirs)

    def link(
        self, doubts: Sequence[Sequence[portability.Doubt]], absent: Sequence[str] = ()
    ) -> bytes:
        """`absent` has the globals that no file defines. Only a run that uses one is stopped."""
        tools = self.tools
        units = [
            Unit(self.clang(path, "-S", "-emit-llvm"), tools.bits, is_cpp=_is_cpp(path))
            for path in self.build.units
        ]
        add_order_stops(units)
        portability.add_call_stops(units)
        for unit in units:
            portability.add_stops_at_globals(unit, absent, self.build.entry)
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
        command = [*linker, *objects, *whole, *libraries, "--error-limit=0", "-o", "linked"]
        succeeded, said = tools.run(command, self.folder)
        if succeeded:
            return (self.folder / "linked").read_bytes()
        if absent or not (found := re.findall(r"undefined symbol: (\w+)", said)):
            raise InputError(_explain(said, self.build))
        return self.link(doubts, found)


def _explain(errors: str, build: Build) -> str:
    for source in build.sources:
        errors = errors.replace(source.resolve().as_posix(), str(source))
    lines = [line for line in errors.splitlines() if not line.startswith("In file included")]
    first = next((line for line in lines if "error" in line), "")
    if missing := re.search(r"undefined symbol: (.*)", first):
        return f"{build.home}: no file defines {missing[1]}. Add its file to `subject`."
    if build.setup and re.match(r".*\bharness\.c", first) and "BUTFOR_SETUP" in errors:
        return f"{build.home}: the setup does not compile:{first.partition('error:')[2]}."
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
