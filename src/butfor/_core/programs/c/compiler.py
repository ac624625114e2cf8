"""Compiles C and C++ to WebAssembly, with the clang in the ziglang package. Nothing is run."""

import os
import re
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from butfor._core.errors import InputError, suggest
from butfor._core.programs.c.confinement import confining_flags
from butfor._core.programs.wasm.module import Module
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.extras import require
from butfor._core.runtime.files import read_text
from butfor._core.runtime.progress import OnProgress, Progress

C_SUFFIXES = frozenset((".c", ".h"))
CPP_SUFFIXES = frozenset((".cpp", ".cc", ".cxx", ".c++", ".hpp", ".hh", ".hxx"))
STACK_BYTES = 2**20
MAX_COMPILE_SECONDS = 900  # the first compilation builds the libraries too

_HERE = Path(__file__).parent
_SLOW_SECONDS = 6
_MAX_ERROR_LINES = 12
_FLAGS = (
    "-target", "wasm32-wasi", "-mexec-model=reactor", "-O0", "-g", "-fstandalone-debug", "-w",
    "-fno-stack-protector", "-ffp-contract=off", "-fsanitize=undefined",
    "-fsanitize-trap=undefined", "-fkeep-persistent-storage-variables", "-fbracket-depth=2048",
    "-fno-color-diagnostics", f"-Wl,-z,stack-size={STACK_BYTES}", "-Wl,--export-table",
    *(f"-Wl,--export=butfor_{name}" for name in ("entry", "object", "console")),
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

    @cached_property
    def texts(self) -> dict[Path, str]:
        return {source: read_text(source) for source in self.sources}

    @cached_property
    def home(self) -> Path:
        """The file that defines the entry, or else the first."""
        name = re.sub("<.*>", "", self.entry).rpartition("::")[2]
        defining = (path for path, text in self.texts.items() if name in _FUNCTION.findall(text))
        return next(defining, self.sources[0])

    @property
    def units(self) -> list[Path]:
        """The files as the compiler gets them. The harness includes `home`."""
        others = [path for path in self.sources if path != self.home and path.suffix[1] != "h"]
        language = "cpp" if _is_cpp(self.home) else "c"
        return [_HERE / f"harness.{language}", *map(Path.resolve, others)]


def library_folder() -> Path:
    """Return the folder of the compiler, and of its own headers."""
    ziglang = require("ziglang", extra="c", purpose="Questioning C or C++")
    return Path(str(ziglang.__file__)).parent


def compile_module(build: Build, budget: Budget, progress: OnProgress) -> bytes:
    """Return the linked program. A function that no file defines becomes an import."""
    if not _ENTRY.fullmatch(build.entry):
        raise InputError(f"{build.home}: the entry {build.entry!r} is not the name of a function.")
    for definition in build.define:
        if not _DEFINITION.fullmatch(definition):
            raise InputError(f"{build.home}: define {definition!r} must be NAME or NAME=VALUE.")
    with tempfile.TemporaryDirectory(prefix="butfor-") as folder, budget.paused():
        target = Path(folder, "subject.wasm")
        command = [*_command(build), "-o", str(target)]
        errors = _run(command, build, budget, progress)
        if undefined := re.findall(r"undefined symbol: (.*)", errors):
            errors = _run([*command, "-Wl,--import-symbols"], build, budget, progress)
        if not target.exists():
            raise InputError(_explain(errors, build))
        content = target.read_bytes()
    imported = {function.name for function in Module(content).imports}
    # The linker puts a missing variable at address 0, where it would silently read as zero.
    for name in undefined:
        if (
            name not in imported
            and "(" not in name
            and "typeinfo" not in name
            and "cxx" not in name
        ):
            raise InputError(f"{build.home}: no file defines {name}. Add its file to `subject`.")
    return content


def is_compiled(path: Path) -> bool:
    return path.suffix.lower() in C_SUFFIXES | CPP_SUFFIXES


def _is_cpp(path: Path) -> bool:
    return path.suffix == ".C" or path.suffix.lower() in CPP_SUFFIXES


def _command(build: Build) -> list[str]:
    in_cpp = [_is_cpp(path) for path in build.units]
    return [
        str(library_folder() / "zig"),
        *(["c++", "-fno-access-control"] if any(in_cpp) else ["cc"]),
        *(["-std=gnu++20"] if all(in_cpp) else []),
        *_FLAGS,
        *(confining_flags(build.within, (library_folder(), _HERE)) if build.within else []),
        *(f"-I{folder.resolve()}" for folder in (*build.include, build.home.parent)),
        *(f"-D{definition}" for definition in build.define),
        f'-DBUTFOR_SOURCE="{build.home.resolve().as_posix()}"',
        f"-DBUTFOR_ENTRY={build.entry}",
        *map(str, build.units),
    ]


def _run(command: list[str], build: Build, budget: Budget, progress: OnProgress) -> str:
    """Run the compiler, and return what it says."""
    progress(Progress(f"Reading {build.home.name}"))
    start = time.monotonic()
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        cwd=library_folder(),  # its cache is keyed by the working folder too
        start_new_session=True,
    ) as process:
        try:
            while (seconds := time.monotonic() - start) < MAX_COMPILE_SECONDS:
                if budget.cancelled:
                    raise KeyboardInterrupt
                if seconds > _SLOW_SECONDS:
                    progress(Progress("Compiling. The first time builds the libraries: a minute"))
                with suppress(subprocess.TimeoutExpired):
                    return process.communicate(timeout=0.25)[1].decode(errors="replace")
        finally:
            if process.poll() is None:  # with the clang that it has started
                os.killpg(process.pid, signal.SIGKILL) if os.name == "posix" else process.kill()
    raise InputError(f"{build.home}: did not compile within {MAX_COMPILE_SECONDS} seconds.")


def _explain(errors: str, build: Build) -> str:
    for source in build.sources:
        errors = errors.replace(source.resolve().as_posix(), str(source))
    lines = [line for line in errors.splitlines() if not line.startswith("In file included")]
    first = next((line for line in lines if "error" in line), "")
    if ".o.d'" in first:  # all that zig passes on
        return f"{build.home}: does not compile: #embed: file not found."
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
