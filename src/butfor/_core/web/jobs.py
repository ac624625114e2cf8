"""Runs actions in worker processes, so that none of them can stall the server or take it down."""

import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from butfor._core.errors import ButforError, InputError
from butfor._core.web.contents import Files, plain_name
from butfor._core.web.forms import FieldError, read_form
from butfor._core.web.kinds.registry import find_job, kinds
from butfor._core.web.workspace import Record, Workspace

MAX_RUNNING = 6
_KEPT_IDLE = 2  # a worker that is kept has its imports done, and its programs compiled
_SECONDS_TO_WIND_UP = 5.0  # after a cancel, before the worker is killed
_SECONDS_FOR_A_CALL = 300.0
_MOMENTS_KEPT = 400


class _Worker:
    """A process that reads a request on each line, and answers in lines of JSON."""

    def __init__(self) -> None:
        self.exposed_to: Files | None = None  # the files whose code may have run in it
        self.process = subprocess.Popen(
            [sys.executable, "-m", "butfor._core.web.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # It works in a folder of uploads, from which no Python that it starts may import.
            env=os.environ | {"PYTHONSAFEPATH": "1"},
            start_new_session=True,  # Ctrl-C is for the server
        )

    def send(self, message: Record) -> None:
        assert self.process.stdin is not None
        with suppress(OSError, ValueError):  # a dead worker shows when its answer is read
            self.process.stdin.write(json.dumps(message).encode() + b"\n")
            self.process.stdin.flush()

    def run(self, request: Record, on_progress: Callable[[Record], object]) -> Record:
        assert self.process.stdout is not None
        self.send(request)
        for line in self.process.stdout:
            if not line.endswith(b"\n"):
                break
            if "progress" not in (message := json.loads(line)):
                return dict(message)
            on_progress(message["progress"])
        status = self.process.wait()
        return {"error": f"The worker process died (status {status}), perhaps for lack of memory."}

    def stop(self) -> None:
        self.process.kill()
        with suppress(OSError, ValueError), self.process:
            pass  # closes its pipes, and waits for it


@dataclass(eq=False)
class _Running:
    worker: _Worker
    investigation: str
    request: Record
    progress: Record | None = None
    history: list[Record] = field(default_factory=list)  # the certified bounds, as they close
    cancelled: bool = False

    def note(self, progress: Record) -> None:
        self.progress = progress
        if progress["upper"] is not None:
            kept = self.history[::2] if len(self.history) >= _MOMENTS_KEPT else self.history
            self.history = [*kept, progress | {"time": time.monotonic()}]


class Jobs:
    def __init__(self, workspace: Workspace, trust: bool) -> None:
        self.trust, self._workspace, self._lock = trust, workspace, threading.RLock()
        self._idle = [_Worker()]
        self._running: dict[object, _Running] = {}
        self._closed = False

    def start(self, key: str, name: str, form: Record, files: Files, parent: int | None) -> int:
        """Start a run, and return its number. The same request twice at once is one run."""
        job = find_job(kind := self._workspace.kind_of(key), name)
        settings = read_form(job.fields, form if job.fields else {}, files)
        request = self._request(kind, name, form, settings.files)
        with self._lock:
            for ticket, other in self._running.items():
                is_same = (other.investigation, other.request) == (key, request)
                if is_same and isinstance(ticket, tuple) and not other.cancelled:
                    return int(ticket[1])
            self._check_room()
            number = self._workspace.add_run(
                key, job=name, parent=parent, form=form, files=settings.files, asked=settings.asked
            )
            running = self._running[key, number] = _Running(self._take(None), key, request)

        def follow() -> None:
            answer = self._work(running, number, lambda: job.partial or not running.cancelled)
            result, error = answer.get("result"), None if running.cancelled else answer.get("error")
            status = "cancelled" if running.cancelled else "failed" if error else "done"
            with self._lock:
                if not self._closed:
                    outputs = answer.get("outputs", {})
                    self._workspace.end_run(key, number, status, outputs, result, error)
                self._give_back((key, number))

        threading.Thread(target=follow, daemon=True).start()
        return number

    def call(self, key: str, name: str, arguments: Record, files: Files) -> object:
        """Run a short action, and wait for it. Only a sample's files are kept."""
        if name not in kinds()[kind := self._workspace.kind_of(key)].calls:
            raise InputError(f"There is no action {name!r}.")
        request, ticket = self._request(kind, name, arguments, files), object()
        with self._lock:
            self._check_room()
            running = self._running[ticket] = _Running(self._take(files), key, request)
        timer = self._kill_after(ticket, _SECONDS_FOR_A_CALL)
        answer = self._work(running, 0, lambda: True)
        timer.cancel()
        with self._lock:
            self._give_back(ticket)
        if "error" in answer:
            raise FieldError(answer.get("field") or "", answer["error"])
        result = answer["result"]
        return {"fields": result, "files": answer["outputs"]} if name == "sample" else result

    def status(self, key: str, number: int) -> Record:
        running, run = self._running.get((key, number)), self._workspace.run(key, number)
        return run | ({"progress": running.progress, "history": running.history} if running else {})

    def cancel(self, key: str, number: int) -> None:
        """Ask a run to end with what it has, as Ctrl-C would, and kill it if it does not."""
        with self._lock:
            if (running := self._running.get((key, number))) and not running.cancelled:
                running.cancelled = True
                running.worker.send({"cancel": True})
                self._kill_after((key, number), _SECONDS_TO_WIND_UP)

    def kill_all(self, investigation: str | None = None) -> None:
        with self._lock:
            for running in self._running.values():
                if investigation in (None, running.investigation):
                    running.worker.process.kill()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self.kill_all()
        for worker in self._idle:
            worker.stop()

    def _request(self, kind: str, name: str, arguments: Record, files: Files) -> Record:
        for own, digest in files.items():
            plain_name(own)
            self._workspace.contents.path(digest)
        fixed = {"trust": self.trust, "contents": str(self._workspace.contents.folder)}
        return {"kind": kind, "name": name, "arguments": arguments, "files": files} | fixed

    def _work(self, running: _Running, number: int, is_wanted: Callable[[], bool]) -> Record:
        """Do a request in a folder of its own, and move its outputs into the workspace."""
        workspace, request = self._workspace, running.request
        try:
            with workspace.contents.scratch() as folder:
                place = {"folder": str(folder), "number": number}
                answer = running.worker.run(request | place, running.note)
                if self._closed or not is_wanted():
                    return {"error": "It was stopped."}
                if "result" in answer and (number or request["name"] == "sample"):
                    result, key = answer["result"], running.investigation
                    reports = result.get("report"), result.get("page")
                    answer["outputs"] = {
                        name: workspace.keep(key, name, folder / name, offered=name not in reports)
                        for name in answer["outputs"]
                    }
                return answer
        except (OSError, ButforError) as error:
            return {"error": f"The results cannot be kept: {getattr(error, 'strerror', error)}"}

    def _check_room(self) -> None:
        if len(self._running) >= MAX_RUNNING:
            raise InputError(f"{MAX_RUNNING} jobs are running. Wait for one, or cancel one.")

    def _take(self, called_with: Files | None) -> _Worker:
        """A process in which uploaded code has run serves only short calls on those same files."""
        for dead in [worker for worker in self._idle if worker.process.poll() is not None]:
            self._idle.remove(dead)
            dead.stop()
        fitting = [worker for worker in self._idle if worker.exposed_to in (None, called_with)]
        if not fitting:
            return _Worker()
        self._idle.remove(taken := max(reversed(fitting), key=lambda x: bool(x.exposed_to)))
        return taken

    def _give_back(self, ticket: object) -> None:
        running = self._running.pop(ticket)
        # Without trust no upload runs natively, and so none can leave anything in a process.
        if self.trust and running.request["files"]:
            running.worker.exposed_to = running.request["files"]
        # A cancelled worker may yet get the interrupt, which must not hit the next job.
        if running.cancelled or self._closed:
            running.worker.stop()
        else:
            self._idle.append(running.worker)
        if not self._closed and all(worker.exposed_to for worker in self._idle):
            self._idle.append(_Worker())
        while len(self._idle) > _KEPT_IDLE:
            self._idle.pop(0).stop()

    def _kill_after(self, ticket: object, seconds: float) -> threading.Timer:
        def kill() -> None:
            if running := self._running.get(ticket):
                running.worker.process.kill()

        timer = threading.Timer(seconds, kill)
        timer.daemon = True
        timer.start()
        return timer
