"""Arguments that mean the same in every command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Model = Annotated[
    str,
    Argument(
        metavar="MODEL",
        help="A model file, a URL, file.py:name or cmd:COMMAND.",
        show_default=False,
    ),
]
Protected = Annotated[str, Option(metavar="A[,B]", help="The protected features.")]
Data = Annotated[Path | None, Option(metavar="FILE", help="A table: CSV, Parquet or Excel.")]
Schema = Annotated[
    Path | None, Option(metavar="FILE", help="The features; inferred from the data if left out.")
]
Label = Annotated[str | None, Option(metavar="COLUMN", help="The column with the true outcome.")]
Favorable = Annotated[str | None, Option(metavar="CLASS", help="The decision that people want.")]
Threshold = Annotated[
    float | None, Option(metavar="P", help="The probability above which the second class wins.")
]
Tolerance = Annotated[
    float | None, Option(metavar="GAP", help="Compare scores: a gap above this is a witness.")
]
Where = Annotated[
    str | None, Option(metavar="CONDITION", help='Only these people, such as "month <= 24".')
]
Seconds = Annotated[float, Option(min=0, metavar="N", help="The time budget.")]
Seed = Annotated[int, Option(min=0, metavar="N", help="The seed of all random choices.")]
Workers = Annotated[int | None, Option(min=1, metavar="N", help="Cores to use; all by default.")]
Boxes = Annotated[
    int | None, Option(min=0, metavar="N", help="A budget in boxes, which repeats exactly.")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Work on this Dask cluster.")]
Checkpoint = Annotated[
    Path | None, Option(metavar="FOLDER", help="Keep checkpoints here, the last one too.")
]
Certificate = Annotated[
    Path | None, Option(metavar="FILE", help="Save a proof of the bounds, for `verify` to check.")
]
Resume = Annotated[bool, Option("--resume", help="Go on from the last checkpoint.")]
Trust = Annotated[bool, Option("--trust", help="Allow a pickle, which can run code.")]
Json = Annotated[
    Path | None, Option("--json", metavar="FILE", help="Write JSON; - is standard output.")
]
Html = Annotated[Path | None, Option("--html", metavar="FILE", help="Write a report as one page.")]
