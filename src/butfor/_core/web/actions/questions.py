"""The form of a question: made from a subject's inputs, and read by their types.

Every value travels as a text, because a browser rounds whole numbers above 2**53.
"""

import json
import math
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Literal

from butfor._core.errors import InputError
from butfor._core.programs.scalar import OTHER_TEXT, Plain, Scalar
from butfor._core.programs.subject import RESULT, Subject
from butfor._core.query.wording import MOST_NAMED, listed
from butfor._core.results.ask import CaseSummary, label_of
from butfor._core.results.case import Kind, Question
from butfor._core.web.actions.context import Arguments
from butfor._core.web.forms import FieldError, Record

Mode = Literal["logged", "value", "range", "set", "any"]

_YES_OR_NO = ("did", "would", "might")


class Entry(Arguments):
    """What stands in the place of one input. Only the fields of its mode are read."""

    mode: Mode | None = None
    value: str | None = None
    low: str | None = None
    high: str | None = None
    set: tuple[str, ...] = ()  # ticked, of an input with few values
    listed: str | None = None  # typed, with semicolons between


class Entered(Arguments):
    kind: Kind = "might"
    part: str | None = None  # of the result
    relation: Literal["==", "!=", "<", ">", "<=", ">="] = "=="
    expected: str | None = None
    reading: Literal["number", "text", "truth"] | None = None  # for a result of no stated type
    outcome: str | None = None  # in the place of the four above
    assume: str | None = None
    exclude: bool | None = False
    inputs: dict[str, Entry] = {}  # noqa: RUF012


class QuestionForm:
    def __init__(self, subject: Subject, case: CaseSummary, in_rows: Collection[str]) -> None:
        """`in_rows` are the inputs that each row of a log has its own value of."""
        self._subject, self._case = subject, case
        self._types: dict[str, Scalar | None] = {}  # None for a C string, which is one field
        self._logged: dict[str, str] = {}
        for one in case.inputs:
            stem, is_known = one.name.rpartition("[")[0], one.name in case.facts or not one.required
            name = stem if one.name.endswith("]") and subject.holds_text(stem) else one.name
            if name not in self._types:
                self._types[name] = subject.inputs[name].type if name == one.name else None
                if one.name in in_rows and one.name not in case.facts:
                    self._logged[name] = "in each row"
                elif is_known:
                    self._logged[name] = self._as_logged(name)

    def _as_logged(self, name: str) -> str:
        def fact(own: str) -> Plain:
            one = self._subject.inputs[own]
            initial = None if one.initial is None else one.type.plain(one.initial)
            return self._case.facts.get(own, initial)

        if self._types[name]:
            return self._words(name, fact(name))
        codes = bytes(int(fact(item) or 0) % 256 for item in self._subject.parts_of(name))
        return codes.partition(b"\0")[0].decode(errors="replace")

    def _title(self, name: str) -> str:
        return self._case.names.get(name, "the result" if name == RESULT else name)

    def _words(self, name: str, value: Plain) -> str:
        return label_of(self._case.labels.get(name, {}), value) or _text(value)

    def describe(self) -> Record:
        def described(name: str, scalar: Scalar | None) -> Record:
            options = [(_text(value), self._words(name, value)) for value in _options(scalar)]
            return {
                "name": name,
                "title": self._title(name),
                "type": scalar.name if scalar else "text",
                "logged": self._logged.get(name),
                "options": options,
                "suggestions": [] if options else list(self._case.labels.get(name, {}).values()),
                "modes": _modes(scalar)[name not in self._logged :],
            }

        return {
            "title": self._case.title or self._case.subject,
            "notes": self._case.notes,
            "inputs": [described(*pair) for pair in self._types.items()],
            "results": [described(*pair) for pair in (self._subject.outputs or {}).items()],
        }

    def question(self, entered: Entered, title: str) -> Question:
        facts, vary, assume = dict[str, Plain](), list[str](), list[str]()
        for name, scalar in self._types.items():
            entry, modes = entered.inputs.get(name, Entry()), _modes(scalar)
            mode = entry.mode or ("logged" if name in self._logged else "value")
            with _beside(f"input {name}", self._title(name)):
                if mode not in modes[name not in self._logged :]:
                    raise InputError("needs another choice: its type has changed.")
                if mode == "value":
                    facts[name] = self._parse(name, scalar, entry.value)
                elif mode != "logged":
                    if entered.kind == "did":
                        raise InputError("must be one value: “Did it” is about one run.")
                    vary.append(name)
                    assume += self._assumed(name, scalar, mode, entry)
        return Question(
            name=title,
            description=self._rest(entered.kind, facts, vary),
            kind=entered.kind,
            facts=facts,
            vary=tuple(vary),
            assume=tuple(filter(None, (*assume, entered.assume))),
            outcome=entered.outcome
            or (self._outcome(entered) if entered.kind in _YES_OR_NO else None),
            exclude_logged=bool(entered.exclude) and entered.kind in ("would", "might"),
        )

    def _rest(self, kind: Kind, facts: dict[str, Plain], vary: list[str]) -> str:
        """Say what the question's own sentence leaves out."""
        said, strings = [], any(self._types[name] is None for name in (*facts, *vary))
        if facts and (strings or len(facts) > MOST_NAMED):
            supposed = [f"{self._title(n)} is {self._words(n, v)}" for n, v in facts.items()]
            said.append(f"In full, it is supposed that {listed(supposed)}.")
        if vary and (strings or len(vary) > MOST_NAMED):
            said.append(f"In full, it is about {listed(list(map(self._title, vary)))}.")
        if vary and kind != "why" and len(facts) + len(vary) < len(self._types):
            said.append("Only the inputs that are named differ from the log.")
        return " ".join(said)

    def _parse(self, name: str, scalar: Scalar | None, text: str | None) -> Plain:
        if scalar is None:
            self._subject.coded({name: text or ""}, "")  # which refuses one that is too long
            return text or ""
        if _is_free_text(scalar):
            return next((x for x in scalar.labels.values() if _text(x) == text), text or "")
        if not (text := (text or "").strip()):
            raise InputError("needs a value.")
        if text in (known := {_text(value): value for value in _options(scalar)}):
            return known[text]
        text = {v: k for k, v in self._case.labels.get(name, {}).items()}.get(text, text)
        if name in self._subject.taken_as_whole and not re.fullmatch(r"[+-]?\d+", text):
            scalar = Scalar.floating(64, "a number")
        return scalar.plain(scalar.code(text))

    def _assumed(self, name: str, scalar: Scalar | None, mode: Mode, entry: Entry) -> list[str]:
        if mode == "set":
            typed = [text.strip() for text in (entry.listed or "").split(";") if text.strip()]
            if not (texts := entry.set if _options(scalar) else typed):
                raise InputError("needs at least one value.")
            members = (self._parse(name, scalar, text) for text in texts)
            return [" or ".join(_compared(name, "==", value) for value in members)]
        if mode != "range":
            return []
        low, high = (self._parse(name, scalar, x) if x else None for x in (entry.low, entry.high))
        if (low is None and high is None) or "nan" in (str(low), str(high)):
            raise InputError("needs a number for at least one end of its range.")
        if low is not None and high is not None and low > high:  # type: ignore[operator]
            raise InputError(f"has an empty range: {low} is above {high}.")
        ends = [None if end is None else _literal(end) for end in (low, high)]
        return [" <= ".join(filter(None, (ends[0], _quoted(name), ends[1])))]

    def _outcome(self, entered: Entered) -> str:
        results = self._subject.outputs or {}
        name = next((own for own in results if own == entered.part), next(iter(results), RESULT))
        with _beside("expected", self._title(name)):
            if name not in results and entered.reading is None:
                raise InputError("has no stated type. Say what it is compared as.")
            scalar = results.get(name) or _read_as(entered.reading, entered.expected or "")
            return _compared(name, entered.relation, self._parse(name, scalar, entered.expected))


