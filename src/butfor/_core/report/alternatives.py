"""The report of a repair of trees or a linear model, with its frontier."""

from collections.abc import Iterator

from butfor._core.errors import option
from butfor._core.report import gates, plots, words
from butfor._core.report.sections import (
    Cell,
    Facts,
    Plot,
    Prose,
    Report,
    Table,
    Tone,
    facts,
    limits,
    notes,
    section,
)
from butfor._core.results.alternatives import Alternative, Refit
from butfor._core.results.groups import FOUR_FIFTHS, SMALL_GROUP, Terms
from butfor._core.results.repair import RepairResult

_TONES: dict[int, Tone] = {0: "good", 1: "bad", 3: "unknown"}


def report(result: RepairResult, refit: Refit, before_and_after: Table) -> Report:
    always = [
        "The original may have been trained on the held-out rows, and it is left as it was.",
        "It is no legal verdict. The groups are used in fitting the model, and never in deciding, "
        "but it can still tell them apart through other features.",
        "Only the written model was saved and read back. The other repairs' figures come from "
        "their fitted scores.",
    ]
    judged = Facts([fact for gate in result.gates for fact in gates.lines(gate, Terms())])
    sections = [
        section("Before and after", before_and_after, judged, notes(_warnings(result, refit))),
        section("Accuracy against the impact ratio", *_frontier(result)),
        section("What was changed", facts(_changed(result, refit))),
        limits(always, _assumed(result, refit)),
    ]
    subject = words.subject(result.model, result.origin)
    tone = "unknown" if refit.linked and not result.status else _TONES[result.status]
    return Report(f"Repair of {result.model}", _answer(result, refit), tone, subject, sections)


def _written(result: RepairResult) -> Alternative:
    return next(point for point in result.frontier if point.written)


def _has_hidden_groups(result: RepairResult, refit: Refit) -> bool:
    """Tell whether the gate counts groups that the frontier does not."""
    groups = (group for grouping in result.after.groupings for group in grouping.compared)
    return any(group.rows < refit.min_group * result.held_out for group in groups)


def _answer(result: RepairResult, refit: Refit) -> str:
    before, after, ignored = result.frontier[0], _written(result), words.series(refit.ignored)
    limit = result.gates[0].limit if result.gates else FOUR_FIFTHS
    was, now = ("" if p.ratio is None else words.beside(p.ratio, limit, 2) for p in (before, after))
    accuracy = f"from {before.accuracy.share:.1%} to {after.accuracy.share:.1%}"
    changes = (
        f"On held-out rows the impact ratio goes from {was} to {now}, and accuracy {accuracy}."
    )
    if _has_hidden_groups(result, refit):
        changes += " That leaves out the smallest groups."
    if not (was and now):
        changes = f"On held-out rows accuracy goes {accuracy}."
    if unchanged := not (refit.removed or refit.raised):
        changes = f"The file decides as the original does{now and f', with a ratio of {now}'}."
    if refit.linked:
        names = words.series(link.feature for link in refit.linked.links)
        leaders = words.series(dict.fromkeys(link.follows for link in refit.linked.links), "or")
        changes += f" It still reads {names}, which the table links to {leaders}."
    if result.status:
        verdict = "was not reached" if result.status == 1 else "could not be confirmed"
        return f"The target ratio of {limit:g} {verdict}. {changes}"
    if unchanged:
        return f"Nothing to repair: the model already ignores {ignored}. {changes}"
    return f"Repaired: the new model provably ignores {ignored}. {changes}"


def _frontier(result: RepairResult) -> Iterator[Prose | Plot | Table]:
    points, before = result.frontier, result.frontier[0]
    yield Prose(
        "Each model's cut-off is set on other rows, to approve as many there as the original. "
        "Intervals are 95%. The change in accuracy is in points, and is measured person by person, "
        "so it is surer than either accuracy."
        + " The fit aims above the target, to allow for sampling error."
        * bool(result.gates)
    )
    dots = [
        plots.Dot(
            _series(p), p.name, p.ratio, p.ratio_interval, p.accuracy.share, p.accuracy.interval
        )
        for p in points
        if p.ratio is not None and p.ratio_interval
    ]
    if dots:
        mark = result.gates[0].limit if result.gates else FOUR_FIFTHS
        drawn = plots.frontier(dots, "Accuracy against the impact ratio", "Impact ratio", mark)
        yield Plot(
            drawn, f"Accuracy on {result.held_out:,} held-out rows. The dashes mark {mark:g}."
        )
    approved = "Second class" if result.favorable is None else "Approved"
    yield Table(
        ["Model", "Ratio", "Accuracy", "Change", "AUC", approved, "Blind"],
        [_row(point, point is before) for point in points],
        marked=[points.index(_written(result))],
        brief=len(points),
    )


