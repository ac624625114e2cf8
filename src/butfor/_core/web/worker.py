"""The worker process of the web app. `jobs` describes its lines."""

import _thread
import json
import os
import queue
import signal
import sys
import threading
import traceback
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from pydantic_core import to_json

import butfor
from butfor._core.errors import ButforError, options_spelled
from butfor._core.web.actions import find_action
from butfor._core.web.actions.context import ActionContext

# What the pages call each argument.
_FIELDS = {
    "data": "Table",
    "schema": "Schema",
    "label": "Column with the true outcome",
    "favorable": "The decision that people want",
    "seconds": "Seconds to spend",
    "where": "Only these people",
    "max_loss": "Accuracy that may be lost",
}


def _field(name: str) -> str:
    if name == "trust":
        return "butfor serve --trust"
    return f"“{_FIELDS.get(name, name.replace('_', ' ').capitalize())}”"


def main() -> None:
    # The pipes move to private descriptors, where nothing that a model prints or reads goes.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    requests: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()

    def listen() -> None:
        for line in incoming:
            if "cancel" in (message := json.loads(line)):
                _thread.interrupt_main()
            else:
                requests.put(message)
        os._exit(0)  # the server is gone

    def say(**message: object) -> None:
        outgoing.write(to_json(message, inf_nan_mode="strings") + b"\n")
        outgoing.flush()

    threading.Thread(target=listen, daemon=True).start()
    _ = butfor.audit  # its slow imports, while nobody waits
    while True:
        request = requests.get()
        try:
            os.chdir(request["folder"])  # so that reports name files as the user knows them
            context = ActionContext(
                Path(),
                request["trust"],
                lambda update: say(progress=asdict(replace(update, so_far=None))),
            )
            say(
                result=find_action(request["kind"], request["action"])(
                    context, request["arguments"]
                )
            )
        except ButforError as error:
            say(error=str(error))
        except Exception as error:
            traceback.print_exc()
            say(error=f"butfor met an error that it did not expect: {error!r}")


if __name__ == "__main__":
    try:
        with options_spelled(_field):
            main()
    except KeyboardInterrupt:  # a cancel, before the task had anything to keep
        sys.stderr.flush()
        os._exit(1)
