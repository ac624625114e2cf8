"""`butfor ask`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import butfor
from butfor._core.cli import options
from butfor._core.errors import InputError

Cases = Annotated[
    Path, Argument(metavar="CASE.toml|FOLDER", help="A case file, or a folder of them.")
]
Seconds = Annotated[
    float | None,
    Option(min=0, metavar="N", help="The time for all questions.  [default: 30 for each]"),
]
Smtlib = Annotated[Path | None, Option(metavar="FOLDER", help="Save each formula as SMT-LIB.")]
Trust = Annotated[
    bool, Option("--trust", help="Run the Python, command, URL or pickle that a case names.")
]


def ask(
    case: Cases,
    seconds: Seconds = None,
    smtlib: Smtlib = None,
    trust: Trust = False,
    json: options.Json = None,
    html: options.Html = None,
) -> None:
    """Question a program or a model: did it, would it, might it?

    The status is 1 if an answer is not the expected one, and 3 if it is unknown in its place.
    """
    from butfor._core.cli.output import Output

    if case.suffix.lower() != ".toml" and not case.is_dir():
        cause = "is neither a .toml case file nor a folder" if case.exists() else "does not exist"
        raise InputError(f"{case}: {cause}.")
    output = Output(json, html, (case,))
    with output.progress() as progress:
        result = butfor.ask(case, seconds=seconds, smtlib=smtlib, trust=trust, progress=progress)
    if not result.answers:
        raise InputError(f"{case}: has no question to ask. Add one under [[questions]].")
    output.emit(result)
    missed = {each.answer for each in result.unexpected}
    raise Exit(1 if missed - {"unknown"} else 3 if missed else 0)
