"""A full audit that needs no input."""

from pathlib import Path
from tempfile import TemporaryDirectory

from butfor._core.api import lending
from butfor._core.api.fairness import audit
from butfor._core.errors import InputError, option
from butfor._core.results.fairness import AuditResult
from butfor._core.runtime.files import StrPath, write_atomically
from butfor._core.runtime.progress import OnProgress, Progress, silent
from butfor._core.settings import documented


@documented
def demo(
    out: StrPath | None = None,
    *,
    seconds: float = 5.0,
    seed: int = 0,
    workers: int | None = None,
    progress: OnProgress = silent,
) -> AuditResult:
    """Generate loan applicants, train a small network on them, and audit it for sex.

    With `out`, the model, the table and the schema are kept in that folder.
    """
    progress(Progress("Training a lending model on generated applicants"))
    with TemporaryDirectory() as scratch:
        lending.write_lender(Path(scratch), seed)
        folder = Path(scratch) if out is None else _keep(Path(scratch), Path(out))
        result = audit(
            folder / lending.MODEL,
            protected="sex",
            data=folder / lending.TABLE,
            schema=folder / lending.SCHEMA,
            seconds=seconds,
            seed=seed,
            workers=workers,
            progress=progress,
        )
    if out is None:
        note = f"The applicants are generated. With {option('out')}, their files are kept."
        return result.model_copy(
            update={
                "model": lending.MODEL,
                "table": lending.TABLE,
                "notes": (note,),
                "provenance": None,
            }
        )
    return result


def _keep(scratch: Path, folder: Path) -> Path:
    """Copy the files, but never over one that the user has changed."""
    files = {folder / path.name: path.read_bytes() for path in scratch.iterdir()}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            if path.exists() and path.read_bytes() != content:
                raise InputError(f"{path}: exists, with other content. Choose another folder.")
    except OSError as error:
        raise InputError(f"{folder}: cannot be written: {error.strerror}.") from error
    for path, content in files.items():
        write_atomically(path, content)
    return folder
