"""Shows a report in the terminal: the answer, and then each section that is brief."""

from collections.abc import Iterable, Iterator, Sequence

from rich import table
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from butfor._core.errors import printable
from butfor._core.report import words
from butfor._core.report.sections import Block, Cards, Cell, Facts, Line, Report, Section, Table

_COLORS = {"": "", "good": "green", "bad": "red", "unknown": "yellow"}


def render(report: Report) -> RenderableType:
    shown = (part for section in report.sections for part in _parts(section))
    body = [Padding(part, (1, 0, 0, 2), expand=False) for part in shown]
    return Group(_text(report.answer, report.tone, "bold"), *body)


def _text(text: str, tone: str = "", style: str = "") -> Text:
    return Text(printable(text), style=f"{style} {_COLORS[tone]}".strip(), overflow="fold")


def _all_parts(blocks: Iterable[Block]) -> list[RenderableType]:
    return [part for block in blocks for part in _parts(block)]


def _parts(block: Block) -> Iterator[RenderableType]:
    match block:
        case Section(title, blocks, brief=True) if parts := _all_parts(blocks):
            if not title or any(isinstance(inner, Section | Cards) for inner in blocks):
                parts[1:] = [Padding(part, (1, 0, 0, 0), expand=False) for part in parts[1:]]
            yield Group(*[_text(title, style="bold")] * bool(title), *parts)
        case Facts(facts):
            yield _grid([_text(f.label, style="bold"), _text(f.text, f.tone)] for f in facts)
        case Line(text, tone, "note"):
            yield _grid([[_text("Note", style="dim"), _text(text, tone, "dim")]])
        case Line(text, tone, style):
            yield _text(text, tone, "bold" if style else "")
        case Table(brief=most) if most:
            yield _table(block)
        case Cards(cards, brief) if cards[:brief] and cards[0].line:
            yield _grid([*map(_text, card.line or ())] for card in cards[:brief])
        case Cards(cards, brief):
            for card in cards[:brief]:
                inner = Padding(Group(*_all_parts(card.blocks)), (0, 0, 0, 3), expand=False)
                yield Group(_text(card.title), inner)


def _grid(rows: Iterable[Sequence[Text]]) -> table.Table:
    grid = table.Table.grid(padding=(0, 3))
    grid.add_column(no_wrap=True)
    for row in rows:
        grid.add_row(*row)
    return grid


def _cell(cell: Cell) -> Text:
    return _text(
        f"{cell.text} ({cell.detail})" if cell.brief and cell.detail else cell.text, cell.tone
    )


def _table(block: Table) -> RenderableType:
    rows = [[c if isinstance(c, Cell) else Cell(c) for c in row] for row in block.rows]
    kept = [place for place, cell in enumerate(rows[0]) if cell.text or not cell.plot]
    kept = [place for place in kept if place not in block.minor]
    grid = table.Table.grid(padding=(0, 3 if len(kept) < 7 else 2))
    for place in kept:
        numeric = place and words.are_numbers(row[place].text for row in rows)
        grid.add_column(justify="right" if numeric else "left")
    if block.header:
        grid.add_row(*(_text(block.header[place], style="dim") for place in kept))
    for row in rows[: block.brief]:
        grid.add_row(*(_cell(row[place]) for place in kept))
    rest = len(rows) - block.brief
    return Group(grid, _text(f"and {rest:,} more", style="dim")) if rest > 0 else grid
