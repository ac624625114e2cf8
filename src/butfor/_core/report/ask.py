"""How questions and answers read: as a transcript."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping

from butfor._core.report import words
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
    label_of,
)

_MOST_LISTED = 12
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
        if answer.answer in ("unknown", "vacuous") or answer.reason:
            return f"{answer.answer.capitalize()}: {words.value(answer.reason)}."
        if answer.kind == "why":
            if not answer.forcing:
                return "None of them: it is so whatever they are."
            return f"These, whatever the others are: {self.listing(answer.forcing)}."
        if answer.kind == "boundary":
            if answer.answer == "no":
                return "At none: it never changes."
            places = [self.value(answer.input or "", each) for each in answer.boundaries[:4]]
            more = [f"{len(answer.boundaries) - 4} more"] * (len(answer.boundaries) > 4)
            return f"At {words.series(places + more)}." if places else "Only where it is no number."
        proved = answer.kind != "did" and answer.scenario is None
        return f"{answer.answer.capitalize()}{', proved for every such scenario' * proved}."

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
    asked = words.count(len(result.answers), "question")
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
    cards = [_exchange(transcript, *numbered) for numbered in enumerate(transcript.answers, 1)]
    return section(
        transcript.heading,
        notes(case.notes),
        [Fold(f"What was logged ({words.count(len(logged), 'fact')})", [Table((), logged)])]
        * bool(logged),
        Cards(cards, side_by_side=False),
        Fold("The case file, to ask these questions again", [Prose(case.toml, code=True)]),
    )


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
