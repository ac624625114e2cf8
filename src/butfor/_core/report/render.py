"""Finds the view of a result, and renders it.

The view of task T is the module `report.T`, with a function `terminal(result)`, and the template
`T.html`, which gets the result as `result`, that module as `view`, and the shared
wording: `words`, `plots`, `evidence` and `groups`.
"""

import html
import io
from functools import cache
from importlib import import_module
from types import ModuleType

from jinja2 import Environment, PackageLoader, StrictUndefined
from rich.console import Console

from butfor._core.report import evidence, groups, plots, words
from butfor._core.results.result import Result


def show(result: Result, console: Console) -> None:
    # Names and values come from users' files, so nothing in them is read as markup.
    console.print(_view(result).terminal(result), markup=False, emoji=False, highlight=False)


def to_text(result: Result) -> str:
    text = io.StringIO()
    show(result, Console(file=text, width=100, markup=False, emoji=False, force_jupyter=False))
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def to_html(result: Result) -> str:
    template = _templates().get_template(f"{result.task}.html")
    shared = {"words": words, "plots": plots, "evidence": evidence, "groups": groups}
    return template.render(result=result, view=_view(result), **shared)


def to_frame(result: Result) -> str:
    """Return the page inside a frame, so that its styles and a notebook's leave each other be."""
    return (
        f'<iframe sandbox title="butfor {result.task}" srcdoc="{html.escape(to_html(result))}" '
        'style="width:100%;height:44rem;border:0"></iframe>'
    )


def _view(result: Result) -> ModuleType:
    return import_module(f"{__package__}.{result.task}")


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader(__name__.rpartition(".")[0]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
