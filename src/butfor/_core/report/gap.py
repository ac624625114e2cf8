"""What carries the gaps between groups, under a model."""

from collections.abc import Iterator

from butfor._core.errors import option
from butfor._core.report import plots, words
from butfor._core.report.sections import Block, Cell, Line, Plot, Prose, Section, Table, section
from butfor._core.results.fairness import AuditResult
from butfor._core.results.groups import Gap, Proxy

_FEATURES_SHOWN, _GAPS_IN_BRIEF, _GROUPS_NAMED = 15, 3, 10


def features(result: AuditResult) -> Section:
    every = {(gap.low, gap.high): gap for gap in (*filter(None, [result.gap]), *result.gaps)}
    if not (gaps := [gap for gap in every.values() if gap.size]):
        return section("")
    explained = [gap for gap in gaps if gap.proxies]
    scored = result.tolerance is not None
    method = Prose(
        "Each feature's part is how much of the gap closes, on average, when people of the first "
        "group are given the second group's values of that feature. A proxy is a feature that "
        "predicts the group; one can carry a gap without being that."
    )
    return section(
        "What carries the gap",
        [method] * bool(explained),
        (
            section("", _parts(gap, scored), brief=place < _GAPS_IN_BRIEF)
            for place, gap in enumerate(explained)
        ),
        _unexplained([gap for gap in gaps if not gap.proxies]),
        brief=result.verdict != "unfair",  # where nobody flips, it is the whole question
    )


def _interval(proxy: Proxy) -> tuple[float, float]:
    return proxy.interval or (proxy.part - 2 * proxy.error, proxy.part + 2 * proxy.error)


def _parts(gap: Gap, scored: bool) -> Iterator[Block]:
    """Show the features whose part is more than its own sampling error."""

    def amount(size: float) -> str:
        return f"{size:.3g}" if scored else f"{100 * size:.1f}"

    unit = "" if scored else " points"
    size = f"The gap of {gap.low} against {gap.high} is {amount(gap.size)}{unit}."
    clear = [p for p in gap.proxies if _interval(p)[0] > 0 or _interval(p)[1] < 0]
    reach = max((_interval(p)[1] - p.part for p in gap.proxies if p not in clear), default=0)
    if not clear:
        cause = "There was not enough time to tell any" if gap.lacking else "The sample tells no"
        known = f"each is known to within {amount(reach)}{unit}"
        yield Line(f"{size} {cause} feature's part from 0: {known}.")
        return
    yield Line(size, style="strong")
    low, high = min(0, *(_interval(p)[0] for p in clear)), max(0, *(_interval(p)[1] for p in clear))
    rows: list[list[str | Cell]] = [
        [
            p.feature,
            amount(p.part) + unit,
            " to ".join(map(amount, _interval(p))),
            Cell("", plot=plots.bar(p.part, _interval(p), 1.05 * low, 1.05 * high)),
            f"{p.association:.2f}" + ", a proxy" * p.predicts_group,
        ]
        for p in clear[:_FEATURES_SHOWN]
    ]
    header = ["Feature", "Its part", "95% interval", "", "Predicts the group"]
    yield Table(header, rows, brief=4)
    if reach:
        yield Prose(
            f"Each other feature's part could be 0, and is known to within {amount(reach)}{unit}."
        )


def _unexplained(gaps: list[Gap]) -> Iterator[Line]:
    causes = {
        "time": "There was not enough time to find what carries the gap of {}.",
        "calls": "No calls to the service were spent on what carries the gap of {}.",
        "rows": "The sample of the table has nobody to show what carries the gap of {}.",
    }
    for lacking, sentence in causes.items():
        if names := [gap.low for gap in gaps if (gap.lacking or "time") == lacking]:
            advice = f" Give more {option('seconds')}, or protect fewer features." * (
                lacking == "time"
            )
            yield Line(
                sentence.format(words.listing(names, _GROUPS_NAMED, "; ")) + advice, style="note"
            )


def thresholds(result: AuditResult) -> Section:
    if (found := result.gap) is None or len(found.curve) < 2:
        return section("")
    rated = [point for point in found.curve if max(point.low, point.high) > 0]
    lines = [
        (found.low, [(point.threshold, point.low) for point in found.curve]),
        (found.high, [(point.threshold, point.high) for point in found.curve]),
        ("ratio", [(p.threshold, min(p.low, p.high) / max(p.low, p.high)) for p in rated]),
    ]
    title = "Approval rates and their ratio, by threshold"
    plot = plots.lines(lines, title, "Threshold on the score", mark=found.threshold, top=1)
    caption = "Each group's approval rate at other thresholds, and the lower over the higher."
    caption += " The dashed line is the threshold in use." * (found.threshold is not None)
    return section("If the threshold moved", Plot(plot, caption))
