"""The compiler of the ziglang package, set up for one data model, and the libraries for that.

Programs are compiled to WebAssembly against the headers of glibc, so that their types and macros
are those of Linux. The libraries are built once, from the sources that come with the compiler.
"""

import hashlib
import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from platformdirs import user_cache_path

from butfor._core.errors import ButforError, InputError
from butfor._core.programs.wasm.objects import MARGIN
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.extras import require
from butfor._core.runtime.progress import OnProgress, Progress
from butfor._core.smt.elementary import BOUNDS

Target = Literal["lp64", "ilp32"]

RUNTIME = Path(__file__).parent / "runtime"
MAX_COMPILE_SECONDS = 900
HOST_PREFIX = "butfor_host_"

# The functions of math.h that this machine's own library computes, and how many arguments each has.
FROM_HOST = {
    name: 2 if name in ("atan2", "pow", "hypot", "fmod") else 1
    for name in (*BOUNDS, "tgamma", "lgamma")
}

_LINUX = "__x86_64__ __x86_64 __amd64__ __amd64 __linux__ __linux __gnu_linux__ __unix__ __unix"
_WASM = "__wasm__ __wasm __wasm32__ __wasm32 __wasm64__ __wasm64"
_GLIBC = ("x86-linux-gnu", "generic-glibc", "x86-linux-any", "any-linux-any")
_LIBCPP = (
    "ABI_VERSION=1", "ABI_NAMESPACE=__1", "HAS_THREADS=0", "HAS_MONOTONIC_CLOCK", "HAS_TERMINAL",
    "HAS_MUSL_LIBC=0", "HAS_VENDOR_AVAILABILITY_ANNOTATIONS=0", "HAS_FILESYSTEM", "HAS_UNICODE",
    "HAS_RANDOM_DEVICE", "HAS_LOCALIZATION", "HAS_WIDE_CHARACTERS", "PSTL_BACKEND_SERIAL",
    "DISABLE_VISIBILITY_ANNOTATIONS", "HARDENING_MODE=_LIBCPP_HARDENING_MODE_FAST",
    "ASSERTION_SEMANTIC_DEFAULT=_LIBCPP_ASSERTION_SEMANTIC_QUICK_ENFORCE",
)  # fmt: skip
_ZIG_SOURCES = ("ctype", "inttypes", "math", "stdlib", "string", "strings", "wchar")
_MUSL_SOURCES = {
    "ctype": "__ctype_b_loc __ctype_tolower_loc __ctype_toupper_loc",
    "internal": "floatscan intscan shgetc",
    "locale": "strtod_l",
    "math": "__fpclassify __fpclassifyf __fpclassifyl __signbit __signbitf __signbitl ilogb ilogbf "
    "ldexp ldexpf llrint llrintf llround llroundf logb logbf nextafter nextafterf remainder "
    "remainderf remquo remquof scalbn scalbnf scalbnl",
    "stdio": "__toread __towrite __uflow asprintf snprintf sprintf sscanf vasprintf "
    "vfprintf vfscanf vsnprintf vsprintf vsscanf",
    "stdlib": "atof strtod",
}
_CPP_SOURCES = {
    "libcxx": "algorithm any bind call_once charconv error_category exception functional hash ios "
    "fstream regex "
    "ios.instantiations iostream locale memory new new_handler new_helpers optional ostream "
    "stdexcept string system_error typeinfo valarray variant vector ryu/d2fixed ryu/d2s ryu/f2s",
    "libcxxabi": "cxa_guard cxa_virtual private_typeinfo stdlib_exception stdlib_stdexcept "
    "stdlib_typeinfo",
}


def library_folder() -> Path:
    """Return the folder of the compiler, and of its own headers."""
    ziglang = require("ziglang", extra="c", purpose="Questioning C or C++")
    return Path(str(ziglang.__file__)).parent


def is_users(file: Path) -> bool:
    return not (file.is_relative_to(library_folder()) or file.is_relative_to(RUNTIME))


@cache
def cache_of_builds() -> Path:
    """Return a folder whose name changes with the compiler, and with how libraries are built."""
    compiler = library_folder() / "zig"
    digest = hashlib.sha256(f"{compiler.stat().st_size} {MARGIN} {FROM_HOST}".encode())
    for file in sorted([Path(__file__), *RUNTIME.rglob("*.[ch]*")]):
        digest.update(file.read_bytes())
    folder = user_cache_path("butfor", appauthor=False) / "c" / digest.hexdigest()[:16]
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: cannot be written: {error.strerror}.") from error
    return folder


