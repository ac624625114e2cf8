"""Reading files as people save them, and writing files whole or not at all."""

import codecs
import io
import os
import re
import secrets
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from butfor._core.errors import InputError, suggest

StrPath = str | os.PathLike[str]
Document = TypeVar("Document", bound=BaseModel)

MAX_TEXT_BYTES = 64 * 2**20

_HEAD_BYTES = 2**22
_AS_WESTERN = "butfor.western"
# What copying from a page or a chat leaves in: code fences, and no-break spaces around "=".
_PASTED = re.compile(r"^```\w*$|\xa0(?=\s*=)|(?<==)\xa0|^\xa0+", re.MULTILINE)

# UTF-32 first: its little-endian mark starts with that of UTF-16.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_bytes(path: StrPath, limit: int) -> bytes:
    """Return a file's content, refusing one of more than `limit` bytes."""
    try:
        with Path(path).open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            # A pipe has no size, so the read is bounded too.
            content = b"" if size > limit else file.read(size or limit + 1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from error
    if max(size, len(content)) > limit:
        raise InputError(f"{path}: is larger than the limit of {limit / 2**20:,.0f} MB.")
    return content


def decode(content: bytes) -> str:
    """Turn a text file's bytes into text, whatever common encoding it was saved in."""
    return content.decode(_encoding(content), errors="replace").lstrip("\ufeff")


@contextmanager
def open_text(path: StrPath) -> Iterator[io.TextIOWrapper]:
    """Open a text file that is too large to read at once. Its start tells its encoding."""
    try:
        with Path(path).open("rb") as file:
            encoding = _encoding(file.read(_HEAD_BYTES) + file.readline(_HEAD_BYTES))
            file.seek(0)
            # What starts in plain ASCII passes for UTF-8, and may yet turn out to be a code page.
            errors = _AS_WESTERN if encoding == "utf-8" else "replace"
            yield io.TextIOWrapper(file, encoding, errors)
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from error


def _as_western(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return error.object[error.start : error.end].decode("cp1252", errors="replace"), error.end


codecs.register_error(_AS_WESTERN, _as_western)


def _encoding(content: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if content.startswith(mark):
            return encoding
    head = content[:4096]
    if head.count(0) > len(head) // 4:
        return "utf-16-le" if head[1::2].count(0) > head[::2].count(0) else "utf-16-be"
    try:
        content.decode()
    except UnicodeDecodeError:
        return _legacy_encoding(content)
    return "utf-8"


def _legacy_encoding(content: bytes) -> str:
    """Name the code page of text that is not UTF-8.

    Western text has its few accented letters among ASCII ones, too few for a detector to tell the
    Latin code pages apart. Other scripts come in runs of high bytes, which it does recognize.
    """
    from charset_normalizer import from_bytes

    sample = b"\n".join([line for line in content.splitlines() if not line.isascii()][:2000])
    high = [byte >= 0x80 for byte in sample]
    in_runs = sum(a and b and c for a, b, c in zip(high, high[1:], high[2:], strict=False))
    if in_runs * 5 > sum(high) and (best := from_bytes(sample).best()):
        return best.encoding
    return "cp1252"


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
        Path(path).write_bytes(raw)  # such as /dev/null, which must not be replaced
        return
    with replacing(path) as scratch:
        scratch.write_bytes(raw)
