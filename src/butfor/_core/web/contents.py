"""Files kept by their content, so that none is ever overwritten, and the names they go by."""

import hashlib
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from butfor._core.errors import ButforError, InputError

Files = dict[str, str]  # for each name, the SHA-256 of its content

_UNSAFE_PART = re.compile(
    r'^$|^[.\-@ ]|[. ]$|[\x00-\x1f\x7f\\:*?"<>|]|^(con|nul|prn|aux|com\d|lpt\d)(\.|$)', re.I
)


class NotFoundError(ButforError):
    """A request names an investigation, a run or a file that does not exist."""


def is_plain(name: str) -> bool:
    """Tell whether a name stays in its folder. With no colon, it is no URL or command either."""
    short = len(name.encode(errors="replace")) <= 200
    return short and not any(map(_UNSAFE_PART.search, name.split("/")))


def plain_name(name: str) -> str:
    if not is_plain(name):
        raise InputError(
            f"{name!r} cannot be a file's name here. Give it a plain one, which starts with a "
            'letter or a digit and has none of \\ : * ? " < > |.'
        )
    return name


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Contents:
    def __init__(self, workspace: Path) -> None:
        self.folder, self._scratch = workspace / "contents", workspace / "scratch"

    def prepare(self) -> None:
        """Make the folders, and clear away what a server that was killed has left."""
        shutil.rmtree(self._scratch, ignore_errors=True)
        for folder in (self.folder, self._scratch):
            folder.mkdir(exist_ok=True)

    def path(self, digest: str) -> Path:
        if not (re.fullmatch("[0-9a-f]{64}", digest) and (self.folder / digest).is_file()):
            raise NotFoundError("That file is no longer in the workspace. Upload it again.")
        return self.folder / digest

    def take(self, path: Path, digest: str) -> None:
        """Move a file in from a scratch folder."""
        path.replace(self.folder / digest)

    def add(self, content: Path | str) -> str:
        """Copy in a file, or a text, and return its digest."""
        with self.scratch() as folder:
            if isinstance(content, Path):
                shutil.copyfile(content, folder / "copy")
            else:
                (folder / "copy").write_bytes(content.encode(errors="replace"))
            self.take(folder / "copy", digest := digest_of(folder / "copy"))
        return digest

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """Yield an empty folder, on the same disk."""
        (folder := self._scratch / secrets.token_hex(8)).mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
