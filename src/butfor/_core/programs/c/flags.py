"""A project's own flags for the compiler: which are applied, which do not matter, and the rest."""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

from butfor._core.errors import InputError
from butfor._core.programs.c.toolchain import Target
from butfor._core.runtime.files import read_text

_WITH_A_PATH = {
    "-I": "-I",
    "-isystem": "-I",
    "-iquote": "-I",
    "-idirafter": "-I",
    "-include": "-include",
}
_WITH_A_VALUE = (*_WITH_A_PATH, "-D", "-U", "-o", "-MF", "-MT", "-MQ", "-x", "-L", "-l")
_APPLIED = re.compile(
    r"-[DU][A-Za-z_]\w*(\([\w\s,.]*\))?(=[^\n]*)?|-std=[\w+:]+|-ansi|-fpack-struct(=\d+)?"
    r"|-f(no-)?((un)?signed-char|short-enums|gnu89-inline|ms-extensions|operator-names)"
)
# Optimization, warnings, debugging, linking and hardening do not change what correct code computes.
_WITHOUT_EFFECT = re.compile(
    r"-([cvw]|pipe|pthread|pedantic.*|O[0-3sgz]?|g.*|W(?!p,).*|M.*|[oxLl].*|m64|mtune=.*|-coverage)"
    r"|-(nostdlib|shared|static|msse.*|mfpmath=sse|ffp-contract=off|-specs=.*|specs=.*)"
    r"|-f(no-)?(pi[ce]|PI[CE]|plt|lto.*|common|builtin.*|freestanding|inline.*|unroll.*|rtti"
    r"|stack-.*|cf-protection.*|.*frame-pointer|visibility.*|.*-sections|diagnostics.*|color-.*"
    r"|message-length.*|.*prefix-map.*|strict-aliasing|exceptions|.*unwind-tables|sanitize.*"
    r"|threadsafe-statics|profile-.*|test-coverage|delete-null-pointer-checks|math-errno|permissive)"
)
_WRAPS = ["-fwrapv", "-fno-sanitize=signed-integer-overflow,shift-base"]


def applied(flags: Sequence[str], folder: Path, target: Target, origin: str) -> tuple[str, ...]:
    """Return the flags to pass on, with paths from `folder`. None of them reads or runs more."""
    return tuple(_applied(list(flags), folder, target, origin))


def _applied(flags: list[str], folder: Path, target: Target, origin: str) -> Iterator[str]:
    is_fused, waiting = "-ffp-contract=off" not in flags, iter(flags)
    for flag in waiting:
        flag += next(waiting, "") if flag in _WITH_A_VALUE else ""
        if name := next((name for name in _WITH_A_PATH if flag.startswith(name)), None):
            yield from (_WITH_A_PATH[name], str((folder / flag.removeprefix(name)).resolve()))
        elif _APPLIED.fullmatch(flag):
            yield flag
        elif flag in ("-fwrapv", "-fno-strict-overflow"):
            yield from _WRAPS
        elif re.match("-m(32|thumb|arm|cpu=|fpu=|float-abi=)", flag):
            if target != "ilp32":
                raise InputError(f'{origin}: {flag} is for a 32-bit machine. Add target = "ilp32".')
            yield from ["-funsigned-char"] * (flag != "-m32" and "-fsigned-char" not in flags)
        elif re.match("-m(arch=|avx|fma)", flag):
            if is_fused:
                raise InputError(
                    f"{origin}: with {flag}, a compiler may fuse a product and a sum into one "
                    'rounding. If yours does not, add flags = ["-ffp-contract=off"].'
                )
        elif not _WITHOUT_EFFECT.fullmatch(flag):
            raise InputError(
                f"{origin}: {flag} may change what the program computes, and cannot be followed. "
                "List the flags that matter under `flags`, without it."
            )


def split(flags: Sequence[str], origin: str) -> list[str]:
    """Take "-O2 -DLIMIT=3" as two flags."""
    try:
        return [
            word
            for flag in flags
            for word in (
                shlex.split(flag)
                if " -" in flag or flag.startswith(tuple(f"{x} " for x in _WITH_A_VALUE))
                else [flag]
            )
        ]
    except ValueError as error:
        raise InputError(f"{origin}: flags: {error}.") from None


def recorded(database: Path, source: Path) -> tuple[list[str], Path]:
    """Return a file's flags in a compile_commands.json, and the folder that they were used in.

    The project may since have moved, so a file is known by the end of its path.
    """
    try:
        entries = [
            (
                PurePath(x["directory"]),
                x["file"],
                list(x.get("arguments") or shlex.split(x["command"])),
            )
            for x in json.loads(read_text(database))
        ]
        files = [Path(folder, file).resolve().parts for folder, file, _ in entries]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{database}: is not a list of directories, files and commands.") from None
    ours = source.resolve().parts

    def shared(index: int) -> int:
        pairs = enumerate(zip(files[index][::-1], ours[::-1], strict=False))
        return next((count for count, (a, b) in pairs if a != b), min(len(ours), len(files[index])))

    best = max(range(len(entries)), key=shared, default=None)
    if best is None or not shared(best):
        raise InputError(f"{database}: has no command for {source.name}.")
    (folder, file, words), count = entries[best], shared(best)
    then, now = (str(Path(*parts[:-count])) for parts in (files[best], ours))

    def moved(text: object) -> str:
        return str(text) if then == now else f"{text}/".replace(f"{then}/", f"{now}/")[:-1]

    first = next((i for i, word in enumerate(words) if str(word).startswith("-")), len(words))
    kept = [
        moved(word) for word in words[first:] if PurePath(str(word)).name != PurePath(file).name
    ]
    return kept, Path(moved(folder))
