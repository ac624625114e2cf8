"""What to do next: the last section of each report, chosen by what was found."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from butfor._core.errors import option
from butfor._core.report import words
from butfor._core.report.sections import Line, Section, section
from butfor._core.results.result import Result

if TYPE_CHECKING:
    from butfor._core.results.ask import AskResult
    from butfor._core.results.disparity import GroupResult
    from butfor._core.results.fairness import AuditResult, FairnessResult
    from butfor._core.results.reasons import ReasonsResult
    from butfor._core.results.repair import LocateResult, RepairResult
    from butfor._core.results.verify import VerifyResult


def next_steps(result: Result) -> Section:
    return section("What to do next", map(Line, _STEPS[result.task](result)))


def _verdict(result: "FairnessResult") -> Iterator[str]:
    protected = words.series(result.protected)
    if getattr(result, "text", None):
        yield f"Measure how the groups fare on these texts, with butfor audit and {option('text')}."
    elif result.verdict == "unfair":
        yield f"Take {protected} out of the model: train it again, or run butfor repair."
    elif result.verdict == "fair" and result.inferred:
        yield "To prove it past the table's ranges, run butfor schema, widen them, and ask again."
    elif result.verdict == "fair" and not result.certificate and result.proof == "bounds":
        yield f"Give others a proof to check, with {option('certificate')} and butfor verify."
    elif result.verdict == "unknown" and result.task == "search":
        yield f"Search on with more {option('calls')}, or seek a proof with butfor prove."
    elif result.verdict == "unknown" and result.obstacle:
        yield "Look harder for a witness with butfor search."
    elif result.verdict == "unknown":
        yield f"Seek a proof with butfor prove, and more {option('seconds')}."


def _flagged(result: "GroupResult") -> bool:
    return any(group.flagged for grouping in result.groupings for group in grouping.groups)


def _audit(result: "AuditResult") -> Iterator[str]:
    if result.study:
        yield "Audit again after each change to the model or to its prompt."
        return
    yield from _verdict(result)
    if result.data is None:
        yield f"Give real people with {option('data')}, to see how the groups fare."
    elif _flagged(result):
        yield f"Look for a less discriminatory model with butfor repair and {option('min_ratio')}."
    elif result.favorable is None and result.tolerance is None:
        yield f"Name the decision that people want with {option('favorable')}, to compare groups."
    if result.data and not result.gates:
        gates = f"{option('max_flipped')} and {option('min_ratio')}"
        yield f"Check each new version of the model, with {gates} as gates."
    elif result.gates:
        yield "Keep this report as JSON, so that others can check it with butfor verify."


def _proof_or_search(result: "FairnessResult") -> Iterator[str]:
    yield from _verdict(result)
    if not getattr(result, "text", None):
        yield f"See how real people and their groups fare, with butfor audit and {option('data')}."


def _disparity(result: "GroupResult") -> Iterator[str]:
    if _flagged(result):
        yield f"See whether the gap holds among like people, with {option('within')}."
        yield "If you have the model, butfor audit shows which features carry the gap."
    else:
        yield f"Check each new period's decisions, with {option('min_ratio')} as a gate."


def _ask(result: "AskResult") -> Iterator[str]:
    answers = {answer.answer for answer in result.answers}
    if result.unexpected:
        yield "Where an answer is not the expected one, correct the subject or the question."
    if "vacuous" in answers:
        yield "Loosen what a vacuous question assumes, since no scenario meets it."
    if "unknown" in answers:
        yield f"For an unknown answer, give more {option('seconds')}, or vary fewer inputs."
    if not result.unexpected and answers.isdisjoint({"vacuous", "unknown"}):
        yield "Keep the case with expect on each question, and ask again after every change."


def _locate(result: "LocateResult") -> Iterator[str]:
    if result.findings:
        yield "Make the edits in the source, and train again."
    elif any(change.confirmed for change in result.changes):
        yield "Apply the confirmed changes with butfor repair, or make them and train again."
    elif result.longer_training:
        yield "Train for longer, or try another optimizer or learning rate."
    elif not result.protected and result.layers and not any(own.score for own in result.layers):
        yield "If the network should do better, look at its data and its labels."
    else:
        yield "Read the code that builds the first layers of the ranking."


def _repair(result: "RepairResult") -> Iterator[str]:
    if result.after.file is None:
        yield "Train the model again, since no repair was written."
    elif result.protected:
        yield "Audit the repaired model on new rows with butfor audit, before you use it."
    else:
        yield "Test the repaired model on new rows, before you use it."


def _reasons(result: "ReasonsResult") -> Iterator[str]:
    if result.alarms:
        yield "Send no notice yet. First take the protected features out, with butfor repair."
    elif result.searched < result.refused:
        yield f"Reach the other refused people with more {option('seconds')}."
    else:
        yield f"Put the reasons in your own words with {option('wording')}, and have them reviewed."


def _verify(result: "VerifyResult") -> Iterator[str]:
    yield {
        0: "Read what was not checked: for that, you still have only the author's word.",
        1: "Do not rely on the report. Ask its author for the inputs, or run its command again.",
        3: f"Give what the open checks lack, a file or more {option('seconds')}, and verify again.",
    }[result.status]


_STEPS: dict[str, Callable[[Any], Iterator[str]]] = {
    "audit": _audit,
    "prove": _proof_or_search,
    "search": _proof_or_search,
    "disparity": _disparity,
    "ask": _ask,
    "locate": _locate,
    "repair": _repair,
    "reasons": _reasons,
    "verify": _verify,
}
