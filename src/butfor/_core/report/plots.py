"""Plots, as inline SVG. All text goes through `Markup.format`, which escapes it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, ParamSpec

from markupsafe import Markup

from butfor._core.report import words

Point = tuple[float, float]
_Given = ParamSpec("_Given")

_WIDTH, _HEIGHT = 560, 250
_LEFT, _RIGHT, _TOP, _BOTTOM = 58, 16, 12, 46
_COLORS = ("var(--bad)", "var(--accent)", "var(--good)")
_UPRIGHT = Markup('<path d="M{} {}V{}" stroke="var(--ink)" stroke-dasharray="4 4"/>')
_SERIES = dict(
    zip(("Original", "Repairs", "Written"), _COLORS, strict=True), Candidates="var(--ink)"
)
_JOINED = ("Repairs", "Written")


@dataclass(frozen=True)
class Chart:
    """A plot with what it was drawn from, so that `figures` can draw it again."""

    kind: str
    arguments: tuple[Any, ...]
    options: dict[str, Any]
    markup: Markup

    def __html__(self) -> str:
        return self.markup


def _chart(draw: Callable[_Given, Markup]) -> Callable[_Given, Chart]:
    def chart(*arguments: _Given.args, **options: _Given.kwargs) -> Chart:
        return Chart(draw.__name__, arguments, options, draw(*arguments, **options))

    return chart


def bar(value: float, interval: Point | None = None, low: float = 0, high: float = 1) -> Markup:
    """Draw a bar from zero for a table's cell, with a whisker for its interval."""

    def at(number: float) -> float:
        return round(100 * (min(max(number, low), high) - low) / ((high - low) or 1), 2)

    start, end = sorted((at(0), at(value)))
    shapes = Markup(
        '<rect width="100%" height="16" fill="var(--wash)"/>'
        '<rect x="{}%" width="{:.2f}%" height="16" fill="var(--{})" opacity=".55"/>'
    ).format(start, end - start, "accent" if value >= 0 else "good")
    if interval:
        shapes += Markup(
            '<line x1="{}%" x2="{}%" y1="8" y2="8" stroke="var(--ink)" stroke-width="2"/>'
        ).format(at(interval[0]), at(interval[1]))
    return Markup('<svg class="bar" width="100%" height="16" aria-hidden="true">{}</svg>').format(
        shapes
    )


@_chart
def ratios(
    points: Sequence[tuple[str, float, Point | None]], mark: float | None, title: str
) -> Markup:
    """Draw a line for each name, with a dot at its ratio and a whisker for its interval."""
    top = max(1.25, *(min(4.0, ratio) * 1.1 for _, ratio, _ in points))

    def at(number: float) -> float:
        return round(3 + 94 * min(max(number, 0), top) / top, 2)

    upright = Markup('<line x1="{0}%" x2="{0}%" y1="0" y2="100%" stroke="var(--{1})"{2}/>')
    ticks = _ticks(0, top, 8)
    rules = [upright.format(at(x), "muted" if x == 1 else "line", "") for x in ticks]
    if mark:
        rules.append(upright.format(at(mark), "ink", Markup(' stroke-dasharray="4 3"')))
    line = Markup('<span>{}</span><div><svg width="100%" height="100%">{}</svg></div>')
    whisker = Markup('<line x1="{}%" x2="{}%" y1="50%" y2="50%" stroke="{}" stroke-width="2"/>')
    drawn = []
    for name, ratio, interval in points:
        color = _COLORS[0 if mark and ratio < mark else 1]
        shapes = [*rules, *([whisker.format(*map(at, interval), color)] if interval else [])]
        shapes.append(
            Markup('<circle cx="{}%" cy="50%" r="4" fill="{}"/>').format(at(ratio), color)
        )
        drawn.append(line.format(words.value(name), Markup().join(shapes)))
    text = Markup('<text x="{}%" y="16" text-anchor="middle">{:g}</text>')
    drawn.append(line.format("", Markup().join(text.format(at(x), x) for x in ticks)))
    whole = Markup('<div class="ratios" role="img" aria-label="{}">{}</div>')
    return whole.format(title, Markup().join(drawn))


def squares(cells: Sequence[tuple[str, float, bool]], low: float, high: float) -> Markup:
    """Draw a square for each title, score and whether to outline it. Darker is higher."""
    square = Markup('<span class="cell{}" style="background:hsl(8 70% {:.0f}%)" title="{}"></span>')
    drawn = Markup().join(
        square.format(" first" * first, 100 - 62 * (score - low) / ((high - low) or 1), title)
        for title, score, first in cells
    )
    return Markup('<div class="cells" aria-hidden="true">{}</div>').format(drawn)


