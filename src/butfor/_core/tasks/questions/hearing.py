"""One case with its subject opened, ready to answer questions."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from butfor._core.errors import InputError, abridge
from butfor._core.programs.subject import Subject, is_result
from butfor._core.runtime.budget import Budget
from butfor._core.space.expression import Expression, parse
from butfor._core.tasks.questions.answer import Answer
from butfor._core.tasks.questions.boundary import Boundary
from butfor._core.tasks.questions.case import Case, Question
from butfor._core.tasks.questions.facts import Logged, coded, no_input, parts_of
from butfor._core.tasks.questions.search import Search, did, vacuity
from butfor._core.tasks.questions.setting import BEFORE, Inquiry, Setting
from butfor._core.tasks.questions.why import why
from butfor._core.tasks.questions.wording import Vocabulary


def questions_of(case: Case, origin: str) -> Iterator[tuple[Question, str]]:
    """Yield the questions to ask, in order, each with a name and with its place for messages."""
    for index, question in sorted(enumerate(case.questions, 1), key=lambda each: each[1].order):
        if not question.skip:
            place = f"{origin}: question {index}" + f" ({question.name})" * bool(question.name)
            yield question.model_copy(update={"name": question.name or f"question {index}"}), place


def read_log(case: Case, folder: Path, origin: str) -> Logged | None:
    if case.log is None and case.row is not None:
        raise InputError(f"{origin}: has a row, but no log to take it from.")
    return None if case.log is None else Logged(folder / case.log, case.row)


def names_in(case: Case, log: Logged | None, origin: str) -> dict[str, object]:
    """Return every name in a case, each with its fact or None."""
    named: dict[str, object] = {}
    for question, place in questions_of(case, origin):
        assume, outcome = _expressions(question, place)
        read = (name for each in (*assume, outcome) if each for name in each.names)
        named |= dict.fromkeys((*question.vary, *(name.removeprefix(BEFORE) for name in read)))
    for facts in (log.cells if log else {}, case.facts, *(each.facts for each in case.questions)):
        for name, value in facts.items():  # of two texts for one C string, the longer sizes it
            named[name] = max(
                value, named.get(name), key=lambda v: len(v.encode()) if isinstance(v, str) else -1
            )
    return named


def _expressions(question: Question, place: str) -> tuple[list[Expression], Expression | None]:
    assume = [parse(text, f"{place}, assume") for text in question.assume if text.strip()]
    return assume, None if question.outcome is None else parse(
        question.outcome, f"{place}, outcome"
    )


class Hearing:
    def __init__(self, case: Case, subject: Subject, log: Logged | None, origin: str) -> None:
        self.subject = subject
        logged = (
            {name: v for name, v in log.facts(subject).items() if name not in case.facts}
            if log
            else {}
        )
        self.facts = coded(logged, subject, log.origin if log else "") | coded(
            case.facts, subject, f"{origin}: facts"
        )
        for table, keys in (("names", case.names), ("labels", case.labels)):
            for name in keys:
                if not is_result(name) and name not in subject.inputs:
                    raise InputError(f"{origin}: {table}: {no_input(name, subject)}")
        types = {
            **{name: each.type for name, each in subject.inputs.items()},
            **(subject.outputs or {}),
        }
        labels = {
            name: {str(code): str(label) for code, label in scalar.labels.items()}
            for name, scalar in types.items()
            if scalar.labels and scalar.kind != "label"
        }
        for name, given in case.labels.items():
            labels[name] = {**labels.get(name, {}), **given}
        constants = {
            name: each.plain for name, each in subject.constants.items() if each.type.labels
        }
        self.vocabulary = Vocabulary(case.names, labels, constants)


class Posed:
    """A question that has been checked against its subject, so that it can be answered."""

    def __init__(self, hearing: Hearing, question: Question, place: str) -> None:
        subject, self.question = hearing.subject, question
        facts = hearing.facts | coded(question.facts, subject, f"{place}, facts")
        assume, outcome = _expressions(question, place)
        self.inquiry = Inquiry(
            subject, hearing.vocabulary, place, facts, assume, outcome, question.exclude_logged
        )
        self._varied = _varied(question, subject, place)
        if question.kind == "why":
            self._varied = self._varied or list(facts)
            if unlogged := [name for name in self._varied if name not in facts]:
                raise InputError(
                    f"{place}: why is about facts, and there is none for {abridge(unlogged)}."
                )
        if question.kind == "boundary" and len(self._varied) != 1:
            raise InputError(
                f"{place}: a boundary question varies one input, not {len(self._varied)}."
            )
        self._setting = Setting(self.inquiry, () if question.kind == "why" else self._varied)
        self._setting.check_names()

    def answer(self, budget: Budget) -> Answer:
        question, inquiry = self.question, self.inquiry
        found = vacuity(self._setting, budget) or self._answer(budget)
        assumed, outcome = (
            [each.term for each in inquiry.assume],
            inquiry.outcome and inquiry.outcome.term,
        )
        fields: Mapping[str, Any] = {
            **question.model_dump(include={"name", "kind", "description", "expect"}),
            "question": inquiry.vocabulary.sentence(question, self._varied, assumed, outcome),
            "paths": inquiry.record.paths,
            "seconds": round(budget.elapsed, 3),
            "executing_seconds": round(inquiry.record.executing_seconds, 3),
            "solving_seconds": round(
                max(0.0, budget.elapsed - inquiry.record.executing_seconds), 3
            ),
        }
        return found.model_copy(update=fields)

    def _answer(self, budget: Budget) -> Answer:
        kind = self.question.kind
        if kind == "why":
            return why(self.inquiry, self._varied, budget)
        if kind == "boundary":
            return Boundary(self._setting, budget).answer()
        if self._varied:
            return Search(self._setting, kind == "might", budget).answer()
        found = did(self._setting, budget)
        is_evidence = kind == "did" or (kind == "might") == (found.answer == "yes")
        return found if is_evidence else found.model_copy(update={"scenario": None, "outputs": {}})


def _varied(question: Question, subject: Subject, place: str) -> list[str]:
    for name in question.vary:
        if not parts_of(name, subject):
            raise InputError(f"{place}, vary: {no_input(name, subject)}")
    return list(dict.fromkeys(part for name in question.vary for part in parts_of(name, subject)))
