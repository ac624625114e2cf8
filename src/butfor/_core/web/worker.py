"""The worker process of the web app. `jobs` describes its lines."""

import _thread
import json
import os
import pkgutil
import queue
import shutil
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import chdir
from dataclasses import asdict, replace
from pathlib import Path
from typing import get_type_hints

from pydantic_core import to_json

import butfor
from butfor._core.errors import ButforError, options_spelled
from butfor._core.web.actions.context import ActionContext, read_arguments
from butfor._core.web.forms import FieldError, Record, read_form
from butfor._core.web.kinds.registry import kinds

# What the pages call the arguments that no field is named for.
_LABELS = {
    "schema": "Features",
    "protected": "Protected",
    "favorable": "The decision that people want",
    "label": "Column with the true outcome",
    "bands": "Bands start at",
    "out": "Repaired model",
}


def _work(request: Record, say: Callable[..., None]) -> Record:
    kind, name, files = kinds()[request["kind"]], request["name"], request["files"]
    job = kind.jobs[name] if request["number"] else None
    action, labels = pkgutil.resolve_name(job.function if job else kind.calls[name]), _LABELS
    if job and job.fields:
        settings = read_form(job.fields, request["arguments"], files)
        given, labels = settings.values, labels | settings.labels
    else:
        given = read_arguments(get_type_hints(action)["given"], request["arguments"])

    def spell(argument: str) -> str:
        if argument == "trust":
            return "--trust when you start butfor serve"
        return f"“{labels.get(argument, argument.replace('_', ' ').capitalize())}”"

    for own, digest in files.items():
        Path(own).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(Path(request["contents"], digest), own)
    context = ActionContext(
        files,
        request["trust"],
        lambda update: say(progress=asdict(replace(update, so_far=None))),
        request["number"],
    )
    with options_spelled(spell):
        return {"result": action(context, given), "outputs": context.outputs}


def main() -> None:
    # The pipes move to private descriptors, where nothing that a model prints or reads goes.
    incoming, outgoing = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    requests: queue.SimpleQueue[Record] = queue.SimpleQueue()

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
            with chdir(request["folder"]):
                answer = _work(request, say)
            say(**answer)
        except ButforError as error:
            field = error.field if isinstance(error, FieldError) else None
            say(error=str(error).replace(request["folder"] + os.sep, ""), field=field)
        except Exception as error:
            traceback.print_exc()
            say(error=f"butfor met an error that it did not expect: {error!r}")


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:  # a cancel, before the task had anything to keep
        sys.stderr.flush()
        os._exit(1)
