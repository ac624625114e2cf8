"""Turns a result into its report, and that into text or a page."""

import html
import io
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from rich.console import Console, RenderableType

from butfor._core.errors import printable
from butfor._core.report import terminal, words
from butfor._core.report.advice import next_steps
from butfor._core.report.sections import Fold, Report, Table, section
from butfor._core.results.result import Provenance, Result, renderer
from butfor._core.runtime.extras import require

if TYPE_CHECKING:
    from jinja2 import Template

# The module that makes each task's report. Only the one that is needed is imported.
REPORTS = {
    "audit": "fairness",
    "disparity": "disparity",
    "prove": "fairness",
    "search": "search",
    "reasons": "reasons",
    "ask": "ask",
    "locate": "locate",
    "repair": "repair",
    "verify": "verify",
}


def _report(result: Result) -> Report:
    report: Report = renderer(REPORTS[result.task]).report(result)
    filed = getattr(getattr(result, "filing", None), "template", None)  # which is for the public
    return report if filed else replace(report, sections=[*report.sections, next_steps(result)])


def so_far(result: Result) -> RenderableType:
    """Return the sections that an audit or a proof has filled while it runs."""
    return terminal.render(renderer("fairness").report_so_far(result))


def show(result: Result, console: Console) -> None:
    # Names and values come from users' files, so nothing in them is read as markup.
    shown = terminal.render(_report(result))
    console.print(shown, markup=False, emoji=False, highlight=False)


def to_text(result: Result) -> str:
    text = io.StringIO()
    show(result, Console(file=text, width=100, markup=False, emoji=False, force_jupyter=False))
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def to_html(result: Result) -> str:
    report = _report(result)
    if result.provenance:
        report = replace(report, sections=[*report.sections, section("", _made(result.provenance))])
    return _page().render(report=report, task=result.task)


def to_figures(result: Result) -> Mapping[str, object]:
    require("matplotlib", extra="plots", purpose="plots()")
    from butfor._core.report.figures import figures

    return figures(_report(result).sections)


def to_frame(result: Result) -> str:
    """Return the page inside a frame, so that its styles and a notebook's leave each other be."""
    return (
        f'<iframe sandbox title="butfor {result.task}" srcdoc="{html.escape(to_html(result))}" '
        'style="width:100%;height:44rem;border:0"></iframe>'
    )


def _made(provenance: Provenance) -> Fold:
    inputs = provenance.inputs.items()
    rows = [(role, f"{s.path or ''} SHA-256 {s.sha256}") for role, s in inputs if s.sha256]
    settings = {"seed": provenance.seed, **provenance.options}
    rows += [(name, words.value(value)) for name, value in settings.items() if value is not None]
    version = provenance.versions.get("butfor")
    return Fold(f"Made with butfor {version}: the inputs and settings", [Table((), rows)])


@cache
def _page() -> "Template":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader(__name__.rpartition(".")[0]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "plain": printable,
        "kind": lambda block: type(block).__name__,
        "are_numbers": lambda cells: words.are_numbers(getattr(c, "text", c) for c in cells),
    }
    return environment.get_template("page.html")