def _series(point: Alternative) -> str:
    return (
        "Written"
        if point.written
        else {"candidate": "Candidates", "repair": "Repairs"}.get(point.kind, "Original")
    )


def _row(point: Alternative, is_original: bool) -> list[str | Cell]:
    def cell(figure: float, interval: tuple[float, float], form: str, brief: bool = False) -> Cell:
        low, high = interval
        return Cell(f"{figure:{form}}", detail=f"{low:{form}} to {high:{form}}", brief=brief)

    ratio: str | Cell = "–"
    if point.ratio is not None and (ends := point.ratio_interval):
        ratio = Cell(words.ratio(point.ratio), detail="{:.2f} to {:.2f}".format(*ends), brief=True)
    low, high = point.gain_interval
    return [
        words.value(point.name) + " (written)" * point.written,
        ratio,
        cell(point.accuracy.share, point.accuracy.interval, ".1%"),
        "–" if is_original else cell(100 * point.gain, (100 * low, 100 * high), "+.1f", True),
        cell(point.auc.value, point.auc.interval, ".3f") if point.auc else "–",
        f"{point.approval.share:.1%}",
        "yes" if point.blind else "no" if point.kind == "original" else "not proved",
    ]


def _changed(result: RepairResult, refit: Refit) -> Iterator[tuple[str, str | None]]:
    ignored, part = (
        words.series(refit.ignored, "or"),
        "split" if refit.parts == "leaves" else "weight",
    )
    if refit.removed:
        yield "Removed", f"{words.count(refit.removed, part)} on {ignored}"
    if refit.removed or refit.raised:
        aim = "to bring the groups' rates together" if refit.raised else "to make up for that"
        yield "Refitted", f"The {refit.parts}, on {refit.rows:,} rows, {aim}"
    yield (
        "Proof",
        f"No {part} of the file reads {ignored}, and {refit.library} agrees on its scores",
    )
    yield "Written to", result.after.file


def _warnings(result: RepairResult, refit: Refit) -> Iterator[str]:
    after = _written(result)
    if result.cut_short:
        yield "Time ran out first. With more, the repair may go further."
    if linked := refit.linked:
        roles = (role.values() for link in linked.links for role in link.values[:1])
        swaps = "; ".join(words.series(values) for values in roles)
        yield (
            f"If the linked values change too, such as {swaps}, the decision changes for "
            f"{linked.after:,} of {result.held_out:,} held-out people, against {linked.before:,} "
            "before. To remove those features too, declare the links in a schema."
        )
    yield from map(words.value, refit.doubts)
    limit = result.gates[0].limit if result.gates else None
    if limit is None:
        if result.favorable is None:
            yield f"For impact ratios, name the wanted decision with {option('favorable')}."
        elif after.ratio is not None and after.ratio < FOUR_FIFTHS:
            yield f"Groups still differ, through other features. Try {option('min_ratio')}."
    elif result.status == 1:
        if _has_hidden_groups(result, refit):
            yield (
                f"The target counts groups of under {SMALL_GROUP} held-out rows, which the fit and "
                f"the frontier leave out. To leave them out of it too, give {option('min_group')}."
            )
        elif after.ratio_interval and after.ratio_interval[1] >= limit:
            yield "The ratio's interval includes the target. Give more rows, or set a higher one."
    elif after.ratio_interval and after.ratio_interval[0] < limit:
        yield "The ratio's interval reaches below the target, so other rows may fall short of it."
    if refit.threshold is not None:
        yield f"Use the file at the threshold {refit.threshold:g}, as the original."
    if refit.removed or refit.raised:
        yield "A refit keeps the approval rate, but neither calibration nor monotone constraints."
    if own := [point.name for point in result.frontier if point.own_rate]:
        yield f"Without scores, {words.series(own)} could not be set to the same approval rate."


def _assumed(result: RepairResult, refit: Refit) -> Iterator[str]:
    yield f"Figures are on {result.held_out:,} rows that had no part in the fitting or the choice."
    if result.favorable is not None:
        yield f"“Approved” means the decision {words.value(result.favorable)}."
    yield from map(words.value, result.notes)
