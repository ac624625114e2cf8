"""The report of a repair."""

from collections.abc import Iterator

from butfor._core.errors import option
from butfor._core.report import alternatives, groups, locate, words
from butfor._core.report.sections import Prose, Report, Table, facts, limits, notes, section
from butfor._core.results.repair import RepairResult, Standing

_LINES_IN_A_TERMINAL = 24


def report(result: RepairResult) -> Report:
    header, meaning = ["", *(name for name, _ in versions(result))], None
    table = Table(header, [*figures(result)], brief=_LINES_IN_A_TERMINAL)
    if result.refit:
        return alternatives.report(result, result.refit, table)
    always = ["The original may have been trained on the held-out rows, and it is left as it was."]
    if result.blind:
        meaning = Prose(
            "The guided network has its suspect weights tuned on witnesses. The blind one has the "
            f"weights that read {words.series(result.protected)} set to zero, and the others tuned "
            "to win back accuracy."
            + f" “Approved” means the decision {result.favorable}."
            * (result.favorable is not None)
        )
        always.append(
            "It is no legal verdict. Fewer witnesses do not make a model just: compare the groups' "
            "approval rates."
        )
    files = [("Written to", result.after.file)]
    if result.blind and result.blind.file != result.after.file:
        files.append(("Blind file", result.blind.file))
    changed = facts([*(("Changed", sentence) for sentence in applied(result)), *files])
    sections = [
        section("Before and after", meaning, table, notes(warnings(result))),
        section("What was changed", changed),
        limits(always, _assumed(result)),
    ]
    better, subject = is_better(result), words.subject(result.model, result.origin)
    title = f"Repair of {result.model}"
    return Report(title, answer(result), "good" if better else "unknown", subject, sections)


def versions(result: RepairResult) -> list[tuple[str, Standing]]:
    if result.blind is None:
        return [("Before", result.before), ("After", result.after)]
    return [
        ("Before", result.before),
        ("Guided", result.guided or result.after),
        ("Blind", result.blind),
    ]


def is_blind(result: RepairResult) -> bool:
    return result.guided is not None and result.guided.file is None


def is_better(result: RepairResult) -> bool:
    """Tell whether the figures that had no part in the repair bear it out."""
    before, after = result.before, result.after
    if before.loss is not None and after.loss is not None:
        return after.loss < before.loss
    if not (before.data and after.data and before.rate and after.rate):
        return after.accuracy > before.accuracy
    was, now = (
        (s.data.flipped or 0, s.rate.estimate or 0) for s in (before, after) if s.data and s.rate
    )
    return now != was and now[0] <= was[0] and now[1] <= was[1] and not _over_the_limit(result)


def answer(result: RepairResult) -> str:
    before, after = result.before, result.after
    if before.proof:
        protected = words.series(result.protected, "or")
        return f"Nothing to repair: changing only {protected} never changes the decision."
    if not (result.findings or result.changes or after.tuned):
        if result.protected:
            return "Not repaired: no tuning made it fairer at that accuracy. The file is a copy."
        cause = "no held-out test fails" if before.accuracy == 1 else "no change was confirmed"
        return f"Not repaired: {cause}. The file is a copy."
    verdict = "Partly repaired" if _much_is_left(result) else "Repaired"
    if not is_better(result):
        verdict = "Changed, but not clearly better"
    accuracy = f"from {_share(before.accuracy)} to {_share(after.accuracy)}"
    if before.loss is not None and after.loss is not None:
        error = f"from {before.loss:.3g} to {after.loss:.3g}"
        return f"{verdict}: the held-out mean squared error goes {error}."
    if not before.data or not after.data:
        return f"{verdict}: the share of held-out tests that pass goes {accuracy}."
    return (
        f"{verdict}: {words.series(result.protected, 'or')} changes the decision for "
        f"{after.data.flipped:,} of {result.held_out:,} held-out people, against "
        f"{before.data.flipped:,} before. Accuracy goes {accuracy}."
    )


