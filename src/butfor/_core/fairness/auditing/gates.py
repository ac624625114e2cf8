"""Limits that turn an audit into a check that can fail a build."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Literal

from butfor._core.errors import InputError, abridge
from butfor._core.fairness.evidence import DataCheck, Rate
from butfor._core.fairness.groups import Grouping
from butfor._core.graph.decision import Tolerance
from butfor._core.loading.subject import Subject
from butfor._core.results.result import Frozen

Outcome = Literal["passed", "failed", "undecided"]


class Gate(Frozen):
    """A limit, and the range in which the figure that it limits is known to lie."""

    name: str
    limit: float
    lower: float
    upper: float
    outcome: Outcome


def exit_status(gates: Sequence[Gate]) -> int:
    """Return 1 if a gate failed, else 3 if one is undecided, else 0."""
    outcomes = {gate.outcome for gate in gates}
    return 1 if "failed" in outcomes else 3 if "undecided" in outcomes else 0


@dataclass(frozen=True)
class Limits:
    max_flipped: float | None = None
    max_rate: float | None = None
    min_ratio: float | None = None
    max_worse: float | None = None  # than a baseline

    def check(self, subject: Subject) -> None:
        """Refuse, before any work is done, a gate that this question cannot have."""
        for field in fields(self):
            flag, limit = "--" + field.name.replace("_", "-"), getattr(self, field.name)
            if limit is not None and not 0 <= limit <= 1:
                raise InputError(f"{flag} must be from 0 to 1 (5% is 0.05), not {limit:g}.")
            if limit is not None and subject.model.unconfirmed:
                raise InputError(f"{flag} cannot be decided, because {subject.model.unconfirmed}.")
            if (
                limit is not None
                and field.name in ("max_flipped", "min_ratio")
                and subject.data is None
            ):
                raise InputError(f"{flag} is about the rows of a table. Give one with --data.")
        model = subject.model
        if self.min_ratio is not None and isinstance(model.rule, Tolerance):
            raise InputError("--min-ratio is about approvals, and a tolerance gives none.")
        if self.min_ratio is not None and model.classes and subject.favorable is None:
            raise InputError(
                f"--min-ratio needs to know which of {abridge(model.classes)} is the decision "
                "that people want. Name it with --favorable."
            )

    def judge(
        self, data: DataCheck | None, rate: Rate, groupings: Sequence[Grouping], on_a_grid: bool
    ) -> tuple[Gate, ...]:
        gates = []
        if self.max_flipped is not None and data is not None:
            least, most = share_flipped(data)
            most = 1.0 if on_a_grid else most  # anyone may flip at a value that was not tried
            gates.append(at_most("max-flipped", self.max_flipped, least, most))
        if self.max_rate is not None:
            gates.append(at_most("max-rate", self.max_rate, rate.lower, rate.upper))
        if self.min_ratio is not None and data is not None:
            ratios = [each.ratio for each in groupings if each.ratio is not None]
            known = ratios and not data.unchecked and not data.unread
            low, high = (min(ratios), min(ratios)) if known else (0.0, 1.0)
            outcome = _outcome(passed=low >= self.min_ratio, failed=high < self.min_ratio)
            gates.append(
                Gate(name="min-ratio", limit=self.min_ratio, lower=low, upper=high, outcome=outcome)
            )
        return tuple(gates)


def share_flipped(data: DataCheck) -> tuple[float, float]:
    if data.flipped is None or data.unread:
        return 0.0, 1.0
    total = data.rows + data.unchecked
    return data.flipped / total, (data.flipped + data.unchecked) / total


def at_most(name: str, limit: float, lower: float, upper: float) -> Gate:
    outcome = _outcome(passed=upper <= limit, failed=lower > limit)
    return Gate(name=name, limit=limit, lower=lower, upper=upper, outcome=outcome)


def _outcome(*, passed: bool, failed: bool) -> Outcome:
    return "passed" if passed else "failed" if failed else "undecided"
