"""Makes a study's calls: several at once, and none that was paid for before."""

import hashlib
import json
import sqlite3
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, field
from itertools import takewhile
from pathlib import Path

from butfor._core.correspondence.design import Versions
from butfor._core.errors import InputError, option
from butfor._core.formats.answering import Answer, Answerer
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.progress import OnProgress, Progress

_FRESH_SECONDS = 3_600


@dataclass(frozen=True)
class _Call:
    versions: Versions
    place: int
    key: str

    @property
    def text(self) -> str:
        return self.versions.write(self.versions.identities[self.place])


@dataclass(eq=False)
class Caller:
    model: Answerer
    folder: Path | None  # of the cache
    reuse: bool
    answers: dict[str, Answer] = field(default_factory=dict)
    paid: int = 0
    cached: int = 0
    old: bool = False  # whether a reply from the cache is over an hour old
    error: InputError | None = None

    def run(
        self,
        texts: Sequence[Versions],
        limit: int | None,
        workers: int,
        budget: Budget,
        progress: OnProgress,
    ) -> list[tuple[Versions, list[Answer]]]:
        """Return the texts whose calls were all answered. If `limit` is too low, the first."""
        planned: list[list[_Call]] = []
        with ExitStack() as stack:
            try:
                cache = None
                if self.folder:
                    cache = stack.enter_context(closing(_open_cache(self.folder)))
                planned, due = self._plan(texts, cache, limit)
                progress(Progress(f"Making {len(due):,} calls, for {len(planned):,} texts"))
                for calls, answers in self._ask(due, workers, budget):
                    self.answers |= {call.key: a for call, a in zip(calls, answers, strict=True)}
                    self.paid += len(calls)
                    progress(Progress("Calling the model", done=self.paid, total=len(due)))
                    if cache:
                        _keep(cache, calls, answers)
            except InputError as error:
                self.error = error
            except (sqlite3.Error, OSError) as error:
                self.error = InputError(f"{self.folder}: the cache cannot be used: {error}.")
        return [
            (calls[0].versions, [self.answers[call.key] for call in calls])
            for calls in planned
            if all(call.key in self.answers for call in calls)
        ]

    def _plan(
        self, texts: Sequence[Versions], cache: sqlite3.Connection | None, limit: int | None
    ) -> tuple[list[list[_Call]], list[_Call]]:
        planned, due, needed = [], dict[str, _Call](), 0
        for versions in texts:
            calls, times = list(self._calls(versions)), {}
            for call in calls if cache and self.reuse else ():
                assert cache is not None
                for answer, at in cache.execute(
                    "SELECT answer, at FROM replies WHERE key = ?", [call.key]
                ):
                    self.answers[call.key], times[call.key] = Answer(**json.loads(answer)), at
            new = {
                call.key: call for call in calls if call.key not in times and call.key not in due
            }
            needed += len(new)
            if limit is None or needed <= limit:
                planned.append(calls)
                due |= new
                self.cached += len(times)
                self.old |= any(at < time.time() - _FRESH_SECONDS for at in times.values())
        if not planned:
            raise InputError(
                f"The study needs {needed:,} calls for {len(texts):,} texts, and "
                f"{option('calls')} allows {limit:,}, which is too few for one."
            )
        return planned, list(due.values())

    def _calls(self, versions: Versions) -> Iterator[_Call]:
        """A version that is sent again is a call of its own, since that measures the noise."""
        seen: dict[str, int] = {}
        for place, identity in enumerate(versions.identities):
            text = versions.write(identity)
            seen[text] = seen.get(text, 0) + 1
            asked = json.dumps([self.model.name, self.model.settings, text, seen[text]])
            yield _Call(versions, place, hashlib.sha256(asked.encode()).hexdigest())

    def _ask(
        self, due: list[_Call], workers: int, budget: Budget
    ) -> Iterator[tuple[list[_Call], Sequence[Answer]]]:
        """After an error or at the end of the budget, the calls under way are still kept."""
        size, model = self.model.batch, self.model
        batches = (due[start : start + size] for start in range(0, len(due), size))
        running: dict[Future[Sequence[Answer]], list[_Call]] = {}
        if not model.concurrent:  # a user's function may work in its own thread alone
            for calls in takewhile(lambda _: not budget.spent, batches):
                yield calls, model.ask([call.text for call in calls])
            return
        with ThreadPoolExecutor(workers) as pool:
            while True:
                while (
                    len(running) < workers
                    and not (self.error or budget.spent)
                    and (batch := next(batches, None))
                ):
                    running[pool.submit(model.ask, [call.text for call in batch])] = batch
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    batch = running.pop(future)
                    try:
                        yield batch, future.result()
                    except InputError as error:
                        self.error = self.error or error


def _open_cache(folder: Path) -> sqlite3.Connection:
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    (path := folder / "replies-1.sqlite").touch(mode=0o600)
    cache = sqlite3.connect(path, timeout=60)
    cache.execute("PRAGMA synchronous = OFF")
    cache.execute("CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, answer TEXT, at REAL)")
    return cache


def _keep(cache: sqlite3.Connection, calls: Sequence[_Call], answers: Sequence[Answer]) -> None:
    pairs = zip(calls, answers, strict=True)
    with cache:
        cache.executemany(
            "INSERT OR REPLACE INTO replies VALUES (?, ?, ?)",
            [(call.key, json.dumps(asdict(answer)), time.time()) for call, answer in pairs],
        )
