"""`butfor serve`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import butfor

Port = Annotated[int | None, Option(min=0, max=65_535, metavar="N", help="0 takes a free port.")]
Workspace = Annotated[Path | None, Option(metavar="FOLDER", help="Where investigations are kept.")]
Trust = Annotated[bool, Option("--trust", help="Let uploaded pickles and Python files run.")]
Browser = Annotated[bool, Option(help="Open the app in the browser.")]


def serve(
    port: Port = None, workspace: Workspace = None, trust: Trust = False, browser: Browser = True
) -> None:
    """Investigate in the browser, on this machine only."""
    butfor.serve(port=port, workspace=workspace, trust=trust, browser=browser)
