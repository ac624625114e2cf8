"""One case with its subject opened, ready to answer questions."""

import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from butfor._core.errors import InputError, abridge
from butfor._core.programs.subject import Behavior, Subject, is_result
from butfor._core.query.answer import Answer, Values
from butfor._core.query.boundary import Boundary
from butfor._core.query.case import Case, Question
from butfor._core.query.facts import Logged, coded, no_input, parts_of
from butfor._core.query.search import Search, did, vacuity
from butfor._core.query.setting import BEFORE, Inquiry, Setting
from butfor._core.query.subjects import Source, open_subject
from butfor._core.query.why import why
from butfor._core.query.wording import Vocabulary
from butfor._core.results.provenance import describe
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.progress import OnProgress
from butfor._core.smt.evaluation import Plan
from butfor._core.smt.terms import TRUE
from butfor._core.space.expression import Expression, parse

MAX_SECONDS_TO_REPLAY = 30


def _questions(case: Case, origin: str) -> Iterator[tuple[Question, str]]:
    """Yield the questions to ask, in order, each with a name and with its place for messages."""
    for index, question in sorted(enumerate(case.questions, 1), key=lambda each: each[1].order):
        if not question.skip:
            place = f"{origin}: question {index}" + f" ({question.name})" * bool(question.name)
            yield question.model_copy(update={"name": question.name or f"question {index}"}), place


def _names(case: Case, log: Logged | None, origin: str) -> dict[str, object]:
    """Return every name in a case, each with its fact or None."""
    named: dict[str, object] = {}
    for question, place in _questions(case, origin):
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
    def __init__(self, case: Case, source: Source, budget: Budget, progress: OnProgress) -> None:
        self.case, self.origin = case, source.origin
        if case.log is None and case.row is not None:
            raise InputError(f"{self.origin}: has a row, but no log to take it from.")
        log = None if case.log is None else Logged(source.path(case.log), case.row)
        self.subject = open_subject(case, source, _names(case, log, self.origin), budget, progress)
        self.facts = coded(case.facts, self.subject, f"{self.origin}: facts")
        if log:
            logged = {k: v for k, v in log.facts(self.subject).items() if k not in case.facts}
            self.facts = coded(logged, self.subject, log.origin) | self.facts
        self.vocabulary = self._vocabulary()
        named = [
            source.folder / name for name in (*case.subject, case.log, case.schema_file) if name
        ]
        found = [path.resolve() for path in (*named, *self.subject.files) if path.is_file()]
        # The hash of each, by its path from the case's folder.
        self.files = {
            Path(os.path.relpath(path, source.folder.resolve())).as_posix(): describe(path).sha256
            for path in found
        }

    def posed(self) -> list["Posed"]:
        return [Posed(self, *each) for each in _questions(self.case, self.origin)]

    def _vocabulary(self) -> Vocabulary:
        case, subject = self.case, self.subject
        types = {name: each.type for name, each in subject.inputs.items()} | {
            **(subject.outputs or {})
        }
        for table, keys in (("names", case.names), ("labels", case.labels)):
            if strange := [name for name in keys if not is_result(name) and name not in types]:
                raise InputError(f"{self.origin}: {table}: {no_input(strange[0], subject)}")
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
        return Vocabulary(case.names, labels, constants)


class Posed:
    """A question that has been checked against its subject, so that it can be answered."""

    def __init__(self, hearing: Hearing, question: Question, place: str) -> None:
        subject, self.question = hearing.subject, question
        own = coded(question.facts, subject, f"{place}, facts")
        self._own = {name: subject.inputs[name].type.plain(code) for name, code in own.items()}
        facts = hearing.facts | own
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
        assumed = [each.term for each in inquiry.assume]
        outcome = inquiry.outcome.term if inquiry.outcome else None
        fields: Mapping[str, Any] = {
            **question.model_dump(include={"name", "kind", "description", "expect"}),
            "question": inquiry.vocabulary.sentence(
                question, self._own, self._varied, assumed, outcome
            ),
            "facts": self._own,
            "paths": inquiry.record.paths,
            "seconds": round(budget.elapsed, 3),
            "executing_seconds": round(inquiry.record.executing_seconds, 3),
            "solving_seconds": round(
                max(0.0, budget.elapsed - inquiry.record.executing_seconds), 3
            ),
        }
        return found.model_copy(update=fields)

    def replay(self, claimed: Answer) -> list[str]:
        """Run the scenario and the findings of an answer, and say how they differ from it."""
        faults = []
        for each in claimed.findings:
            stops = self._run(each.scenario)[0].stops
            if not stops or (stops[0].cause.value, stops[0].place) != (each.kind, each.place):
                faults.append(f"the {each.kind} at {each.place} does not happen")
        if claimed.scenario is None:
            return faults
        run, is_allowed, holds = self._run(claimed.scenario)
        outputs = {name: value.plain for name, value in run.outputs.items()}
        now, then = (
            Answer(answer="no", outputs=each).model_dump(mode="json")
            for each in (outputs, claimed.outputs)
        )
        if not is_allowed:
            faults.append("its scenario is not one that the question allows")
        if now != then and not all(map(_are_close, outputs.values(), claimed.outputs.values())):
            faults.append(f"its scenario gives {outputs}, not {claimed.outputs}")
        is_evidence = {"did": claimed.answer, "might": "yes", "would": "no"}.get(self.question.kind)
        if is_evidence and (claimed.answer != is_evidence or holds != (is_evidence == "yes")):
            faults.append(f"its scenario does not show that the answer is {claimed.answer}")
        return faults

    def _run(self, scenario: Values) -> tuple[Behavior, bool, bool]:
        """Return a scenario's run, whether it is allowed, and whether the outcome holds of it."""
        setting = self._setting
        codes = coded(scenario, setting.subject, f"{self.inquiry.origin}, scenario")
        point = {
            **setting.unconstrained,
            **{a.variable: codes[a.name] for a in setting.axes if a.name in codes},
        }
        is_same = repr(setting.scenario(point)) == repr(
            {k: setting.subject.inputs[k].type.plain(v) for k, v in codes.items()}
        )
        run = setting.run(point, Budget(MAX_SECONDS_TO_REPLAY))
        holds = self.inquiry.outcome is not None and setting.outcome(run, point) is TRUE
        return run, is_same and Plan(setting.assumed).at(point), holds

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


def _are_close(now: object, then: object) -> bool:
    """A model's score may differ in its last digits on another machine."""
    both_floats = isinstance(now, float) and isinstance(then, float)
    return math.isclose(now, then, rel_tol=1e-5) if both_floats else now == then  # type: ignore[arg-type]


def _varied(question: Question, subject: Subject, place: str) -> list[str]:
    for name in question.vary:
        if not parts_of(name, subject):
            raise InputError(f"{place}, vary: {no_input(name, subject)}")
    return list(dict.fromkeys(part for name in question.vary for part in parts_of(name, subject)))