def figures(result: RepairResult, most_groups: int = 200) -> Iterator[tuple[str, ...]]:
    """Yield the lines of the table: a label, then a cell for each version."""
    standings = [standing for _, standing in versions(result)]
    yield "Accuracy", *(_share(standing.accuracy) for standing in standings)
    if result.before.loss is not None:
        yield "Mean squared error", *(f"{standing.loss:.3g}" for standing in standings)
    if not result.protected:
        return
    yield "Rows flipped", *(f"{standing.data.flipped:,}" for standing in standings if standing.data)
    if not result.refit:
        yield "Rate, estimated", *map(_estimated, standings)
    yield "Rate, certified", *map(_certified, standings)
    heading = "Decisions" if result.favorable is None else "Approved"
    for index, grouping in enumerate(result.before.groupings[: len(result.protected)]):
        same = [standing.groupings[index] for standing in standings]
        by_name = [{group.name: group for group in version.groups} for version in same]
        names = list(by_name[0])
        if len(names) > most_groups:
            names = names[: most_groups // 2] + names[-most_groups // 2 :]
        for name in names:
            few = " (few)" if by_name[0][name].small else ""
            yield (
                f"{heading}: {words.value(name)}{few}",
                *(groups.outcome(named[name]) for named in by_name),
            )
        if result.favorable is not None:
            ratios = (
                "–" if version.ratio is None else words.ratio(version.ratio) for version in same
            )
            yield f"Approval ratio, {words.series(grouping.features)}", *ratios


def applied(result: RepairResult) -> list[str]:
    if not (tuned := result.after.tuned):
        edits = (f"{locate.where(one)}: {one.edit}" for one in result.findings)
        return [*edits, *map(locate.change, result.changes)]
    if is_blind(result):
        return [
            f"Blind: it ignores {words.series(result.protected)}, and is tuned to make up for that"
        ]
    layers = ", ".join(f"{count:,} in {words.value(name)}" for name, count in tuned.items())
    weights = f"{sum(tuned.values()):,} of {result.weights:,} weights"
    return [f"Guided: {weights} ({layers}), and their neurons' biases"]


def warnings(result: RepairResult) -> Iterator[str]:
    """What the reader must know before using the file."""
    if result.cut_short:
        yield "Time ran out first. With more, the repair may go further."
    if result.findings:
        yield (
            "The file was only refit on the tests, with any scaling folded into its weights. "
            "For the best model, make these edits in the source and train again."
        )
    if _over_the_limit(result):
        yield (
            f"The held-out rows lose {100 * _loss(result):.2f} points of accuracy, over the limit "
            "that the other rows kept to."
        )
    if result.blind is None or result.before.proof:
        return
    protected = words.series(result.protected, "or")
    if result.blind.proof:
        how = "" if result.blind.file else f" To save it, give {option('blind_out')}."
        yield f"Only the blind network provably ignores {protected}.{how}"
    if (cost := result.before.accuracy - result.blind.accuracy) > (result.max_loss or 0):
        yield (
            f"Ignoring {protected} costs {100 * cost:.2f} points of accuracy, more than "
            f"{option('max_loss')}. The labels themselves may depend on it. A higher limit lets "
            f"the guided "
            "repair go further."
        )
    ratios = [
        g.ratio for g in result.after.groupings[: len(result.protected)] if g.ratio is not None
    ]
    if min(ratios, default=1) < 0.8:
        yield "Groups still fare differently, through other features. butfor audit names them."


def _assumed(result: RepairResult) -> Iterator[str]:
    yield (
        f"Figures from rows are on {result.held_out:,} that had no part in the repair."
        + (" Rates are over the whole domain." if result.protected else "")
    )
    if result.before.obstacle:
        yield f"Nothing is certified, because {words.value(result.before.obstacle)}."
    yield from map(words.value, result.notes)


def _much_is_left(result: RepairResult) -> bool:
    """Tell whether over a quarter of the flipped rows, or half of the failures, remain."""
    before, after = result.before, result.after
    if before.data and after.data:
        return 4 * (after.data.flipped or 0) > (before.data.flipped or 0)
    if before.loss is not None and after.loss is not None:
        return 2 * after.loss > before.loss
    return 2 * (1 - after.accuracy) > 1 - before.accuracy


def _loss(result: RepairResult) -> float:
    return result.before.accuracy - result.after.accuracy


def _over_the_limit(result: RepairResult) -> bool:
    return result.max_loss is not None and _loss(result) > result.max_loss + 1e-12


def _share(accuracy: float) -> str:
    return f"{accuracy:.2%}"


def _estimated(standing: Standing) -> str:
    estimate = standing.rate.estimate if standing.rate else None
    return "–" if estimate is None else words.percent(estimate)


def _certified(standing: Standing) -> str:
    if standing.proof:
        return "0%, proved"
    if standing.rate is None or (standing.rate.lower, standing.rate.upper) == (0, 1):
        return "–"
    lower, upper = standing.rate.lower, standing.rate.upper
    return f"{words.percent(lower, 'down')} to {words.percent(upper, 'up')}"
