"""Keeps the compiler from reading anything but one folder, for code from someone else."""

import hashlib
import json
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from butfor._core.errors import InputError
from butfor._core.runtime.files import write_atomically


def confining_flags(folder: Path, also: Iterable[Path]) -> list[str]:
    """Return flags under which clang sees a file system that has only these folders.

    That covers #include and #embed however they are spelled. The assembler reads files by itself,
    so inline assembly is refused.
    """
    root = folder.resolve()
    for path in root.rglob("*"):
        if not (path.resolve().is_relative_to(root) and (path.is_file() or path.is_dir())):
            raise InputError(f"{path}: is a device, or a link that leaves the case's folder.")
    visible = (each.as_posix() for each in (root, *also))
    roots = [
        {"type": "directory-remap", "name": each, "external-contents": each} for each in visible
    ]
    overlay = json.dumps(
        {"version": 0, "redirecting-with": "redirect-only", "roots": roots}, ensure_ascii=False
    )
    # The same name each time, as the compiler's cache is keyed by its flags.
    file = Path(_scratch().name, f"{hashlib.sha256(overlay.encode()).hexdigest()[:16]}.yaml")
    write_atomically(file, overlay)
    return ["-Xclang", "-ivfsoverlay", "-Xclang", str(file), "-fno-gnu-inline-asm"]


@cache
def _scratch() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="butfor-")
