"""The questions asked so far in an investigation, as one report and one case file."""

import secrets
import tomllib

from butfor._core.results.ask import Answer, AskResult, by_question, shares_of
from butfor._core.results.case import Case
from butfor._core.results.stored import read_report
from butfor._core.runtime.files import write_atomically
from butfor._core.web.actions.context import ActionContext
from butfor._core.web.workspace import Record

_STEM = "transcript"


def extend_transcript(context: ActionContext, latest: AskResult) -> Record:
    """Add answers to transcript.html, .json and .toml, and return the whole for showing.

    The case file expects each answer that was decided, so the command checks that it agrees.
    """
    case, answers = _case_of(latest), latest.answers
    asked = sorted(
        (asked for asked in case.questions if not asked.skip), key=lambda each: each.order
    )
    questions = tuple(
        question.model_copy(update={"order": 0, "expect": _expected(group)})
        for question, group in zip(asked, by_question(answers), strict=True)
    )
    if (stored := context.output(f"{_STEM}.json")).exists():
        earlier = read_report(stored, AskResult)
        if _same_case(earlier, latest):
            questions = (*_case_of(earlier).questions, *questions)
            answers = (*earlier.answers, *answers)
        else:  # another subject starts another transcript, and the old one is not lost
            stored.rename(context.output(f"{_STEM}-{secrets.token_hex(3)}.json"))
    toml = case.model_copy(update={"questions": questions}).to_toml()
    write_atomically(context.output(f"{_STEM}.toml"), toml)
    summary = latest.cases[0].model_copy(update={"toml": toml})
    assert latest.provenance
    options = latest.provenance.options
    options = options | {"replaced": sorted({*options["replaced"], "questions"})}
    provenance = latest.provenance.model_copy(update={"options": options})
    whole = {"answers": answers, "cases": (summary,), "provenance": provenance}
    whole["shares"] = shares_of(answers)
    return context.publish(latest.model_copy(update=whole), _STEM)


def _expected(answers: list[Answer]) -> str | None:
    """The rows of a table need not agree, so nothing is expected of them."""
    return None if answers[0].row or answers[0].answer == "unknown" else answers[0].answer


def _case_of(result: AskResult) -> Case:
    return Case.model_validate(tomllib.loads(result.cases[0].toml))


def _same_case(one: AskResult, other: AskResult) -> bool:
    def identity(result: AskResult) -> object:
        inputs = result.provenance.inputs if result.provenance else {}
        bare = _case_of(result).model_copy(update={"questions": ()})
        return bare.to_toml(), [source.sha256 for source in inputs.values()]

    return identity(one) == identity(other)
