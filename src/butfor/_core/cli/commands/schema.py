"""`butfor schema`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import butfor
from butfor._core.cli import options

Data = Annotated[Path, Argument(metavar="DATA", help="A table: CSV, Parquet or Excel.")]
Out = Annotated[Path | None, Option(metavar="FILE", help="Write here, not to standard output.")]


def schema(data: Data, label: options.Label = None, out: Out = None) -> None:
    """Infer a schema from a table, for editing."""
    from butfor._core.report import words

    described = butfor.schema(data, label=label, out=out, note=_say)
    if out is None:
        sys.stdout.buffer.write(described.to_toml().encode())
    else:
        _say(f"The schema of {words.count(len(described.features), 'feature')} is in {out}")


def _say(note: str) -> None:
    print(note, file=sys.stderr)