@dataclass(frozen=True)
class Toolchain:
    target: Target
    budget: Budget
    progress: OnProgress

    @property
    def bits(self) -> int:
        return 64 if self.target == "lp64" else 32

    @property
    def clang(self) -> list[str]:
        return ["clang", "-target", f"wasm{self.bits}", "-w", "-ffp-contract=off"]

    def platform(self, *, cpp: bool) -> list[str]:
        """Return the flags for the headers and macros that a program sees."""
        lib = library_folder() / "lib"
        folders = [RUNTIME / "include", lib / "libcxx/include", lib / "libcxxabi/include"] * cpp
        folders += [lib / "include", *(lib / "libc/include" / name for name in _GLIBC)]
        return [
            *("-nostdinc", "-D__GLIBC_MINOR__=36", *(f"-isystem{folder}" for folder in folders)),
            *(f"-U{name}" for name in _WASM.split()),
            *(f"-D{name}" for name in _LINUX.split() if self.target == "lp64"),
            *(["-std=gnu++20", "-D_GNU_SOURCE", *(f"-D_LIBCPP_{x}" for x in _LIBCPP)] * cpp),
        ]

    def run(self, arguments: Sequence[str | Path], folder: Path) -> tuple[bool, str]:
        """Run one of the compiler's commands. Return whether it succeeded, and what it says."""
        start = time.monotonic()
        with subprocess.Popen(
            [library_folder() / "zig", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd=folder,
            start_new_session=True,
        ) as process:
            try:
                while time.monotonic() - start < MAX_COMPILE_SECONDS:
                    if self.budget.cancelled:
                        raise KeyboardInterrupt
                    with suppress(subprocess.TimeoutExpired):
                        said = process.communicate(timeout=0.25)[0].decode(errors="replace")
                        return not process.returncode, said
            finally:
                if process.poll() is None:  # with the clang that it has started
                    os.killpg(process.pid, signal.SIGKILL) if os.name == "posix" else process.kill()
        return False, f"error: it did not finish within {MAX_COMPILE_SECONDS} seconds"

    def libraries(self, *, cpp: bool) -> list[Path]:
        """Return the archives to link, our own first. Each is built when it is first needed."""
        recipes = {"runtime": self._runtime, "c": self._c_library, "c++": self._cpp_library}
        recipes = dict(list(recipes.items())[: 2 + cpp])
        archives = [cache_of_builds() / f"lib{name}-{self.target}.a" for name in recipes]
        for archive, recipe in zip(archives, recipes.values(), strict=True):
            if archive.exists():
                continue
            self.progress(Progress("Building the libraries, once: up to a minute"))
            with tempfile.TemporaryDirectory(dir=archive.parent) as name:
                folder = Path(name)
                for command in recipe(folder):
                    self._must_run(command, folder)
                self._must_run(["ar", "rcs", archive.name, *sorted(folder.glob("*.o"))], folder)
                (folder / archive.name).replace(archive)
        return archives

    def _must_run(self, arguments: Sequence[str | Path], folder: Path) -> None:
        succeeded, said = self.run(arguments, folder)
        if not succeeded:
            raise ButforError(f"The libraries for C and C++ do not build.\n{said[:2000]}")

    def _runtime(self, folder: Path) -> Iterator[list[str | Path]]:
        clang = [*self.clang, "-c", "-fno-builtin", f"-isystem{library_folder()}/lib/include"]
        hosted = " ".join(f"OF_{count}({name})" for name, count in FROM_HOST.items())
        yield [*clang, "-O2", f"-DMARGIN={MARGIN}", RUNTIME / "objects.c"]
        yield [*clang, f"-DHOST_FUNCTIONS={hosted}", RUNTIME / "libc.c"]

    def _c_library(self, folder: Path) -> Iterator[list[str | Path]]:
        lib, clang = library_folder() / "lib", [*self.clang, "-c", "-fno-builtin"]
        zig = ["build-obj", "-OReleaseSmall", "-fno-builtin", "-fsingle-threaded", "-target"]
        # Zig has a part of the C library, from which rand and the system's calls must be left out.
        shutil.copyfile(lib / "c.zig", folder / "c.zig")
        for file in (lib / "c").rglob("*.zig"):
            copy = folder / file.relative_to(lib)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(file.read_bytes() if file.stem in _ZIG_SOURCES else b"")
        yield [*zig, f"wasm{self.bits}-wasi-musl", "-lc", "c.zig"]
        yield [*zig, f"wasm{self.bits}-freestanding", lib / "compiler_rt.zig"]
        # RISC-V has the sizes of WebAssembly, its long double included.
        musl, include = lib / "libc/musl", lib / "libc/include"
        folders = [musl / f"arch/riscv{self.bits}", musl / "arch/generic", musl / "src/include"]
        folders += [musl / "src/internal", include / f"riscv{self.bits}-linux-musl"]
        clang += ["-O1", "-std=c99", "-nostdinc", "-D_XOPEN_SOURCE=700", "-D_INTERNAL_SYSCALL_H"]
        clang += (f"-I{path}" for path in (*folders, include / "generic-musl"))
        sources = (
            f"src/{k}/{name}.c" for k, names in _MUSL_SOURCES.items() for name in names.split()
        )
        # These two serve snprintf. Under their own names they are ours, which print nothing.
        yield [*clang, "-Dvfprintf=butfor_vfprintf", *(musl / source for source in sources)]
        renamed = ["-Dfwrite=butfor_fwrite", "-D__alias__(name)=__unused__"]
        yield [*clang, *renamed, musl / "src/stdio/fwrite.c"]

    def _cpp_library(self, folder: Path) -> Iterator[list[str | Path]]:
        lib = library_folder() / "lib"
        yield [
            *self.clang, "-c", *self.platform(cpp=True), "-std=gnu++23", "-fno-exceptions",
            "-D_LIBCPP_BUILDING_LIBRARY", "-DLIBCXX_BUILDING_LIBCXXABI",
            "-D_LIBCXXABI_BUILDING_LIBRARY", "-D_LIBCXXABI_HAS_NO_THREADS",
            "-DLIBC_NAMESPACE=__llvm_libc_common_utils", f"-I{lib}/libcxx/src",
            f"-I{lib}/libcxx/libc",
            *(lib / f"{k}/src/{x}.cpp" for k, names in _CPP_SOURCES.items() for x in names.split()),
        ]  # fmt: skip