@_chart
def lines(
    series: Sequence[tuple[str, Sequence[Point]]],
    title: str,
    x_label: str,
    *,
    mark: float | None = None,
    top: float | None = None,
) -> Markup:
    """Draw shares against a number, with a legend. `mark` adds an upright line, `top` caps y."""
    xs = [x for _, points in series for x, _ in points]
    left, right = min(xs), max(xs)
    top = top or max(y for _, points in series for _, y in points) or 1.0

    def x_at(x: float) -> float:
        return round(_LEFT + (_WIDTH - _LEFT - _RIGHT) * (x - left) / ((right - left) or 1), 1)

    def y_at(y: float) -> float:
        return round(_HEIGHT - _BOTTOM - (_HEIGHT - _BOTTOM - _TOP) * min(y, top) / top, 1)

    shapes = list(_axes(x_at, y_at, (left, right), top, x_label))
    if mark is not None:
        shapes.append(_UPRIGHT.format(x_at(mark), _TOP, y_at(0)))
    legend = []
    for (name, points), color in zip(series, _COLORS, strict=False):
        path = " ".join(f"{x_at(x)},{y_at(y)}" for x, y in points)
        line = Markup('<polyline points="{}" fill="none" stroke="{}" stroke-width="2.5"/>')
        shapes.append(line.format(path, color))
        legend.append((name, color))
    return _figure(legend, title, shapes)


class Dot(NamedTuple):
    series: str
    name: str
    x: float
    x_interval: Point
    y: float
    y_interval: Point


@_chart
def frontier(dots: Sequence[Dot], title: str, x_label: str, mark: float) -> Markup:
    """Draw shares against a ratio, with whiskers. Repairs are joined, and candidates are named."""
    left = min(mark, *(dot.x_interval[0] for dot in dots)) - 0.02
    low, high = min(dot.y_interval[0] for dot in dots), max(dot.y_interval[1] for dot in dots)

    def x_at(x: float) -> float:
        return round(_LEFT + (_WIDTH - _LEFT - _RIGHT) * (min(x, 1) - left) / (1 - left), 1)

    def y_at(y: float) -> float:
        return round(_HEIGHT - _BOTTOM - (_HEIGHT - _BOTTOM - _TOP) * (y - low) / (high - low), 1)

    joined = [f"{x_at(dot.x)},{y_at(dot.y)}" for dot in dots if dot.series in _JOINED]
    shapes = [
        *_axes(x_at, y_at, (max(left, 0), 1), high, x_label, low),
        _UPRIGHT.format(x_at(mark), _TOP, y_at(low)),
        Markup('<polyline points="{}" fill="none" stroke="var(--accent)"/>').format(
            " ".join(joined)
        ),
    ]
    cross = Markup(
        '<path d="M{} {y}H{}M{x} {}V{}" stroke="{color}" opacity=".4"/>'
        '<circle cx="{x}" cy="{y}" r="{radius}" fill="{color}"><title>{name}</title></circle>'
    )
    for dot in dots:
        x, y, name = x_at(dot.x), y_at(dot.y), words.value(dot.name)
        ends = *map(x_at, dot.x_interval), *map(y_at, dot.y_interval)
        radius = 6 if dot.series == "Written" else 4
        shapes.append(
            cross.format(*ends, x=x, y=y, color=_SERIES[dot.series], radius=radius, name=name)
        )
        if dot.series == "Candidates":
            side, text = x > _WIDTH / 2, Markup('<text x="{}" y="{}" text-anchor="{}">{}</text>')
            shapes.append(
                text.format(x + (-7 if side else 7), y - 5, "end" if side else "start", name[-30:])
            )
    shown = dict.fromkeys(dot.series for dot in dots)
    return _figure([(series, _SERIES[series]) for series in shown], title, shapes)


def _figure(keys: Sequence[tuple[str, str]], title: str, shapes: Sequence[Markup]) -> Markup:
    key = Markup('<span style="--key:{}">{}</span>')
    legend = Markup(" ").join(key.format(color, words.value(name)) for name, color in keys)
    return Markup(
        '<p class="legend">{}</p><svg class="plot" viewBox="0 0 {} {}" role="img" aria-label="{}">'
        "{}</svg>"
    ).format(legend, _WIDTH, _HEIGHT, title, Markup().join(shapes))


def _axes(
    x_at: Callable[[float], float],
    y_at: Callable[[float], float],
    x_range: Point,
    top: float,
    x_label: str,
    bottom: float = 0,
) -> Iterator[Markup]:
    text = Markup('<text x="{}" y="{}" text-anchor="{}">{}</text>')
    for y in _ticks(bottom, top):
        grid = Markup('<path d="M{} {}H{}" stroke="var(--line)"/>')
        yield grid.format(_LEFT, y_at(y), _WIDTH - _RIGHT)
        yield text.format(_LEFT - 6, y_at(y) + 4, "end", words.percent(round(y, 12)))
    for x in _ticks(*x_range):
        yield text.format(x_at(x), _HEIGHT - _BOTTOM + 18, "middle", f"{x:.6g}")
    yield text.format((_WIDTH + _LEFT) / 2, _HEIGHT - 6, "middle", x_label)


def _ticks(low: float, high: float, most: int = 6) -> list[float]:
    """Return some round numbers in a range."""
    if not 0 < high - low < math.inf:
        return [low]
    unit = 10.0 ** math.floor(math.log10((high - low) / most))
    step = next(unit * size for size in (1, 2, 5, 10) if (high - low) / (unit * size) <= most)
    return [step * n for n in range(math.ceil(low / step), math.floor(high / step + 1e-9) + 1)]
