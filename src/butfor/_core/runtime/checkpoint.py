"""What a long run has done so far, kept on disk so that `--resume` can go on from there."""

import time
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
from platformdirs import user_cache_path

from butfor._core.errors import InputError
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.files import StrPath, replacing

Arrays = Mapping[str, npt.NDArray[Any]]

FORMAT = 1
INTERVAL_SECONDS = 5.0
_LARGEST_SHARE_OF_TIME = 0.05
_KEPT_SECONDS = 7 * 24 * 3600
_SUFFIX = ".checkpoint.npz"


@dataclass(eq=False)
class Checkpoint:
    """A folder with one file of plain arrays for each stage. Without a folder, it keeps nothing.

    Each file holds a fingerprint of all that the stage's work depends on, and is used only for the
    same fingerprint: work on another model must never count toward a proof.
    """

    folder: Path | None = None
    question: str = ""  # a fingerprint of the run's inputs; empty if some input has none
    resume: bool = False
    chosen: bool = False  # by the user, who then wants the last state too
    lasting: bool = False  # stays in the cache after the run, until it is a week old
    resumed: bool = field(default=False, init=False)
    _start: float = field(default_factory=time.monotonic, init=False)
    _next: float = field(default_factory=lambda: time.monotonic() + INTERVAL_SECONDS, init=False)

    @property
    def is_long(self) -> bool:
        """Whether the run has lasted long enough for its work to be worth keeping."""
        lasted = time.monotonic() - self._start
        return self.folder is not None and (self.chosen or lasted >= INTERVAL_SECONDS)

    @property
    def due(self) -> bool:
        return self.folder is not None and time.monotonic() >= self._next

    def wants_last(self, budget: Budget) -> bool:
        """Tell whether a stage's state at its end will be of use to a later run."""
        return self.folder is not None and (self.chosen or budget.cancelled)

    def save(self, stage: str, fingerprint: str, arrays: Arrays) -> None:
        if self.folder is None:
            return
        start = time.monotonic()
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            with replacing(self.folder / f"{stage}{_SUFFIX}") as scratch:
                np.savez(scratch, allow_pickle=False, format=FORMAT, of=fingerprint, **arrays)
        except (OSError, InputError) as error:
            if self.chosen:
                raise InputError(f"{self.folder}: cannot hold a checkpoint: {error}") from error
            self.folder = None  # a read-only home must not stop a run that never asked for this
        now = time.monotonic()
        self._next = now + max(INTERVAL_SECONDS, (now - start) / _LARGEST_SHARE_OF_TIME)

    def load(self, stage: str, fingerprint: str) -> Arrays | None:
        if not self.resume or self.folder is None:
            return None
        try:
            with np.load(self.folder / f"{stage}{_SUFFIX}", allow_pickle=False) as file:
                if file["format"] != FORMAT or file["of"] != fingerprint:
                    return None
                arrays = dict(file)
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
            return None  # the work is simply done again
        self.resumed = True
        return arrays

    @property
    def notes(self) -> tuple[str, ...]:
        if not self.resume:
            return ()
        if self.resumed:
            return ("The run went on from a checkpoint.",)
        return ("No checkpoint of this question was found, so the run started afresh.",)


@contextmanager
def open_checkpoint(
    folder: StrPath | None, question: str, resume: bool, budget: Budget
) -> Iterator[Checkpoint]:
    """Use the user's folder, or else one in the cache, which goes when the run ends by itself."""
    if folder is not None:
        if Path(folder).exists() and not Path(folder).is_dir():
            raise InputError(f"{folder}: is a file, but checkpoints need a folder.")
        yield Checkpoint(Path(folder), question, resume, chosen=True)
        return
    home = cache_folder() / "checkpoints"
    checkpoint = Checkpoint(home / question[:32] if question else None, question, resume)
    yield checkpoint
    with suppress(OSError):
        for run in list(home.iterdir()):
            finished = run.name == question[:32] and not (budget.cancelled or checkpoint.lasting)
            if finished or run.stat().st_mtime < time.time() - _KEPT_SECONDS:
                for path in run.iterdir():
                    path.unlink()
                run.rmdir()


def cache_folder() -> Path:
    return user_cache_path("butfor", appauthor=False)
