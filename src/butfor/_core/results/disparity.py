"""The result of disparity, and the part of it that an audit has too."""

from typing import ClassVar

import pandas as pd
from pydantic import Field

from butfor._core.results.evidence import DataCheck
from butfor._core.results.gates import Gate, exit_status
from butfor._core.results.groups import Filing, Group, Grouping, Terms
from butfor._core.results.result import Result, renderer


class GroupResult(Result):
    """How the protected groups fare."""

    protected: tuple[str, ...]
    """The protected features."""
    table: str | None
    """The table's name."""
    data: DataCheck | None = None
    """The count on the table, and the rows that were left out; null without a table."""
    groupings: tuple[Grouping, ...] = ()
    """How the groups of each protected feature fare, then their intersections."""
    everyone: Group | None = None
    """The figures of the whole table."""
    terms: Terms = Field(default_factory=Terms)
    """What those figures rest on."""
    filing: Filing | None = None
    """The date, the author and the like."""
    gates: tuple[Gate, ...] = ()
    """The limits that were asked for, with their outcomes."""

    @property
    def status(self) -> int:
        return exit_status(self.gates)

    def groups(self) -> pd.DataFrame:
        """Return the lines of `to_csv`, indexed by grouping and group."""
        header, *lines = renderer("spreadsheet").group_lines(self)
        return pd.DataFrame(lines, columns=header).set_index(header[:2])

    def to_csv(self) -> str:
        """Return a line for each group, in which no cell can be taken for a formula."""
        return str(renderer("spreadsheet").of_groups(self))


class DisparityResult(GroupResult):
    """What `disparity` found in a log."""

    task: ClassVar[str] = "disparity"

    doubts: tuple[str, ...] = ()
    """Signs of a mistake in the question."""
    notes: tuple[str, ...] = ()
    """What was assumed in reading the table."""
