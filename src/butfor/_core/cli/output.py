"""Runs one command: checks its outputs first, shows its progress, and writes its result."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.segment import SegmentLines
from rich.spinner import Spinner
from rich.text import Text

import butfor
from butfor._core.cli.commands import Arguments, Command
from butfor._core.errors import InputError, printable
from butfor._core.report import render, words
from butfor._core.results.result import Result
from butfor._core.runtime.files import check_output, write_atomically
from butfor._core.runtime.progress import OnProgress, Progress
from butfor._core.settings import setting

_STANDARD_OUTPUT = Path("-")
_LONG_WAITS = ("Compiling", "Waiting", "Making")  # these must be explained in a log too
_PREVIEWED = ("audit", "prove", "demo")

# The outputs that a command writes from its result, given that and the arguments.
_WRITERS: dict[str, Callable[[Any, Arguments], str | bytes]] = {
    "json": lambda result, given: result.to_json(),
    "html": lambda result, given: result.to_html(),
    "save_baseline": lambda result, given: result.to_baseline().to_json(),
    "csv": lambda result, given: result.to_csv().encode("utf-8-sig"),  # Excel needs the mark
    # The result's name for a service leaves out any secret in its address.
    "pytest": lambda result, given: result.to_pytest(result.model, trust="trust" in given),
}


def run(name: str, command: Command, given: Arguments) -> int:
    """Return the exit status."""
    _check_outputs(name, given)
    outputs = {key: given.pop(key) for key in _WRITERS if key in given}
    command.prepare(given)
    if not command.reports:
        if (schema := getattr(butfor, name)(**given)) and "out" in given:
            count = words.count(len(schema.features), "feature")
            print(f"The schema of {count} is in {given['out']}", file=sys.stderr)
        elif schema:
            sys.stdout.buffer.write(schema.to_toml().encode())
        return 0
    preview = sys.stdout.isatty() and outputs.get("json") != _STANDARD_OUTPUT
    try:
        with _progress(preview and name in _PREVIEWED) as progress:
            result: Result = getattr(butfor, name)(**given, progress=progress)
    except InputError as error:
        if error.result is not None:
            outputs.pop("save_baseline", None)  # half an audit is nothing to compare with
            _emit(error.result, outputs, given)
        raise
    if getattr(result, "answers", None) == ():
        raise InputError(
            f"{given['subject']}: has no question to ask. Add one under [[questions]]."
        )
    _emit(result, outputs, given)
    return result.status


def _check_outputs(name: str, given: Arguments) -> None:
    """Refuse now what could not be written later. A baseline may be replaced by its successor."""
    written = [key for key in given if setting(name, key).writes]
    read = [given[key] for key in given if key not in (*written, "baseline")]
    taken = [path for path in read if isinstance(path, Path)]
    if "model" in given:
        taken += [given["model"], given["model"].rpartition(":")[0]]
    taken += given.get("candidates", ())
    if (export := given.get("export")) and export.name:
        taken.append(export.with_suffix(".vnnlib"))
    for key in written:
        if (key, given[key]) != ("json", _STANDARD_OUTPUT):
            check_output(given[key], taken)
            taken.append(given[key])


@contextmanager
def _progress(preview: bool) -> Iterator[OnProgress]:
    """Show progress on standard error, where whatever a user's model prints goes too.

    With `preview`, the sections that are known stand below it, until the report takes their place.
    """
    console = Console(stderr=True, markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        announced: set[str] = set()

        def log(progress: Progress) -> None:
            if progress.stage.startswith(_LONG_WAITS) and progress.stage not in announced:
                announced.add(progress.stage)
                print(printable(progress.stage), file=sys.stderr)

        with redirect_stdout(sys.stderr):
            yield log
        return
    spinner, stage = Spinner("dots", "Starting"), ""
    with Live(spinner, console=console, transient=True) as live, redirect_stdout(sys.stderr):

        def update(progress: Progress) -> None:
            nonlocal stage
            spinner.update(text=Text(printable(_describe(progress))))
            if preview and progress.so_far and progress.stage != stage:
                stage = progress.stage
                # Laid out once, and not at each turn of the spinner.
                lines = console.render_lines(render.so_far(progress.so_far()), pad=False)
                shown = SegmentLines(lines[: console.height], new_lines=True)
                live.update(Group(spinner, "", shown), refresh=True)

        yield update


def _emit(result: Result, outputs: dict[str, Path], given: Arguments) -> None:
    """Show the result first, and try every file, so that a full disk loses as little as it can."""
    if outputs.get("json") == _STANDARD_OUTPUT:
        del outputs["json"]
        sys.stdout.buffer.write(result.to_json().encode())
    elif sys.stdout.isatty():
        render.show(result, Console(markup=False, emoji=False))
    else:
        print(result, flush=True)
    errors = []
    for key, path in outputs.items():
        try:
            write_atomically(path, _WRITERS[key](result, given))
        except InputError as error:
            errors.append(str(error))
    if errors:
        raise InputError("\n".join(errors))
    if "html" in outputs:
        print(f"\nThe report is in {outputs['html']}", file=sys.stderr)


def _describe(progress: Progress) -> str:
    text = progress.stage
    if progress.lower is not None and progress.upper is not None:
        lower, upper = words.percent(progress.lower, "down"), words.percent(progress.upper, "up")
        return f"{text}: between {lower} and {upper}"
    if progress.done is not None:
        text += f": {progress.done:,}" + (f" of {progress.total:,}" if progress.total else "")
    return text