def _read_as(reading: str | None, text: str) -> Scalar:
    if reading == "number":
        if re.fullmatch(r"\s*[+-]?\d+\s*", text):
            return Scalar.integer(256, signed=True, name="a number")
        return Scalar.floating(64, "a number")
    return Scalar.boolean() if reading == "truth" else Scalar.one_of([], "text", closed=False)


def _is_free_text(scalar: Scalar) -> bool:
    """Its labels are only the texts met so far, and a question can bring in any other."""
    return scalar.kind == "label" and (not scalar.closed or OTHER_TEXT in scalar.labels.values())


def _options(scalar: Scalar | None) -> list[Plain]:
    """Return all that an input can be, if that is a short list."""
    if scalar and scalar.kind == "bool":
        return [False, True]
    if not (scalar and scalar.closed) or _is_free_text(scalar):
        return []
    values = [scalar.plain(scalar.at(code)) for code in scalar.labels]
    return values + [None] * (scalar.missing and None not in values)


def _modes(scalar: Scalar | None) -> list[Mode]:
    if scalar is None:
        return ["logged", "value", "any"]
    if _options(scalar) or scalar.kind == "label":
        return ["logged", "value", "set", "any"]
    return ["logged", "value", "range", "set", "any"]


def _text(value: Plain) -> str:
    return "missing" if value is None else str(value).lower() if type(value) is bool else str(value)


def _quoted(name: str) -> str:
    return name if re.fullmatch(r"[^\W\d][\w.\[\]]*", name) else f"`{name}`"


def _literal(value: Plain) -> str:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str) else repr(value)


def _compared(name: str, relation: str, value: Plain) -> str:
    if value is not None and not (isinstance(value, float) and math.isnan(value)):
        return f"{_quoted(name)} {relation} {_literal(value)}"
    if relation not in ("==", "!="):
        raise InputError(f"cannot be above or below {_text(value)}.")
    return (
        f"{'not ' * (relation == '!=')}{'missing' if value is None else 'isnan'}({_quoted(name)})"
    )


@contextmanager
def _beside(field: str, title: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        cause = str(error)
        message = cause[2:] if cause.startswith(": ") else f"{title} {cause}"
        advice = " Write no comma in a number, and semicolons between values."
        has_comma = re.search(r"cannot be '[^']*\d, ?\d", cause)
        raise FieldError(field, message + advice * bool(has_comma)) from error
