"""The only way in which a search reaches the model: it keeps the budgets, and every answer."""

import math
from typing import Any

import numpy as np
import numpy.typing as npt

from butfor._core.graph.decision import Threshold, Tolerance
from butfor._core.graph.graph import Tensor
from butfor._core.graph.model import Model
from butfor._core.results.search import Limit
from butfor._core.runtime.budget import Budget
from butfor._core.search.journal import ENTRY, Entries, Fingerprints, Journal, fingerprints
from butfor._core.space.schema import Floats, Indices, Rows

MAX_REMEMBERED_NUMBERS = 2**26
_LARGEST_REQUEST = 2**14
_FIRST_TIMED_REQUEST = 2
_TINY = 1e-12
_FIRST_CHECKED, _CHECKED_ONE_IN, _MARGIN_ROUNDING = 32, 20, 1e-3


class Spent(Exception):
    """A budget has run out. Whatever was paid for until then is kept."""

    def __init__(self, reason: Limit) -> None:
        super().__init__(reason)
        self.reason: Limit = reason


class StaleJournal(Exception):
    """The model no longer answers as the journal says."""


class Oracle:
    """What the model said of each row.

    Beside an outcome stands its *margin*: how far the score was from another decision, as a
    guide only. It is NaN if the model gives no scores, or `scores` is false.
    """

    def __init__(
        self,
        model: Model,
        budget: Budget,
        calls: int | None = None,
        *,
        scores: bool = True,
    ) -> None:
        self.model, self.budget = model, budget
        self.limit = math.inf if calls is None else calls
        self.held_calls, self.held_seconds = 0, 0.0  # kept for a later stage
        self.reused = 0  # answers from the journal, which count against the limit as they did then
        self.journal: Journal | None = None
        self.checks_journal = False  # whether to ask again for some of the journal's answers
        self._scores, self._start = scores and not model.scores_cost_a_call, model.calls
        self._places: dict[int, int] = {}
        self._rows = np.empty((0, len(model.schema.features)))
        self._entries: Entries = np.empty(0, ENTRY)
        self._last_request: tuple[int, float] | None = None  # its rows and seconds
        self._latency = math.inf  # at most the seconds of the quickest request

    @property
    def calls(self) -> int:
        """The rows sent to the model, for whatever purpose."""
        return self.model.calls - self._start

    @property
    def used(self) -> int:
        return self.calls + self.reused

    @property
    def left(self) -> float:
        return max(0, self.limit - self.held_calls - self.used)

    @property
    def rows(self) -> Rows:
        return self._rows[: len(self._places)]

    @property
    def outcomes(self) -> Floats:
        return np.asarray(self._entries["outcome"][: len(self._places)])

    @property
    def margins(self) -> Floats:
        return np.asarray(self._entries["margin"][: len(self._places)])

    def known(self, rows: Rows) -> Floats:
        """Return the outcomes that are already paid for, with NaN for the others."""
        return self._outcomes_of(fingerprints(rows))

    def decide(self, rows: Rows) -> Floats:
        """Return outcomes, sending only rows that were never sent, in order. May raise `Spent`."""
        keys = fingerprints(rows)
        firsts = np.sort(np.unique(keys, return_index=True)[1])
        fresh = firsts[self._find(keys[firsts]) < 0]
        while len(fresh):
            if self.rows.size >= MAX_REMEMBERED_NUMBERS:
                raise Spent("memory")
            now, fresh = np.split(fresh, [self.request_size()])
            self._remember(rows[now], self._fetch(rows[now], keys[now]))
        return self._outcomes_of(keys)

    def survey(self, rows: Rows) -> Floats:
        """Return the outcomes of a throwaway sample: all of them or, with `Spent`, none."""
        if len(rows) > self.left:
            raise Spent("calls")
        outcomes = [np.empty(0)]
        while len(rows):
            now, rows = np.split(rows, [self.request_size()])
            keys = fingerprints(now) if self.journal else None
            outcomes.append(self._fetch(now, keys)["outcome"])
        return np.concatenate(outcomes)

    def again(self, rows: Rows) -> Floats:
        """Ask anew, whatever is known. `request_size` says for how many rows there is room."""
        return self._send(rows)[0]

    def check_time(self) -> None:
        if self.budget.remaining <= self.held_seconds:
            raise Spent("interrupt" if self.budget.cancelled else "seconds")

    def request_size(self) -> int:
        """Return how many rows to send at once: few enough to be answered in the time left."""
        self.check_time()
        if not self.left:
            raise Spent("calls")
        size = min(_LARGEST_REQUEST, self.left)
        if math.isinf(remaining := self.budget.remaining - self.held_seconds):
            return int(size)
        if self._last_request is None:
            return int(min(size, _FIRST_TIMED_REQUEST))
        rows, seconds = self._last_request
        # Half of the time is for the rows, at the last request's pace, and half for the latency.
        in_time = rows * remaining / (2 * max(seconds, _TINY))
        if in_time < 1 or 2 * self._latency > remaining:
            raise Spent("seconds")
        return int(min(size, in_time))

    def _fetch(self, rows: Rows, keys: Fingerprints | None) -> Entries:
        entries = np.zeros(len(rows), ENTRY)
        if keys is not None:
            entries["fingerprint"] = keys
        if self.journal is None or keys is None:
            entries["outcome"], entries["margin"] = self._send(rows)
            return entries
        known, recalled = self.journal.recall(keys)
        entries[known] = recalled
        if not self._scores:
            entries["margin"] = np.nan
        # The first rows are all checked, and later one in so many, chosen by their fingerprints.
        early = self.used + np.arange(len(rows)) < _FIRST_CHECKED
        checked = known & self.checks_journal & (early | (keys % _CHECKED_ONE_IN == 0))
        sent, before = ~known | checked, entries[checked]
        self.reused += int((~sent).sum())
        if sent.any():
            entries["outcome"][sent], entries["margin"][sent] = self._send(rows[sent])
        moved = np.abs(before["margin"] - entries["margin"][checked]) > _MARGIN_ROUNDING
        if (moved | (before["outcome"] != entries["outcome"][checked])).any():
            self.journal.clear()
            raise StaleJournal
        if not known.all():
            self.journal.append(entries[~known])
        return entries

    def _send(self, rows: Rows) -> tuple[Floats, Floats | float]:
        model, start = self.model, self.budget.elapsed
        scores: Tensor | None = None
        if model.is_open and model.library:
            # The library decides, so that every witness rests on its word. The graph only guides.
            outcomes = model.replay(rows)
            scores = model.opened().graph.evaluate(rows) if self._scores else None
        elif self._scores:
            prediction = model.predict(rows)
            outcomes, scores = prediction.outcomes, prediction.scores
        else:
            outcomes = model.decide(rows)
        self._last_request = len(rows), self.budget.elapsed - start
        self._latency = min(self._latency, self._last_request[1])
        return outcomes, np.nan if scores is None else _margins(model, scores)

    def _remember(self, rows: Rows, entries: Entries) -> None:
        start, end = len(self._places), len(self._places) + len(rows)
        if end > len(self._rows):
            self._rows, self._entries = _grown(self._rows, end), _grown(self._entries, end)
        self._rows[start:end], self._entries[start:end] = rows, entries
        self._places.update(zip(entries["fingerprint"].tolist(), range(start, end), strict=True))

    def _find(self, keys: Fingerprints) -> Indices:
        return np.array([self._places.get(key, -1) for key in keys.tolist()], dtype=np.intp)

    def _outcomes_of(self, keys: Fingerprints) -> Floats:
        places, outcomes = self._find(keys), np.full(len(keys), np.nan)
        outcomes[places >= 0] = self.outcomes[places[places >= 0]]
        return outcomes


def _grown(array: npt.NDArray[Any], length: int) -> npt.NDArray[Any]:
    larger = np.empty((length + length // 2, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


def _margins(model: Model, scores: Tensor) -> Floats | float:
    """Return each score's distance from its rival, in log odds where both are probabilities."""
    if isinstance(model.rule, Tolerance) or scores.dtype.kind != "f":
        return np.nan
    if isinstance(model.rule, Threshold) and scores.shape[1] <= 2:
        rivals = np.column_stack([scores[:, -1], np.full(len(scores), model.rule.cut)])
    else:
        rivals = np.sort(scores, axis=1)[:, -2:].astype(np.float64)
    shares = np.clip(rivals, _TINY, 1 - _TINY)
    are_shares = ((rivals >= 0) & (rivals <= 1)).all(axis=1) & (rivals[:, 1] > 0)
    rivals = np.where(are_shares[:, None], np.log(shares / (1 - shares)), rivals)
    return np.asarray(np.abs(rivals[:, 1] - rivals[:, 0]))
