"""How questions and answers read: as a transcript."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping

from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from butfor._core.report import layout, words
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
_STYLES = {"yes": "bold", "no": "bold", "unknown": "bold yellow", "vacuous": "bold yellow"}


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
        more = [f"and {len(parts) - _MOST_LISTED:,} more"] * (len(parts) > _MOST_LISTED)
        return ", ".join(parts[:_MOST_LISTED] + more)

    def differences(self, scenario: Mapping[str, Plain], logged: Mapping[str, Plain]) -> str:
        """Write how a scenario differs from the facts."""
        parts = [
            f"{self.name(name)}: {self.value(name, logged[name])} → {self.value(name, value)}"
            if name in logged
            else f"{self.name(name)} = {self.value(name, value)}"
            for name, value in scenario.items()
            if name not in logged or repr(logged[name]) != repr(value)
        ]
        more = [f"and {len(parts) - _MOST_LISTED:,} more"] * (len(parts) > _MOST_LISTED)
        return ", ".join(parts[:_MOST_LISTED] + more) or "as logged"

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
    text = f"{asked}: {', '.join(f'{counts[each]} {each}' for each in _STYLES if counts[each])}."
    if faults := {(f.place, f.reason) for each in result.answers for f in each.findings}:
        text += f" {words.count(len(faults), 'fault')} found."
    if missed := len(result.unexpected):
        return f"{text} {words.count(missed, 'answer is', 'answers are')} not as expected."
    return text if result.answers else "No question was asked."


def terminal(result: AskResult) -> RenderableType:
    blocks: list[RenderableType | None] = []
    for transcript in transcripts(result):
        blocks.append(Text(transcript.heading, style="bold underline"))
        for number, answer in enumerate(transcript.answers, 1):
            style = "bold red" if is_unexpected(answer) else _STYLES[answer.answer]
            lines = [
                Text(words.value(answer.question)),
                Text(transcript.verdict(answer), style=style),
            ]
            evidence = layout.facts(transcript.evidence(answer))
            body = Padding(Group(*lines, *filter(None, [evidence])), (0, 0, 0, 3), expand=False)
            blocks.append(Group(Text(f"{number}. {words.value(answer.name)}"), body))
        blocks.append(layout.notes(transcript.case.notes))
    return layout.page(headline(result), *blocks)
