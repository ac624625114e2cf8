"""Reading files as people save them, and writing files whole or not at all."""

import os
import re
import secrets
import tempfile
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from butfor._core.errors import InputError, suggest

StrPath = str | os.PathLike[str]
Document = TypeVar("Document", bound=BaseModel)

MAX_TEXT_BYTES = 64 * 2**20

_BLOCK_BYTES = 2**20
# Unicode, and the code pages in which Windows and Excel save text.
_ENCODINGS = (
    "ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1250",
    "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874", "cp932", "cp949",
    "gb18030", "big5",
)  # fmt: skip
# What copying from a page or a chat leaves in: code fences, and no-break spaces around "=".
_PASTED = re.compile(r"^```\w*$|\xa0(?=\s*=)|(?<==)\xa0|^\xa0+", re.MULTILINE)


def is_address(text: str) -> bool:
    """Tell a URL, or cmd:COMMAND, from a path."""
    return re.match(r"cmd:|\s*[a-zA-Z][\w+.-]+://", text) is not None


def read_bytes(path: StrPath, limit: int) -> bytes:
    """Return a file's content, refusing one of more than `limit` bytes."""
    blocks: list[bytes] = []
    try:
        with Path(path).open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            # A pipe has no size, so it is read a block at a time.
            read, total = partial(file.read, size or _BLOCK_BYTES), 0
            while max(size, total) <= limit and (not size or total < size) and (block := read()):
                blocks.append(block)
                total += len(block)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from error
    if max(size, total) > limit:
        raise InputError(f"{path}: is larger than the limit of {limit / 2**20:,.0f} MB.")
    return b"".join(blocks)


def encoding_of(content: bytes) -> str:
    """Name the likeliest encoding of a text."""
    if content.isascii() and b"\0" not in content:  # UTF-16 has those
        return "utf-8"
    import chardet

    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)
    return (found["encoding"] or "ascii").replace("ascii", "utf-8")  # it names none for no text


def decode(content: bytes) -> str:
    return content.decode(encoding_of(content), errors="replace").lstrip("\ufeff")


def read_text(path: StrPath, limit: int = MAX_TEXT_BYTES) -> str:
    """Return a text file's content, with every line ending as a newline."""
    return decode(read_bytes(path, limit)).replace("\r\n", "\n").replace("\r", "\n")


def read_toml(path: StrPath) -> dict[str, Any]:
    text = read_text(path).rstrip("\x1a")
    try:
        with suppress(tomllib.TOMLDecodeError):
            return tomllib.loads(text)
        return tomllib.loads(_PASTED.sub(" ", text))
    except ValueError as error:  # also a number of thousands of digits
        raise InputError(f"{path}: is not valid TOML: {error}.") from error
    except RecursionError as error:
        raise InputError(f"{path}: is nested too deeply.") from error


def validate(kind: type[Document], content: object, origin: StrPath) -> Document:
    """Check a parsed file against its pydantic model, and name the first fault with its place."""
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        # A misspelled key is also a missing one; the misspelling is the more useful message.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        place = ", ".join(
            f"item {part + 1}" if isinstance(part, int) else part for part in fault["loc"]
        )
        if fault["type"] == "extra_forbidden":
            cause = f"unknown key. {suggest(str(fault['loc'][-1]), _keys(kind))}"
        else:
            cause = fault["msg"].removeprefix("Value error, ").rstrip(".") + "."
        raise InputError(": ".join(filter(None, (str(origin), place, cause)))) from error


def _keys(kind: type[BaseModel]) -> list[str]:
    described = kind.model_json_schema()
    parts = (described, *described.get("$defs", {}).values())
    return [key for part in parts for key in part.get("properties", ())]


def check_output(path: StrPath, inputs: Iterable[object] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written or is also an input."""
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{path}: cannot be written: it is a folder.")
    if not target.parent.is_dir():
        raise InputError(f"{path}: cannot be written: there is no folder {target.parent}.")
    for source in inputs:
        if isinstance(source, str | Path) and Path(source).resolve() == target.resolve():
            raise InputError(f"{path}: is also an input or another output. Choose another name.")
    if target.is_char_device() or target.is_fifo():
        return
    try:
        with tempfile.NamedTemporaryFile(dir=target.resolve().parent, buffering=0) as trial:
            trial.write(b"\0")  # which a full disk refuses
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}.") from error


@contextmanager
def replacing(path: StrPath) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block ends well."""
    target = Path(path).resolve()
    scratch = target.with_name(f".{target.stem}.{secrets.token_hex(4)}{target.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(target)
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}.") from error
    finally:
        scratch.unlink(missing_ok=True)


def write_atomically(path: StrPath, content: str | bytes) -> None:
    raw = content.encode() if isinstance(content, str) else content
    if Path(path).is_char_device() or Path(path).is_fifo():
        try:
            Path(path).write_bytes(raw)  # such as /dev/null, which must not be replaced
        except OSError as error:
            raise InputError(f"{path}: cannot be written: {error.strerror}.") from error
        return
    with replacing(path) as scratch:
        scratch.write_bytes(raw)
