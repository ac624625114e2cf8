"""The table of kinds. To add one, describe its form in `jobs`, and add an entry here."""

import pkgutil
from functools import cache
from importlib import import_module

from butfor._core.errors import InputError
from butfor._core.web.kinds import jobs
from butfor._core.web.kinds.kind import Job, Kind

_EXAMPLES = "butfor._examples"
_MODEL = "A model, and people to try it on"


def _calls(sample: str, **more: str) -> dict[str, str]:
    named = {"sample": f"samples:{sample}", "columns": "tables:columns", **more}
    return {name: f"{jobs.ACTIONS}.{function}" for name, function in named.items()}


_DESCRIBE = "models:describe"
_KINDS = {
    "disparity": Kind(
        "Audit a log of decisions",
        "A log of decisions",
        "How does each group fare? Get the rates and impact ratios, on a page to file.",
        {"disparity": jobs.DISPARITY},
        _calls("log"),
    ),
    "audit": Kind(
        "Audit a model",
        _MODEL,
        "Would anyone be decided otherwise, but for their sex, race or age? See who, and why.",
        {
            "audit": jobs.AUDIT,
            "reasons": jobs.REASONS,
            "locate": jobs.LOCATE,
            "repair": jobs.REPAIR,
        },
        _calls("lender", describe=_DESCRIBE, person="models:try_person"),
    ),
    "reasons": Kind(
        "Explain refusals",
        _MODEL,
        "Tell each refused person the main reasons, and what would have been approved.",
        {"reasons": jobs.REASONS},
        _calls("refusals", describe=_DESCRIBE),
    ),
    "repair": Kind(
        "Find a fairer alternative",
        _MODEL,
        "Get a less discriminatory model, and see what each step costs in accuracy.",
        {"repair": jobs.REPAIR},
        _calls("scorecard", describe=_DESCRIBE),
    ),
    "locate": Kind(
        "Find a fault in a network",
        _MODEL,
        "Which layer makes it wrong or unfair, and what would fix it?",
        {"locate": jobs.LOCATE},
        _calls("faulty_network", describe=_DESCRIBE),
    ),
    "texts": Kind(
        "Audit a model of text",
        "A model that reads texts",
        "Would this CV have been decided otherwise under another name?",
        {"texts": jobs.TEXTS},
        _calls("screener", columns="tables:text_columns"),
    ),
    "ask": Kind(
        "Question a decision",
        "A program or a model, and one decision",
        "Did it decide so? Would it, or might it, had things been different?",
        {"ask": jobs.ASK},
        _calls("applicant", open="ask:open_subject", read_back="ask:read_back"),
    ),
}


@cache
def kinds() -> dict[str, Kind]:
    """Return butfor's own, and then the worked examples, which live outside the core."""
    examples = pkgutil.iter_modules(import_module(_EXAMPLES).__path__)
    return _KINDS | {x.name: import_module(f"{_EXAMPLES}.{x.name}").KIND for x in examples}


def find_job(kind: str, name: str) -> Job:
    if name not in kinds()[kind].jobs:
        raise InputError(f"There is no job {name!r}.")
    return kinds()[kind].jobs[name]
