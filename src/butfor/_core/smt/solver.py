"""The one seam to SMT solvers: Bitwuzla for bits and floats where it is installed, else Z3."""

import atexit
import json
import queue
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Literal

from butfor._core.runtime.budget import Budget
from butfor._core.smt import worker
from butfor._core.smt.semantics import float_of_bits
from butfor._core.smt.smtlib_writer import declarations
from butfor._core.smt.terms import FALSE, TRUE, Sort, Term, Value, walk

OUT_OF_TIME = "the time ran out"
_POLL_SECONDS = 0.05
_LONGEST_SECONDS = 10**6

Backend = Literal["bitwuzla", "z3"]


@dataclass(frozen=True)
class Solution:
    """Whether a formula can hold; with values for its variables, or the reason for not knowing."""

    status: Literal["sat", "unsat", "unknown"]
    values: Mapping[Term, Value] = field(default_factory=dict)
    reason: str = ""


def solve(formula: Term, budget: Budget, backend: Backend | None = None) -> Solution:
    """Decide a formula within the budget, which holds even where the solver ignores it."""
    if formula in (TRUE, FALSE):
        return Solution("sat" if formula is TRUE else "unsat")
    if budget.spent:
        return Solution("unknown", reason=OUT_OF_TIME)
    if backend is None:
        arithmetic = any(term.sort.kind in ("int", "real") for term in walk([formula]))
        backend = "z3" if arithmetic else "bitwuzla"
    script, names = declarations([formula])
    status, texts = _ask_a_worker(backend, script, budget)
    if status == "sat":
        values = {term: _value(texts.get(name, "0"), term.sort) for term, name in names.items()}
        return Solution("sat", values)
    if status == "unsat":
        return Solution("unsat")
    gave_up = "the solver gave up" if status == "unknown" else status
    return Solution("unknown", reason=OUT_OF_TIME if budget.spent else gave_up)


def _value(text: str, sort: Sort) -> Value:
    match sort.kind:
        case "bool":
            return text == "True"
        case "bits":
            return int(text, 2)
        case "float":
            return float_of_bits(int(text, 2), sort.width)
    return int(text) if sort.kind == "int" else Fraction(text)


class _Worker:
    """A solver process, and the replies that it has written. An empty one means that it died."""

    def __init__(self) -> None:
        self.replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        # In a session of its own, Ctrl-C does not reach it; the budget ends it instead.
        self._process = subprocess.Popen(
            [sys.executable, "-P", worker.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        threading.Thread(target=self._relay, daemon=True).start()

    def send(self, request: object) -> None:
        self._requests.put(json.dumps(request).encode() + b"\n")

    def _relay(self) -> None:
        with suppress(OSError), self._process as process:
            assert process.stdin and process.stdout
            while request := self._requests.get():
                process.stdin.write(request)
                process.stdin.flush()
                self.replies.put(process.stdout.readline())
        self.replies.put(b"")

    def end(self) -> None:
        self._process.kill()
        self._requests.put(b"")


_IDLE: list[_Worker] = []


def _ask_a_worker(backend: Backend, script: str, budget: Budget) -> worker.Reply:
    try:
        chosen = _IDLE.pop()
    except IndexError:
        chosen = _Worker()
    reply = None
    try:
        # The solver's own limit ends it even if this process is killed first.
        chosen.send([backend, script, int(min(budget.remaining, _LONGEST_SECONDS) * 1000) + 1])
        while reply is None and not budget.spent:
            with suppress(queue.Empty):
                reply = chosen.replies.get(timeout=_POLL_SECONDS)
    finally:
        if reply:
            _IDLE.append(chosen)
        else:
            chosen.end()
    status, values = json.loads(reply) if reply else ("the solver stopped", {})
    return status, values


@atexit.register
def _end_workers() -> None:
    while _IDLE:
        _IDLE.pop().end()
