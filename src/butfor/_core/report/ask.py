"""How questions and answers read: as a transcript."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping

from butfor._core.report import spreadsheet, words
from butfor._core.report.sections import (
    Block,
    Card,
    Cards,
    Fold,
    Line,
    Prose,
    Report,
    Section,
    Table,
    Tone,
    facts,
    notes,
    section,
)
from butfor._core.results.ask import (
    Answer,
    AskResult,
    CaseSummary,
    Finding,
    Plain,
    Region,
    by_question,
    label_of,
)

_MOST_LISTED = 12
_MOST_ROWS = 500
_TONES: dict[str, Tone] = {"yes": "", "no": "", "unknown": "unknown", "vacuous": "unknown"}


class Transcript:
    """The answers of one case, in its own words."""

    def __init__(self, case: CaseSummary, answers: list[Answer]) -> None:
        self.case, self.answers = case, answers

    @property
    def heading(self) -> str:
        return words.value(": ".join(filter(None, (self.case.title, self.case.subject))))

    def name(self, name: str) -> str:
        return words.value(self.case.names.get(name, name))

    def value(self, name: str, value: Plain) -> str:
        """Write a value with all its digits: at a boundary, the last one decides."""
        if (label := label_of(self.case.labels.get(name, {}), value)) is not None:
            return words.value(label)
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, float):
            return "NaN" if math.isnan(value) else repr(value).removesuffix(".0")
        return words.value(value)

    def listing(self, values: Mapping[str, Plain]) -> str:
        parts = [f"{self.name(name)} = {self.value(name, v)}" for name, v in values.items()]
        return words.listing(parts, _MOST_LISTED)

    def differences(self, scenario: Mapping[str, Plain], logged: Mapping[str, Plain]) -> str:
        """Write how a scenario differs from the facts."""
        parts = [
            f"{self.name(name)}: {self.value(name, logged[name])} → {self.value(name, value)}"
            if name in logged
            else f"{self.name(name)} = {self.value(name, value)}"
            for name, value in scenario.items()
            if name not in logged or repr(logged[name]) != repr(value)
        ]
        return words.listing(parts, _MOST_LISTED) or "as logged"

    def logged(self, answer: Answer) -> dict[str, Plain]:
        return {**self.case.facts, **answer.facts, **answer.changed}

    def verdict(self, answer: Answer) -> str:
        if answer.answer == "unknown" and answer.boundaries:
            found = self.places(answer)
            return f"Not proved: {words.value(answer.reason)}. A search found a change at {found}."
        if answer.answer in ("unknown", "vacuous") or answer.reason:
            return f"{answer.answer.capitalize()}: {words.value(answer.reason)}."
        if answer.kind == "why":
            if not answer.forcing:
                return "None of them: it is so whatever they are."
            return f"These, whatever the others are: {self.listing(answer.forcing)}."
        if answer.kind == "boundary":
            if answer.answer == "no":
                return "At none: it never changes."
            return (
                f"At {self.places(answer)}." if answer.boundaries else "Only where it is no number."
            )
        proved = answer.kind != "did" and answer.scenario is None
        return f"{answer.answer.capitalize()}{', proved for every such scenario' * proved}."

    def places(self, answer: Answer) -> str:
        places = [self.value(answer.input or "", place) for place in answer.boundaries[:4]]
        more = [f"{len(answer.boundaries) - 4} more"] * (len(answer.boundaries) > 4)
        return words.series(places + more)

    def brief(self, answer: Answer) -> str:
        """Say in one cell what an answer rests on."""
        if answer.scenario is not None and answer.kind in ("would", "might"):
            return self.differences(answer.scenario, self.logged(answer))
        if answer.kind == "did" and answer.outputs:
            return self.listing(answer.outputs)
        return self.verdict(answer)

    def region(self, answer: Answer, region: Region) -> tuple[str, str]:
        low, high = (self.value(answer.input or "", end) for end in (region.low, region.high))
        low, decision = "0" if low == "-0" and high != low else low, region.decision
        said = (
            str(decision).lower() if isinstance(decision, bool) else self.value("result", decision)
        )
        return low if low == high else f"{low} to {high}", words.value(region.stops or said)

    def fault(self, finding: Finding) -> str:
        where = f" at {finding.place}" if finding.place else ""
        return words.value(f"{finding.kind.capitalize()}{where}: {finding.reason}")

    def evidence(self, answer: Answer) -> Iterator[tuple[str, str]]:
        for region in answer.regions:
            yield self.name(answer.input or ""), ": ".join(self.region(answer, region))
        if answer.scenario is not None and answer.kind in ("would", "might"):
            label = "Nearest" if answer.nearest else "For example"
            yield label, self.differences(answer.scenario, self.logged(answer))
        if answer.forcing and answer.answer == "unknown":
            yield "Needed", self.listing(answer.forcing)
        if answer.outputs and answer.kind != "boundary":
            yield "Gives", f"{self.listing(answer.outputs)} (replayed on {answer.replayed})"
        elif answer.regions and answer.replayed and answer.answer != "unknown":
            yield "Replayed", f"both ends of each stretch, on {answer.replayed}"
        if answer.runs and answer.answer == "unknown":
            found = (
                "may have missed changes between them"
                if answer.regions
                else "found no such scenario"
            )
            yield "Searched", f"{words.count(answer.runs, 'run')}, which {found}. That is no proof."
        elif answer.runs and (answer.scenario is None or answer.kind == "boundary"):
            yield "Tried", f"every scenario, {answer.runs:,} in all, one by one"
        for finding in answer.findings:
            yield (
                "Finding",
                f"{self.fault(finding)}; {self.differences(finding.scenario, self.case.facts)}",
            )
        for note in answer.notes:
            yield "Note", words.value(note)
        if is_unexpected(answer):
            yield "Expected", str(answer.expect)


def transcripts(result: AskResult) -> list[Transcript]:
    return [
        Transcript(case, [each for each in result.answers if each.case == case.file])
        for case in result.cases
    ]


def is_unexpected(answer: Answer) -> bool:
    return answer.expect not in (None, answer.answer)


def headline(result: AskResult) -> str:
    counts = Counter[str](each.answer for each in result.answers)
    asked = words.count(len(by_question(result.answers)), "question")
    if result.shares:
        asked += f", {words.count(len(result.answers), 'answer')}"
    text = f"{asked}: {', '.join(f'{counts[each]} {each}' for each in _TONES if counts[each])}."
    if faults := {(f.place, f.reason) for each in result.answers for f in each.findings}:
        text += f" {words.count(len(faults), 'fault')} found."
    if missed := len(result.unexpected):
        return f"{text} {words.count(missed, 'answer is', 'answers are')} not as expected."
    return text if result.answers else "No question was asked."


def report(result: AskResult) -> Report:
    cases = transcripts(result)
    subject = " · ".join(transcript.heading for transcript in cases)
    tone: Tone = "bad" if result.unexpected else ""
    return Report("Questions and answers", headline(result), tone, subject, [*map(_case, cases)])


def _case(transcript: Transcript) -> Section:
    case = transcript.case
    logged = [(transcript.name(name), transcript.value(name, v)) for name, v in case.facts.items()]
    cards = [
        _table(transcript, number, group)
        if group[0].row
        else _exchange(transcript, number, group[0])
        for number, group in enumerate(by_question(transcript.answers), 1)
    ]
    return section(
        transcript.heading,
        notes(case.notes),
        [Fold(f"What was logged ({words.count(len(logged), 'fact')})", [Table((), logged)])]
        * bool(logged),
        Cards(cards, side_by_side=False),
        Fold("The case file, to ask these questions again", [Prose(case.toml, code=True)]),
    )


def _table(transcript: Transcript, number: int, answers: list[Answer]) -> Card:
    first, counts = answers[0], Counter[str](answer.answer for answer in answers)
    shares = (
        f"{verdict} for {counts[verdict]:,} ({words.percent(counts[verdict] / len(answers))})"
        for verdict in _TONES
        if counts[verdict]
    )
    tone: Tone = "bad" if any(map(is_unexpected, answers)) else ""
    rows = [(str(x.row), x.answer, transcript.brief(x)) for x in answers[:_MOST_ROWS]]
    marked = [index for index, answer in enumerate(answers[:_MOST_ROWS]) if is_unexpected(answer)]
    blocks: list[Block] = [Prose(first.description)] * bool(first.description)
    blocks += [
        Line(first.question),
        Line(f"Of {words.count(len(answers), 'row')}: {', '.join(shares)}.", tone, "strong"),
        Table(("Row", "Answer", "Evidence"), rows, marked),
    ]
    rest = Prose(f"These are the first {_MOST_ROWS} rows. The JSON and the CSV have them all.")
    return Card(f"{number}. {first.name}", blocks + [rest] * (len(answers) > _MOST_ROWS))


def lines(result: AskResult) -> list[dict[str, object]]:
    """Return a line for each answer. A scenario has a column for each input that any changes."""
    found = []
    for transcript in transcripts(result):
        for answer in transcript.answers:
            logged, is_shown = transcript.logged(answer), answer.kind in ("would", "might")
            scenario = (answer.scenario or {}).items() if is_shown else ()
            line = answer.model_dump(include={"name", "kind", "answer", "proved", "row", "case"})
            line["evidence"] = transcript.brief(answer)
            line["boundary"] = answer.boundaries[0] if answer.boundaries else None
            found.append(
                line | {f"scenario.{k}": v for k, v in scenario if repr(logged.get(k)) != repr(v)}
            )
    return found


def as_csv(result: AskResult) -> str:
    table = lines(result)
    header = list(dict.fromkeys(name for line in table for name in line))
    return spreadsheet.as_csv([header, *(map(line.get, header) for line in table)])


def _exchange(transcript: Transcript, number: int, answer: Answer) -> Card:
    tone: Tone = "bad" if is_unexpected(answer) else _TONES[answer.answer]
    blocks: list[Block] = [Prose(answer.description)] * bool(answer.description)
    blocks += [Line(answer.question), Line(transcript.verdict(answer), tone, "strong")]
    blocks += section("", facts(transcript.evidence(answer))).blocks
    if answer.scenario and answer.kind != "did":
        values = [(transcript.name(k), transcript.value(k, v)) for k, v in answer.scenario.items()]
        blocks.append(Fold("The whole scenario", [Table((), values)]))
    paths = f"{words.count(answer.paths, 'path')}, " if answer.paths else ""
    return Card(f"{number}. {answer.name}", [*blocks, Prose(f"{paths}{answer.seconds:.2f} s.")])
