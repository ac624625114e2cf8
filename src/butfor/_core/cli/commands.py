"""The commands. Each takes the arguments of the public function of its name, and some outputs."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import butfor
from butfor._core.errors import InputError

Arguments = dict[str, Any]


@dataclass(frozen=True)
class Command:
    help: str
    first: str  # the positional argument, if there is one
    options: str  # the names of the others; one that ends in ! is required
    prepare: Callable[[Arguments], None] = lambda given: None  # adjusts what the function is given
    reports: bool = True  # false if it shows its own output, and has no result


def _gather_sg(given: Arguments) -> None:
    settings: Arguments = {}
    for name in [name for name in given if name.startswith("sg_")]:
        value, negated = given.pop(name), name.startswith("sg_no_")
        settings[name.removeprefix("sg_").removeprefix("no_")] = False if negated else value
    if settings and given.get("strategy") != "sg":
        raise InputError("The --sg options need --strategy sg.")
    if settings:
        given["strategy"] = butfor.SG(**settings)


def _check_case(given: Arguments) -> None:
    case: Path = given["subject"]
    if case.suffix.lower() != ".toml" and not case.is_dir():
        cause = "is neither a .toml case file nor a folder" if case.exists() else "does not exist"
        raise InputError(f"{case}: {cause}.")


def _say_notes(given: Arguments) -> None:
    given["note"] = lambda note: print(note, file=sys.stderr)


_QUESTION = (
    "protected! data schema inputs label favorable threshold tolerance bands where epsilon one_way"
)
_RUN = "seconds boxes risk seed workers scheduler checkpoint resume trust"
_GROUPS = (
    "reference unknown min_group cross within weight previous favorable_label wording template "
    "date author organization source period in_use_since csv"
)
_TESTS = "data schema label inputs targets task delta threshold protected source"

COMMANDS = {
    "demo": Command(
        "Audit a lending model, trained on generated applicants.", "", "out seconds seed workers"
    ),
    "audit": Command(
        "Find who would be decided otherwise, and how often.\n\nThe status is 0 when done, 1 if a "
        "gate failed, 2 for bad input, and 3 if a gate is undecided.",
        "model",
        f"{_QUESTION} max_flipped max_rate min_ratio max_error_gap baseline max_worse "
        f"save_baseline certificate text words prompt identities calls {_GROUPS} {_RUN}",
    ),
    "disparity": Command(
        "Compare how groups fare in a log of decisions or scores, without a model.\n\nThe status "
        "is 0 when done, 1 if a gate failed, 2 for bad input, and 3 if a gate is undecided.",
        "data",
        "protected! decision score favorable threshold label bands min_ratio max_error_gap "
        + _GROUPS,
    ),
    "reasons": Command(
        "Give each refused row its principal reasons, and the smallest change that is approved.",
        "model",
        "data! schema protected fixed inputs label favorable threshold bands wording against top "
        "seconds seed trust csv",
    ),
    "prove": Command(
        "Prove that nobody would be decided otherwise, or show who would.\n\nAfter a witness, the "
        "rest of the time goes to certifying the rate.",
        "model",
        f"{_QUESTION} export certificate {_RUN}",
    ),
    "search": Command(
        "Search a model that can only be called, for many different witnesses.",
        "model",
        f"{_QUESTION} strategy tests calls seconds decisions_only examples checkpoint resume words "
        "text seed workers trust csv pytest sg_samples sg_seeds sg_clusters sg_directed_below "
        "sg_undirected_from sg_no_directed sg_no_undirected sg_undirected_first sg_lazy",
        _gather_sg,
    ),
    "ask": Command(
        "Question a program or a model: did it, would it, might it?\n\nThe status is 1 if an "
        "answer is not the expected one, and 3 if it is unknown in its place.",
        "subject",
        "seconds smtlib csv trust",
        _check_case,
    ),
    "locate": Command(
        "Find the layer at fault in a network, the cause, and what to change.",
        "model",
        f"{_TESTS} formula select matrix seconds seed workers scheduler checkpoint resume trust",
    ),
    "repair": Command(
        "Write a repaired copy of a wrong or unfair model, and compare the two.\n\nThe status is 1 "
        "if --min-ratio was not reached, and 3 if that is undecided.",
        "model",
        f"out! {_TESTS} favorable min_ratio min_group bands candidates max_loss blind_out seconds "
        "seed workers scheduler trust",
    ),
    "verify": Command(
        "Check a report: its hashes, witnesses, scenarios and figures.\n\nThe status is 1 if a "
        "check failed, and 3 if one that is due could not be made.",
        "report",
        "model data schema case certificate seconds workers trust",
    ),
    "schema": Command(
        "Infer a schema from a table, for editing.", "data", "label out", _say_notes, reports=False
    ),
    "serve": Command(
        "Investigate in the browser, on this machine only.",
        "",
        "port workspace trust browser",
        reports=False,
    ),
}
