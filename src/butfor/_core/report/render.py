"""Turns a result into its report, and that into text or a page."""

import html
import io
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from rich.console import Console

from butfor._core.errors import printable
from butfor._core.report import (
    ask,
    disparity,
    fairness,
    locate,
    reasons,
    repair,
    search,
    terminal,
    verify,
    words,
)
from butfor._core.report.sections import Fold, Report, Table, section
from butfor._core.results.result import Provenance, Result

if TYPE_CHECKING:
    from jinja2 import Template

REPORTS: dict[str, Callable[[Any], Report]] = {
    "audit": fairness.report,
    "disparity": disparity.report,
    "prove": fairness.report,
    "search": search.report,
    "reasons": reasons.report,
    "ask": ask.report,
    "locate": locate.report,
    "repair": repair.report,
    "verify": verify.report,
}


def show(result: Result, console: Console) -> None:
    # Names and values come from users' files, so nothing in them is read as markup.
    shown = terminal.render(REPORTS[result.task](result))
    console.print(shown, markup=False, emoji=False, highlight=False)


def to_text(result: Result) -> str:
    text = io.StringIO()
    show(result, Console(file=text, width=100, markup=False, emoji=False, force_jupyter=False))
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def to_html(result: Result) -> str:
    report = REPORTS[result.task](result)
    if result.provenance:
        report = replace(report, sections=[*report.sections, section("", _made(result.provenance))])
    return _page().render(report=report, task=result.task)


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
