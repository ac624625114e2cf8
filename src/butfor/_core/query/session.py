"""One case with its subject opened, ready to answer questions."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from butfor._core.errors import InputError, abridge
from butfor._core.programs.scalar import Moment, Plain, Scalar
from butfor._core.programs.subject import RESULT, Subject, is_result
from butfor._core.query.boundary import Boundary
from butfor._core.query.encoding import Encoding
from butfor._core.query.query import Query
from butfor._core.query.search import Search, did, vacuity
from butfor._core.query.why import why
from butfor._core.query.wording import Vocabulary
from butfor._core.results.ask import Answer, CaseSummary, InputSummary
from butfor._core.results.case import Case, Question
from butfor._core.runtime.budget import Budget


class Session:
    """`rows` has the codes of the facts from the case's log. Bad questions are refused here."""

    def __init__(
        self, case: Case, origin: str, subject: Subject, rows: Sequence[Mapping[str, Any]]
    ) -> None:
        self.case, self.subject = case, subject
        self.facts = {
            **(rows[0] if len(rows) == 1 else {}),
            **subject.coded(case.facts, f"{origin}: facts"),
        }
        self._vocabulary = self._words(origin)
        self._rows = dict(enumerate(rows, 1)) if len(rows) > 1 else {}
        numbers: list[int | None] = [*self._rows]
        self.queries = [
            self._query(question, place, row)
            for question, place in case.asked(origin)
            for row in numbers or [None]
        ]

    def _words(self, origin: str) -> Vocabulary:
        case, subject = self.case, self.subject
        types = {name: one.type for name, one in subject.inputs.items()} | {
            **(subject.outputs or {})
        }
        for table, keys in (("names", case.names), ("labels", case.labels)):
            if strange := [name for name in keys if not is_result(name) and name not in types]:
                raise InputError(f"{origin}: {table}: {subject.no_input(strange[0])}")
        labels = {
            name: {str(code): str(label) for code, label in scalar.labels.items()}
            for name, scalar in types.items()
            if scalar.labels and scalar.kind != "label"
        }
        for name, given in case.labels.items():
            labels[name] = {**labels.get(name, {}), **given}
        constants = {name: x.plain for name, x in subject.constants.items() if x.type.labels}
        return Vocabulary(case.names, labels, constants)

    def _query(self, question: Question, place: str, row: int | None) -> Query:
        subject, place = self.subject, f"{place}, row {row}" if row else place
        facts = {**self._rows.get(row or 0, {}), **self.facts}
        facts |= subject.coded(question.facts, f"{place}, facts")
        for name in question.vary:
            if not subject.parts_of(name):
                raise InputError(f"{place}, vary: {subject.no_input(name)}")
        varied = list(dict.fromkeys(x for name in question.vary for x in subject.parts_of(name)))
        if question.kind == "why":
            varied = varied or list(facts)
            if unlogged := [name for name in varied if name not in facts]:
                raise InputError(
                    f"{place}: why is about facts, and there is none for {abridge(unlogged)}."
                )
        if question.kind == "boundary" and len(varied) != 1:
            raise InputError(f"{place}: a boundary question varies one input, not {len(varied)}.")
        assume, outcome = question.expressions(place)
        query = Query(
            question, subject, self._vocabulary, place, facts, varied, assume, outcome, row
        )
        Encoding(query).check_names()
        return query

    def answer(self, query: Query, budget: Budget) -> Answer:
        encoding, record = Encoding(query), query.record
        found = vacuity(encoding, budget) or _answer(encoding, budget)
        effort = {
            "proved": found.answer != "unknown",
            "runs": record.runs,
            "paths": record.paths,
            "seconds": round(budget.elapsed, 3),
            "executing_seconds": round(record.executing_seconds, 3),
            "solving_seconds": round(max(0.0, budget.elapsed - record.executing_seconds), 3),
        }
        return found.model_copy(update=self.restated(query) | effort)

    def restated(self, query: Query) -> dict[str, Any]:
        """Return the fields of an answer that only repeat its question."""
        question = query.question
        own = self.subject.plain(self.subject.coded(question.facts, query.origin))
        assumed = [expression.term for expression in query.assume]
        outcome = query.outcome.term if query.outcome else None
        return {
            **question.model_dump(include={"name", "kind", "description", "expect"}),
            "question": self._vocabulary.sentence(question, own, query.varied, assumed, outcome),
            "facts": self.subject.plain(self._rows.get(query.row or 0, {})) | own,
            "row": query.row,
        }

    def summary(self, file: str | None, hashes: dict[str, str | None]) -> CaseSummary:
        subject = self.subject
        return CaseSummary(
            file=file,
            title=self.case.title,
            subject=subject.name,
            inputs=tuple(
                InputSummary(
                    name=name,
                    kind=one.type.kind,
                    type=one.type.name,
                    min=_limit(one.type, one.type.low),
                    max=_limit(one.type, one.type.high),
                    values=_values(one.type),
                    required=one.initial is None and not one.spare,
                    initial=None if one.initial is None else one.type.plain(one.initial),
                )
                for name, one in subject.inputs.items()
            ),
            results=_values((subject.outputs or {}).get(RESULT), with_truths=True),
            facts=subject.plain(self.facts),
            names=self.case.names,
            labels={name: dict(table) for name, table in self._vocabulary.labels.items()},
            files=hashes,
            notes=subject.notes,
            toml=self.case.to_toml(),
        )


def _answer(encoding: Encoding, budget: Budget) -> Answer:
    kind = encoding.query.question.kind
    if kind == "why":
        return why(encoding.query, budget)
    if kind == "boundary":
        return Boundary(encoding, budget).answer()
    if encoding.axes:
        return Search(encoding, kind == "might", budget).answer()
    found, doubt = did(encoding, budget)
    if kind == "did" or found.answer == "unknown" or (kind == "might") == (found.answer == "yes"):
        return found
    if doubt:  # one run is no proof of the next
        return Answer(answer="unknown", reason=doubt)
    return found.model_copy(update={"scenario": None, "outputs": {}})


def _limit(scalar: Scalar, end: Any) -> Any:
    return (
        None if scalar.closed or isinstance(scalar, Moment) or end in (-math.inf, math.inf) else end
    )


def _values(scalar: Scalar | None, *, with_truths: bool = False) -> tuple[Plain, ...]:
    if scalar and scalar.closed:
        return tuple(scalar.plain(scalar.at(code)) for code in scalar.labels)
    return (False, True) if scalar and scalar.kind == "bool" and with_truths else ()
