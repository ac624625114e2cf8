"""The shape that every terminal report shares: the answer, the evidence, then the limits."""

from collections.abc import Iterable

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text


def page(answer: str, *blocks: RenderableType | None, style: str = "bold") -> RenderableType:
    """Put the answer first, and each block below it, indented."""
    body = [Padding(block, (1, 0, 0, 2), expand=False) for block in blocks if block is not None]
    return Group(Text(answer, style=style), *body)


def facts(lines: Iterable[tuple[str, ...]], style: str = "") -> RenderableType | None:
    """Align lines in columns, the first of which is a label."""
    grid = Table.grid(padding=(0, 3))
    grid.add_column(no_wrap=True, style=style or "bold")
    for line in lines:
        grid.add_row(*(Text(cell, style=style, overflow="fold") for cell in line))
    return grid if grid.row_count else None


def notes(sentences: Iterable[str]) -> RenderableType | None:
    return facts((("Note", sentence) for sentence in sentences), style="dim")
