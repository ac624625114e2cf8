"""`butfor demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import butfor
from butfor._core.cli import options

Out = Annotated[
    Path | None, Option(metavar="FOLDER", help="Keep the model, table and schema in this folder.")
]


def demo(
    out: Out = None,
    seconds: options.Seconds = 5.0,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    json: options.Json = None,
    html: options.Html = None,
) -> None:
    """Audit a lending model, trained on generated applicants."""
    from butfor._core.cli.output import Output

    output = Output(json, html, ())
    with output.progress() as progress:
        result = butfor.demo(out, seconds=seconds, seed=seed, workers=workers, progress=progress)
    output.emit(result)
