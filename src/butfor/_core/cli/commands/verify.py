"""`butfor verify`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import butfor
from butfor._core.cli import options

Report = Annotated[Path, Argument(metavar="REPORT.json", help="A report written with --json.")]
Model = Annotated[
    str | None, Option("--model", metavar="MODEL", help="The model, if it has moved.")
]
File = Annotated[Path | None, Option(metavar="FILE", help="This input, if it has moved.")]
Trust = Annotated[bool, Option("--trust", help="Run code or a pickle that the report names.")]


def verify(
    report: Report,
    model: Model = None,
    data: File = None,
    schema: File = None,
    case: File = None,
    certificate: File = None,
    seconds: options.Seconds = 10.0,
    workers: options.Workers = None,
    trust: Trust = False,
    json: options.Json = None,
    html: options.Html = None,
) -> None:
    """Check a report: its hashes, witnesses, scenarios and bounds.

    The status is 1 if a check failed.
    """
    from butfor._core.cli.output import Output

    output = Output(json, html, (report, model, data, schema, case, certificate))
    with output.progress() as progress:
        result = butfor.verify(
            report,
            model=model,
            data=data,
            schema=schema,
            case=case,
            certificate=certificate,
            seconds=seconds,
            workers=workers,
            trust=trust,
            progress=progress,
        )
    output.emit(result)
    raise Exit(0 if result.passed else 1)
