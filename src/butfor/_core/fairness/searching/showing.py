"""The last stage of a search, and the calls and time that are kept back for it."""

import math
from dataclasses import dataclass

from butfor._core.fairness.searching.describing import Describer
from butfor._core.fairness.searching.exhibits import Exhibits
from butfor._core.fairness.searching.result import FoundWitness, Kind
from butfor._core.graph.model import GraphModel
from butfor._core.loading.subject import Subject
from butfor._core.search.answers import Answers
from butfor._core.search.nearest import RealRows
from butfor._core.search.tester import Tester

_LEAST_STEADY = 8
_CALLS_TO_MOVE_ONE = 60
_SHARE_FOR_EXAMPLES = 0.04  # of the calls, at most, to move them; and as much to replay them
_SHARE_FOR_THE_REPORT = 0.1  # of the seconds
_SECONDS_TO_LIST_A_FEATURE = 1e-5  # of one witness


class Reserve:
    """Keeps back from each stage the calls and the time that the later ones need."""

    def __init__(self, answers: Answers, examples: int, *, movable: bool) -> None:
        self._answers, self.examples = answers, examples
        limited = math.isfinite(answers.limit)
        share = int(answers.limit * _SHARE_FOR_EXAMPLES) if limited else 0
        self._to_replay = 2 * min(examples, max(1, share // 2)) if limited else 0
        self._to_move = min(share, examples * _CALLS_TO_MOVE_ONE) if movable else 0
        remaining = answers.budget.remaining
        self._seconds = remaining * _SHARE_FOR_THE_REPORT if math.isfinite(remaining) else 0
        self._to_list = 0.0

    def for_search(self, finds: int) -> None:
        self._to_list = (
            finds * len(self._answers.model.schema.features) * _SECONDS_TO_LIST_A_FEATURE
        )
        self._hold(self._to_replay + self._to_move * bool(finds), self._seconds + self._to_list)

    def for_moving(self) -> None:
        self._hold(self._to_replay, self._seconds / 2 + self._to_list / 2)

    def for_replay(self) -> None:
        self._hold(0, 0.0)

    def _hold(self, calls: int, seconds: float) -> None:
        self._answers.held_calls, self._answers.held_seconds = calls, seconds


@dataclass(frozen=True)
class Shown:
    witnesses: tuple[FoundWitness, ...] = ()
    kinds: tuple[Kind, ...] = ()
    noisy: bool = False
    notes: tuple[str, ...] = ()


def show(
    tester: Tester, describer: Describer, subject: Subject, real: RealRows | None, reserve: Reserve
) -> Shown:
    if not tester.finds:
        reserve.for_replay()
        return Shown()
    notes = []
    reserve.for_moving()
    exhibits = Exhibits(tester, describer, subject.data, real)
    exhibits.choose_examples(reserve.examples)
    if not exhibits.move_examples():
        notes.append("The budget ended before the examples were as near to real rows as can be.")
    reserve.for_replay()
    failed, noisy = exhibits.replay_examples(), False
    if failed and isinstance(subject.model, GraphModel):
        exhibits.drop(failed)  # they sat within rounding of the threshold
    elif failed:
        noisy, tried = True, len(exhibits.replayed)
        # A pair of coin tosses repeats one time in four, so a few that repeat prove nothing.
        steady = set(exhibits.replayed) - set(failed)
        kept = steady if len(steady) >= max(_LEAST_STEADY, 0.8 * tried) else set()
        exhibits.drop(set(range(len(tester.finds))) - kept)
        notes = [
            f"The model is noisy: asked again, it did not repeat {len(failed):,} of {tried:,} "
            f"witnesses. Of the {len(tester.finds):,} found, "
            + ("only those that repeated are listed." if kept else "none counts as evidence.")
        ]
    if not exhibits.replayed:
        notes.append("No witness was replayed, so a noisy model would go unnoticed.")
    return Shown(exhibits.witnesses(), exhibits.kinds(subject.favorable), noisy, tuple(notes))
