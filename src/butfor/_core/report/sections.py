"""What a report is made of. Each result becomes one `Report`, which either renderer shows.

The terminal leaves out prose, plots, folds and sections that are not `brief`, and cuts long tables
short. All text is plain, and the renderers escape it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from markupsafe import Markup

from butfor._core.report.plots import Chart

Tone = Literal["", "good", "bad", "unknown"]


@dataclass(frozen=True)
class Fact:
    label: str  # empty to go on under the one before
    text: str
    tone: Tone = ""


@dataclass(frozen=True)
class Facts:
    facts: Sequence[Fact]


@dataclass(frozen=True)
class Cell:
    text: str
    tone: Tone = ""
    plot: Markup | None = None  # shown on the page, in place of the text
    detail: str = ""  # such as an interval: under the text on the page
    brief: bool = False  # whether the terminal shows the detail too


@dataclass(frozen=True)
class Table:
    """The first cell of each row is its heading. Columns of numbers are aligned on the right."""

    header: Sequence[str]  # may be empty
    rows: Sequence[Sequence[str | Cell]]
    marked: Sequence[int] = ()  # the rows to highlight
    brief: int = 8  # how many rows the terminal shows
    minor: Sequence[int] = ()  # the columns that the terminal has no room for


@dataclass(frozen=True)
class Line:
    """A sentence that both renderers show. A `note` is set off, as what the reader must know."""

    text: str
    tone: Tone = ""
    style: Literal["", "note", "strong"] = ""


@dataclass(frozen=True)
class Prose:
    """An explanation, or with `code` a text to copy."""

    text: str
    code: bool = False


@dataclass(frozen=True)
class Plot:
    markup: Markup | Chart
    caption: str = ""


@dataclass(frozen=True)
class Fold:
    """Blocks that the page shows on request."""

    summary: str
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Card:
    """One of several things of a kind. With a `line`, that is all that the terminal shows of it."""

    title: str
    blocks: Sequence["Block"]
    line: Sequence[str] | None = None


@dataclass(frozen=True)
class Cards:
    cards: Sequence[Card]
    brief: int | None = None  # how many the terminal shows
    side_by_side: bool = True


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence["Block"]
    brief: bool = True  # false for the page alone


Block = Facts | Table | Line | Prose | Plot | Fold | Cards | Section


@dataclass(frozen=True)
class Report:
    title: str
    answer: str
    tone: Tone
    subject: str
    sections: Sequence[Section]


def section(title: str, *blocks: Block | Iterable[Block] | None, brief: bool = True) -> Section:
    """Gather blocks, of which any may be absent or a run of them. An empty section is not shown."""
    runs = ([block] if isinstance(block, Block) else block or () for block in blocks)
    return Section(title, [block for run in runs for block in run if not _empty(block)], brief)


def _empty(block: Block) -> bool:
    held = ("facts", "rows", "cards", "blocks")
    return any(hasattr(block, name) and not getattr(block, name) for name in held)


def facts(lines: Iterable[tuple[str, str | None]]) -> Facts:
    return Facts([Fact(label, text) for label, text in lines if text])


def notes(sentences: Iterable[str | None]) -> list[Line]:
    return [Line(sentence, style="note") for sentence in sentences if sentence]


def limits(always: Iterable[str], assumed: Iterable[str]) -> Section:
    """The last section: what holds of every such report, and what this one assumed."""
    return section("What this does not cover", map(Prose, always), map(Line, assumed))
