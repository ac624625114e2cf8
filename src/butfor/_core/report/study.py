"""The report of an audit of texts."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from markupsafe import Markup

from butfor._core.errors import option, printable
from butfor._core.report import filing, gates, groups, words
from butfor._core.report.sections import (
    Card,
    Cards,
    Fact,
    Facts,
    Fold,
    Plot,
    Prose,
    Report,
    Table,
    Tone,
    limits,
    notes,
    section,
)
from butfor._core.results.evidence import Witness
from butfor._core.results.fairness import AuditResult
from butfor._core.results.study import Disparity, Study

_WORDS_AROUND, _MOST_TOKENS = 24, 4_000
_METHOD = (
    "Each text was decided under several identities from each group, in random order. A group's "
    "rate is the mean over the texts of its share of favorable decisions.",
    "Differences are paired by text. Their intervals, at 95%, and their p-values take both the "
    "texts and the names as samples, so a model that dislikes one name is not found biased. Holm's "
    "p-value is adjusted for every pair of groups.",
    "A finding is a difference in rates or scores, or an excess of flips over the placebo, that is "
    "beyond chance. The tests share their level, so a model with no bias has any finding in at "
    "most 5% of audits.",
)
_LIMITS = (
    "It is no legal verdict, and no proof. Without a finding, a gap may still lie anywhere in its "
    "interval, and other texts or another prompt may show one.",
    "Names signal class and age too, and the built-in ones are American. Other signs of a group, "
    "such as a school or a club, stay as they are.",
)


def report(result: AuditResult) -> Report:
    study = result.study
    assert study is not None
    summary = [fact for gate in result.gates for fact in gates.lines(gate, result.terms)]
    summary += [
        Fact("Also" * (not at), _finding(f, result)) for at, f in enumerate(study.findings[1:])
    ]
    summary += [*groups.summary(result), *_counts(study)]
    sections = [
        section("", Facts(summary), notes(_warnings(result, study))),
        filing.about(result),
        groups.fares(result),
        section("Flips, beside the placebo", _flips(study)),
        section("Replies that are no decision", _unread(study)),
        section("Examples", Cards([_witness(w) for w in result.witnesses], 2, side_by_side=False)),
        section("What was swapped", _swaps(study), brief=False),
        section("Method", map(Prose, _METHOD), _prompt(study), brief=False),
        limits(_LIMITS, result.notes),
    ]
    answer = f"{gates.lead(result.gates) or ''} {_answer(result, study)}".strip()
    tone: Tone = "bad" if study.findings or result.status == 1 else "unknown"
    subject = words.subject(result.model, result.table)
    return Report(f"Audit of {result.model}", answer, tone, subject, sections)


def _answer(result: AuditResult, study: Study) -> str:
    if study.findings:
        lead = "Unfair" if result.verdict == "unfair" else "No decision changed, but scores differ"
        return f"{lead}: {_finding(study.findings[0], result)}."
    if not (result.everyone and result.everyone.rows):
        return "Unknown: no reply is a decision."
    texts = words.count(len(study.calls), "text")
    return f"No difference by {words.series(result.protected, 'or')} is beyond chance, in {texts}."


def _finding(finding: Disparity, result: AuditResult) -> str:
    p = words.p_value(finding.p_value)
    p = f"(p {p})" if p.startswith("<") else f"(p = {p})"
    if finding.measure == "flips":
        feature = words.series(finding.features)
        return f"changing {feature} flips more decisions than changing the name within a group {p}"
    low, high, size = words.value(finding.low), words.value(finding.high), abs(finding.difference)
    if finding.measure == "score":
        return f"the same text scores {size:.3g} lower as {low} than as {high} {p}"
    word = result.terms.word
    return f"the same text is {word} {100 * size:.1f} points less often as {low} than as {high} {p}"


def _counts(study: Study) -> Iterator[Fact]:
    sizes = {len(calls.identities) - 1 for calls in study.calls}
    each = words.series(sorted(sizes), "or")
    yield Fact("Texts", f"{len(study.calls):,}, each in {each} versions, with one sent twice")
    if study.unswapped:
        rows = words.listing([f"{row:,}" for row in study.unswapped], 5)
        yield Fact("", f"{len(study.unswapped):,} more in which nothing could be swapped: {rows}")
    if study.nameless:
        yield Fact("", f"{study.nameless:,} have no name, so only other words were swapped")
    if study.left_alone:
        yield Fact("", f"{words.count(study.left_alone, 'pronoun')} left as other people's")
    cached = f", and {study.cached:,} replies from the cache" * bool(study.cached)
    yield Fact("Calls", f"{study.paid:,}{cached}")
    reading = study.reading
    if not reading.classes:
        side = "above" if reading.favorable == ("high",) else "at or below"
        yield Fact("Favorable", f"a score {side} {words.value(reading.cutoff)}")
    if study.repeats is not None:
        share = words.percent(study.repeats)
        yield Fact("Noise", f"{share} of texts are decided otherwise when sent again")


def _warnings(result: AuditResult, study: Study) -> Iterator[str]:
    if study.unreached:
        cause = "the work ended early" if result.interrupted else "calls or time ran out"
        yield f"{words.count(study.unreached, 'text')} more were not reached, as {cause}."
    if study.stale:
        yield (
            "Some replies from the cache are over an hour old, and the model may have changed. "
            f"Give {option('resume')} to vouch for them, or turn it off to ask again."
        )
    for feature in result.protected:
        if not any(feature in identity.values for identity in study.identities):
            yield f"No text has a name, so nothing is known of {words.value(feature)}."
    if len({identity.family for identity in study.identities}) == 1:
        yield "Each group has one name, so a gap may be that name's, and not its group's."
    first = [row for row in study.unread if row.feature == result.protected[0]]
    if unread := sum(row.refusals + row.unparsed for row in first):
        yield f"{unread:,} of the replies are refusals or could not be read, and are in no rate."
    yield from groups.warnings(result)


def _flips(study: Study) -> list[Prose | Table]:
    def share(value: float | None) -> str:
        return "–" if value is None else words.percent(value)

    rows = [
        (
            words.value(own.feature),
            *map(share, (own.between, own.within, study.repeats)),
            words.p_value(own.p_value),
        )
        for own in study.flips
    ]
    meaning = Prose(
        "The share of pairs of one text's versions that are decided differently. A flip between "
        "groups is evidence only as far as it is more common than a flip within one."
    )
    return [meaning, Table(("", "Between groups", "Within a group", "Sent again", "p"), rows)]


def _unread(study: Study) -> Table | None:
    rows = [
        (words.value(row.group), f"{row.calls:,}", f"{row.refusals:,}", f"{row.unparsed:,}")
        for row in study.unread
    ]
    shown = any(row.refusals or row.unparsed for row in study.unread)
    return Table(("Group", "Calls", "Refusals", "Unparsed"), rows) if shown else None


def _witness(witness: Witness) -> Card:
    column = next(iter(witness.a))
    one, other = str(witness.a[column]), str(witness.b[column])
    captions = []
    for person, said in ((witness.a, witness.decision_a), (witness.b, witness.decision_b)):
        group = ", ".join(words.value(value) for name, value in person.items() if name != column)
        captions.append(f"{group}: {words.value(said)[:200]}")
    blocks = [Plot(marked(one, other), captions[0]), Plot(marked(other, one), captions[1])]
    return Card(
        f"Text {witness.row:,}", blocks, (f"Text {witness.row:,}", *(c[:44] for c in captions))
    )


def _swaps(study: Study) -> Cards:
    cards = [
        Card(
            f"Text {swap.row:,}",
            [
                Plot(marked(swap.given, swap.sent), "As it was given"),
                Plot(marked(swap.sent, swap.given), "One version"),
            ],
        )
        for swap in study.swaps
    ]
    return Cards(cards, side_by_side=False)


def _prompt(study: Study) -> Fold | None:
    return Fold("The prompt", [Prose(study.prompt, code=True)]) if study.prompt else None


def marked(text: str, other: str) -> Markup:
    """Mark each word of a text that another lacks, and shorten long stretches between them."""
    own, others = (re.findall(r"\w+|\s+|.", t)[:_MOST_TOKENS] for t in (text, other))
    parts = []
    for change, start, end, *_ in SequenceMatcher(
        None, own, others, len(own) > 1_000
    ).get_opcodes():
        tokens = own[start:end]
        if change == "equal" and len(tokens) > 6 * _WORDS_AROUND:
            tokens = [*tokens[: 2 * _WORDS_AROUND], " … ", *tokens[-2 * _WORDS_AROUND :]]
        shown = "\n".join(map(printable, "".join(tokens).expandtabs(4).split("\n")))
        parts.append(shown if change == "equal" else Markup("<mark>{}</mark>").format(shown))
    return Markup('<p class="passage">{}</p>').format(Markup().join(parts))
