"""The `butfor` command, built from the tables of commands and of settings."""

import atexit
import gc
import sys
import threading
from collections.abc import Callable
from inspect import Parameter, Signature
from typing import Annotated, Any

import typer

import butfor
from butfor._core.cli.commands import COMMANDS, Arguments, Command
from butfor._core.errors import ButforError, options_spelled, printable
from butfor._core.settings import setting

BAD_INPUT = 2
INTERRUPTED = 130
_SECONDS_TO_START = 4.0
NEGATABLE = ("serve.browser", "search.resume")


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"butfor {butfor.__version__}")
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
    for name, command in COMMANDS.items():
        app.command(name, help=command.help)(_function(name, command))
    return app


def _function(name: str, command: Command) -> Callable[..., None]:
    def call(**values: Any) -> None:
        from butfor._core.cli.output import run  # Rich and the reports are slow to import

        given: Arguments = {}
        for key, value in values.items():
            if value is not None and value != []:
                given[key] = parse(value) if (parse := setting(name, key).parse) else value
        raise typer.Exit(run(name, command, given))

    options = command.options.split() + ["json", "html"] * command.reports
    parameters = [
        _parameter(name, key, key == command.first) for key in (command.first, *options) if key
    ]
    call.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _parameter(command: str, key: str, positional: bool) -> Parameter:
    """An option that is left out is None, and then the function's own default applies."""
    name, required = key.rstrip("!"), positional or key.endswith("!")
    own, flag = setting(command, name), _flag(name)
    flag += f"/--no-{flag[2:]}" * (f"{command}.{name}" in NEGATABLE)
    shown: dict[str, Any] = {
        "metavar": own.metavar or None,
        "help": own.help,
        "show_default": False,
    }
    form = typer.Argument(**shown) if positional else typer.Option(flag, min=own.least, **shown)
    return Parameter(
        name,
        Parameter.KEYWORD_ONLY,
        default=Parameter.empty if required else None,
        annotation=Annotated[own.kind if required else own.kind | None, form],
    )


def _put_off_collecting() -> None:
    """Imports make a million objects that stay. To sweep them takes a fifth of a short run."""

    def resume() -> None:
        gc.freeze()
        gc.enable()

    gc.disable()
    timer = threading.Timer(_SECONDS_TO_START, resume)
    timer.daemon = True
    timer.start()
    atexit.register(gc.freeze)


def main(arguments: list[str] | None = None) -> None:
    if arguments is None:  # the process is ours
        _put_off_collecting()
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")  # not every console has an arrow
    try:
        with options_spelled(_flag):
            build()(arguments, prog_name="butfor")
    except ButforError as error:
        typer.echo("butfor: " + "\n".join(map(printable, str(error).split("\n"))), err=True)
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
