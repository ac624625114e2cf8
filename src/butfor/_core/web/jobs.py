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

from butfor._core.errors import InputError
from butfor._core.web.workspace import Record, Workspace

MAX_RUNNING = 6
_KEPT_IDLE = 2  # a worker that is kept has its imports done, and its programs compiled
_SECONDS_TO_WIND_UP = 5.0  # after a cancel, before the worker is killed
_SECONDS_FOR_A_CALL = 300.0
_MOMENTS_KEPT = 400


class _Worker:
    """A process that reads a request on each line, and answers in lines of JSON."""

    def __init__(self) -> None:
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
        self.trust, self._workspace, self._lock = trust, workspace, threading.Lock()
        self._idle = [_Worker()]
        self._running: dict[object, _Running] = {}
        self._closed = False

    def start(self, investigation: str, action: str, arguments: Record) -> str:
        """Start a job, whose result is kept in the workspace."""
        request = self._request(investigation, action, arguments)
        with self._lock:
            worker = self._take()
            job = self._workspace.add_job(investigation, action)
            running = self._running[job] = _Running(worker, investigation)

        def follow() -> None:
            answer = worker.run(request, running.note)
            status = (
                "done" if "result" in answer else "cancelled" if running.cancelled else "failed"
            )
            error = None if running.cancelled else answer.get("error")
            with self._lock:
                if not self._closed:
                    self._workspace.end_job(job, status, answer.get("result"), error)
                self._give_back(job)

        threading.Thread(target=follow, daemon=True).start()
        return job

    def call(self, investigation: str, action: str, arguments: Record) -> object:
        """Run a short action, wait for it, and keep nothing."""
        request, ticket = self._request(investigation, action, arguments), object()
        with self._lock:
            running = self._running[ticket] = _Running(self._take(), investigation)
        timer = self._kill_after(ticket, _SECONDS_FOR_A_CALL)
        answer = running.worker.run(request, running.note)
        timer.cancel()
        with self._lock:
            self._give_back(ticket)
        if "result" not in answer:
            raise InputError(answer["error"])
        return answer["result"]

    def status(self, job: str) -> Record:
        running, record = self._running.get(job), self._workspace.job(job)
        return record | (
            {"progress": running.progress, "history": running.history} if running else {}
        )

    def cancel(self, job: object) -> None:
        """Ask a job to end with what it has, as Ctrl-C would, and kill it if it does not."""
        with self._lock:
            if (running := self._running.get(job)) and not running.cancelled:
                running.cancelled = True
                running.worker.send({"cancel": True})
                self._kill_after(job, _SECONDS_TO_WIND_UP)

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

    def _request(self, investigation: str, action: str, arguments: Record) -> Record:
        return {
            "kind": self._workspace.investigation(investigation)["kind"],
            "folder": str(self._workspace.folder_of(investigation)),
            "action": action,
            "arguments": arguments,
            "trust": self.trust,
        }

    def _take(self) -> _Worker:
        if len(self._running) >= MAX_RUNNING:
            raise InputError(f"{MAX_RUNNING} jobs are running. Wait for one, or cancel one.")
        while self._idle:
            if (worker := self._idle.pop()).process.poll() is None:
                return worker
            worker.stop()
        return _Worker()

    def _give_back(self, job: object) -> None:
        running = self._running.pop(job)
        # A cancelled worker may yet get the interrupt, which must not hit the next job.
        if running.cancelled or self._closed or len(self._idle) >= _KEPT_IDLE:
            running.worker.stop()
        else:
            self._idle.append(running.worker)

    def _kill_after(self, job: object, seconds: float) -> threading.Timer:
        def kill() -> None:
            if running := self._running.get(job):
                running.worker.process.kill()

        timer = threading.Timer(seconds, kill)
        timer.daemon = True
        timer.start()
        return timer
