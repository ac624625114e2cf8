"""Every argument of the public functions and commands, described once.

The commands' flags and help, the functions' docstrings and the manual's reference come from here.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from butfor._core.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Setting:
    kind: Any  # its type on the command line; None if it exists in Python alone
    metavar: str
    help: str
    least: int | None = None
    parse: Callable[[Any], object] | None = None  # from the command line's value to Python's
    writes: bool = False  # it names an output


def _read_bands(texts: list[str]) -> dict[str, list[float]]:
    bands = {}
    for text in texts:
        name, _, numbers = text.rpartition("=")
        try:
            cuts = [float(number) for number in numbers.split(",")]
        except ValueError:
            cuts = []
        if not name or not cuts:
            raise InputError(f"--bands {text!r} must be a feature and numbers, such as age=40,62.")
        bands[name.strip()] = [int(cut) if cut.is_integer() else cut for cut in cuts]
    return bands


def _read_wording(texts: list[str]) -> dict[str, str]:
    if wrong := [text for text in texts if "=" not in text]:
        raise InputError(f'--wording {wrong[0]!r} must be a feature and words: debt="High debt".')
    return {name.strip(): words for name, _, words in (text.partition("=") for text in texts)}


def _flag(help: str) -> Setting:
    return Setting(bool, "", help)


def _count(help: str, least: int = 0) -> Setting:
    return Setting(int, "N", help, least)


def _seconds(help: str) -> Setting:
    return Setting(float, "N", help, 0)


def _file(help: str, metavar: str = "FILE") -> Setting:
    return Setting(Path, metavar, help)


def _output(help: str, metavar: str = "FILE") -> Setting:
    return Setting(Path, metavar, help, writes=True)


def _python(help: str) -> Setting:
    return Setting(None, "", help)


# A key "command.name" takes the place of "name" for that command.
SETTINGS = {
    # What is asked about.
    "model": Setting(str, "MODEL", "A model file, a URL, file.py:name or cmd:COMMAND."),
    "protected": Setting(str, "A[,B]", "The protected features."),
    "data": _file("A table: CSV, Excel, JSON, or a Parquet file or folder."),
    "schema": _file("The features and their ranges; inferred from the table if left out."),
    "inputs": Setting(str, "A[,B]", "The columns to give a model that does not name its own."),
    "label": Setting(str, "COLUMN", "The column with the true outcome."),
    "favorable": Setting(str, "CLASS", "The decision that people want."),
    "threshold": Setting(float, "P", "The probability above which the second class wins."),
    "tolerance": Setting(float, "GAP", "Compare scores: a gap above this is a witness."),
    "bands": Setting(
        list[str], "FEATURE=N[,N]", "Group a number in bands that start here.", parse=_read_bands
    ),
    "where": Setting(str, "CONDITION", 'Only these people, such as "month <= 24".'),
    "epsilon": Setting(
        list[str], "FEATURE=N[,...]", "The two may also differ by this much.", parse=",".join
    ),
    "one_way": Setting(str, "GROUP", 'Count only a loss on joining this group: "age >= 62".'),
    "trust": _flag("Allow a pickle, which can run code."),
    # Gates.
    "max_flipped": Setting(float, "SHARE", "Fail if more of the table's rows have a witness."),
    "max_rate": Setting(float, "SHARE", "Fail if the certified rate is above this."),
    "min_ratio": Setting(float, "R", "Fail if a group's rate over the highest is below this."),
    "max_error_gap": Setting(
        float, "SHARE", "Fail if groups' false negative or false positive rates differ by more."
    ),
    "baseline": _file("Compare with this baseline, or with an earlier report.", "OLD.json"),
    "max_worse": Setting(float, "SHARE", "Fail if a figure got worse by more than this."),
    # Groups.
    "disparity.data": _file("The log: CSV, Parquet or Excel.", "TABLE"),
    "disparity.protected": Setting(
        str, "A[,B]", "The protected columns. One may be probabilities: race=p_white+p_black+..."
    ),
    "decision": Setting(str, "COLUMN", "The column of decisions."),
    "score": Setting(str, "COLUMN", "The column of scores or prices."),
    "audit.favorable": Setting(str, "CLASS[,...]", "The decision that people want, or several."),
    "disparity.favorable": Setting(
        str, "VALUE[,...]", "The decisions that people want; for a score, high or low."
    ),
    "disparity.threshold": Setting(float, "S", "Part the scores above this, not above the median."),
    "favorable_label": Setting(
        str, "VALUE", "The label that deserves a favorable decision, if it is written otherwise."
    ),
    "reference": Setting(list[str], "A=VALUE", "Compare with this group, not with the highest."),
    "unknown": Setting(list[str], "[A=]VALUE", "Count this value, and leave it out of ratios."),
    "min_group": Setting(float, "SHARE", "Leave groups under this share out of ratios and gates."),
    "cross": Setting(list[str], "A,B", "Also cross just these, of three or more features."),
    "within": Setting(str, "COLUMN", "Also compare like with like, within this column's values."),
    "weight": Setting(str, "COLUMN", "The column that says how many people each row stands for."),
    "previous": Setting(str, "COLUMN", "The column with an earlier version's decisions."),
    "wording": Setting(str, "WORD", 'The word for a favorable decision, such as "shortlisted".'),
    "template": Setting(str, "ll144", "Lay the page out as New York's Local Law 144 asks."),
    "date": Setting(str, "DATE", "For the page: the date of the audit; today by default."),
    "author": Setting(str, "TEXT", "For the page: who made the audit."),
    "organization": Setting(str, "TEXT", "For the page: whose decisions they are."),
    "source": Setting(str, "TEXT", "For the page: where the data come from."),
    "period": Setting(str, "TEXT", "For the page: the time that the data cover."),
    "in_use_since": Setting(str, "DATE", "For the page: when the tool came into use."),
    # Budgets, and where the work runs.
    "seconds": _seconds("The time budget; none by default."),
    "audit.seconds": _seconds(
        "Spend this long on the bounds. By default it ends once the question is answered, or "
        "after 10."
    ),
    "prove.seconds": _seconds("The time budget; 30 by default."),
    "demo.seconds": _seconds("The time budget; 5 by default."),
    "boxes": _count("A budget in boxes, under which the result depends on the seed alone."),
    "risk": Setting(float, "P", "The chance that the statistical bound is wrong; 1e-9 by default."),
    "seed": _count("The seed of all random choices; 0 by default."),
    "workers": _count("Cores to use; all by default.", least=1),
    "scheduler": Setting(str, "ADDRESS", "Work on this Dask cluster."),
    "checkpoint": _file("Keep checkpoints here, the last one too.", "FOLDER"),
    "resume": _flag("Go on from the last checkpoint."),
    "progress": _python("A function that is told of each stage, and of how far it has come."),
    # Outputs.
    "json": _output("Write JSON; - is standard output."),
    "html": _output("Write the report as one page."),
    "save_baseline": _output("Write a baseline, which holds totals and no person's row."),
    "certificate": _output("Save a proof of the bounds, for verify to check."),
    "export": _output("Write the dual network, and a VNN-LIB property beside it.", "FILE.onnx"),
    "csv": _output("Write each group's figures as a table."),
    "search.csv": _output("Write the witnesses as a table."),
    "pytest": _output("Write tests for the model's next version."),
    # An audit of texts.
    "audit.text": Setting(str, "COLUMN", "Audit a model of text, on this column or folder."),
    "prompt": _file("For a language model: the prompt, as text or TOML."),
    "identities": _count("For texts: versions from each group; 8 by default, 4 if crossed.", 1),
    "audit.calls": _count("For texts: make at most this many calls; 20,000 to a service."),
    "audit.resume": _flag(
        "Go on from the last checkpoint. For texts, vouch for a service's cached replies, or use "
        "none."
    ),
    # search
    "strategy": Setting(str, "NAME", "auto (the default), sg, themis, concolic or dual."),
    "tests": _count("Check at most this many individuals."),
    "calls": _count("Send at most this many rows; 20,000 if no budget is given."),
    "decisions_only": _flag("Make no use of scores."),
    "examples": _count("Witnesses to move toward real rows, replay and show; 12 by default."),
    "words": _file("For a model of text: the words to swap, and templates."),
    "text": Setting(str, "COLUMN", "For a model of text: the column of texts."),
    "search.resume": _flag(
        "Reuse every answer of an earlier run, or none. By default, they are reused while a "
        "sample of them still holds."
    ),
    "sg_samples": _count("SG: samples for each local tree; 5,000 by default."),
    "sg_seeds": Setting(str, "ORDER", "SG: clustered (the default), ordered or random."),
    "sg_clusters": _count("SG: clusters of seeds; 4 by default."),
    "sg_directed_below": Setting(float, "C", "SG: negate below this confidence; 0.2 by default."),
    "sg_undirected_from": Setting(float, "C", "SG: walk while this confident; 0.3 by default."),
    "sg_no_directed": _flag("SG: no directed search."),
    "sg_no_undirected": _flag("SG: no undirected search."),
    "sg_undirected_first": _flag("SG: undirected inputs first."),
    "sg_lazy": _flag("SG: fit a tree only once it is needed."),
    "recheck.pairs": _python("Pairs of individuals, each a mapping from feature to value."),
    "recheck.text": _python("For a model of text: the feature that holds the text."),
    # reasons
    "fixed": Setting(str, "A[,B]", "Features that no change may touch, besides the protected."),
    "reasons.favorable": Setting(str, "CLASS[,...]", "The decisions that count as approval."),
    "reasons.wording": Setting(
        list[str], "FEATURE=TEXT", "Your words for a reason.", parse=_read_wording
    ),
    "against": Setting(
        str, "cutoff|everyone", "Compare with those just approved (the default), or with all rows."
    ),
    "top": _count("Reasons to give, ties and automatic ones aside; 4 by default.", least=1),
    "reasons.csv": _output("Write a line for each refused row."),
    # ask
    "subject": _file("A case file, or a folder of them.", "CASE.toml|FOLDER"),
    "questions": _python("The questions, which replace those of a case file."),
    "entry": _python("The function to call."),
    "facts": _python("The logged inputs, which amend a case file's, or a table of them."),
    "ask.csv": _output("Write the answers as a table."),
    "names": _python("The words to show for inputs and outputs."),
    "labels": _python("Words for the values of inputs and results."),
    "target": _python("The data model of C: lp64, the default, or ilp32."),
    "ask.schema": _python("The features of a subject that is a model."),
    "ask.seconds": _seconds("The time for all questions; 30 for each by default."),
    "smtlib": _file("Save each formula as SMT-LIB.", "FOLDER"),
    "ask.trust": _flag("Run the Python, command, service or pickle that a case names."),
    "untrusted": _python("Refuse any subject outside the sandbox, and files outside its folder."),
    # locate and repair
    **{
        f"{command}.{name}": setting
        for command in ("locate", "repair")
        for name, setting in {
            "model": Setting(str, "MODEL", "A Keras or ONNX network."),
            "inputs": _file("The tests' inputs, in place of a table.", "X.npy"),
            "protected": Setting(str, "A[,B]", "Take witnesses for these features as the fault."),
            "source": _file(
                "The training script, for the layers' lines and the loss. It is not run.", "FILE.py"
            ),
        }.items()
    },
    "targets": _file("The tests' classes (indices or one-hot) or values.", "Y.npy"),
    "task": Setting(str, "class|regression", "Guessed from the targets if left out."),
    "delta": Setting(
        float, "D", "How far a regression may be off; by default a tenth of its targets' spread."
    ),
    "formula": Setting(
        str,
        "NAME",
        "combined (the default), muse, muse-released, or sbi or ochiai with a type of impact and "
        "max or mean, as in ochiai-1-max.",
    ),
    "select": Setting(float, "SHARE", "Run this share of the mutants; all by default."),
    "matrix": _output("Write the execution matrix as CSV."),
    "repair.model": Setting(str, "MODEL", "Trees, a linear model, or a Keras or ONNX network."),
    "repair.out": _output("The repaired model, in the model's format."),
    "repair.min_ratio": Setting(float, "R", "Raise the impact ratio to this, without the groups."),
    "candidates": Setting(list[str], "MODEL", "Another model to show on the frontier."),
    "max_loss": Setting(float, "SHARE", "The accuracy that a network may lose; 0.01 by default."),
    "blind_out": _output("Also write the network that ignores the protected features."),
    # verify
    "report": _file("A report that was written as JSON.", "REPORT.json"),
    "verify.model": Setting(str, "MODEL", "The model, if it has moved."),
    **{
        f"verify.{role}": _file(f"The {noun}, if it has moved.")
        for role, noun in {
            "data": "table", "schema": "schema", "case": "case file", "certificate": "certificate"
        }.items()
    },
    "verify.seconds": _seconds("The time for new samples and proofs; 10 by default."),
    "verify.trust": _flag("Run code or a pickle that the report names."),
    # schema, demo and serve
    "schema.data": _file("A table: CSV, Parquet or Excel.", "DATA"),
    "schema.out": _output("Write the schema to this file."),
    "note": _python("A function that is told what was assumed, and which rows are not covered."),
    "demo.out": _file("Keep the model, table and schema in this folder.", "FOLDER"),
    "port": _count("The port; 0 takes a free one."),
    "workspace": _file("Where investigations are kept.", "FOLDER"),
    "serve.trust": _flag("Let uploaded pickles and Python files run."),
    "browser": _flag("Open the app in the browser, as it does by default."),
}  # fmt: skip


def setting(command: str, name: str) -> Setting:
    return SETTINGS.get(f"{command}.{name}") or SETTINGS[name]


def documented(function: Function) -> Function:
    """Add each parameter's description to a public function's docstring."""
    lines = [
        f"    {name}: {setting(function.__name__, name).help}"
        for name in inspect.signature(function).parameters
    ]
    function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Args:", *lines])
    return function
