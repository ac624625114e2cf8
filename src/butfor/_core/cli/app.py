"""The `butfor` command."""

import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

from butfor import __version__
from butfor._core.cli import commands
from butfor._core.errors import ButforError

BAD_INPUT = 2
INTERRUPTED = 130


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"butfor {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version)
    ] = False,
) -> None:
    """Would this person have been decided otherwise, but for their sex, race or age?"""


def build() -> typer.Typer:
    # Plain help: formatting it with Rich would double the time that `--help` takes.
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(_root)
    for module in pkgutil.iter_modules(commands.__path__):
        app.command()(getattr(import_module(f"{commands.__name__}.{module.name}"), module.name))
    return app


def main(arguments: list[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")  # not every console has an arrow
    try:
        build()(arguments, prog_name="butfor")
    except ButforError as error:
        typer.echo(f"butfor: {error}", err=True)
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
