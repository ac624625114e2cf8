"""What describes a kind of investigation."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from butfor._core.web.forms import Field


@dataclass(frozen=True)
class Job:
    """Work that makes a run. Its function takes an `ActionContext`, and the form's values."""

    title: str
    verb: str  # on the button that starts it
    function: str  # as "module:name"
    fields: tuple[Field, ...] = ()  # with none, the function's own type reads the form
    purpose: str = ""
    partial: bool = False  # whether what it has found when it is cancelled is worth keeping


@dataclass(frozen=True)
class Kind:
    title: str
    have: str  # what the user has, by which the start page groups the kinds
    need: str
    jobs: Mapping[str, Job]  # the first is its own, and the others go on from a run of that
    calls: Mapping[str, str] = field(default_factory=dict)  # short functions that keep nothing
    # A folder whose page.js exports `tabs` and `show`, in place of the pages that forms give.
    static: Path | None = None
