"""Starts the web app on the loopback address."""

import os
import secrets
import socket
import webbrowser
from contextlib import closing, suppress
from pathlib import Path

import uvicorn

from butfor._core.errors import InputError
from butfor._core.runtime.files import StrPath
from butfor._core.settings import documented
from butfor._core.web.app import create_app
from butfor._core.web.jobs import Jobs
from butfor._core.web.workspace import Workspace

PORT = 8437
_LOOPBACK = "127.0.0.1"


@documented
def serve(
    *,
    port: int | None = None,
    workspace: StrPath | None = None,
    trust: bool = False,
    browser: bool = True,
) -> None:
    """Serve the web app until Ctrl-C, and print its address, which holds a secret token.

    Port 0 takes a free port. Investigations are kept in the folder `workspace`. With `trust`, an
    uploaded pickle or Python file may run.
    """
    with (
        _listen(port) as listener,
        closing(Workspace(Path(workspace or _default_workspace()))) as kept,
        closing(Jobs(kept, trust)) as jobs,
    ):
        token, taken = secrets.token_urlsafe(24), listener.getsockname()[1]
        address = f"http://{_LOOPBACK}:{taken}/?token={token}"
        config = uvicorn.Config(
            create_app(kept, jobs, token, taken),
            log_level="warning",
            access_log=False,  # which would show the token
            ws="none",
            timeout_graceful_shutdown=2,
        )
        print(f"butfor is at {address}", flush=True)
        print(f"Investigations are kept in {kept.folder}. Ctrl-C stops the server.", flush=True)
        if browser and _has_screen():
            webbrowser.open(address)
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listen(port: int | None) -> socket.socket:
    """Take the port asked for; by default the usual one or, if that is taken, any."""
    try:
        return socket.create_server((_LOOPBACK, PORT if port is None else port))
    except (OSError, OverflowError) as error:
        if port is None:
            return _listen(0)
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise InputError(
            f"Port {port} cannot be used: {cause}. Port 0 takes a free one."
        ) from error


def _default_workspace() -> Path:
    stated = os.environ.get("XDG_DATA_HOME") or os.environ.get("LOCALAPPDATA")
    return Path(stated or Path.home() / ".local" / "share") / "butfor" / "workspace"


def _has_screen() -> bool:
    """Without one, `webbrowser` would start a text browser in this terminal."""
    shown = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return bool(shown) or not hasattr(os, "uname") or os.uname().sysname == "Darwin"
