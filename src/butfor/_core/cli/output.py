"""Where a command's progress and result go."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from rich.console import Console
from rich.text import Text

from butfor._core.report import render, words
from butfor._core.results.result import Result
from butfor._core.runtime.files import check_output, write_atomically
from butfor._core.runtime.progress import OnProgress, Progress

_STANDARD_OUTPUT = Path("-")


class Output:
    """A command's outputs, checked before the work starts so that none of it is lost."""

    def __init__(self, json: Path | None, html: Path | None, inputs: Iterable[object]) -> None:
        self._json, self._html = json, html
        taken = list(inputs)
        for path in (json, html):
            if path not in (None, _STANDARD_OUTPUT) and path is not None:
                check_output(path, taken)
                taken.append(path)

    @contextmanager
    def progress(self) -> Iterator[OnProgress]:
        """Show progress on standard error, where whatever a user's model prints goes too."""
        console = Console(stderr=True)
        announced: set[str] = set()
        with console.status("Starting") as status, redirect_stdout(sys.stderr):

            def update(progress: Progress) -> None:
                if console.is_terminal:
                    status.update(Text(_describe(progress)))
                elif progress.stage.startswith("Compiling") and progress.stage not in announced:
                    announced.add(progress.stage)  # a long wait must be explained in a log too
                    print(progress.stage, file=sys.stderr)

            yield update

    def emit(self, result: Result) -> None:
        if self._json == _STANDARD_OUTPUT:
            sys.stdout.buffer.write(result.to_json().encode())
        else:
            if self._json:
                write_atomically(self._json, result.to_json())
            if sys.stdout.isatty():
                render.show(result, Console(markup=False, emoji=False))
            else:
                print(result, flush=True)
        if self._html:
            write_atomically(self._html, result.to_html())
            print(f"\nThe report is in {self._html}", file=sys.stderr)


def _describe(progress: Progress) -> str:
    text = progress.stage
    if progress.lower is not None and progress.upper is not None:
        lower, upper = words.percent(progress.lower, "down"), words.percent(progress.upper, "up")
        return f"{text}: between {lower} and {upper}"
    if progress.done is not None:
        text += f": {progress.done:,}" + (f" of {progress.total:,}" if progress.total else "")
    return text
