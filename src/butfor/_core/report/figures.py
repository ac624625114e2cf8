"""A report's charts as Matplotlib figures. Each function is the twin of one in `plots`."""

from collections.abc import Iterable, Iterator, Sequence
from io import StringIO
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from butfor._core.report.plots import Chart, Dot, Point
from butfor._core.report.sections import Block, Plot


def figures(blocks: Iterable[Block]) -> dict[str, Figure]:
    found: dict[str, Figure] = {}
    with rc_context({"text.parse_math": False}):  # a group may be called "$10k to $20k"
        for chart in _charts(blocks):
            figure = _Shown(layout="constrained")
            axes = figure.add_subplot()
            _DRAW[chart.kind](axes, *chart.arguments, **chart.options)
            found[axes.get_title()] = figure
    return found


class _Shown(Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def _repr_svg_(self) -> str:
        self.savefig(text := StringIO(), format="svg")
        return text.getvalue()


def _charts(blocks: Iterable[Any]) -> Iterator[Chart]:
    for block in blocks:
        if isinstance(block, Plot) and isinstance(block.markup, Chart):
            yield block.markup
        yield from _charts(getattr(block, "blocks", getattr(block, "cards", ())))


def _mark(axes: Axes, mark: float | None) -> None:
    if mark is not None:
        axes.axvline(mark, color="black", linestyle="--", linewidth=1)


def _ratios(
    axes: Axes, points: Sequence[tuple[str, float, Point | None]], mark: float | None, title: str
) -> None:
    for place, (_, ratio, interval) in enumerate(points):
        color = "C3" if mark and ratio < mark else "C0"
        axes.plot(ratio, place, "o", color=color)
        if interval:
            axes.hlines(place, *interval, color=color)
    axes.set_yticks(range(len(points)), [name for name, _, _ in points])
    axes.set(title=title, xlabel="Impact ratio", ylim=(len(points) - 0.5, -0.5), xlim=(0, None))
    axes.figure.set_figheight(1.2 + 0.35 * len(points))  # type: ignore[union-attr]
    _mark(axes, mark)


def _lines(
    axes: Axes,
    series: Sequence[tuple[str, Sequence[Point]]],
    title: str,
    x_label: str,
    *,
    mark: float | None = None,
    top: float | None = None,
) -> None:
    drawn = [axes.plot(*zip(*points, strict=True))[0] for _, points in series]
    axes.legend(drawn, [name for name, _ in series])
    axes.set(title=title, xlabel=x_label, ylim=(0, top))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _mark(axes, mark)


def _frontier(axes: Axes, dots: Sequence[Dot], title: str, x_label: str, mark: float) -> None:
    for number, series in enumerate(dict.fromkeys(dot.series for dot in dots)):
        own, color = [dot for dot in dots if dot.series == series], f"C{number}"
        style = "o-" if series == "Repairs" else "o"
        axes.plot([dot.x for dot in own], [dot.y for dot in own], style, color=color, label=series)
        for dot in own:
            axes.hlines(dot.y, *dot.x_interval, color=color, alpha=0.4)
            axes.vlines(dot.x, *dot.y_interval, color=color, alpha=0.4)
            if series == "Candidates":
                axes.annotate(dot.name, (dot.x, dot.y), (4, 4), textcoords="offset points")
    axes.legend()
    axes.set(title=title, xlabel=x_label)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    _mark(axes, mark)


_DRAW: dict[str, Any] = {"ratios": _ratios, "lines": _lines, "frontier": _frontier}
